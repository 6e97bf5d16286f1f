//! Blocking work. The conformance suite covers what every executor shares.

use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;

use fanlane::{FailureKind, once};
use fanlane_smol::{runner, unblock};
use futures_lite::future::{block_on, poll_once};

const PATIENCE: Duration = Duration::from_secs(60);

#[test]
fn blocking_jobs_run_side_by_side() {
    let barrier = Arc::new(Barrier::new(3));
    let meet = |_| {
        let barrier = barrier.clone();
        unblock(move |_| barrier.wait().is_leader())
    };
    let leaders = block_on(fanlane::map(0..3, 3, meet));
    assert_eq!(leaders.iter().filter(|&&is_leader| is_leader).count(), 1);
}

#[test]
fn dropping_a_run_stops_its_work() {
    let (log, logged) = mpsc::channel();
    let work = unblock(move |stop| {
        log.send("started")?;
        block_on(stop.cancelled());
        log.send("stopped")
    });
    let mut run = runner().run(once("work", work));
    assert!(block_on(poll_once(&mut run)).is_none());
    assert_eq!(logged.recv_timeout(PATIENCE), Ok("started"));
    drop(run);
    assert_eq!(logged.recv_timeout(PATIENCE), Ok("stopped"));
}

#[test]
fn a_panic_on_another_thread_fails_only_its_task() {
    let work = unblock(|_| -> Result<(), ()> { panic!("out of ink") });
    let failure = block_on(runner().run(once("work", work))).into_result().unwrap_err();
    assert_eq!((failure.kind(), failure.reason()), (FailureKind::Panic, Some("out of ink")));
}
