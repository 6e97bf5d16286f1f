//! Tasks made from closures and futures.

use core::pin::Pin;
use core::task::{Context, Poll};

use super::work::{Attempted, Call, InFlight, Signal, Work};
use super::{Attempt, Spec, Task};
use crate::{Failure, Name};

/// A task that calls `attempt` for each attempt.
///
/// ```
/// use fanlane::{Runner, task};
/// # futures_lite::future::block_on(async {
/// let flaky = task("flaky", |attempt| async move {
///     if attempt.number() < 3 { Err("not yet") } else { Ok("done") }
/// });
/// let settled = Runner::untimed().run(flaky).await;
/// assert_eq!((settled.result(), settled.attempts()), (Ok(&"done"), 3));
/// # });
/// ```
#[inline]
pub fn task<F, Fut, T, E>(name: impl Into<Name>, attempt: F) -> Task<FromFn<(), F, Fut>>
where
    F: FnMut(Attempt) -> Fut, // For an owned input use `task_with`; for a future, `once`.
    Fut: Future<Output = Result<T, E>>, // For work that cannot fail use `fanlane::map`.
{
    FromFn::task(name.into(), (), attempt)
}

/// A task that owns `input`, and gives each attempt a clone of it.
///
/// ```
/// use fanlane::{Runner, task_with};
/// # futures_lite::future::block_on(async {
/// let shout = task_with("shout", String::from("hi"), |text, _attempt| async move {
///     Ok::<_, ()>(text.to_uppercase())
/// });
/// assert_eq!(Runner::untimed().run(shout).await.into_result().unwrap(), "HI");
/// # });
/// ```
#[inline]
pub fn task_with<I, F, Fut, T, E>(
    name: impl Into<Name>,
    input: I,
    attempt: F,
) -> Task<FromFn<Cloned<I>, F, Fut>>
where
    I: Clone,
    F: FnMut(I, Attempt) -> Fut,
    Fut: Future<Output = Result<T, E>>,
{
    FromFn::task(name.into(), Cloned(input), attempt)
}

/// A task that awaits `future`, for side effects and for inputs that cannot be cloned.
///
/// It is never retried, hedged or cached. If it is cut short, its failure says that it
/// [may have happened](Failure::may_have_happened).
///
/// ```
/// use fanlane::{Runner, once};
/// # futures_lite::future::block_on(async {
/// let settled = Runner::untimed().run(once("send", async { Err::<(), _>("bounced") })).await;
/// assert_eq!(settled.attempts(), 1);
/// # });
/// ```
#[inline]
pub fn once<Fut, T, E>(name: impl Into<Name>, future: Fut) -> Task<Once<Fut>>
where
    Fut: Future<Output = Result<T, E>>,
{
    Task::new(name, Once { future: Some(future) }).at_most_once()
}

/// What a task's closure `F` takes before the attempt.
pub trait Argument<F, Fut> {
    #[doc(hidden)]
    fn call(&self, closure: &mut F, attempt: Attempt) -> Fut;
}

impl<F: FnMut(Attempt) -> Fut, Fut> Argument<F, Fut> for () {
    #[inline]
    fn call(&self, closure: &mut F, attempt: Attempt) -> Fut {
        closure(attempt)
    }
}

/// The input of [`task_with`], of which each attempt gets a clone.
#[derive(Debug)]
pub struct Cloned<I>(I);

impl<I: Clone, F: FnMut(I, Attempt) -> Fut, Fut> Argument<F, Fut> for Cloned<I> {
    #[inline]
    fn call(&self, closure: &mut F, attempt: Attempt) -> Fut {
        closure(self.0.clone(), attempt)
    }
}

pin_project_lite::pin_project! {
    /// The work of [`task`] and [`task_with`].
    pub struct FromFn<I, F, Fut> {
        #[pin]
        running: InFlight<Fut>,
        closure: F,
        input: I,
    }
}

impl<I, F, Fut> FromFn<I, F, Fut> {
    #[inline]
    fn task(name: Name, input: I, closure: F) -> Task<Self> {
        Task { spec: Spec::new(name), work: Self { running: InFlight::default(), closure, input } }
    }
}

impl<I: Argument<F, Fut>, F, Fut: Future<Output = Result<T, E>>, T, E> Work for FromFn<I, F, Fut> {
    type Output = T;
    type Error = E;

    #[inline(always)]
    fn poll(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<T, E>> {
        let this = self.project();
        this.running
            .poll(call, cx, || this.input.call(this.closure, call.attempt()))
            .map_err(Failure::from_error)
    }

    #[inline]
    fn signal(self: Pin<&mut Self>, signal: &mut Signal<'_>) {
        self.project().running.signal(signal);
    }
}

pin_project_lite::pin_project! {
    /// The work of [`once`].
    pub struct Once<Fut> {
        #[pin]
        future: Option<Fut>,
    }
}

impl<Fut: Future<Output = Result<T, E>>, T, E> Work for Once<Fut> {
    type Output = T;
    type Error = E;

    #[inline]
    fn poll(self: Pin<&mut Self>, _: &mut Call<'_>, cx: &mut Context<'_>) -> Poll<Attempted<T, E>> {
        let mut future = self.project().future;
        let result = core::task::ready!(
            future.as_mut().as_pin_mut().expect("`once` has one attempt").poll(cx)
        );
        future.set(None);
        Poll::Ready(result.map_err(Failure::from_error))
    }

    fn signal(self: Pin<&mut Self>, signal: &mut Signal<'_>) {
        if let Signal::Abort { .. } = signal {
            self.project().future.set(None);
        }
    }
}

opaque_debug!(FromFn<I, F, Fut>, Once<Fut>);
