//! Inputs: an iterator, a stream, or a queue that fills on the way.

use alloc::boxed::Box;
use core::pin::Pin;
use core::task::{Context, Poll};

use futures_lite::Stream;

/// An input's answer when asked for an item.
pub(crate) type Next<T> = Result<T, Dry>;

/// Why an input gave no item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dry {
    /// It will wake the task when it has one.
    Pending,
    /// It has none now, and has ended unless running work adds one.
    Empty,
    /// It has ended.
    Done,
}

/// A lazily pulled input. It is not asked again after `Done`.
pub trait Feed {
    /// What it gives.
    type Item;

    #[doc(hidden)]
    fn next(&mut self, cx: &mut Context<'_>) -> Next<Self::Item>;

    /// As [`Iterator::size_hint`], and trusted as little.
    #[doc(hidden)]
    fn size_hint(&self) -> (usize, Option<usize>);
}

/// An iterator as a batch's input.
#[derive(Debug)]
pub struct FromIter<I>(pub(crate) I);

impl<I: Iterator> Feed for FromIter<I> {
    type Item = I::Item;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next(&mut self, _cx: &mut Context<'_>) -> Next<I::Item> {
        self.0.next().ok_or(Dry::Done)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

/// A stream as a batch's input. It is boxed, so that a batch is `Unpin` whatever its input.
#[derive(Debug)]
pub struct FromStream<S>(Pin<Box<S>>);

impl<S> FromStream<S> {
    pub(crate) fn new(stream: S) -> Self {
        Self(Box::pin(stream))
    }
}

impl<S: Stream> Feed for FromStream<S> {
    type Item = S::Item;

    #[inline]
    fn next(&mut self, cx: &mut Context<'_>) -> Next<S::Item> {
        match self.0.as_mut().poll_next(cx) {
            Poll::Ready(item) => item.ok_or(Dry::Done),
            Poll::Pending => Err(Dry::Pending),
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}
