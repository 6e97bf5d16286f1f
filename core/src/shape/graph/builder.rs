//! Building a graph, and running it.

use alloc::{boxed::Box, vec::Vec};
use core::fmt;
use core::pin::Pin;
use core::task::{Poll, ready};

use super::inputs::{Given, Read};
use super::node::Source;
use super::outcome::FOREIGN_NODE;
use super::vertex::{Erased, Holds, Vertex};
use super::wiring::{NodeJob, Wiring};
use super::{Blueprint, Branch, Inputs, Node, Optional, Outcome, PlannedNode};
use crate::pool::Schedule;
use crate::runner::Run;
use crate::shape::Workflow;
use crate::shape::nest::Nested;
use crate::work::Attempted;
use crate::{Clock, Name, Runner, Task, Work};

/// Tasks that depend on each other's values. Add nodes, then await it for an [`Outcome`].
///
/// A node starts the moment its own inputs have settled, if a lane is free. Its closure turns
/// their values into a task, which runs under the runner's policy like any other. All nodes have
/// the error type `E`; see [`Task::map_err`]. Closures, tasks and values may borrow.
///
/// Write its type as [`SendGraph`] or [`LocalGraph`].
///
/// ```
/// use fanlane::{Runner, graph::Branch, task};
/// # futures_lite::future::block_on(async {
/// let mut graph = Runner::untimed().graph();
/// let code = graph.required((), |()| task("code", |_| async { Ok(3) }));
/// let docs = graph.optional((), |()| task("docs", |_| async { Err::<u32, _>("offline") }));
/// let report = graph.required((code, docs), |(code, docs)| {
///     let text = match docs {
///         Branch::Complete { value, .. } => format!("{} faults", code + value),
///         Branch::Failed(gap) | Branch::TimedOut(gap) => format!("{code} faults ({gap})"),
///     };
///     fanlane::once("report", async { Ok(text) })
/// });
/// let outcome = graph.await;
/// assert_eq!(outcome.get(report).unwrap(), "3 faults (docs: failed; not covered: docs)");
/// # });
/// ```
///
/// # Cancel safety
/// Its future is a [`Workflow`], and dropping that loses the outcome.
#[must_use = "a graph does nothing unless awaited"]
pub struct Graph<C, E, N: ?Sized> {
    runner: Runner<C>,
    wiring: Wiring<E, N>,
}

/// A [`Graph`] whose nodes are `Send` and borrow for `'a`.
pub type SendGraph<'a, C, E> = Graph<C, E, dyn Erased<E> + Send + 'a>;

/// A [`Graph`] whose nodes may hold an `Rc`, and borrow for `'a`.
pub type LocalGraph<'a, C, E> = Graph<C, E, dyn Erased<E> + 'a>;

/// The future of a graph, which gives an `O`.
pub type Running<C, Z, E, N, O, X> =
    Workflow<Run<C, Z, Wiring<E, N>>, NodeJob<Pin<Box<N>>, E>, O, X>;

/// What a node of a blueprint reads.
pub type Planned<T> = (Given<PlannedNode>, Vec<Source<T, Optional>>);

impl<C: Clock> Runner<C> {
    /// An empty [`Graph`], whose future is `Send`.
    pub fn graph<'a, E>(&self) -> SendGraph<'a, C, E> {
        Graph { runner: self.clone(), wiring: Wiring::new() }
    }

    /// Like [`graph`](Self::graph), for nodes that are not `Send`.
    pub fn local_graph<'a, E>(&self) -> LocalGraph<'a, C, E> {
        Graph { runner: self.clone(), wiring: Wiring::new() }
    }
}

impl<C, E, N: ?Sized> Graph<C, E, N> {
    /// Adds a node that the graph cannot do without. If it fails, its dependants are
    /// [`Skipped`](crate::FailureKind::Skipped) and every other unfinished node is
    /// [`Discarded`](crate::FailureKind::Discarded).
    ///
    /// # Panics
    /// If an input belongs to another graph.
    #[inline]
    #[track_caller]
    pub fn required<I, F, W, T>(&mut self, inputs: I, make: F) -> Node<T>
    where
        I: Inputs,
        F: FnOnce(I::Value) -> Task<W>,
        W: Work<Output = T, Error = E>, // Nodes share one error type; convert with `Task::map_err`.
        N: Holds<Vertex<I::Reader, F, W, T>>, // If it is not `Send`, use `local_graph`.
    {
        self.add(inputs, make, true)
    }

    /// Adds a node that may fail. Its dependants run either way, and receive a [`Branch`].
    ///
    /// # Panics
    /// If an input belongs to another graph.
    #[inline]
    #[track_caller]
    pub fn optional<I, F, W, T>(&mut self, inputs: I, make: F) -> Node<T, Optional>
    where
        I: Inputs,
        F: FnOnce(I::Value) -> Task<W>,
        W: Work<Output = T, Error = E>, // Nodes share one error type; convert with `Task::map_err`.
        N: Holds<Vertex<I::Reader, F, W, T>>, // If it is not `Send`, use `local_graph`.
    {
        self.add(inputs, make, false)
    }

    /// Adds the nodes of a plan made at run time, and returns their handles in the plan's order.
    ///
    /// `make` gets each node with a [`Branch`] for each of its dependencies, in the order in
    /// which it lists them. A required dependency's branch is complete whenever the task runs.
    /// [`Blueprint`] has an example.
    pub fn follow<F, W, T>(&mut self, blueprint: Blueprint, make: F) -> Vec<Node<T, Optional>>
    where
        F: FnOnce((PlannedNode, Vec<Branch<T>>)) -> Task<W> + Clone,
        W: Work<Output = T, Error = E>, // Nodes share one error type; convert with `Task::map_err`.
        T: Clone,
        N: Holds<Vertex<Planned<T>, F, W, T>>, // If it is not `Send`, use `local_graph`.
    {
        let mut handles: Vec<Option<Node<T, Optional>>> = Vec::new();
        handles.resize_with(blueprint.nodes().len(), || None);
        for (position, node, dependencies) in blueprint.into_sorted() {
            let inputs = Vec::from_iter(dependencies.iter().flat_map(|&input| &handles[input]));
            let (name, is_required) = (Name::from(&node.name), node.required);
            let handle = self.add((Given(node), inputs), make.clone(), is_required);
            handles[position] = Some(handle.named(name));
        }
        handles.into_iter().flatten().collect()
    }

    #[inline]
    #[track_caller]
    fn add<I, F, W, T, K>(&mut self, inputs: I, make: F, is_required: bool) -> Node<T, K>
    where
        I: Inputs,
        W: Work<Output = T>,
        N: Holds<Vertex<I::Reader, F, W, T>>,
    {
        let wiring = &mut self.wiring;
        assert!(inputs.belong_to(&wiring.id), "{FOREIGN_NODE}");
        let mut count = 0;
        let reader = inputs.claim(&mut |input| {
            wiring.link(input);
            count += 1;
        });
        let (node, cell) = Node::new(&wiring.id, wiring.len());
        wiring.add(N::erase(Vertex::new(reader, make, cell)), count, is_required);
        node
    }
}

impl<C: Clock, E, N: Erased<E> + ?Sized> Graph<C, E, N> {
    /// The whole graph as one task, which settles as [`Outcome::into_result`] does. Put optional
    /// nodes among `nodes` to pass their gaps on. See [`Batch::into_task`](crate::Batch::into_task)
    /// for how nested runs behave.
    ///
    /// # Panics
    /// If a node belongs to another graph.
    #[track_caller]
    pub fn into_task<I: Inputs<Value = T, Reader = R>, R: Read<Value = T>, T>(
        self,
        name: impl Into<Name>,
        nodes: I,
    ) -> Task<Nested<Running<C, C::Sleep, E, N, Attempted<T, E>, R>, Attempted<T, E>, T, E>> {
        assert!(nodes.belong_to(&self.wiring.id), "{FOREIGN_NODE}");
        let reader = nodes.claim(&mut |_| {});
        let running = Workflow::new(self.start(), reader, |engine, reader, cx| {
            let outcome = ready!(engine.poll_to_end(cx)).plan.conclude(None);
            Poll::Ready(outcome.conclude(reader.take().expect("a workflow ends once")))
        });
        running.into_task(name)
    }

    fn start(mut self) -> Run<C, C::Sleep, Wiring<E, N>> {
        self.wiring.seal();
        let mut run = Run::new(&self.runner, self.wiring);
        run.will_collect();
        run
    }
}

impl<C: Clock, E, N: Erased<E> + ?Sized> IntoFuture for Graph<C, E, N> {
    type Output = Outcome<E>;
    type IntoFuture = Running<C, C::Sleep, E, N, Outcome<E>, ()>;

    fn into_future(self) -> Self::IntoFuture {
        Workflow::new(self.start(), (), |engine, _, cx| {
            let run = ready!(engine.poll_to_end(cx));
            let stopped = run.stopped();
            Poll::Ready(run.plan.conclude(stopped))
        })
    }
}

impl<C, E, N: ?Sized> fmt::Debug for Graph<C, E, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.wiring.fmt(f)
    }
}
