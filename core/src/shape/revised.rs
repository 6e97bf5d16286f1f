//! A nested task that mends its value when a validator rejects it.

use alloc::string::String;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use super::nest::nested_task;
use super::nested::poll_body;
use crate::runner::Nesting;
use crate::work::{Attempted, Call, Signal, Work};
use crate::{Clock, Failure, FailureKind, Name, Runner, Task, Verdict};

/// Why a validator rejected the value of a [revisable](Runner::revisable) task.
#[derive(Debug)]
#[non_exhaustive]
pub struct Rejection {
    /// The validator's complaint.
    pub reason: String,
    /// Whether the task's retries are used up. The body should then only give its failure.
    pub is_final: bool,
}

impl<C: Clock> Runner<C> {
    /// Like [`nested`](Self::nested), for work that can go on from where it was: `body` is called
    /// again each time that a [validator](Task::validate) rejects its value. Its own failures are
    /// not retried.
    ///
    /// ```
    /// use fanlane::{Runner, task};
    /// # futures_lite::future::block_on(async {
    /// let runner = Runner::untimed();
    /// let draft = runner.revisable("draft", |inner, rejection| async move {
    ///     let words = if rejection.is_some() { 50 } else { 500 };
    ///     inner.run(task("write", |_| async move { Ok::<_, ()>(words) })).await.into_result()
    /// });
    /// let short = draft.validate(|&words| if words < 100 { Ok(()) } else { Err("too long") });
    /// assert_eq!(runner.run(short).await.result(), Ok(&50));
    /// # });
    /// ```
    pub fn revisable<F, Fut, T, E>(
        &self,
        name: impl Into<Name>,
        body: F,
    ) -> Task<Revisable<C, F, Fut>>
    where
        F: FnMut(Self, Option<Rejection>) -> Fut,
        Fut: Future<Output = Result<T, Failure<E>>>,
    {
        let (future, nesting, complaint, runner) = (None, None, None, self.clone());
        let work = Revisable { future, nesting, complaint, runner, body, rejections: 0 };
        let mut task = nested_task(name.into(), work);
        task.spec.rare_mut().is_revisable = true;
        task
    }
}

pin_project_lite::pin_project! {
    /// The work of [`Runner::revisable`].
    pub struct Revisable<C, F, Fut> {
        #[pin]
        future: Option<Fut>,
        // Present during an attempt.
        nesting: Option<Nesting>,
        runner: Runner<C>,
        body: F,
        complaint: Option<String>,
        rejections: u32,
    }
}

impl<C: Clock, F, Fut, T, E> Work for Revisable<C, F, Fut>
where
    F: FnMut(Runner<C>, Option<Rejection>) -> Fut,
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
        let nesting = this.nesting.get_or_insert_with(|| {
            let is_final = *this.rejections > call.spec.retries.unwrap_or(call.policy.retries);
            let rejection = this.complaint.take().map(|reason| Rejection { reason, is_final });
            *this.runner = this.runner.clone().with_one_deadline();
            let mut inner = this.runner.clone();
            let nesting = Nesting::new(&mut inner.policy, call, cx);
            this.future.set(Some((this.body)(inner, rejection)));
            nesting
        });
        let result = ready!(poll_body(this.future, nesting, call, cx));
        *this.nesting = None;
        // The runner would take an inner task's invalid output for a rejection of the value.
        Poll::Ready(result.map_err(|failure| match failure.kind() {
            FailureKind::Invalid => failure.with_verdict(Verdict::Fail),
            _ => failure,
        }))
    }

    fn signal(self: Pin<&mut Self>, signal: &mut Signal<'_>) {
        let mut this = self.project();
        match signal {
            Signal::Abort { .. } => this.future.set(None),
            Signal::Failed(feedback) => {
                *this.complaint = Some(feedback.reason().unwrap_or("invalid").into());
                *this.rejections += 1;
            }
            _ => {}
        }
    }
}

opaque_debug!(Revisable<C, F, Fut>);
