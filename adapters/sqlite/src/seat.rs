//! Tells whether the journal that made a claim is still open.
//!
//! Each open journal that makes claims has a *seat*: a numbered file beside the journal's, which
//! it keeps locked. The system frees the lock when the process ends, however that comes about. A
//! process that is suspended keeps its locks, so the file's time is a heartbeat as well.

use std::cell::Cell;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crate::file;

const HEARTBEAT: Duration = Duration::from_secs(5);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

pub(crate) struct Seat {
    pub(crate) number: u32,
    path: PathBuf,
    lock: File,
    next_beat: Cell<Instant>,
}

impl Seat {
    /// Takes the first seat that is free, so the file of a process that was killed is used again.
    /// The caller must have SQLite's write lock, so that no other is making these files.
    pub(crate) fn take(journal: &Path) -> io::Result<Self> {
        let mut number = 0;
        loop {
            let path = path_of(journal, number);
            let was_there = path.try_exists()?;
            let lock = file::private_options().create(true).truncate(false).open(&path)?;
            // Whoever may use the journal must be able to look at the lock, as with SQLite's files.
            _ = lock.set_permissions(fs::metadata(journal)?.permissions());
            match lock.try_lock() {
                // Its holder has just left, and has removed the file that was opened.
                Ok(()) if !path.try_exists()? => {}
                Ok(()) => match lock.set_modified(SystemTime::now()) {
                    Ok(()) => {
                        let next_beat = Cell::new(Instant::now() + HEARTBEAT);
                        return Ok(Self { number, path, lock, next_beat });
                    }
                    // Only a file's owner may set its time, and another user has left this one.
                    Err(error) if error.kind() == io::ErrorKind::PermissionDenied && was_there => {
                        number += 1;
                    }
                    Err(error) => return Err(error),
                },
                Err(TryLockError::WouldBlock) => number += 1,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    /// Shows that the process is running, if that is due. Gives the time until it next is.
    pub(crate) fn beat(&self, now: Instant) -> Duration {
        if now >= self.next_beat.get() {
            // If it fails, others take over its claims, which loses no result.
            _ = self.lock.set_modified(SystemTime::now());
            self.next_beat.set(now + HEARTBEAT);
        }
        self.next_beat.get() - now
    }

    /// Whether a process that is running has the seat.
    pub(crate) fn is_taken(journal: &Path, number: u32) -> io::Result<bool> {
        let file = match File::open(path_of(journal, number)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            file => file?,
        };
        match file.try_lock_shared() {
            Ok(()) => Ok(false),
            Err(TryLockError::WouldBlock) => {
                Ok(file.metadata()?.modified()?.elapsed().unwrap_or_default() < LONGEST_SILENCE)
            }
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

#[test]
fn a_seat_is_taken_for_as_long_as_it_beats() {
    let journal = tempfile::NamedTempFile::new().unwrap();
    let seat = Seat::take(journal.path()).unwrap();
    let is_taken = || Seat::is_taken(journal.path(), seat.number).unwrap();
    assert!(is_taken());
    seat.lock.set_modified(SystemTime::now() - 2 * LONGEST_SILENCE).unwrap();
    assert!(!is_taken());
    assert_eq!(seat.beat(Instant::now() + HEARTBEAT), HEARTBEAT);
    assert!(is_taken());
}
