//! Gathering every value in input order, up to the first error.

use alloc::vec::Vec;
use core::fmt;
use core::ops::ControlFlow;
use core::pin::Pin;
use core::task::{Context, Poll};

use super::results::Results;
use super::{Engine, Schedule, Sink, Turn};

/// A result that can end a [`TryBatch`].
pub trait Fallible {
    /// The value.
    type Ok;
    /// The error.
    type Err;

    #[doc(hidden)]
    fn into_result(self) -> Result<Self::Ok, Self::Err>;
}

impl<T, E> Fallible for Result<T, E> {
    type Ok = T;
    type Err = E;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn into_result(self) -> Self {
        self
    }
}

/// A schedule whose results can all be good although it ended early.
pub trait FailFast: Schedule<Output: Fallible> {
    /// The error to report if the input was not all run.
    #[doc(hidden)]
    fn unfinished(&mut self) -> Option<<Self::Output as Fallible>::Err> {
        None
    }
}

/// The future of [`try_map`](crate::try_map) and [`Batch::fail_fast`](crate::Batch::fail_fast).
///
/// # Errors
/// The first error to occur, which need not be the first in input order.
///
/// # Panics
/// As [`Batch`](crate::Batch) does.
///
/// # Cancel safety
/// Dropping it drops the running jobs and the results so far.
#[must_use = "futures do nothing unless awaited"]
pub struct TryBatch<S, J, T, E> {
    pub(crate) engine: Engine<S, J>,
    results: Results<T>,
    poll: fn(&mut Self, &mut Context<'_>) -> Poll<Result<Vec<T>, E>>,
}

struct UntilError<'a, T, E> {
    results: &'a mut Results<T>,
    error: Option<E>,
}

impl<R: Fallible> Sink<R> for UntilError<'_, R::Ok, R::Err> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn put(&mut self, index: usize, result: R) -> ControlFlow<()> {
        match result.into_result() {
            Ok(value) => self.results.put(index, value),
            Err(error) => {
                self.error = Some(error);
                ControlFlow::Break(())
            }
        }
    }
}

impl<S: FailFast<Job = J, Output: Fallible<Ok = T, Err = E>>, J, T, E> TryBatch<S, J, T, E> {
    #[inline]
    pub(super) fn new(engine: Engine<S, J>) -> Self {
        Self { engine, results: Results::new(), poll: Self::collect }
    }

    fn collect(&mut self, cx: &mut Context<'_>) -> Poll<Result<Vec<T>, E>> {
        let Self { engine, results, .. } = self;
        if engine.started() == 0 {
            results.expect(engine.schedule.will_collect());
        }
        let mut sink = UntilError { results, error: None };
        if matches!(engine.turn(&mut sink, cx), Turn::Waiting | Turn::Yield) {
            return Poll::Pending;
        }
        engine.close();
        let error = sink.error.or_else(|| engine.schedule.unfinished());
        let values = results.take();
        Poll::Ready(error.map_or(Ok(values), Err))
    }
}

impl<S, J, T, E> Future for TryBatch<S, J, T, E> {
    type Output = Result<Vec<T>, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        (self.poll)(self.get_mut(), cx)
    }
}

impl<S, J, T, E> Unpin for TryBatch<S, J, T, E> {}

impl<S, J, T, E> fmt::Debug for TryBatch<S, J, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.engine.describe("TryBatch", f)
    }
}
