use std::future::pending;
use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;

use fanlane::{FailureKind, once};
use fanlane_tokio::{runner, spawn, unblock};
use tokio::sync::oneshot;

#[tokio::test]
async fn blocking_jobs_run_side_by_side() {
    let barrier = Arc::new(Barrier::new(3));
    let meet = |_| {
        let barrier = barrier.clone();
        unblock(move |_| barrier.wait().is_leader())
    };
    let leaders = fanlane::map(0..3, 3, meet).await;
    assert_eq!(leaders.iter().filter(|&&is_leader| is_leader).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_aborts_the_spawned_task() {
    let (held, dropped) = oneshot::channel::<()>();
    let stuck = spawn(async move {
        let _held = held;
        pending::<Result<(), ()>>().await
    });
    let settled = runner().timeout(Duration::from_secs(1)).run(once("stuck", stuck)).await;
    assert_eq!(settled.result().unwrap_err().kind(), FailureKind::Timeout);
    assert!(tokio::time::timeout(Duration::from_secs(1), dropped).await.unwrap().is_err());
}

#[test]
fn dropping_a_run_stops_started_work_and_never_starts_queued_work() {
    let mut one_thread = tokio::runtime::Builder::new_current_thread();
    let runtime = one_thread.max_blocking_threads(1).build().unwrap();
    let (log, logged) = mpsc::channel();
    let (release, released) = mpsc::channel();
    runtime.block_on(async {
        let (started, has_started) = oneshot::channel();
        let first_log = log.clone();
        let first = unblock(move |stop| {
            started.send(()).unwrap();
            released.recv().unwrap();
            first_log.send(if stop.is_cancelled() { "first stopped" } else { "first went on" })
        });
        let second = unblock(move |_| log.send("second started"));
        let run = runner().parallel([once("first", first).boxed(), once("second", second).boxed()]);
        tokio::select! {
            _ = run => unreachable!("the first job is not released yet"),
            _ = has_started => {}
        }
    });
    release.send(()).unwrap();
    assert_eq!(Vec::from_iter(logged), ["first stopped"]);
}

#[tokio::test]
async fn a_panic_on_another_thread_fails_only_its_task() {
    let fail = || -> Result<(), ()> { panic!("out of ink") };
    let tasks = [
        once("spawned", spawn(async move { fail() })).boxed(),
        once("blocking", unblock(move |_| fail())).boxed(),
    ];
    for settled in runner().parallel(tasks).await {
        let failure = settled.into_result().unwrap_err();
        assert_eq!((failure.kind(), failure.reason()), (FailureKind::Panic, Some("out of ink")));
    }
}
