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

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_server_that_needs_a_person_stops_the_run_and_leaves_its_input_unread() {
    let service = Service::default();
    for mishap in
        [&["CONFIG", "SET", "maxmemory", "1"][..], &["ACL", "SETUSER", "default", "-@scripting"]]
    {
        let (server, pulled) = (Server::start(&[]), std::cell::Cell::new(0));
        let runner = runner(connect(&server).await.resource("r", 4));
        assert!(runner.run(service.call(millis(0))).await.is_ok());
        server.query::<()>(mishap).unwrap();
        let input = (0..10_000).inspect(|&n| pulled.set(n)).map(|_| service.call(millis(0)));
        let end = runner.parallel(input).for_each(|_, _| async {}).await;
        assert!(end.is_err() && pulled.get() < 200, "{mishap:?}: {pulled:?}");
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_reservation_outlasts_an_outage_that_is_longer_than_its_lease() {
    let (mut server, service) = (Server::start(PERSISTENT), Service::default());
    // The runtime that nobody drives is the process that reconnects last.
    let [slow, quick] = [(); 2]
        .map(|()| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
    let budget = async || connect(&server).await.lease(millis(1_500)).token_budget("b");
    let (holder, other) = (slow.block_on(budget()), quick.block_on(budget()));
    quick.block_on(other.create(100)).unwrap();
    let call = service.call(millis(500)).estimate(Usage::tokens(90)).usage(|_| Usage::tokens(5));
    let mut first = runner(&holder).run(call);
    slow.block_on(or(async { drop((&mut first).await) }, service.is_running()));

    server.kill();
    std::thread::sleep(millis(1_600));
    server.restart();
    let mut second = runner(&other).run(service.spend(50, 50));
    let has_asked =
        until(async || server.query::<Vec<String>>(&["KEYS", "*progress*"]).unwrap().len() == 2);
    quick.block_on(or(async { panic!("it ended: {:?}", (&mut second).await) }, has_asked));
    assert!(slow.block_on(first).is_ok());
    slow.block_on(holder.balance()).unwrap();
    assert!(quick.block_on(second).is_ok());
}

#[test]
#[ignore = "needs redis-server"]
fn a_dead_clients_task_with_no_estimate_is_charged_the_most_that_such_tasks_have_used() {
    let (server, service) = (Server::start(&[]), Service::default());
    let [dead, live] = [(); 2]
        .map(|()| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
    let budget = async || connect(&server).await.lease(millis(300)).token_budget("b");
    let (own, watcher) = (dead.block_on(budget()), live.block_on(budget()));
    live.block_on(watcher.create(3_100)).unwrap();
    let guess = |time| runner(&own).run(service.call(time).usage(|_| Usage::tokens(30)));
    assert!(dead.block_on(guess(millis(0))).is_ok());
    let mut last = guess(millis(60_000));
    dead.block_on(or(async { drop((&mut last).await) }, service.is_running()));

    live.block_on(async {
        until(async || watcher.balance().await.unwrap().reserved == 0).await;
        assert_eq!(watcher.balance().await.unwrap().spent, 60);
        assert!(runner(&watcher).run(service.spend(3_000, 1_000)).await.is_ok());
        assert_eq!(watcher.balance().await.unwrap().spent, 1_060);
    });
}
