//! Tasks that find more tasks, as one run.

use core::task::Context;

use super::parallel::{Input, ParallelStream, Tasks};
use crate::pool::{Feed, Next};
use crate::runner::{Open, Run};
use crate::{Batch, Clock, Pool, Runner, Task, Work};

/// The [`Batch`] of [`Pool::run_tasks`]: the `Task<W>` that `F` makes of each `Item`.
pub type Crawl<C, Item, F, W> = ParallelStream<C, Found<Item, F>, W>;

impl<Item> Pool<Item> {
    /// Like [`run`](Self::run), but each item becomes a task in one run of `runner`, with its
    /// retries, gates, deadline and cancellation. The lanes are the pool's.
    ///
    /// The items are in memory already, so unless the runner has a [`look_ahead`](Runner::look_ahead)
    /// of its own, the run passes any number that wait for a [keyed](crate::Keyed) gate.
    ///
    /// A stopped run says why. Each item that it has taken gets an outcome, and the rest stay in the
    /// pool, for the next run or [`take_queued`](Self::take_queued).
    ///
    /// ```
    /// use fanlane::{Pool, Runner, task};
    /// # futures_lite::future::block_on(async {
    /// let pool = &Pool::new(8);
    /// pool.push(3);
    /// let countdown = |n: u32| task("count", move |_| async move { n.checked_sub(1).ok_or("done") });
    /// pool.run_tasks(&Runner::untimed(), countdown)
    ///     .for_each(|_, settled| async move { settled.into_result().into_iter().for_each(|n| pool.push(n)) })
    ///     .await?;
    /// assert_eq!(pool.queued(), 0);
    /// # Ok::<(), fanlane::Stopped>(()) }).unwrap();
    /// ```
    pub fn run_tasks<C, F, W>(&self, runner: &Runner<C>, task: F) -> Crawl<C, Item, F, W>
    where
        C: Clock,
        F: FnMut(Item) -> Task<W>,
        W: Work,
    {
        let runner = runner.clone().concurrency(self.limit());
        Batch::new(
            Run::new(&runner, Tasks(Found { pool: self.clone(), task })).with_input_in_memory(),
        )
    }
}

/// A pool's items as tasks.
pub struct Found<Item, F> {
    pool: Pool<Item>,
    task: F,
}

impl<Item, F: FnMut(Item) -> Task<W>, W> Feed for Found<Item, F> {
    type Item = Task<W>;

    fn next(&mut self, cx: &mut Context<'_>) -> Next<Task<W>> {
        self.pool.next(cx).map(&mut self.task)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.pool.size_hint()
    }
}

impl<Item, F: FnMut(Item) -> Task<W>, W> Input for Found<Item, F> {
    type Rest = Open;
}

opaque_debug!(Found<Item, F>);
