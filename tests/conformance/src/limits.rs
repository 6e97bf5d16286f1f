use std::sync::Mutex;
use std::time::Duration;

use fanlane::{BoxClock, Budget, Clock, FailureKind, Keyed, Rate, Resource, Usage, Verdict, task};
use futures_lite::future::or;

use crate::support::{Gauge, TICK, alongside, later, never, outcome, outcomes, runner};

async fn a_resource_bounds_calls_across_runs(clock: BoxClock) {
    let (resource, gauge) = (Resource::new("service", 3), Gauge::expecting(3));
    let batch = |_| {
        let call = |_| task("call", |_| gauge.count(later(&clock, ()))).using(&resource);
        runner(&clock).concurrency(2).parallel((0..4).map(call)).fail_fast()
    };
    fanlane::try_map(0..3, 3, batch).await.unwrap();
    gauge.assert_ended_after(12);
    assert_eq!((resource.in_use(), resource.waiting()), (0, 0));
}

async fn a_dropped_run_hands_its_permit_on(clock: BoxClock) {
    let (resource, gauge) = (Resource::new("service", 1), Gauge::expecting(1));
    let runner = runner(&clock).using(&resource);
    let holder = or(
        async { drop(runner.run(task("stuck", |_| gauge.count(never::<()>()))).await) },
        async {
            while resource.waiting() == 0 {
                clock.sleep(TICK).await;
            }
        },
    );
    let waiter = async {
        gauge.reached().await;
        runner.run(task("next", |_| gauge.count(later(&clock, 7)))).await
    };
    assert_eq!(outcome(&alongside(waiter, holder).await), Ok(7));
    gauge.assert_ended_after(2);
}

async fn a_rate_spaces_the_starts(clock: BoxClock) {
    const PERIOD: Duration = Duration::from_millis(10);
    let resource = Resource::new("service", 8).rate(Rate::requests(2, PERIOD));
    let begin = clock.now();
    let call = |_| task("call", |_| std::future::ready(Ok::<_, ()>(clock.now() - begin)));
    let run = runner(&clock).concurrency(8).using(&resource).parallel((0..6).map(call));
    let mut starts = run.fail_fast().await.unwrap();
    starts.sort();
    assert!(starts[2] >= PERIOD && starts[4] >= 2 * PERIOD, "{starts:?}");
}

async fn a_throttled_call_waits_as_asked_and_keeps_its_retries(clock: BoxClock) {
    const WAIT: Duration = Duration::from_millis(10);
    let (clock, refusals) = (&clock, &Mutex::new(Vec::new()));
    let call = |n| {
        task("call", move |_| {
            let (now, mut refusals) = (clock.now(), refusals.lock().unwrap());
            let is_early = n == 0 && refusals.last().is_some_and(|&last| now < last + WAIT);
            let is_refused = n == 0 && refusals.len() < 2;
            refusals.extend(is_refused.then_some(now));
            std::future::ready(if is_refused { Err(is_early) } else { Ok(is_early) })
        })
        .classify(|&is_early| if is_early { Verdict::Fail } else { Verdict::Throttled(Some(WAIT)) })
    };
    let settled = runner(clock).retries(1).parallel((0..3).map(call)).await;
    assert_eq!(outcomes(&settled), [Ok(false); 3]);
    assert_eq!(Vec::from_iter(settled.iter().map(|settled| settled.attempts())), [3, 1, 1]);
}

async fn a_budget_admits_more_as_refunds_come(clock: BoxClock) {
    let (budget, gauge) = (Budget::tokens(100), Gauge::expecting(3));
    let call = |_| {
        task("call", |_| gauge.count(later(&clock, ())))
            .estimate(Usage::tokens(30))
            .usage(|_| Usage::tokens(1))
    };
    let run = runner(&clock).concurrency(10).budget(&budget).parallel((0..10).map(call));
    run.fail_fast().await.unwrap();
    gauge.assert_ended_after(10);
    assert_eq!((budget.spent(), budget.reserved()), (10, 0));
}

async fn timeouts_spend_a_budget_and_no_waiter_hangs(clock: BoxClock) {
    let budget = Budget::tokens(70);
    let stuck = |_| task("stuck", |_| never::<()>()).estimate(Usage::tokens(30));
    let runner = runner(&clock).retries(0).timeout(TICK).budget(&budget);
    let [timeout, refused] = [Err(FailureKind::Timeout), Err(FailureKind::Budget)];
    assert_eq!(
        outcomes(&runner.parallel((0..4).map(stuck)).await),
        [timeout, timeout, refused, refused]
    );
    assert_eq!(budget.spent(), 60);
}

async fn each_key_has_a_gate_of_its_own(clock: BoxClock) {
    let (hosts, gauge) = (Keyed::new(|_| Resource::new("host", 1)), Gauge::expecting(2));
    let fetch = |n: usize| {
        task("fetch", |_| gauge.count(later(&clock, ()))).using(hosts.get(["a", "b"][n / 2]))
    };
    runner(&clock).parallel((0..4).map(fetch)).fail_fast().await.unwrap();
    gauge.assert_ended_after(4);
}

everywhere!(
    a_resource_bounds_calls_across_runs,
    a_dropped_run_hands_its_permit_on,
    a_rate_spaces_the_starts,
    a_throttled_call_waits_as_asked_and_keeps_its_retries,
    a_budget_admits_more_as_refunds_come,
    timeouts_spend_a_budget_and_no_waiter_hangs,
    each_key_has_a_gate_of_its_own,
);
