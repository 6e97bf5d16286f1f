//! Circles through reservations.

use fanlane::Usage;
use fanlane_redis::SharedBudget;

use super::*;

/// A budget that has room for one call, as each of `clients` sees it.
async fn one_call<const N: usize>(clients: [&Redis; N]) -> [SharedBudget; N] {
    let budgets = clients.map(|redis| redis.token_budget("tokens"));
    budgets[0].create(10).await.unwrap();
    budgets
}

/// Reserves all of such a budget, and spends none of it.
fn reserving<W: Work>(
    task: Task<W>,
    budget: &SharedBudget,
) -> Task<impl Work<Output = W::Output, Error = W::Error> + use<W>> {
    task.estimate(Usage::tokens(10)).usage(|_| Usage::ZERO).using(budget)
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_ring_is_found_that_reaches_a_budget_through_the_leader_of_a_shared_read() {
    let server = Server::start(&[]);
    let ([p, q], all) = (processes(&server).await, &Barrier::new(3));
    let ([p_budget, q_budget], free) = (one_call([&p, &q]).await, Resource::new("free", 1));
    let (cache, key) = (&Cache::in_flight_only(), || CacheKey::new("read", "1", Scope::public()));
    let has_leader = Barrier::new(2);
    let leader = async {
        all.wait().await;
        let read = reserving(ping(&free), &p_budget).cached(cache, key());
        zip(runner().run(read), has_leader.wait()).await.0
    };
    let follower = hold(p.resource("a", 1), all, async || {
        has_leader.wait().await;
        runner().run(ping(&free).cached(cache, key())).await
    });
    let other = task("other", |_| async {
        all.wait().await;
        runner().run(ping(q.resource("a", 1))).await.into_result()
    });
    let other = runner().run(reserving(other, &q_budget));
    let ((leader, follower), other) = soon(zip(zip(leader, follower), other)).await;
    assert!(leader.is_ok() && follower.is_ok() && other.is_ok());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_inner_task_waits_for_a_reservation_whose_run_will_end() {
    let server = Server::start(&[]);
    let ([p, q], all) = (processes(&server).await, &Barrier::new(3));
    let ([p_budget, q_budget], free) = (one_call([&p, &q]).await, Resource::new("free", 1));
    let has_run_inside = task("other", |_| async {
        all.wait().await;
        runner().run(ping(q.resource("b", 1))).await.into_result()
    });
    let other = runner().run(reserving(has_run_inside, &q_budget));
    let call = hold(p.resource("b", 1), all, async || tokio::time::sleep(A_WHILE).await);
    let inner = hold(p.resource("a", 1), all, async || {
        runner().run(reserving(ping(&free), &p_budget)).await
    });
    let ((other, ()), inner) = soon(zip(zip(other, call), inner)).await;
    assert!(other.is_ok() && inner.is_ok(), "{inner:?}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_task_with_no_estimate_is_in_a_circle_once_it_is_known_not_to_fit() {
    let server = Server::start(&[]);
    let budget = connect(&server).await.token_budget("tokens");
    budget.create(100).await.unwrap();
    let (runner, service) = (runner().budget(&budget), Service::default());
    // The first call shows what they use, while the others wait.
    let outer = task("outer", |_| async {
        let guess = |_| service.call(millis(20)).usage(|_| Usage::tokens(15));
        Ok::<_, ()>(runner.parallel((0..4).map(guess)).await)
    });
    let inner = soon(runner.run(outer.estimate(Usage::tokens(60)))).await.into_result().unwrap();
    assert_eq!(successes(&inner), 2);
    assert_eq!(budget.balance().await.unwrap().spent, 90);
}
