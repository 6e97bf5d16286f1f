//! Inputs: an iterator, a stream, or a queue that fills on the way.

use alloc::boxed::Box;
use core::pin::Pin;
use core::task::{Context, Poll};

use futures_lite::Stream;

/// An input's answer when asked for an item.
#[derive(Debug)]
pub enum Next<T> {
    Item(T),
    /// It will wake the task when it has one.
    Pending,
    /// It has none now, and has ended unless running work adds one.
    Empty,
    Done,
}

impl<T> Next<T> {
    #[inline(always)]
    pub(crate) fn map<U>(self, f: impl FnOnce(T) -> U) -> Next<U> {
        match self {
            Self::Item(item) => Next::Item(f(item)),
            Self::Pending => Next::Pending,
            Self::Empty => Next::Empty,
            Self::Done => Next::Done,
        }
    }
}

/// A lazily pulled input. It is not asked again after `Done`.
pub trait Feed {
    type Item;

    fn next(&mut self, cx: &mut Context<'_>) -> Next<Self::Item>;

    /// As [`Iterator::size_hint`], and trusted as little.
    fn size_hint(&self) -> (usize, Option<usize>);
}

#[derive(Debug)]
pub struct FromIter<I>(pub(crate) I);

impl<I: Iterator> Feed for FromIter<I> {
    type Item = I::Item;

    #[inline(always)]
    fn next(&mut self, _cx: &mut Context<'_>) -> Next<I::Item> {
        match self.0.next() {
            Some(item) => Next::Item(item),
            None => Next::Done,
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

/// Boxed, so that a batch is `Unpin` whatever its input.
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
            Poll::Ready(item) => item.map_or(Next::Done, Next::Item),
            Poll::Pending => Next::Pending,
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}
