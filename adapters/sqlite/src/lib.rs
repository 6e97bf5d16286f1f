//! A [journal](fanlane::Journal) in one SQLite file, so that a job that is run again pays only for
//! what is missing.
//!
//! The file needs no server, and several processes can share it. One thread for each open journal
//! reads it and groups its commits, so it works on any executor and blocks no lane.

mod entries;
mod error;
mod file;
mod seat;
mod worker;

use std::ops::Deref;
use std::path::Path;

pub use error::{Error, ErrorKind};

/// A journal in a file. It has all the methods of [`fanlane::Journal`], and clones are the same
/// journal.
///
/// Dropping the last clone, and the last runner that has it, waits for the file to be closed.
#[derive(Clone, Debug)]
pub struct Journal(fanlane::Journal);

impl Journal {
    /// Opens the journal at `path`, or makes one that only its owner can read. It blocks for as
    /// long as that takes, which does not depend on the journal's size.
    ///
    /// # Errors
    /// If the file cannot be opened, or is damaged, newer than this version, or not a journal.
    /// It is then left as it is.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let store = file::open(path).and_then(|connection| worker::start(connection, path));
        store.map(|store| Self(fanlane::Journal::new(store))).map_err(|fault| fault.at(path))
    }
}

impl Deref for Journal {
    type Target = fanlane::Journal;

    fn deref(&self) -> &fanlane::Journal {
        &self.0
    }
}

impl AsRef<fanlane::Journal> for Journal {
    fn as_ref(&self) -> &fanlane::Journal {
        &self.0
    }
}
