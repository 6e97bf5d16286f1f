//! The journal: the suite of every store, and what only a server can do wrong.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fanlane::{FailureKind, Journal, Settled, Usage, task};
use futures_lite::future::zip;
use tokio::runtime::Runtime;

use crate::process::free_port;
use crate::wire::tapped;
use crate::{PERSISTENT, Server, connect, millis, successes, until};

fn with_journal(case: impl AsyncFnOnce(&Journal)) {
    let server = Server::start(&[]);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { case(&connect(&server).await.journal("j")).await });
}

crate::suite::suite!(
    #[ignore = "needs redis-server"]
    with_journal
);

/// Runs `count` identical tasks, each of which gives the number of its call.
async fn draw(
    journal: &Journal,
    count: usize,
    calls: &AtomicU64,
    patience: u64,
) -> Vec<Settled<u64, ()>> {
    let runner = fanlane_tokio::runner().concurrency(8).patience(millis(patience)).journal(journal);
    let call = |_| async {
        tokio::time::sleep(millis(1)).await;
        Ok(calls.fetch_add(1, Relaxed))
    };
    let draw = |_| task("draw", call).usage(|_| Usage::tokens(3)).journaled("key");
    runner.parallel((0..count).map(draw)).await
}

fn values(settled: Vec<Settled<u64, ()>>) -> Vec<u64> {
    settled.into_iter().map(|settled| settled.into_result().unwrap()).collect()
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn lost_replies_skip_no_sample_and_count_nothing_twice() {
    let (server, calls) = (Server::start(&[]), AtomicU64::new(0));
    let (redis, _) = tapped(&server, 3).await;
    let first = values(draw(&redis.journal("j"), 40, &calls, 9_000).await);
    let journal = tapped(&server, 3).await.0.journal("j");
    assert_eq!(values(draw(&journal, 40, &calls, 9_000).await), first);
    assert_eq!(
        (calls.load(Relaxed), journal.spending().await.unwrap().total().total_tokens()),
        (40, 120)
    );
    assert_eq!(server.query::<Vec<String>>(&["KEYS", "*:claims"]).unwrap(), [""; 0]);
}

#[test]
#[ignore = "needs redis-server"]
fn the_claim_of_a_run_that_is_not_polled_lapses() {
    with_journal(crate::suite::overlap::the_claim_of_a_run_that_is_not_polled_lapses);
}

#[test]
#[ignore = "needs redis-server"]
fn a_claim_outlasts_its_lease_only_while_its_process_lives() {
    let (server, calls) = (Server::start(&[]), Arc::new(AtomicU64::new(0)));
    let (owner, waiter) = (Runtime::new().unwrap(), Runtime::new().unwrap());
    let start = |runtime: &Runtime, is_stuck: bool| {
        let journal = runtime.block_on(connect(&server)).lease(millis(400)).journal("j");
        let calls = calls.clone();
        let call = move |_| {
            calls.fetch_add(1, Relaxed);
            async move { if is_stuck { pending().await } else { Ok::<_, ()>(()) } }
        };
        let _entered = runtime.enter();
        runtime.spawn(fanlane_tokio::runner().journal(&journal).run(task("a", call).journaled(1)))
    };
    let _stuck = start(&owner, true);
    waiter.block_on(until(async || calls.load(Relaxed) == 1));
    let waiting = start(&waiter, false);
    std::thread::sleep(millis(1_000));
    assert_eq!(calls.load(Relaxed), 1);
    // Like a kill, this sends nothing more.
    drop(owner);
    assert_eq!((waiter.block_on(waiting).unwrap().attempts(), calls.load(Relaxed)), (1, 2));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn entries_without_ids_still_replay() {
    let (server, calls) = (Server::start(&[]), AtomicU64::new(0));
    let journal = connect(&server).await.journal("j");
    draw(&journal, 1, &calls, 9_000).await;
    let entries = "fanlane:{journal:j}:entries";
    let key = server.query::<Vec<String>>(&["HKEYS", entries]).unwrap()[0].replace(":0", "");
    for (sample, value) in [(0, 70), (1, 71), (3, 73)] {
        let (field, entry) = (format!("{key}:{sample}"), format!("done - 1 4 draw{value}"));
        server.query::<()>(&["HSET", entries, &field, &entry]).unwrap();
    }
    for _ in 0..2 {
        assert_eq!(values(draw(&journal, 4, &calls, 9_000).await), [70, 71, 1, 73]);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_restart_is_waited_out_and_repeats_no_call() {
    let (mut server, calls) = (Server::start(PERSISTENT), AtomicU64::new(0));
    let journal = connect(&server).await.journal("j");
    let outage = async {
        until(async || calls.load(Relaxed) > 20).await;
        server.kill();
        tokio::time::sleep(millis(600)).await;
        server.restart();
    };
    let first = values(zip(draw(&journal, 300, &calls, 60_000), outage).await.0);
    assert_eq!(
        (values(draw(&journal, 300, &calls, 60_000).await), calls.load(Relaxed)),
        (first, 300)
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_server_that_is_full_or_stays_away_stops_the_run() {
    for cause in ["maxmemory", "Redis is unavailable"] {
        let (mut server, calls) = (Server::start(&[]), AtomicU64::new(0));
        let journal = connect(&server).await.journal("j");
        let fault = async {
            until(async || calls.load(Relaxed) > 20).await;
            match cause {
                "maxmemory" => server.query(&["CONFIG", "SET", "maxmemory", "1"]).unwrap(),
                _ => server.kill(),
            }
        };
        let (settled, ()) = zip(draw(&journal, 100_000, &calls, 300), fault).await;
        let failure = settled.iter().find_map(|settled| settled.result().err()).unwrap();
        assert!(
            failure.kind() == FailureKind::Journal && failure.reason().unwrap().contains(cause),
            "{failure:?}"
        );
        assert!(calls.load(Relaxed) as usize <= successes(&settled) + 8);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_journal_is_in_one_cluster_slot_and_refuses_a_later_layout() {
    let (bus, calls) = (free_port().to_string(), AtomicU64::new(0));
    let server = Server::start(&["--cluster-enabled", "yes", "--cluster-port", &bus]);
    server.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]).unwrap();
    until(async || server.query::<u64>(&["EXISTS", "key"]).is_ok()).await;
    let redis = connect(&server).await;
    for name in ["", "a", "a}:entries"] {
        assert_eq!(successes(&draw(&redis.journal(name), 3, &calls, 9_000).await), 3);
    }
    server.query::<()>(&["HSET", "fanlane:{journal:a}", "layout", "2"]).unwrap();
    let settled = draw(&redis.journal("a"), 1, &calls, 9_000).await;
    assert!(format!("{:?}", settled[0].result()).contains("layout 2"));
    assert_eq!(calls.load(Relaxed), 9);
}
