//! A run that comes to one outcome, which its plan has gathered.

use core::fmt;
use core::ops::ControlFlow;
use core::pin::Pin;
use core::task::{Context, Poll};

use super::nest::{Nest, Nested};
use crate::pool::{Engine, Fallible, Schedule, Sink, Turn};
use crate::runner::{Run, RunState};
use crate::{Failure, Name, Task};

/// The future of a [graph](crate::Runner::graph), a [race](crate::Runner::first_ok) or a
/// [loop](crate::Runner::iterate), which gives an `O`. Failures are in that outcome, and with
/// `std` so are the tasks' panics.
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
    /// A pointer, so that `Future` needs no bounds. With them, `join!` over borrowed tasks could
    /// not be spawned.
    turn: fn(&mut Engine<S, J>, &mut Context<'_>) -> Turn,
    /// What `conclude` needs besides the run. It is `None` after the end.
    extra: Option<X>,
    conclude: fn(&mut S, X) -> O,
}

impl<S: Schedule<Job = J, Output = ()>, J, O, X> Workflow<S, J, O, X> {
    #[inline]
    pub(super) fn new(run: S, extra: X, conclude: fn(&mut S, X) -> O) -> Self {
        let turn = |engine: &mut Engine<S, J>, cx: &mut Context<'_>| engine.turn(&mut Kept, cx);
        Self { engine: Engine::new(run), turn, extra: Some(extra), conclude }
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
        &mut self.engine.schedule.state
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
        let Self { engine, turn, extra, conclude } = self.get_mut();
        if turn(engine, cx) != Turn::Idle {
            return Poll::Pending;
        }
        let extra = extra.take().expect("a workflow was polled after it had ended");
        Poll::Ready(conclude(&mut engine.schedule, extra))
    }
}

impl<S, J, O, X> Unpin for Workflow<S, J, O, X> {}

impl<S, J, O, X> fmt::Debug for Workflow<S, J, O, X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.engine.describe("Workflow", f)
    }
}
