//! Tasks that sleep in a queue until another task wakes them.

use alloc::vec::Vec;
use core::task::Waker;

use super::{Queue, Rank, Ticket};

/// The tasks behind a leader: in a shared read, or in a convoy.
///
/// Waking or dropping a waker runs foreign code, which must not happen under a lock. So methods
/// return the wakers, for the caller to use once it has let go of its lock.
#[derive(Default)]
pub(crate) struct Sleepers(Queue<Waker>);

impl Sleepers {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn is_first(&self, ticket: Ticket) -> bool {
        self.0.head() == Some(ticket)
    }

    /// A lane keeps one waker for as long as it has its task, so this one never needs replacing.
    pub(crate) fn push(&mut self, rank: Rank, waker: Waker) -> Ticket {
        self.0.push(rank, waker)
    }

    /// Takes a task out because its turn has come.
    #[must_use]
    pub(crate) fn promote(&mut self, ticket: Ticket) -> Waker {
        self.0.call(ticket);
        self.0.remove(ticket)
    }

    #[must_use]
    pub(crate) fn remove(&mut self, ticket: Ticket) -> Waker {
        self.0.remove(ticket)
    }

    pub(crate) fn first(&self) -> Option<Waker> {
        self.0.head().map(|ticket| self.0[ticket].clone())
    }

    /// The task that is the likeliest to be polled, if nobody polls the first.
    pub(crate) fn newest(&self) -> Option<Waker> {
        self.0.newest().map(|ticket| self.0[ticket].clone())
    }

    pub(crate) fn all(&mut self) -> Vec<Waker> {
        self.0.iter_mut().map(|(_, waker)| waker.clone()).collect()
    }
}
