//! An order to stop a run, and how the caller hears of it.

use core::fmt;

use crate::{Failure, FailureKind, Name};

/// How far a stop goes. It only ever rises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Force {
    /// Start nothing new.
    Drain = 1,
    /// Drop running attempts too.
    Abort = 2,
}

/// An order to stop a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Halt {
    pub(crate) force: Force,
    pub(crate) kind: FailureKind,
    pub(crate) reason: Name,
}

impl Halt {
    pub(crate) fn new(force: Force, kind: FailureKind, reason: impl Into<Name>) -> Self {
        Self { force, kind, reason: reason.into() }
    }

    /// Of a task's own order and its run's, the one that goes further.
    #[inline(always)]
    pub(crate) fn stronger<'a>(own: Option<&'a Self>, run: Option<&'a Self>) -> Option<&'a Self> {
        match (own, run) {
            (Some(own), Some(run)) if run.force > own.force => Some(run),
            (own, run) => own.or(run),
        }
    }

    pub(crate) fn failure<E>(&self) -> Failure<E> {
        Failure::new(self.kind).with_reason(&self.reason)
    }
}

/// Says why a run ended before its input did, and hands back what the consumer had built.
///
/// Every item that the run pulled has had its outcome delivered.
#[derive(Clone, PartialEq, Eq)]
pub struct Stopped<B = ()> {
    pub(crate) halt: Halt,
    pub(crate) state: B,
}

impl<B> Stopped<B> {
    /// What stopped the run: most often `Cancelled`, `Deadline` or `Stopped`.
    pub fn kind(&self) -> FailureKind {
        self.halt.kind
    }

    /// The cause in words.
    pub fn reason(&self) -> &str {
        &self.halt.reason
    }

    /// A fold's state, or the outcomes collected from a stream.
    pub fn into_inner(self) -> B {
        self.state
    }
}

impl<B> fmt::Display for Stopped<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the run ended early: {}", self.reason())
    }
}

impl<B> fmt::Debug for Stopped<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stopped")
            .field("kind", &self.kind())
            .field("reason", &self.reason())
            .finish_non_exhaustive()
    }
}

impl<B> core::error::Error for Stopped<B> {}
