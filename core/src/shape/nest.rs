//! A whole run as one task of another.

use alloc::vec::Vec;
use core::pin::Pin;
use core::task::{Context, Poll};

use crate::runner::{Nesting, Run, RunState};
use crate::work::{Attempted, Call, Work};
use crate::{Batch, Failure, Name, Settled, Task, TryBatch};

/// A shape's future, which can follow an outer run.
pub(crate) trait Nest {
    fn state(&mut self) -> &mut RunState;
}

/// The work of a nested run `R`, which gives a `T` or fails with an `E`.
pub struct Nested<R, O, T, E> {
    run: R,
    state: fn(&mut R) -> &mut RunState,
    conclude: fn(O) -> Attempted<T, E>,
    /// Present from the first poll on.
    nesting: Option<Nesting>,
}

impl<R: Future<Output = O>, O, T, E> Nested<R, O, T, E> {
    /// `conclude` turns the run's output into the task's result.
    pub(crate) fn task(name: Name, run: R, conclude: fn(O) -> Attempted<T, E>) -> Task<Self>
    where
        R: Nest,
    {
        nested_task(name, Self { run, state: R::state, conclude, nesting: None })
    }
}

pub(super) fn nested_task<W>(name: Name, work: W) -> Task<W> {
    let mut task = Task::new(name, work);
    task.spec.nested = true;
    task
}

impl<R: Future<Output = O> + Unpin, O, T, E> Work for Nested<R, O, T, E> {
    type Output = T;
    type Error = E;

    fn poll(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<T, E>> {
        let Self { run, state, conclude, nesting } = self.get_mut();
        let nesting = nesting.get_or_insert_with(|| Nesting::new(&mut state(run).policy, call, cx));
        nesting.poll(call, || Pin::new(run).poll(cx).map(*conclude))
    }
}

impl<C, Z, P, J, T, O> Nest for Batch<Run<C, Z, P>, J, T, O> {
    fn state(&mut self) -> &mut RunState {
        &mut self.engine.schedule.table.run
    }
}

impl<C, Z, P, J, T, E> Nest for TryBatch<Run<C, Z, P>, J, T, E> {
    fn state(&mut self) -> &mut RunState {
        &mut self.engine.schedule.table.run
    }
}

impl<C, Z, P, J, T, E, X> Batch<Run<C, Z, P>, J, Settled<T, E>, X> {
    /// The whole run as one task, whose value is what `.await` would give.
    ///
    /// That task has no retries, timeout or permit of its own, so it cannot deadlock with the
    /// tasks inside it. They inherit the outer run's cancellation, deadline, gates and observers,
    /// and its tenant if they have none. Its usage is the sum of theirs.
    ///
    /// ```
    /// use fanlane::{Runner, task};
    /// # futures_lite::future::block_on(async {
    /// let runner = Runner::untimed();
    /// let line = |n: u32| task("line", move |_| async move { Ok::<_, ()>(n) });
    /// let file = |lines: u32| runner.parallel((0..lines).map(line)).into_task("file");
    /// let files = runner.parallel([2, 3].map(file)).await;
    /// assert_eq!(files[1].result().unwrap().len(), 3);
    /// # });
    /// ```
    pub fn into_task<O>(self, name: impl Into<Name>) -> Task<Nested<Self, O, O, E>>
    where
        Self: Future<Output = O>,
    {
        Nested::task(name.into(), self, Ok)
    }
}

impl<C, Z, P, J, T, E> TryBatch<Run<C, Z, P>, J, T, Failure<E>> {
    /// Like [`Batch::into_task`], for a task that fails with the run's first failure.
    pub fn into_task(
        self,
        name: impl Into<Name>,
    ) -> Task<Nested<Self, Attempted<Vec<T>, E>, Vec<T>, E>> {
        Nested::task(name.into(), self, |result| result)
    }
}

opaque_debug!(Nested<R, O, T, E>);
