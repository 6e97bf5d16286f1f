//! Reserving and settling.

use fanlane::{Budget, Clock, FailureKind, Money, Runner, Usage, Verdict, task};
use futures_lite::future::{block_on, or, poll_once};

use crate::{Service, kind, reason, secs, successes};

#[test]
fn refunds_let_every_cheap_task_finish() {
    let (service, budget) = (Service::default(), Budget::tokens(100));
    let settled = service.run_wide(&budget, (0..50).map(|_| service.estimated(30, 1)));
    assert_eq!((successes(&settled), service.peak.get()), (50, 3));
    assert_eq!((budget.spent(), budget.reserved(), budget.remaining()), (50, 0, 50));
}

#[test]
fn timeouts_spend_their_reservations_and_the_rest_are_refused() {
    let (service, budget) = (Service::default(), Budget::tokens(100));
    let tasks = (0..50).map(|_| service.estimated(30, 1).timeout(secs(1) / 2));
    let settled = service.run_wide(&budget, tasks);
    assert!(settled[..3].iter().all(|s| kind(s) == Some(FailureKind::Timeout)));
    assert!(settled[3..].iter().all(|s| kind(s) == Some(FailureKind::Budget) && s.attempts() == 0));
    assert_eq!(
        reason(&settled[3]),
        "`token budget` has 10 tokens left, and the attempt needs 30 tokens"
    );
    assert_eq!(budget.spent(), 90);
}

#[test]
fn a_dropped_run_spends_what_ran_and_wakes_other_runs() {
    let (service, budget) = (Service::default(), Budget::tokens(100));
    let (clock, runner) = (&service.clock, service.clock.runner().budget(&budget));
    let mut first = runner.parallel((0..3).map(|_| service.estimated(40, 1)));
    assert!(block_on(poll_once(&mut first)).is_none());
    let mut second = runner.run(service.estimated(20, 5));
    assert!(block_on(poll_once(&mut second)).is_none());
    drop(first);
    assert!(clock.block_on(second).is_ok());
    assert_eq!((budget.spent(), budget.reserved()), (85, 0));
}

#[test]
fn a_waiter_dropped_after_its_turn_came_passes_it_on() {
    let (service, budget) = (Service::default(), Budget::tokens(100));
    let runner = service.clock.runner().budget(&budget);
    let mut runs = [(); 3].map(|()| runner.run(service.estimated(60, 1)));
    runs.iter_mut().for_each(|run| assert!(block_on(poll_once(run)).is_none()));
    let [first, second, third] = runs;
    assert!(service.clock.block_on(first).is_ok());
    drop(second);
    assert_eq!(service.clock.block_on(third).queue_time(), crate::secs(1));
    assert_eq!((budget.spent(), budget.reserved()), (2, 0));
}

#[cfg(feature = "std")]
#[test]
fn a_panic_spends_its_reservation() {
    let (service, budget) = (Service::default(), Budget::tokens(100));
    let doomed = service.estimated(30, 1).map(|()| panic!("broken"));
    assert_eq!(kind(&service.run_wide(&budget, [doomed])[0]), Some(FailureKind::Panic));
    assert_eq!(budget.spent(), 30);
}

#[test]
fn honest_estimates_never_exceed_the_budget() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (service, budget) = (Service::default(), Budget::tokens(random.u64(..2_000)));
        let runner = service.clock.runner().concurrency(random.usize(1..80)).budget(&budget);
        let tasks = (0..60).map(|_| {
            let estimate = random.u64(1..100);
            let fails = random.bool();
            service
                .estimated(estimate, random.u64(..=estimate))
                .validate(move |()| if fails { Err("no") } else { Ok(()) })
        });
        let settled = service.clock.block_on(runner.parallel(tasks));
        let used: u64 = settled.iter().map(|s| s.usage().total_tokens()).sum();
        assert_eq!((budget.spent(), budget.reserved()), (used, 0), "seed {seed}");
        assert!(used <= budget.limit(), "seed {seed}");
    }
}

#[test]
fn threads_share_one_budget() {
    let budget = Budget::calls(1_000);
    let run = || {
        let yielding = |n: u32| {
            task(n, |_| async {
                futures_lite::future::yield_now().await;
                Ok::<_, ()>(())
            })
        };
        successes(&block_on(Runner::untimed().budget(&budget).parallel((0..400).map(yielding))))
    };
    let total = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(run)).map(|thread| thread.join().unwrap())
    });
    assert_eq!(total.iter().sum::<usize>(), 1_000);
}

#[test]
fn a_large_task_is_not_starved_by_small_ones() {
    let (service, budget) = (Service::default(), Budget::tokens(100));
    let tasks = [10, 95].into_iter().chain([10; 50]).map(|need| service.estimated(need, 0));
    assert_eq!(service.run_wide(&budget, tasks)[1].queue_time(), secs(1));
}

#[test]
fn a_resumed_budget_has_only_the_rest() {
    let (service, budget) = (Service::default(), Budget::tokens(100).already_spent(70));
    let settled = service.run_wide(&budget, (0..5).map(|_| service.estimated(10, 10)));
    assert_eq!((successes(&settled), budget.spent()), (3, 100));
}

#[test]
fn every_attempt_is_a_call_and_a_refused_retry_keeps_its_error() {
    let budget = Budget::calls(2);
    let runner = Runner::untimed().retries(9).budget(&budget);
    let settled = block_on(runner.run(task("down", |_| async { Err::<(), _>("503") })));
    assert_eq!((settled.attempts(), kind(&settled)), (2, Some(FailureKind::Budget)));
    assert_eq!(settled.result().unwrap_err().error(), Some(&"503"));
}

#[test]
fn a_throttled_attempt_spends_no_tokens_and_a_silent_one_its_estimate() {
    let (service, budget) = (Service::default(), Budget::tokens(100));
    let busy_once =
        task("call", |attempt| async move { if attempt.number() == 1 { Err(()) } else { Ok(()) } });
    let busy_once = busy_once.classify(|()| Verdict::Throttled(None)).estimate(Usage::tokens(30));
    let settled = service.clock.block_on(service.clock.runner().budget(&budget).run(busy_once));
    assert_eq!((settled.attempts(), budget.spent()), (2, 30));
}

#[test]
fn a_cost_budget_counts_money_and_refuses_what_has_no_price() {
    let (service, budget) = (Service::default(), Budget::cost(Money::cents(10)));
    let priced = Usage::model_call(5, 5).with_cost(Money::cents(4));
    let mut unpriced = Usage::model_call(5, 5);
    unpriced.unpriced_calls = 1;
    let tasks = [unpriced, priced, priced, priced].map(|u| service.using(u).estimate(u));
    let settled = service.run_wide(&budget, tasks);
    assert!(reason(&settled[0]).contains("no price"));
    assert_eq!(reason(&settled[3]), "`cost budget` has 0.02 left, and the attempt needs 0.04");
    assert_eq!(budget.spent(), Money::cents(8));
}

#[test]
fn extreme_amounts_do_not_overflow() {
    let (service, budget) = (Service::default(), Budget::tokens(u64::MAX));
    let settled = service.run_wide(&budget, (0..3).map(|_| service.estimated(u64::MAX, u64::MAX)));
    assert_eq!((successes(&settled), budget.remaining()), (1, 0));
}

#[test]
fn a_hundred_thousand_waiters_are_served_in_turn() {
    let (service, budget) = (Service::default(), Budget::tokens(100));
    let runner = service.clock.runner().concurrency(usize::MAX).budget(&budget);
    let run = runner.parallel((0..100_000).map(|_| service.estimated(100, 0)));
    let too_late = async {
        service.clock.sleep(secs(100_001)).await;
        Vec::new()
    };
    assert_eq!(successes(&service.clock.block_on(or(run, too_late))), 100_000);
}
