//! What a store keeps for one request.

use alloc::string::String;
use core::fmt;

use super::{Key, Owners};
use crate::Name;

/// The place of one result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    /// What was asked.
    pub key: Key,
    /// Which of the identical requests it was, from 0.
    pub sample: u32,
}

/// A store numbers its rows as it makes them, with few gaps, and never uses a number again.
pub type RowId = u64;

/// What a store has in a slot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// Its number. A row without one costs the run that reads it more memory.
    pub id: Option<RowId>,
    /// The sample of its slot.
    pub sample: u32,
    /// Whose sample it is.
    pub owners: Owners,
    /// Absent until the task has a result, or begins a side effect.
    pub entry: Option<Entry>,
    /// Present while a run has a live [`Claim`](super::Claim) on it.
    pub claim: Option<ClaimKind>,
}

/// What a store needs to make a row, which has no entry at first.
#[derive(Clone, Debug)]
pub struct NewRow {
    /// Where it goes.
    pub slot: Slot,
    /// The task's name, for [`Command::ForgetNamed`](super::Command::ForgetNamed).
    pub name: Name,
    /// Whose sample it is.
    pub owners: Owners,
}

/// What has become of a task.
#[derive(Clone, PartialEq, Eq)]
pub struct Entry {
    /// How far the task got.
    pub state: State,
    /// The result as JSON, or what else `state` says. `Debug` leaves it out.
    pub value: String,
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("state", &self.state)
            .field("bytes", &self.value.len())
            .finish_non_exhaustive()
    }
}

/// How far the task of an [`Entry`] got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It has a result.
    Done,
    /// It is a side effect that began, and whose end is not known.
    Begun,
    /// It turned to a fallback. The value names the kind of failure.
    FellBack,
}

impl State {
    /// The word that stores keep.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Begun => "begun",
            Self::FellBack => "fell_back",
        }
    }

    /// The state for a stored word.
    pub fn from_word(word: &str) -> Option<Self> {
        [Self::Done, Self::Begun, Self::FellBack].into_iter().find(|state| state.as_str() == word)
    }
}

/// What the run that has claimed a row is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClaimKind {
    /// It is making a call, and waits for no other task.
    Call,
    /// Its task awaits an inner run, whose tasks may wait for others.
    Nested,
}

impl ClaimKind {
    /// The word that stores keep.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Nested => "nested",
        }
    }

    /// The kind for a stored word.
    pub fn from_word(word: &str) -> Option<Self> {
        [Self::Call, Self::Nested].into_iter().find(|kind| kind.as_str() == word)
    }
}
