use std::time::Instant;

use fanlane::{FailureKind, Report, Usage, task};
use futures_lite::future::{or, zip};

use crate::{PERSISTENT, Server, Service, assert_refused, connect, millis, runner, until};

#[tokio::test]
async fn a_bad_address_is_not_taken_for_an_outage() {
    let error = fanlane_redis::Redis::connect("nonsense").await.unwrap_err();
    assert!(error.to_string().starts_with("not a usable Redis address"), "{error}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn tasks_wait_a_bounded_time_and_the_gate_recovers() {
    let (mut server, service) = (Server::start(&[]), Service::default());
    let gate = connect(&server).await.outage_timeout(millis(500)).resource("r", 4);
    server.kill();
    let began = Instant::now();
    for settled in runner(&gate).parallel((0..1_000).map(|_| service.call(millis(0)))).await {
        assert_refused(&settled, FailureKind::Refused, "Redis is unavailable: Connection refused");
    }
    assert!((millis(500)..millis(10_000)).contains(&began.elapsed()));
    server.restart();
    until(async || runner(&gate).run(service.call(millis(0))).await.is_ok()).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn each_run_bears_an_outage_for_its_own_patience() {
    let (mut server, service) = (Server::start(&[]), Service::default());
    let runner = runner(connect(&server).await.resource("r", 4));
    server.kill();
    let impatient = async {
        let (began, runner) = (Instant::now(), runner.clone().patience(millis(500)));
        let settled = runner.parallel((0..10_000).map(|_| service.call(millis(0)))).await;
        assert_refused(&settled[0], FailureKind::Refused, "Redis is unavailable");
        assert!(began.elapsed() >= millis(500));
        server.restart();
    };
    assert!(zip(runner.run(service.call(millis(0))), impatient).await.0.is_ok());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_run_whose_patience_ends_stops_and_a_later_one_starts_afresh() {
    let (mut server, service) = (Server::start(&[]), Service::default());
    let runner = runner(connect(&server).await.resource("r", 4)).patience(millis(1_000));
    let endless =
        || runner.parallel((0..).map(|_| service.call(millis(5)))).for_each(|_, _| async {});
    let outage = async {
        service.is_running().await;
        server.kill();
    };
    let stopped = zip(endless(), outage).await.0.unwrap_err().to_string();
    assert!(stopped.contains("Redis is unavailable"), "{stopped}");
    let began = Instant::now();
    assert!(endless().await.is_err() && (millis(1_000)..millis(20_000)).contains(&began.elapsed()));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_outage_shows_in_the_progress_and_pulls_no_input() {
    let (mut server, service, report) = (Server::start(&[]), Service::default(), Report::new());
    let runner = runner(connect(&server).await.resource("r", 4)).concurrency(4).report(&report);
    server.kill();
    let outage = async {
        until(async || report.progress().down_for >= Some(millis(1_000))).await;
        assert_eq!(report.progress().waiting, 4);
        server.restart();
        until(async || report.progress().done > 4).await;
        assert_eq!(report.progress().down_for, None);
    };
    let settled = zip(runner.parallel((0..100).map(|_| service.call(millis(20)))), outage).await.0;
    assert_eq!(crate::successes(&settled), 100);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn tasks_that_do_not_need_the_server_go_on_without_it() {
    let (mut server, service) = (Server::start(&[]), Service::default());
    let gate = connect(&server).await.resource("r", 4);
    server.kill();
    let call = |n| {
        if n % 2 == 0 { service.call(millis(0)).using(&gate) } else { service.call(millis(40)) }
    };
    let runner = fanlane_tokio::runner().concurrency(2).patience(millis(1_000));
    assert_eq!(crate::successes(&runner.parallel((0..160).map(call)).await), 80);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_server_that_is_full_is_not_waited_for() {
    let (server, service) = (Server::start(&[]), Service::default());
    let gate = connect(&server).await.resource("r", 4);
    server.query::<()>(&["CONFIG", "SET", "maxmemory", "1"]).unwrap();
    assert_refused(
        &runner(gate).run(service.call(millis(0))).await,
        FailureKind::Refused,
        "maxmemory",
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_server_that_does_not_answer_is_an_outage_too() {
    let (server, service) = (Server::start(&[]), Service::default());
    let gate = connect(&server).await.outage_timeout(millis(0)).resource("r", 4);
    server.query::<()>(&["CLIENT", "PAUSE", "30000"]).unwrap();
    let settled = runner(&gate).run(service.call(millis(0))).await;
    assert_refused(&settled, FailureKind::Refused, "timed out");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_result_outlives_a_failed_settlement_which_arrives_later() {
    let mut server = Server::start(PERSISTENT);
    let redis = connect(&server).await;
    let budget = redis.token_budget("b");
    budget.create(100).await.unwrap();
    let last_call = task("call", |_| {
        server.kill();
        async { Ok::<_, ()>("kept") }
    });
    let last_call = last_call.estimate(Usage::tokens(30)).usage(|_| Usage::tokens(7));
    assert_eq!(runner(&budget).run(last_call).await.result(), Ok(&"kept"));
    assert!(redis.flush().await.is_err());
    server.restart();
    let watcher = connect(&server).await.token_budget("b");
    until(async || watcher.balance().await.unwrap().remaining == 93).await;
}

#[test]
#[ignore = "needs redis-server"]
fn a_silent_client_loses_its_permit_and_its_reservation_until_it_returns() {
    let (server, service) = (Server::start(&[]), Service::default());
    // A runtime that nobody drives is a process that has stopped.
    let [frozen, live] = [(); 2]
        .map(|()| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
    let gates = async || {
        let redis = connect(&server).await.lease(millis(300));
        (redis.resource("r", 1), redis.token_budget("b"))
    };
    let ((permit, budget), (other_permit, watcher)) =
        (frozen.block_on(gates()), live.block_on(gates()));
    live.block_on(watcher.create(100)).unwrap();
    let call = service.call(millis(500)).estimate(Usage::tokens(60)).usage(|_| Usage::tokens(5));
    let mut run = runner(permit).budget(&budget).run(call);
    frozen.block_on(or(async { drop((&mut run).await) }, service.is_running()));

    live.block_on(async {
        let ask = |tokens| runner(&other_permit).budget(&watcher).run(service.spend(tokens, 0));
        let (small, large) = zip(ask(10), ask(50)).await;
        assert!(small.is_ok());
        assert_refused(&large, FailureKind::Budget, "40 tokens left");
    });
    assert!(frozen.block_on(run).is_ok());
    assert_eq!(frozen.block_on(budget.balance()).unwrap().spent, 5);
}

#[test]
#[ignore = "needs redis-server"]
fn a_gate_whose_runtime_has_ended_refuses_at_once() {
    let server = Server::start(&[]);
    let gate = tokio::runtime::Runtime::new().unwrap().block_on(connect(&server)).resource("r", 1);
    let run = fanlane_smol::runner().using(gate).run(task("ping", |_| async { Ok::<_, ()>(()) }));
    assert_refused(&futures_lite::future::block_on(run), FailureKind::Refused, "tokio runtime");
}
