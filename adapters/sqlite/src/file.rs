//! Opens the file, and makes sure that it is a journal before anything is written to it.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::error::{ErrorKind, Fault};

/// "fanl" in ASCII.
const APPLICATION_ID: i32 = 0x6661_6e6c;
const LAYOUT: i32 = 2;
const TABLES: &str = include_str!("layout.sql");
const UPGRADE_FROM_1: &str = include_str!("upgrade-1.sql");

/// How long opening waits for another process that is making or recovering the file.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// A replay reads most pages once, so the cache of 4 MiB is for the index. It grows for a commit
/// that needs more. The log is folded into the file at 32 MiB, since each fold costs two more
/// syncs. `fullfsync` is for macOS, where a plain sync stops at the drive's cache.
const SETTINGS: &str = "
    PRAGMA cache_size = -4096;
    PRAGMA cache_spill = OFF;
    PRAGMA wal_autocheckpoint = 8192;
    PRAGMA journal_size_limit = 67108864;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;";

pub(crate) fn open(path: &Path) -> Result<Connection, Fault> {
    // SQLite gives some relative names, such as `:memory:`, a meaning of their own.
    let path = &std::path::absolute(path)?;
    create_if_missing(path)?;
    if !fs::metadata(path)?.is_file() {
        return Err(Fault::new(ErrorKind::NotAJournal, "it is not an ordinary file"));
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(LOCK_TIMEOUT)?;

    leave_untouched(&connection, true)?;
    // The first read undoes a creation that was cut short, so it comes before the look at the size.
    if number(&connection, "application_id")? == 0 && fs::metadata(path)?.len() == 0 {
        make_tables(&connection, path)?;
    }
    check(&connection)?;
    leave_untouched(&connection, false)?;

    use_write_ahead_log(&connection)?;
    connection.execute_batch(SETTINGS)?;
    Ok(connection)
}

/// Whether closing the connection must not fold the write-ahead log into the file.
pub(crate) fn leave_untouched(connection: &Connection, is_so: bool) -> rusqlite::Result<()> {
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, is_so).map(drop)
}

/// An existing file is never opened here: closing it would release the locks that SQLite holds on
/// it anywhere in this process.
fn create_if_missing(path: &Path) -> io::Result<()> {
    match private_options().create_new(true).open(path) {
        Err(error) if !path.exists() => Err(error),
        _ => Ok(()),
    }
}

/// Opens a file for writing. One that it makes is for its owner alone.
pub(crate) fn private_options() -> OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}

fn make_tables(connection: &Connection, path: &Path) -> Result<(), Fault> {
    // The empty file may be somebody's `touch`. SQLite gives its side files the same permissions.
    #[cfg(unix)]
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    connection.execute_batch("BEGIN IMMEDIATE")?;
    // Another process may have been first.
    if number(connection, "application_id")? == 0 {
        connection.execute_batch(TABLES)?;
        connection.pragma_update(None, "application_id", APPLICATION_ID)?;
        connection.pragma_update(None, "user_version", LAYOUT)?;
    }
    Ok(connection.execute_batch("COMMIT")?)
}

fn check(connection: &Connection) -> Result<(), Fault> {
    if number(connection, "application_id")? != APPLICATION_ID {
        return Err(Fault::new(ErrorKind::NotAJournal, "it holds other data"));
    }
    let layout = number(connection, "user_version")?;
    if !(1..=LAYOUT).contains(&layout) {
        let kind = if layout > LAYOUT { ErrorKind::Newer } else { ErrorKind::Damaged };
        return Err(Fault::new(kind, format!("it has layout {layout}, not {LAYOUT}")));
    }
    connection.execute_batch("SELECT 1 FROM entries, totals LIMIT 0")?;
    if layout < LAYOUT { upgrade(connection) } else { Ok(()) }
}

fn upgrade(connection: &Connection) -> Result<(), Fault> {
    connection.execute_batch("BEGIN IMMEDIATE")?;
    // Another process may have been first.
    if number(connection, "user_version")? == 1 {
        connection.execute_batch(UPGRADE_FROM_1)?;
        connection.pragma_update(None, "user_version", LAYOUT)?;
    }
    Ok(connection.execute_batch("COMMIT")?)
}

/// SQLite does not wait for its lock here, so processes that start together must ask again.
fn use_write_ahead_log(connection: &Connection) -> rusqlite::Result<()> {
    let began = Instant::now();
    let switch = || connection.pragma_update(None, "journal_mode", "WAL");
    retry_while_busy(switch, || began.elapsed() < LOCK_TIMEOUT)
}

pub(crate) fn retry_while_busy(
    attempt: impl Fn() -> rusqlite::Result<()>,
    is_wanted: impl Fn() -> bool,
) -> rusqlite::Result<()> {
    loop {
        match attempt() {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && is_wanted() =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            result => return result,
        }
    }
}

fn number(connection: &Connection, pragma: &str) -> rusqlite::Result<i32> {
    connection.pragma_query_value(None, pragma, |row| row.get(0))
}
