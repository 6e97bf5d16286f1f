//! How long a claim in the file holds up another journal.

use std::cell::Cell;
use std::fs::File;
use std::future::{pending, ready};
use std::path::Path;
use std::time::{Duration, SystemTime};

use fanlane::{Runner, task};
use fanlane_sqlite::Journal;
use futures_lite::future::{block_on, or, yield_now};
use tempfile::TempDir;

/// Calls `check` with the journal's path while a call that has no timeout is running.
fn during_a_call(check: impl FnOnce(&Path)) {
    let (folder, has_started) = (TempDir::new().unwrap(), &Cell::new(false));
    let path = folder.path().join("j");
    let runner = Runner::untimed().journal(&Journal::open(&path).unwrap());
    let call = task("ask", |_| {
        has_started.set(true);
        pending::<Result<u32, ()>>()
    });
    block_on(or(async { drop(runner.run(call.journaled(1)).await) }, async {
        while !has_started.get() {
            yield_now().await;
        }
        check(&path);
    }));
}

#[test]
fn a_slow_call_of_a_short_job_keeps_its_claim() {
    during_a_call(|path| {
        let file = rusqlite::Connection::open(path).unwrap();
        let lasts = file.query_row("SELECT until - kept_at FROM entries", [], |row| row.get(0));
        assert_eq!(lasts, Ok(3_600_000));
    });
}

#[test]
fn the_claims_of_a_suspended_process_lapse() {
    during_a_call(|path| {
        let seat = File::options().write(true).open(path.with_file_name("j-seat-0")).unwrap();
        let runner = Runner::untimed().journal(&Journal::open(path).unwrap());
        let call = runner.run(task("ask", |_| ready(Ok::<_, ()>(2))).journaled(1));
        let silence = async {
            loop {
                seat.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
                yield_now().await;
            }
        };
        let began = std::time::Instant::now();
        assert_eq!(block_on(or(call, silence)).result(), Ok(&2));
        assert!(began.elapsed() < Duration::from_secs(60), "it has waited for the claim's own end");
    });
}
