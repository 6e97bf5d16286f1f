//! What can be wrong with the file.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use rusqlite::ErrorCode;

/// Why a journal's file cannot be used.
#[derive(Clone, Debug)]
pub struct Error {
    path: PathBuf,
    fault: Fault,
}

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The file holds something else.
    NotAJournal,
    /// A later version of this crate wrote it.
    Newer,
    /// It is not as it was written.
    Damaged,
    /// It cannot be read or written now, as when the disk is full.
    Io,
}

impl Error {
    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.fault.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, fault: Fault { kind, detail } } = self;
        match kind {
            ErrorKind::NotAJournal => write!(f, "{path:?} is not a journal: {detail}"),
            ErrorKind::Newer => write!(f, "the journal {path:?} is from a later version: {detail}"),
            ErrorKind::Damaged => write!(f, "the journal {path:?} is damaged: {detail}"),
            ErrorKind::Io => write!(f, "cannot use the journal {path:?}: {detail}"),
        }
    }
}

impl std::error::Error for Error {}

/// An [`Error`] that does not know its file yet.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(crate) kind: ErrorKind,
    detail: String,
}

impl Fault {
    pub(crate) fn new(kind: ErrorKind, detail: impl ToString) -> Self {
        Self { kind, detail: detail.to_string() }
    }

    pub(crate) fn at(self, path: &Path) -> Error {
        Error { path: path.into(), fault: self }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::new(ErrorKind::Io, error)
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => Self::new(ErrorKind::NotAJournal, error),
            Some(ErrorCode::DiskFull) => Self::new(ErrorKind::Io, "the disk is full"),
            Some(ErrorCode::DatabaseBusy) => {
                Self::new(ErrorKind::Io, "another program keeps it locked")
            }
            Some(ErrorCode::SystemIoFailure) => {
                Self::new(ErrorKind::Io, format!("{error}; the disk or a quota may be full"))
            }
            // The statements are fixed, so these mean that a table or a column is not as it was made.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::Unknown) | None => {
                Self::new(ErrorKind::Damaged, error)
            }
            Some(_) => Self::new(ErrorKind::Io, error),
        }
    }
}
