//! The trait for a journal's storage, and what is asked of it.

use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use super::{ClaimKind, Entry, NewRow, Owners, Reply, Row, RowId, Slot, Totals};
use crate::Name;

/// Where a [`Journal`](super::Journal) keeps its rows.
///
/// A store is a sorted map from [`Slot`] to [`Row`], with some counters beside it. Which task gets
/// which slot is decided for it. [`MemoryJournal`](crate::testing::MemoryJournal) is the shortest
/// example.
pub trait Store: Send + Sync + 'static {
    /// Queues `command`, and returns without blocking.
    ///
    /// Commands take effect in the order given, each exactly once and all of a piece, also if
    /// nobody waits for the reply. A write is answered once it would survive a kill. An [`Entry`]
    /// is in no answer, and its write has none, until it would survive a power cut too.
    fn submit(&self, command: Command, reply: Reply);
}

/// One thing for a [`Store`] to do.
#[derive(Clone, Debug)]
pub enum Command {
    /// Answers [`Answer::Rows`] with the rows of one key, in the order of their samples.
    Read {
        /// The key, and the lowest sample that is wanted.
        from: Slot,
        /// How many rows to give, if there are that many.
        most: usize,
    },
    /// Sets the owners of several rows, and answers [`Answer::Written`]. If any row is not as
    /// expected, it changes none and answers [`Answer::Refused`].
    Assign(Vec<Assignment>),
    /// Claims a row, and answers [`Answer::Written`] or [`Answer::Refused`]. The run goes on to
    /// send a `Put` or a `Release` for the slot, whatever the answer.
    Claim(Claim),
    /// Sets a row's entry and name, ends the run's claim on it, and answers [`Answer::Written`].
    Put {
        /// The run that has the result.
        run: RunId,
        /// Where it goes. A row that is there keeps its id and its owners.
        row: NewRow,
        /// What to keep.
        entry: Entry,
    },
    /// Ends the run's claim on a row. It does nothing if the last claim there was not this run's.
    Release {
        /// The run that has no result to keep.
        run: RunId,
        /// The row's slot.
        slot: Slot,
        /// Whether to take the entry out of the row too, since the side effect did not happen.
        clears: bool,
    },
    /// Answers when a row's claim may have changed, and holds up no other command meanwhile.
    ///
    /// It is enough to answer after `at_most`. A store with no clock answers once the row no longer
    /// has a claim of this `kind`.
    Watch {
        /// The row's slot.
        slot: Slot,
        /// The claim that was seen there.
        kind: ClaimKind,
        /// The longest that the answer should take.
        at_most: Duration,
    },
    /// Adds to the totals.
    Add(Totals),
    /// Answers [`Answer::Totals`].
    ReadTotals,
    /// Removes the rows with this name, and answers [`Answer::Count`].
    ForgetNamed(Name),
    /// Removes the rows whose entries, or else the rows themselves, were written this long ago or
    /// longer. It answers [`Answer::Count`].
    ForgetOlderThan(Duration),
}

/// What a [`Command`] gave.
#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    /// It took effect, and there is nothing more to say.
    Done,
    /// The rows that were read.
    Rows(Vec<Row>),
    /// The ids of the rows that were written, in the command's order.
    Written(Vec<RowId>),
    /// Nothing was changed, since another run was first.
    Refused,
    /// The sum of all that was added.
    Totals(Totals),
    /// How many of the rows that were removed had an entry.
    Count(u64),
}

/// Tells the runs that use one [`Store`] value apart. Inner runs have their root's.
pub type RunId = u64;

/// New owners for one row.
#[derive(Clone, Debug)]
pub struct Assignment {
    /// The row to make. One that is there only gets its owners.
    pub row: NewRow,
    /// The owners that the row must have now, or `None` if there must be no row.
    pub expected: Option<Owners>,
}

/// Tells other runs that this one is making the call for a slot.
///
/// It is refused if another run has a live claim on the row, or the row's entry is not as
/// `expected`. A claim is live until it is ended, its time is up, or its process is gone or
/// suspended.
#[derive(Clone, Debug)]
pub struct Claim {
    /// Who claims. A run may replace its own claim.
    pub run: RunId,
    /// The row to make, if the slot has none.
    pub row: NewRow,
    /// The entry that the run last saw there.
    pub expected: Option<Entry>,
    /// An entry to write in the same step, which records that a side effect begins.
    pub entry: Option<Entry>,
    /// What other runs are told.
    pub kind: ClaimKind,
    /// When its time is up. That frees the slot of a run that is no longer polled.
    pub lasts: Duration,
}

/// Why a journal cannot be read or written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Name);

impl Error {
    /// An error that names the journal and the cause.
    pub fn new(message: impl Into<Name>) -> Self {
        Self(message.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl core::error::Error for Error {}
