//! Tells whether the journal that made a claim is still open.
//!
//! Each open journal that makes claims has a *seat*: a numbered file beside the journal's, which
//! it keeps locked. The system frees the lock when the process ends, however that comes about.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use crate::file;

pub(crate) struct Seat {
    pub(crate) number: u32,
    path: PathBuf,
    _lock: File,
}

impl Seat {
    /// Takes the first seat that is free, so the file of a process that was killed is used again.
    /// The caller must have SQLite's write lock, so that no other is making these files.
    pub(crate) fn take(journal: &Path) -> io::Result<Self> {
        let mut number = 0;
        loop {
            let path = path_of(journal, number);
            let lock = file::private_options().create(true).truncate(false).open(&path)?;
            // Whoever may use the journal must be able to look at the lock, as with SQLite's files.
            _ = lock.set_permissions(fs::metadata(journal)?.permissions());
            match lock.try_lock() {
                Ok(()) if path.try_exists()? => return Ok(Self { number, path, _lock: lock }),
                // Its holder has just left, and has removed the file that was opened.
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => number += 1,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    pub(crate) fn is_taken(journal: &Path, number: u32) -> io::Result<bool> {
        let file = match File::open(path_of(journal, number)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            file => file?,
        };
        match file.try_lock_shared() {
            Ok(()) => Ok(false),
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

fn path_of(journal: &Path, number: u32) -> PathBuf {
    let mut path = journal.as_os_str().to_owned();
    path.push(format!("-seat-{number}"));
    path.into()
}
