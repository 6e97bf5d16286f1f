//! What a budget is charged when a call's usage is not reported, and how a report shows it.

use std::time::Duration;

use fanlane::testing::{SimError, SimProfile, SimProvider, VirtualClock};
use fanlane::{Budget, Hedge, Money, Report, Usage, Verdict, task};

use crate::{Service, secs, successes};

const BOUND: u64 = 5_000;

/// Makes calls that use so many tokens, then one that gets `error`, and gives the charge for that.
fn charge_for(error: SimError, earlier: &[u64]) -> u64 {
    let (clock, budget) = (VirtualClock::new(), Budget::tokens(u64::MAX));
    let provider = SimProvider::new(clock.clone(), 1, SimProfile::new());
    let runner = clock.runner().concurrency(1).retries(0).budget(&budget);
    let bound = Usage::tokens(BOUND);
    let ask = |&tokens| provider.task_with("ask", Usage::tokens(tokens)).bound(bound);
    clock.block_on(runner.parallel(earlier.iter().map(ask)));
    let other = provider.task_with("ask", Usage::tokens(4_000)).bound(bound).service("other");
    _ = clock.block_on(runner.run(other));

    let before = budget.spent();
    _ = clock.block_on(runner.run(provider.bad_task("ask", error).bound(bound)));
    budget.spent() - before
}

#[test]
fn an_error_reply_costs_nothing() {
    use SimError::{Forbidden, Server, Throttled, Unreachable};
    for error in [Server, Forbidden, Unreachable, Throttled(None)] {
        assert_eq!(charge_for(error, &[]), 0, "{error}");
    }
}

#[test]
fn a_lost_connection_costs_the_most_that_a_recent_call_used() {
    assert_eq!(charge_for(SimError::Reset, &[]), BOUND);
    assert_eq!(charge_for(SimError::Reset, &[100, 700, 300]), 700);
    assert_eq!(charge_for(SimError::Reset, &[[3_000].as_slice(), &[200; 40]].concat()), 200);
    assert_eq!(charge_for(SimError::Reset, &[9_000]), BOUND);
}

#[test]
fn a_timeout_costs_its_bound_whatever_others_used() {
    let (service, budget) = (Service::default(), Budget::tokens(100_000));
    let ask = |timeout| service.spending(10).bound(Usage::tokens(BOUND)).timeout(timeout);
    service.run_wide(&budget, [ask(secs(2))]);
    service.run_wide(&budget, [ask(secs(1) / 2)]);
    assert_eq!(budget.spent(), 10 + BOUND);
}

#[test]
fn an_error_that_is_not_known_to_be_a_reply_costs_its_estimate() {
    let charge = |verdict| {
        let (service, budget) = (Service::default(), Budget::tokens(100));
        let failing = task("call", |_| async { Err::<(), _>(()) }).classify(move |()| verdict);
        service.run_wide(&budget, [failing.estimate(Usage::tokens(30))]);
        budget.spent()
    };
    let verdicts =
        [Verdict::Retry, Verdict::Fail, Verdict::Unavailable, Verdict::RetryAfter(secs(1))];
    assert_eq!(verdicts.map(charge), [30, 30, 0, 0]);
}

#[test]
fn a_burst_of_errors_is_charged_within_a_twentieth_of_the_bill() {
    for (seed, error, length) in
        [(1, SimError::Server, 30), (2, SimError::Reset, 30), (3, SimError::Server, 90)]
    {
        let (calls, used) = (5_000, Usage::model_call(100, 20));
        let (clock, budget) = (VirtualClock::with_seed(seed), Budget::tokens(2 * calls * 120));
        let profile =
            SimProfile::new().latency(secs(1), 0.5).outage(secs(20)..secs(20 + length), error);
        let provider = SimProvider::new(clock.clone(), seed, profile.usage(used));
        let tasks = (0..calls).map(|_| provider.task("ask").bound(Usage::model_call(536, 4_096)));
        let settled =
            clock.block_on(clock.runner().concurrency(64).budget(&budget).parallel(tasks));
        assert_eq!(successes(&settled) as u64, calls, "{error}");
        let bill = provider.counts().usage.total_tokens();
        assert!((bill..=bill + bill / 20).contains(&budget.spent()), "{error}: {budget:?}");
    }
}

#[test]
fn a_report_adds_up_to_the_budget() {
    for seed in 0..20 {
        let (clock, report) = (VirtualClock::with_seed(seed), Report::new());
        let used = Usage::model_call(100, 20).with_cost(Money::micros(600));
        let profile = SimProfile::new().latency(secs(1), 0.5).usage(used);
        let profile =
            profile.server_errors(0.1).stalls(0.1).outage(secs(4)..secs(5), SimError::Reset);
        let provider = SimProvider::new(clock.clone(), seed, profile);
        let (tokens, cost) = (Budget::tokens(u64::MAX), Budget::cost(Money::cents(1_000_000)));
        let runner = clock.runner().concurrency(16).timeout(secs(3)).deadline(secs(20));
        let runner = runner.budget(&tokens).budget(&cost).report(&report);

        let hedge = Hedge::after(Duration::from_millis(1_500)).max_share(0.5);
        let bound = Usage::model_call(536, 4_096).with_cost(Money::cents(7));
        let tasks = (0..300).map(|n| match n % 3 {
            0 => provider.task("ask").kind("guessed"),
            1 => provider.task("ask").bound(bound),
            _ => provider.task("ask").estimate(bound).hedge(&hedge),
        });
        clock.block_on(runner.parallel(tasks));
        _ = clock
            .block_on(runner.run(task("silent", |_| async { Ok::<_, ()>(()) }).estimate(bound)));

        let summary = report.summary();
        let (usage, assumed) = (summary.total.usage, summary.total.assumed);
        assert_eq!(usage.total_tokens() + assumed.tokens, tokens.spent(), "seed {seed}");
        assert_eq!(usage.cost + assumed.cost, cost.spent(), "seed {seed}");
        let line = format!("\nassumed     {} tokens, costing {}\n", assumed.tokens, assumed.cost);
        assert!(summary.to_string().contains(&line), "{summary}");
    }
}
