//! Any code that runs tasks, as one task.

use core::pin::Pin;
use core::task::{Context, Poll};

use super::nest::nested_task;
use crate::clock::{NEVER, nanos};
use crate::runner::Nesting;
use crate::work::{Attempted, Call, Signal, Work};
use crate::{Clock, Failure, Name, Runner, Task};

impl<C: Clock> Runner<C> {
    /// A task that runs other tasks on the runner that `body` is given, in any order and shape.
    ///
    /// Like the task of [`into_task`](crate::Batch::into_task), it has no retries, timeout or permit
    /// of its own, and its usage is the sum of its tasks'. The inner runner is this one, with the
    /// cancellation, deadline, gates and observers of the run that the task is in. It has that run's
    /// tenant and priority unless this one has its own. This runner's [deadline](Self::deadline)
    /// counts once for the whole task.
    ///
    /// The inner runner carries its link to the task, so its runs may be polled by any combinator,
    /// or spawned. Those that outlive the task are cancelled.
    ///
    /// ```
    /// use fanlane::{Resource, Runner, task};
    /// # futures_lite::future::block_on(async {
    /// let runner = Runner::untimed().using(Resource::new("model", 1));
    /// let worker = runner.nested("worker", |inner| async move {
    ///     let steps = inner.run(task("plan", |_| async { Ok::<_, ()>([1, 2]) })).await.into_result()?;
    ///     inner.parallel(steps.map(|n| task("step", move |_| async move { Ok(10 * n) }))).fail_fast().await
    /// });
    /// assert_eq!(runner.run(worker).await.result(), Ok(&vec![10, 20]));
    /// # });
    /// ```
    pub fn nested<F, Fut, T, E>(&self, name: impl Into<Name>, body: F) -> Task<NestedFn<C, F, Fut>>
    where
        F: FnOnce(Self) -> Fut,
        Fut: Future<Output = Result<T, Failure<E>>>, // End with `into_result()` or `fail_fast()`.
    {
        let start = Some((self.clone(), body));
        nested_task(name.into(), NestedFn { future: None, start, nesting: None })
    }

    /// Turns the deadline of each run into one time for all of them.
    pub(super) fn with_one_deadline(self) -> Self {
        if !self.policy.timed || self.policy.deadline == NEVER {
            return self;
        }
        let now = nanos(self.clock.now());
        self.with(|policy| {
            policy.ends_at = policy.ends_at.min(now.saturating_add(policy.deadline));
            policy.deadline = NEVER;
        })
    }
}

pin_project_lite::pin_project! {
    /// The work of [`Runner::nested`].
    pub struct NestedFn<C, F, Fut> {
        #[pin]
        future: Option<Fut>,
        // The first poll turns this into the other two.
        start: Option<(Runner<C>, F)>,
        nesting: Option<Nesting>,
    }
}

impl<C: Clock, F, Fut, T, E> Work for NestedFn<C, F, Fut>
where
    F: FnOnce(Runner<C>) -> Fut,
    Fut: Future<Output = Attempted<T, E>>,
{
    type Output = T;
    type Error = E;

    fn poll(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<T, E>> {
        let mut this = self.project();
        if let Some((mut inner, body)) = this.start.take() {
            *this.nesting = Some(Nesting::new(&mut inner.policy, call, cx));
            this.future.set(Some(body(inner.with_one_deadline())));
        }
        poll_body(this.future, this.nesting.as_ref().expect("the first poll makes it"), call, cx)
    }

    fn signal(self: Pin<&mut Self>, signal: &mut Signal<'_>) {
        if let Signal::Abort { .. } = signal {
            self.project().future.set(None);
        }
    }
}

/// Polls the code of a nested task, and drops it at its end.
pub(super) fn poll_body<T, E>(
    mut body: Pin<&mut Option<impl Future<Output = Attempted<T, E>>>>,
    nesting: &Nesting,
    call: &mut Call<'_>,
    cx: &mut Context<'_>,
) -> Poll<Attempted<T, E>> {
    let future = body.as_mut().as_pin_mut().expect("a nested task has one attempt");
    let result = core::task::ready!(nesting.poll(call, || future.poll(cx)));
    // The future may still hold runs, whose usage is known once they are dropped.
    body.set(None);
    nesting.pass_usage_up(call);
    Poll::Ready(result)
}

opaque_debug!(NestedFn<C, F, Fut>);
