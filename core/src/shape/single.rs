//! One task alone.

use core::fmt;
use core::iter::Once;
use core::ops::ControlFlow;
use core::pin::Pin;
use core::task::{Context, Poll};

use super::parallel::Tasks;
use crate::pool::{Engine, FromIter, Schedule, Sink};
use crate::runner::{Run, TaskJob};
use crate::{Clock, Runner, Task, Work};

type OneTask<C, Z, W, E> = Single<Run<C, Z, Tasks<FromIter<Once<Task<W>>>>>, TaskJob<W, E>>;

impl<C: Clock> Runner<C> {
    /// Runs one task to its [`Settled`](crate::Settled), under the same policy as a batch.
    ///
    /// ```
    /// use fanlane::{Runner, task};
    /// # futures_lite::future::block_on(async {
    /// let settled = Runner::untimed().run(task("answer", |_| async { Ok::<_, ()>(42) })).await;
    /// assert_eq!(settled.result(), Ok(&42));
    /// # });
    /// ```
    #[inline]
    pub fn run<W: Work>(&self, task: Task<W>) -> OneTask<C, C::Sleep, W, W::Error> {
        Single::new(Run::new(self, Tasks(FromIter(core::iter::once(task)))))
    }
}

/// The future of [`Runner::run`]. A failure is in its [`Settled`](crate::Settled), and with `std`
/// so is the task's panic.
///
/// # Cancel safety
/// Dropping it drops the running attempt. Its permits go back, and budgets charge its estimate.
#[must_use = "futures do nothing unless awaited"]
pub struct Single<S, J> {
    pub(super) engine: Engine<S, J>,
}

impl<S: Schedule<Job = J>, J> Single<S, J> {
    /// `schedule` must have exactly one job.
    #[inline]
    pub(super) fn new(mut schedule: S) -> Self {
        schedule.will_collect();
        Self { engine: Engine::new(schedule) }
    }
}

impl<T> Sink<T> for Option<T> {
    #[inline]
    fn put(&mut self, _index: usize, output: T) -> ControlFlow<()> {
        *self = Some(output);
        ControlFlow::Break(())
    }
}

impl<S: Schedule<Job = J>, J> Future for Single<S, J> {
    type Output = S::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<S::Output> {
        let mut output = None;
        self.get_mut().engine.turn(&mut output, cx);
        output.map_or(Poll::Pending, Poll::Ready)
    }
}

impl<S, J> fmt::Debug for Single<S, J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.engine.describe("Single", f)
    }
}
