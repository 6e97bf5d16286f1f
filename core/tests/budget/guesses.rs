//! Tasks with no estimate.

use fanlane::{Budget, Clock, Money, Usage, task};

use crate::{Service, reason, secs, successes};

#[test]
fn a_wide_run_stops_at_the_budget() {
    let (service, budget) = (Service::default(), Budget::tokens(1_000));
    let settled = service.run_wide(&budget, (0..500).map(|_| service.spending(30)));
    assert_eq!((successes(&settled), budget.spent()), (33, 990));
}

#[test]
fn a_small_first_task_does_not_open_the_gate_wide() {
    let (service, budget) = (Service::default(), Budget::tokens(10_000));
    service.run_wide(&budget, (0..500).map(|n| service.spending(if n == 0 { 1 } else { 1_000 })));
    assert!((9_000..=10_001).contains(&budget.spent()), "{budget:?}");
}

#[test]
fn tasks_that_grow_a_hundredfold_take_it_at_most_one_task_over() {
    for (limit, small, large) in [(10_000, 10, 1_000), (50_000, 3, 300), (7_777, 20, 900)] {
        let (service, budget) = (Service::default(), Budget::tokens(limit));
        let tasks = (0..1_000).map(|n| service.spending(if n < 100 { small } else { large }));
        service.run_wide(&budget, tasks);
        assert!((limit - large..limit + large).contains(&budget.spent()), "{budget:?}");
    }
}

#[test]
fn an_empty_report_teaches_nothing() {
    let (service, budget) = (Service::default(), Budget::tokens(10_000));
    service.run_wide(&budget, (0..500).map(|n| service.spending(if n < 100 { 0 } else { 1_000 })));
    assert_eq!((budget.spent(), service.peak.get()), (10_000, 1));
}

#[test]
fn each_kind_is_measured_on_its_own() {
    let (service, budget) = (Service::default(), Budget::tokens(1_000_000));
    service.run_wide(&budget, [service.spending(1).kind("small")]);
    service.run_wide(&budget, (0..500).map(|_| service.spending(100_000).kind("large")));
    assert_eq!(budget.spent(), 900_001);

    service.run_wide(&budget, (0..500).map(|_| service.spending(1).kind("small")));
    assert_eq!(service.peak.get(), 256);
}

#[test]
fn tasks_that_only_call_tools_are_not_held_back() {
    let (service, budget) = (Service::default(), Budget::tokens(1_000));
    service.run_wide(&budget, (0..100).map(|_| service.using(Usage::tool_call())));
    assert_eq!(service.peak.get(), 64);
}

#[test]
fn uneven_usage_overshoots_by_less_than_one_task() {
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (service, budget) = (Service::default(), Budget::tokens(20_000));
        service.run_wide(&budget, (0..500).map(|_| service.spending(random.u64(1..500))));
        assert!((19_500..20_500).contains(&budget.spent()), "seed {seed}: {budget:?}");
    }
}

#[test]
fn a_run_far_from_its_budget_soon_uses_all_its_lanes() {
    let (service, budget) = (Service::default(), Budget::tokens(1_000_000));
    let settled = service.run_wide(&budget, (0..341).map(|_| service.spending(30)));
    assert_eq!((successes(&settled), service.peak.get(), service.clock.now()), (341, 256, secs(5)));
}

#[test]
fn one_outlier_does_not_end_the_run() {
    let (service, budget) = (Service::default(), Budget::tokens(1_000));
    let tasks = (0..30).map(|n| service.spending(if n == 10 { 600 } else { 10 }));
    assert_eq!(successes(&service.run_wide(&budget, tasks)), 30);
}

#[test]
fn tasks_that_report_nothing_are_free() {
    let (service, budget) = (&Service::default(), Budget::tokens(10));
    let silent = |n: u32| {
        task(n, move |_| async move {
            service.call(secs(1)).await;
            Ok::<_, ()>(())
        })
    };
    assert_eq!(successes(&service.run_wide(&budget, (0..85).map(silent))), 85);
    assert_eq!((budget.spent(), service.peak.get()), (0, 64));

    // They say nothing about tasks that report their usage.
    service.run_wide(&budget, (0..85).map(|_| service.spending(3)));
    assert_eq!(budget.spent(), 9);
}

#[test]
fn an_early_timeout_is_charged_once_usage_is_known() {
    let (service, budget) = (Service::default(), Budget::tokens(1_000));
    let tasks = [secs(1) / 2, secs(2)].map(|timeout| service.spending(30).timeout(timeout));
    service.run_wide(&budget, tasks);
    assert_eq!(budget.spent(), 60);
}

#[test]
fn an_estimate_of_tokens_alone_does_not_slip_past_a_cost_budget() {
    let (service, budget) = (Service::default(), Budget::cost(Money::cents(10)));
    let usage = Usage::tokens(5).with_cost(Money::cents(1));
    service.run_wide(&budget, (0..99).map(|_| service.using(usage).estimate(Usage::tokens(5))));
    assert_eq!(budget.spent(), Money::cents(10));
}

#[test]
fn a_cost_budget_refuses_more_once_usage_turns_out_unpriced() {
    let (service, budget) = (Service::default(), Budget::cost(Money::cents(10)));
    let mut unpriced = Usage::model_call(5, 5);
    unpriced.unpriced_calls = 1;
    let settled = service.run_wide(&budget, (0..9).map(|_| service.using(unpriced)));
    assert_eq!(service.calls.get(), 1);
    assert!(settled[1..].iter().all(|settled| reason(settled).contains("no price")));
}
