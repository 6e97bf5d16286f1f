//! A batch as a `Stream`.

use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll};

use futures_lite::Stream;

use super::outbox::Outbox;
use super::{Engine, Schedule, Turn};

/// A schedule whose results can be a stream.
pub trait Streamable: Schedule {
    /// The result that says why the input was not all run, for the item at `index`.
    #[doc(hidden)]
    fn cut_short(&self, _index: usize) -> Option<Self::Output> {
        None
    }
}

/// The stream of `(index, result)` from [`Batch::into_stream`](crate::Batch::into_stream).
///
/// # Panics
/// As [`Batch`](crate::Batch) does.
///
/// # Cancel safety
/// Dropping a call to `next` loses nothing. Dropping the stream drops the running jobs and the
/// results not yet taken.
#[must_use = "streams do nothing unless polled"]
pub struct BatchStream<S, J, T> {
    pub(crate) engine: Engine<S, J>,
    outbox: Outbox<T>,
    refill: fn(&mut Self, &mut Context<'_>) -> Poll<Option<(usize, T)>>,
}

impl<S: Streamable<Job = J, Output = T>, J, T> BatchStream<S, J, T> {
    #[inline]
    pub(super) fn new(engine: Engine<S, J>, outbox: Outbox<T>) -> Self {
        Self { engine, outbox, refill: Self::refill }
    }

    fn refill(&mut self, cx: &mut Context<'_>) -> Poll<Option<(usize, T)>> {
        let turn = self.engine.turn(&mut self.outbox, cx);
        if turn == Turn::Yield {
            return Poll::Pending;
        }
        match self.outbox.pop() {
            None if turn == Turn::Idle => {
                let index = self.engine.started();
                let last = self.engine.schedule.cut_short(index);
                self.engine.close();
                self.refill = |_, _| Poll::Ready(None);
                Poll::Ready(last.map(|last| (index, last)))
            }
            None => Poll::Pending,
            result => Poll::Ready(result),
        }
    }
}

impl<S, J, T> Stream for BatchStream<S, J, T> {
    type Item = (usize, T);

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<(usize, T)>> {
        let this = self.get_mut();
        match this.outbox.pop() {
            None => (this.refill)(this, cx),
            result => Poll::Ready(result),
        }
    }
}

impl<S, J, T> Unpin for BatchStream<S, J, T> {}

impl<S, J, T> fmt::Debug for BatchStream<S, J, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.engine.describe("BatchStream", f)
    }
}
