//! A node's code with its types erased: first a closure, then the work that the closure made.

use alloc::{boxed::Box, vec::Vec};
use core::pin::Pin;
use core::task::{Context, Poll};

use super::inputs::Read;
use super::node::Cell;
use super::outcome::{Disclosure, Entries};
use crate::work::{Attempted, Call, Commit, Committed, Lookup, Signal};
use crate::{Name, Task, Work};

/// A node as its graph sees it. The value goes to the node's cell, not through the graph.
pub trait Erased<E>: Work<Output = Option<Box<Disclosure>>, Error = E> {
    /// Makes the task and keeps its work, unless a required input has no value.
    #[doc(hidden)]
    fn start(self: Pin<&mut Self>, entries: &Entries<E>) -> Option<Task<()>>;

    /// The name for a node that makes no task.
    #[doc(hidden)]
    fn name(&self) -> Option<Name>;

    /// What a node that has failed would have covered.
    #[doc(hidden)]
    fn missing(&self) -> Box<Disclosure>;
}

/// The `dyn` type of a graph's nodes, if `V` can be one. It is all that sets a `Send` graph apart
/// from a local one.
pub trait Holds<V> {
    #[doc(hidden)]
    fn erase(vertex: V) -> Pin<Box<Self>>;
}

impl<'a, V: Erased<E> + Send + 'a, E> Holds<V> for dyn Erased<E> + Send + 'a {
    #[inline]
    fn erase(vertex: V) -> Pin<Box<Self>> {
        Box::pin(vertex)
    }
}

impl<'a, V: Erased<E> + 'a, E> Holds<V> for dyn Erased<E> + 'a {
    #[inline]
    fn erase(vertex: V) -> Pin<Box<Self>> {
        Box::pin(vertex)
    }
}

pin_project_lite::pin_project! {
    /// One node's code. The closure and its work share one allocation.
    pub struct Vertex<R, F, W, T> {
        #[pin]
        work: Option<W>,
        recipe: Option<(R, F)>,
        cell: Cell<T>,
    }
}

impl<R, F, W: Work<Output = T>, T> Vertex<R, F, W, T> {
    #[inline]
    pub(super) fn new(inputs: R, make: F, cell: Cell<T>) -> Self {
        Self { work: None, recipe: Some((inputs, make)), cell }
    }

    #[inline]
    fn started(self: Pin<&mut Self>) -> (Pin<&mut W>, &Cell<T>) {
        let this = self.project();
        (this.work.as_pin_mut().expect("a node with no task is halted"), this.cell)
    }
}

#[inline]
fn deliver<T>(value: T, cell: &Cell<T>) -> Option<Box<Disclosure>> {
    let (labels, uncertainty) = cell.fill(value)?;
    Some(Box::new(Disclosure { coverage: labels.coverage, uncertainty }))
}

impl<R, F, W: Work<Output = T>, T> Work for Vertex<R, F, W, T> {
    type Output = Option<Box<Disclosure>>;
    type Error = W::Error;

    fn poll(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<Self::Output, W::Error>> {
        let (work, cell) = self.started();
        work.poll(call, cx).map_ok(|value| deliver(value, cell))
    }

    fn signal(self: Pin<&mut Self>, signal: &mut Signal<'_>) {
        self.started().0.signal(signal);
    }

    fn poll_lookup(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Lookup<Self::Output, W::Error>> {
        let (work, cell) = self.started();
        work.poll_lookup(call, cx)
            .map(|found| found.map(|result| result.map(|value| deliver(value, cell))))
    }

    fn poll_commit(
        self: Pin<&mut Self>,
        commit: &Commit<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Committed> {
        self.started().0.poll_commit(commit, cx)
    }
}

impl<R, F, W, T, E> Erased<E> for Vertex<R, F, W, T>
where
    R: Read,
    F: FnOnce(R::Value) -> Task<W>,
    W: Work<Output = T, Error = E>,
{
    fn start(self: Pin<&mut Self>, entries: &Entries<E>) -> Option<Task<()>> {
        let mut this = self.project();
        let (inputs, make) = this.recipe.take()?;
        Some(make(inputs.read(entries).ok()?).wrap(|work| this.work.set(Some(work))))
    }

    fn name(&self) -> Option<Name> {
        self.cell.name()
    }

    fn missing(&self) -> Box<Disclosure> {
        Box::new(Disclosure { coverage: self.cell.coverage(), uncertainty: Vec::new() })
    }
}

opaque_debug!(Vertex<R, F, W, T>);
