//! What a graph comes to.

use alloc::{boxed::Box, string::String, vec::Vec};
use core::{fmt, slice};

use super::inputs::Read;
use super::node::GraphId;
use super::{Branch, Gap, Inputs};
use crate::{Failure, FailureKind, Name, Settled, Stopped, Usage};

pub(super) const FOREIGN_NODE: &str = "this node belongs to another graph";

/// The outcome of every node of a [`Graph`](super::Graph), also when the run was stopped.
#[must_use = "a required node may have failed"]
pub struct Outcome<E> {
    pub(super) graph: GraphId,
    pub(super) entries: Entries<E>,
    /// The first required node to settle without a value.
    pub(super) failed: Option<u32>,
    /// Where the critical path ends.
    pub(super) last: Option<u32>,
    pub(super) stopped: Option<Stopped>,
}

/// The nodes that have settled, by index.
#[derive(Debug)]
pub struct Entries<E>(pub(super) Vec<Option<Entry<E>>>);

#[derive(Debug)]
pub(super) struct Entry<E> {
    pub(super) settled: Settled<(), E>,
    pub(super) disclosure: Option<Box<Disclosure>>,
    /// The input that settled last.
    pub(super) waited_for: Option<u32>,
}

/// What a node covers and leaves in doubt, if its caller has said.
#[derive(Debug)]
pub struct Disclosure {
    pub(super) coverage: Vec<Name>,
    pub(super) uncertainty: Vec<String>,
}

impl<E> Entries<E> {
    pub(super) fn get(&self, index: u32) -> &Entry<E> {
        self.0[index as usize].as_ref().expect("a node is read only after it has settled")
    }

    fn iter(&self) -> impl Iterator<Item = &Entry<E>> {
        self.0.iter().flatten()
    }
}

impl<E> Entry<E> {
    fn coverage(&self) -> &[Name] {
        match &self.disclosure {
            Some(disclosure) if !disclosure.coverage.is_empty() => &disclosure.coverage,
            _ => slice::from_ref(&self.settled.record.name),
        }
    }

    fn uncertainty(&self) -> &[String] {
        self.disclosure.as_ref().map_or(&[], |disclosure| &disclosure.uncertainty)
    }

    fn failure(&self) -> &Failure<E> {
        self.settled.result().expect_err("a node with no value has failed")
    }

    fn gap(&self) -> Gap {
        let failure = self.failure();
        Gap {
            node: self.settled.record.name.clone(),
            kind: failure.kind(),
            reason: failure.reason().as_ref().map(Name::from),
            coverage: self.coverage().into(),
            may_have_happened: failure.may_have_happened(),
        }
    }

    pub(super) fn branch<T>(&self, value: Option<T>) -> Branch<T> {
        let Some(value) = value else {
            let gap = self.gap();
            let is_late = matches!(gap.kind, FailureKind::Timeout | FailureKind::Deadline);
            return if is_late { Branch::TimedOut(gap) } else { Branch::Failed(gap) };
        };
        let (coverage, uncertainty) = (self.coverage().into(), self.uncertainty().into());
        Branch::Complete { value, coverage, uncertainty }
    }
}

impl<E> Outcome<E> {
    /// The value of a node, or of any other [`Inputs`]. Nodes that finished keep their values
    /// whatever became of the rest.
    ///
    /// # Errors
    /// The failure of a required node among `nodes`.
    ///
    /// # Panics
    /// If a node belongs to another graph.
    #[track_caller]
    pub fn get<I: Inputs>(&self, nodes: I) -> Result<I::Value, &Failure<E>> {
        assert!(nodes.belong_to(&self.graph), "{FOREIGN_NODE}");
        let value = nodes.claim(&mut |_| {}).read(&self.entries);
        value.map_err(|missing| self.entries.get(missing).failure())
    }

    /// Like [`get`](Self::get), but only if the whole graph succeeded.
    ///
    /// # Errors
    /// The graph's [`failure`](Self::failure).
    ///
    /// # Panics
    /// If a node belongs to another graph.
    #[track_caller]
    pub fn into_result<I: Inputs>(self, nodes: I) -> Result<I::Value, Failure<E>> {
        assert!(nodes.belong_to(&self.graph), "{FOREIGN_NODE}");
        self.conclude(nodes.claim(&mut |_| {}))
    }

    pub(super) fn conclude<R: Read>(mut self, reader: R) -> Result<R::Value, Failure<E>> {
        self.failed.map_or_else(|| reader.read(&self.entries), Err).map_err(|failed| {
            let entry = self.entries.0.swap_remove(failed as usize);
            entry.and_then(|entry| entry.settled.result.err()).expect("the node has failed")
        })
    }

    /// Why the graph failed, if it did: the first failure of a required node.
    pub fn failure(&self) -> Option<&Failure<E>> {
        self.failed.map(|index| self.entries.get(index).failure())
    }

    /// Why the run was stopped early, if it was. A required node's failure stops it with the
    /// kind [`Discarded`](FailureKind::Discarded).
    pub fn stopped(&self) -> Option<&Stopped> {
        self.stopped.as_ref()
    }

    /// Every node's outcome without its value, in the order in which the nodes were added.
    pub fn nodes(&self) -> impl Iterator<Item = &Settled<(), E>> {
        self.entries.iter().map(|entry| &entry.settled)
    }

    /// The nodes that have no value, each with the coverage that is missing.
    pub fn gaps(&self) -> impl Iterator<Item = Gap> {
        self.entries.iter().filter(|entry| !entry.settled.is_ok()).map(Entry::gap)
    }

    /// What the values [leave in doubt](super::Node::uncertainty), each after its node's name.
    pub fn uncertainty(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().flat_map(|entry| {
            entry.uncertainty().iter().map(|doubt| (entry.settled.name(), doubt.as_str()))
        })
    }

    /// The chain of nodes that the graph's end waited for, from the first to the last. Each is
    /// the last input of the next to settle. The chain ends at the node that failed the graph,
    /// or else at the last one to run.
    pub fn critical_path(&self) -> Vec<&Settled<(), E>> {
        let entry = |index: Option<u32>| index.map(|index| self.entries.get(index));
        let chain = core::iter::successors(entry(self.last), |later| entry(later.waited_for));
        let mut path = Vec::from_iter(chain.map(|entry| &entry.settled));
        path.reverse();
        path
    }

    /// What all the nodes used, failed and discarded ones included.
    pub fn usage(&self) -> Usage {
        self.nodes().map(Settled::usage).sum()
    }
}

impl<E: fmt::Debug> fmt::Debug for Outcome<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.nodes()).finish()
    }
}
