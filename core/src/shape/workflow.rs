//! A run that comes to one outcome.

use core::fmt;
use core::ops::ControlFlow;
use core::pin::Pin;
use core::task::{Context, Poll};

use super::nest::{Nest, Nested};
use crate::pool::{Engine, Fallible, Schedule, Sink, Turn};
use crate::runner::{Run, RunState};
use crate::{Failure, Name, Task};

/// The future of [one task](crate::Runner::run), a [graph](crate::Runner::graph), a
/// [race](crate::Runner::first_ok) or a [loop](crate::Runner::iterate), which gives an `O`.
/// Failures are in that outcome, and with `std` so are the tasks' panics.
///
/// # Panics
/// If it is polled after it has ended.
///
/// # Cancel safety
/// Dropping it drops the running attempts and the results so far. Permits go back, and budgets
/// charge the running attempts' estimates. To stop it and keep the results, use a
/// [`CancelToken`](crate::CancelToken).
#[must_use = "futures do nothing unless awaited"]
pub struct Workflow<S, J, O, X = ()> {
    engine: Engine<S, J>,
    /// What `poll` needs besides the run, and may take at the end. It is `None` after that.
    extra: Option<X>,
    /// A pointer for the reason that the [pool](crate::pool) gives.
    poll: Step<S, J, O, X>,
}

type Step<S, J, O, X> = fn(&mut Engine<S, J>, &mut Option<X>, &mut Context<'_>) -> Poll<O>;

impl<S, J, O, X> Workflow<S, J, O, X> {
    #[inline]
    pub(super) fn new(run: S, extra: X, poll: Step<S, J, O, X>) -> Self {
        Self { engine: Engine::new(run), extra: Some(extra), poll }
    }
}

impl<S: Schedule<Job = J, Output = ()>, J> Engine<S, J> {
    /// Drives a run whose plan keeps its own results, and gives the run at its end.
    #[inline]
    pub(super) fn poll_to_end(&mut self, cx: &mut Context<'_>) -> Poll<&mut S> {
        let turn = self.turn(&mut Kept, cx);
        if turn == Turn::Idle { Poll::Ready(&mut self.schedule) } else { Poll::Pending }
    }
}

impl<C, Z, P, J, O, X> Workflow<Run<C, Z, P>, J, O, X> {
    /// The whole run as one task, which settles as its outcome's `into_result` does. See
    /// [`Batch::into_task`](crate::Batch::into_task) for how nested runs behave.
    pub fn into_task<T, E>(self, name: impl Into<Name>) -> Task<Nested<Self, O, T, E>>
    where
        O: Fallible<Ok = T, Err = Failure<E>>,
    {
        Nested::task(name.into(), self, O::into_result)
    }
}

impl<C, Z, P, J, O, X> Nest for Workflow<Run<C, Z, P>, J, O, X> {
    fn state(&mut self) -> &mut RunState {
        &mut self.engine.schedule.table.run
    }
}

/// The sink of a plan that keeps its own results.
struct Kept;

impl Sink<()> for Kept {
    #[inline]
    fn put(&mut self, _index: usize, (): ()) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

impl<S, J, O, X> Future for Workflow<S, J, O, X> {
    type Output = O;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<O> {
        let Self { engine, extra, poll } = self.get_mut();
        assert!(extra.is_some(), "a workflow was polled after it had ended");
        let polled = poll(engine, extra, cx);
        if polled.is_ready() {
            *extra = None;
        }
        polled
    }
}

impl<S, J, O, X> Unpin for Workflow<S, J, O, X> {}

impl<S, J, O, X> fmt::Debug for Workflow<S, J, O, X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.engine.describe("Workflow", f)
    }
}
