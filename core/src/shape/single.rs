//! One task alone.

use core::iter::Once;
use core::ops::ControlFlow;
use core::task::Poll;

use super::Workflow;
use super::parallel::Tasks;
use crate::pool::{FromIter, Schedule, Sink};
use crate::runner::{Run, TaskJob};
use crate::{Clock, Runner, Settled, Task, Work};

/// The future of [`Runner::run`], for a `Task<W>` on the clock `C`.
pub type OneTask<C, W> = Workflow<
    Run<C, <C as Clock>::Sleep, Tasks<FromIter<Once<Task<W>>>>>,
    TaskJob<W, <W as Work>::Output, <W as Work>::Error>,
    Settled<<W as Work>::Output, <W as Work>::Error>,
>;

impl<C: Clock> Runner<C> {
    /// Runs one task to its [`Settled`], under the same policy as a batch.
    ///
    /// ```
    /// use fanlane::{Runner, task};
    /// # futures_lite::future::block_on(async {
    /// let settled = Runner::untimed().run(task("answer", |_| async { Ok::<_, ()>(42) })).await;
    /// assert_eq!(settled.result(), Ok(&42));
    /// # });
    /// ```
    #[inline]
    pub fn run<W: Work>(&self, task: Task<W>) -> OneTask<C, W> {
        let mut run = Run::new(self, Tasks(FromIter(core::iter::once(task))));
        run.will_collect();
        Workflow::new(run, (), |engine, _, cx| {
            let mut settled = None;
            engine.turn(&mut settled, cx);
            settled.map_or(Poll::Pending, Poll::Ready)
        })
    }
}

impl<T> Sink<T> for Option<T> {
    #[inline]
    fn put(&mut self, _index: usize, output: T) -> ControlFlow<()> {
        *self = Some(output);
        ControlFlow::Break(())
    }
}
