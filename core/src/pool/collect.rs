//! Gathering every result in input order.

use alloc::vec::Vec;
use core::fmt;
use core::mem::ManuallyDrop;
use core::ops::ControlFlow;
use core::pin::Pin;
use core::task::{Context, Poll};

use super::{Engine, Schedule, Sink, Turn};

/// A size hint reserves at most this much, since it may be wrong.
const MOST_RESERVED_BYTES: usize = 16 << 20;

/// Results at their input's index.
pub(super) struct Results<T> {
    /// The results that arrived in order from the start. Often that is all of them.
    ordered: Vec<T>,
    /// Everything from the first result that arrived early.
    rest: Vec<Option<T>>,
    expected: usize,
}

impl<T> Results<T> {
    /// Then `rest` becomes the result where it lies, and `ordered` would only add a copy.
    const OPTION_IS_FREE: bool = size_of::<Option<T>>() == size_of::<T>();
    #[inline]
    pub(super) fn new() -> Self {
        Self { ordered: Vec::new(), rest: Vec::new(), expected: 0 }
    }

    #[inline]
    pub(super) fn expect(&mut self, count: usize) {
        self.expected = count.min(MOST_RESERVED_BYTES / size_of::<Option<T>>().max(1));
        // Without the memory, the results may still turn out to fit.
        _ = if Self::OPTION_IS_FREE {
            self.rest.try_reserve_exact(self.expected)
        } else {
            self.ordered.try_reserve_exact(self.expected)
        };
    }

    #[inline(always)]
    fn insert(&mut self, index: usize, result: T) {
        let offset = index - self.ordered.len();
        if offset == 0 && !Self::OPTION_IS_FREE && self.rest.is_empty() {
            return self.ordered.push(result);
        }
        // Finding the slot fails only for lack of memory. With no cleanup to prepare for that, the
        // compiler keeps a large result in registers instead of copying it through the stack.
        let result = ManuallyDrop::new(result);
        self.slot(offset).replace(ManuallyDrop::into_inner(result));
    }

    #[inline(always)]
    fn slot(&mut self, offset: usize) -> &mut Option<T> {
        if offset >= self.rest.len() {
            self.make_room(offset);
        }
        &mut self.rest[offset]
    }

    #[cold]
    fn make_room(&mut self, offset: usize) {
        /// Empty slots made ahead of need: few enough to be still in cache when they are filled.
        const AHEAD: usize = 256;
        let expected = self.expected.saturating_sub(self.ordered.len());
        _ = self.rest.try_reserve_exact(expected.saturating_sub(self.rest.len()));
        let most = if offset < expected { expected } else { 2 * offset + 1 };
        self.rest.resize_with(most.min(offset + AHEAD), || None);
    }

    #[inline]
    pub(super) fn take(&mut self) -> Vec<T> {
        let mut results = core::mem::take(&mut self.ordered);
        let rest = core::mem::take(&mut self.rest).into_iter().map_while(|slot| slot);
        if Self::OPTION_IS_FREE {
            results = rest.collect();
        } else {
            results.extend(rest);
        }
        if results.len() < self.expected {
            results.shrink_to_fit();
        }
        results
    }
}

impl<T> Sink<T> for Results<T> {
    #[inline(always)]
    fn put(&mut self, index: usize, result: T) -> ControlFlow<()> {
        self.insert(index, result);
        ControlFlow::Continue(())
    }
}

/// A result that can end a [`TryBatch`].
pub trait Fallible {
    type Ok;
    type Err;

    fn into_result(self) -> Result<Self::Ok, Self::Err>;
}

impl<T, E> Fallible for Result<T, E> {
    type Ok = T;
    type Err = E;

    #[inline(always)]
    fn into_result(self) -> Self {
        self
    }
}

/// A schedule whose results can all be good although it ended early.
pub trait FailFast: Schedule<Output: Fallible> {
    /// The error to report if the input was not all run.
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
pub struct TryBatch<S, J, T> {
    pub(crate) engine: Engine<S, J>,
    results: Results<T>,
}

impl<S, J, T> TryBatch<S, J, T> {
    #[inline]
    pub(super) fn new(engine: Engine<S, J>) -> Self {
        Self { engine, results: Results::new() }
    }
}

struct UntilError<'a, T, E> {
    results: &'a mut Results<T>,
    error: Option<E>,
}

impl<R: Fallible> Sink<R> for UntilError<'_, R::Ok, R::Err> {
    #[inline(always)]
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

impl<S, J, T> Future for TryBatch<S, J, T>
where
    S: FailFast<Job = J, Output: Fallible<Ok = T>>,
{
    type Output = Result<Vec<T>, <S::Output as Fallible>::Err>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { engine, results } = self.get_mut();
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

impl<S, J, T> Unpin for TryBatch<S, J, T> {}

impl<S, J, T> fmt::Debug for TryBatch<S, J, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.engine.describe("TryBatch", f)
    }
}
