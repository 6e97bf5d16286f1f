use std::time::Instant;

use fanlane::{
    Budget, Cache, CacheKey, FailureKind, Keyed, Money, Runner, Scope, Settled, Usage, task,
};
use fanlane_redis::{Error, SharedBudget};
use futures_lite::future::{or, zip};
use tokio::sync::Barrier;

use crate::{Server, Service, assert_refused, connect, millis, runner, successes};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn two_clients_wait_for_each_others_refunds() {
    let (server, service) = (Server::start(&[]), Service::default());
    let [a, b] = [connect(&server).await, connect(&server).await].map(|r| r.token_budget("b"));
    a.create(100).await.unwrap();
    let run = |budget| runner(budget).parallel((0..25).map(|_| service.spend(30, 1)));
    let (first, second) = zip(run(&a), run(&b)).await;
    assert_eq!(successes(&first) + successes(&second), 50);
    assert!(service.peak() <= 3);
    a.balance().await.unwrap();
    let balance = b.balance().await.unwrap();
    assert_eq!((balance.spent, balance.reserved, balance.remaining), (50, 0, 50));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn timeouts_and_drops_spend_their_reservations() {
    let (server, service) = (Server::start(&[]), Service::default());
    let budget = connect(&server).await.token_budget("b");
    budget.create(100).await.unwrap();
    let stuck = || service.call(millis(60_000)).estimate(Usage::tokens(30));
    or(async { drop(runner(&budget).run(stuck()).await) }, service.is_running()).await;
    let settled = runner(&budget).timeout(millis(20)).parallel((0..50).map(|_| stuck())).await;
    for refused in &settled[2..] {
        assert_refused(refused, FailureKind::Budget, "`b` has 10 tokens left");
    }
    assert_eq!(budget.balance().await.unwrap().spent, 90);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn tasks_with_no_estimate_stop_at_the_budget() {
    let (server, service) = (Server::start(&[]), Service::default());
    let budget = connect(&server).await.token_budget("b");
    let run = async |count| {
        let tasks = (0..count).map(|_| service.call(millis(20)).usage(|_| Usage::tokens(30)));
        successes(&runner(&budget).parallel(tasks).await)
    };
    budget.create(1_000).await.unwrap();
    assert_eq!((run(300).await, service.peak()), (33, 1));

    budget.set_limit(1_000_000).await.unwrap();
    assert_eq!(run(30).await, 30);
    assert!(service.peak() >= 4);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn enclosing_tasks_in_two_clients_do_not_wait_for_each_other() {
    let (server, service) = (Server::start(&[]), &Service::default());
    let [a, b] = [connect(&server).await, connect(&server).await].map(|r| r.token_budget("b"));
    a.create(100).await.unwrap();
    let run = |budget| {
        let enclosing = task("outer", move |_| async move {
            let watcher: &SharedBudget = budget;
            crate::until(async || watcher.balance().await.unwrap().remaining == 20).await;
            Ok::<_, ()>(runner(budget).run(service.spend(30, 1)).await)
        });
        runner(budget).run(enclosing.estimate(Usage::tokens(40)))
    };
    let outer = <[_; 2]>::from(zip(run(&a), run(&b)).await);
    let inner = outer.map(|outer| outer.into_result().unwrap());
    // Once the first has spent its 40, what the second holds leaves too little.
    for words in ["circle through `b`", "held by `outer`"] {
        let refused = inner.iter().find(|settled| format!("{settled:?}").contains(words));
        assert_refused(refused.expect(words), FailureKind::Budget, words);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn budgets_nest_and_are_keyed_like_local_ones() {
    let (server, service) = (Server::start(&[]), Service::default());
    let redis = connect(&server).await;
    let all = redis.call_budget("all");
    all.create(9).await.unwrap();
    redis.token_budget("acme").create(30).await.unwrap();
    let parent = all.clone();
    let tenants = Keyed::new(move |tenant| redis.token_budget(tenant).within(&parent));
    let request = Budget::tokens(1_000).within(&all);
    let run = runner(&request).budget(&all).per_tenant(&tenants).tenant("acme");
    assert_eq!(successes(&run.parallel((0..5).map(|_| service.spend(10, 10))).await), 3);
    assert_eq!((all.balance().await.unwrap().spent, request.spent()), (3, 30));
    assert_eq!(tenants.get("acme").balance().await.unwrap().spent, 30);
    assert_eq!(tenants.forget_idle(), 0);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_record_that_is_missing_or_foreign_is_an_error() {
    let (server, service) = (Server::start(&[]), Service::default());
    let redis = connect(&server).await;
    let budget = redis.token_budget("b");
    let refuses = async |gate: &SharedBudget, words| {
        assert_refused(&runner(gate).run(service.spend(1, 1)).await, FailureKind::Refused, words);
        assert!(matches!(gate.balance().await, Err(Error::Record { .. })));
    };
    refuses(&budget, "no record").await;
    budget.create(10).await.unwrap();
    assert!(runner(&budget).run(service.spend(1, 1)).await.is_ok());
    refuses(&redis.call_budget("b"), "counts tokens, not calls").await;
    server.query::<()>(&["HSET", "fanlane:{budget:b}", "layout", "2"]).unwrap();
    refuses(&budget, "layout 2").await;
    server.query::<()>(&["FLUSHALL"]).unwrap();
    refuses(&budget, "no record").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn creating_again_changes_nothing_and_large_sums_stay_exact() {
    let (server, service) = (Server::start(&[]), Service::default());
    let budget = connect(&server).await.cost_budget("b");
    let (limit, cost) = (Money::nanos(1 << 53), Money::nanos((1 << 53) - 1));
    assert!(budget.create(limit + Money::nanos(1)).await.is_err());
    budget.create(limit).await.unwrap();
    let dear = service.call(millis(0)).estimate(Usage::ZERO.with_cost(cost));
    assert!(runner(&budget).run(dear).await.is_ok());
    assert_eq!(budget.balance().await.unwrap().remaining, Money::nanos(1));
    let again = budget.create(Money::ZERO).await.unwrap();
    assert_eq!((again.limit, again.spent), (limit, cost));
    assert_eq!(budget.set_limit(cost).await.unwrap().remaining, Money::ZERO);
    assert_eq!(budget.delete().await.unwrap().spent, cost);
    assert!(budget.set_limit(limit).await.is_err());
}

#[cfg(feature = "smol")]
#[test]
#[ignore = "needs redis-server"]
fn the_gates_work_on_smol() {
    let server = Server::start(&[]);
    futures_lite::future::block_on(async {
        let redis = connect(&server).await;
        let budget = redis.call_budget("b");
        budget.create(7).await.unwrap();
        let resource = redis.resource("r", 2).rate(fanlane::Rate::requests_per_second(50));
        let runner = fanlane_smol::runner().using(resource).budget(&budget);
        let tasks = (0..9).map(|_| task("ping", |_| async { Ok::<_, ()>(()) }));
        assert_eq!(successes(&runner.parallel(tasks).await), 7);
        redis.flush().await.unwrap();
        assert_eq!(redis.call_budget("b").balance().await.unwrap().spent, 7);
    });
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_task_does_not_wait_for_a_cached_read_that_waits_for_its_ancestors_refund() {
    let (server, service) = (Server::start(&[]), &Service::default());
    let budget = connect(&server).await.token_budget("b");
    budget.create(100).await.unwrap();
    let (runner, cache) = (&runner(&budget).deadline(millis(10_000)), &Cache::in_flight_only());
    let read = move || {
        service.spend(60, 60).cached(cache, CacheKey::new("read", "1", Scope::public())).map(drop)
    };
    let outer = task("outer", move |_| async move {
        let inner = runner.run(read()).await;
        assert_refused(&inner, FailureKind::Budget, "held by `outer`, which awaits it");
        Ok(())
    });
    let outer = outer.estimate(Usage::tokens(60)).usage(|_| Usage::ZERO);
    let settled = runner.parallel([outer.boxed_local(), read().boxed_local()]).await;
    assert_eq!(successes(&settled), 2);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_budget_that_is_made_twice_is_charged_once() {
    let (server, elsewhere, service) = (Server::start(&[]), Server::start(&[]), Service::default());
    let (redis, second) = (connect(&server).await, connect(&server).await);
    let (budget, namesake) = (redis.token_budget("b"), connect(&elsewhere).await.token_budget("b"));
    budget.create(100).await.unwrap();
    namesake.create(100).await.unwrap();
    let parent = Budget::tokens(100);
    let again = [redis.token_budget("b"), second.token_budget("b"), budget.clone().within(&parent)];
    for other in again.iter().chain([&namesake]) {
        assert!(runner(&budget).run(service.spend(10, 7).using(other)).await.is_ok());
    }
    second.flush().await.unwrap();
    assert_eq!(budget.balance().await.unwrap().spent, 28);
    assert_eq!((parent.spent(), namesake.balance().await.unwrap().spent), (7, 7));
}

/// Holds 10 tokens of `own` until `all` are held, and then awaits a task that needs 10 of `other`.
async fn hold_and_ask(
    own: &SharedBudget,
    other: &SharedBudget,
    all: &Barrier,
) -> Settled<Instant, ()> {
    let service = &Service::default();
    let outer = task("outer", move |_| async move {
        all.wait().await;
        Ok::<_, ()>(Runner::untimed().run(service.spend(10, 0).using(other)).await)
    });
    let outer = outer.estimate(Usage::tokens(10)).usage(|_| Usage::ZERO).using(own);
    Runner::untimed().run(outer).await.into_result().unwrap()
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn tasks_that_each_hold_what_the_others_run_needs_end_with_a_reason() {
    let server = Server::start(&[]);
    let clients = [connect(&server).await, connect(&server).await];
    // One client for both tasks, one for each task, and one for each budget that a task names.
    for [a, b, c, d] in [[0, 0, 0, 0], [0, 0, 1, 1], [0, 1, 0, 1]] {
        let [x, y, y2, x2] = [(a, "x"), (b, "y"), (c, "y"), (d, "x")]
            .map(|(client, name)| clients[client].token_budget(name));
        for budget in [&x, &y] {
            budget.create(10).await.unwrap();
        }
        let all = Barrier::new(2);
        let both = zip(hold_and_ask(&x, &y, &all), hold_and_ask(&y2, &x2, &all));
        let inner = <[_; 2]>::from(tokio::time::timeout(millis(10_000), both).await.unwrap());
        let refused = inner.iter().find(|settled| !settled.is_ok()).unwrap();
        assert_refused(refused, FailureKind::Budget, "tasks wait in a circle");
        assert_eq!(successes(&inner), 1);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_task_inside_a_holder_waits_for_a_call_on_another_budget() {
    let (server, service) = (Server::start(&[]), Service::default());
    let redis = connect(&server).await;
    let [x, y] = ["x", "y"].map(|name| redis.token_budget(name));
    for budget in [&x, &y] {
        budget.create(10).await.unwrap();
    }
    let call = service.call(millis(300)).estimate(Usage::tokens(10)).usage(|_| Usage::ZERO);
    let nested = async {
        service.is_running().await;
        hold_and_ask(&x, &y, &Barrier::new(1)).await
    };
    let (call, inner) = zip(runner(&y).run(call), nested).await;
    assert!(inner.into_result().unwrap() >= call.into_result().unwrap() + millis(300));
}
