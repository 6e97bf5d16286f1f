//! A rate is charged what calls are expected to use, not their bounds.

use std::time::Duration;

use fanlane::gate::{Allowance, Quota};
use fanlane::testing::{SimProfile, SimProvider, VirtualClock};
use fanlane::work::{Attempted, Call, Work};
use fanlane::{Clock, FailureKind, Rate, Resource, Task, Tokens, Usage};
use fastrand::Rng;

use crate::{MINUTE, SECOND};

const OUTPUT_CAP: u64 = 4_096;

/// A model call's bound and its real use, for a prompt of which so many bytes are cached.
fn model_call(bytes: u64, cached_bytes: u64, output: u64) -> (Usage, Usage) {
    let mut used = Usage::model_call(bytes / 4, output);
    used.cache_read_tokens = cached_bytes / 4;
    (Usage::model_call(bytes + 136, OUTPUT_CAP), used)
}

/// Makes the calls, none of which may fail or be refused, and gives the time that they took.
#[track_caller]
fn run(rate: Rate, profile: SimProfile, calls: &[(Usage, Usage)]) -> Duration {
    let clock = VirtualClock::new();
    let provider = SimProvider::new(clock.clone(), 1, profile);
    let runner = clock.runner().concurrency(512).using(Resource::new("model", 512).rate(rate));
    let tasks = calls.iter().map(|&(bound, used)| provider.task_with("ask", used).bound(bound));
    let settled = clock.block_on(runner.parallel(tasks));
    assert_eq!(settled.iter().find_map(|task| task.result().err().map(ToString::to_string)), None);
    assert_eq!(provider.counts().refused, 0);
    clock.now()
}

/// The part of a limit for a minute that the calls used.
fn part_used(limit: u64, counted: Tokens, calls: &[(Usage, Usage)], time: Duration) -> f64 {
    let used: u64 = calls.iter().map(|(_, used)| counted.of(used)).sum();
    used as f64 / (limit as f64 * time.div_duration_f64(MINUTE))
}

#[test]
fn telling_the_true_limit_uses_nearly_all_of_it() {
    for (seed, limit, latency) in [(1, 400_000, 20), (2, 30_000, 5), (3, 1_000_000, 2)] {
        let mut random = Rng::with_seed(seed);
        let call = |_| model_call(random.u64(2_000..8_000), 0, random.u64(50..400));
        let calls: Vec<_> = (0..limit / 100).map(call).collect();
        let profile = SimProfile::new().latency(latency * SECOND, 0.3);
        let profile = profile.tokens_per_minute(limit, Usage::total_tokens);
        let time = run(Rate::tokens_per_minute(limit), profile, &calls);
        let part = part_used(limit, Tokens::Total, &calls, time);
        assert!((0.9..=1.01).contains(&part), "{limit}: {part}");
    }
}

#[test]
fn a_cached_brief_that_the_provider_does_not_count_is_not_charged() {
    let mut random = Rng::with_seed(1);
    let mut call = |cached| model_call(80_000 + random.u64(2_000..5_000), cached, 200);
    let calls: Vec<_> = (0..7_000).map(|n| call(if n == 0 { 0 } else { 80_000 })).collect();
    let profile = SimProfile::new().latency(20 * SECOND, 0.3);
    let profile = profile.tokens_per_minute(400_000, |usage| Tokens::UncachedInput.of(usage));
    let rate = Rate::tokens_per_minute(400_000).counting(Tokens::UncachedInput);
    let part = part_used(400_000, Tokens::UncachedInput, &calls, run(rate, profile, &calls));
    assert!((0.9..=1.01).contains(&part), "{part}");
}

#[test]
fn each_limit_counts_its_own_tokens_and_the_tightest_holds() {
    use Tokens::{Input, Output, Total, UncachedInput, UncachedTotal};
    let calls = vec![model_call(4_000, 1_000, 300); 1_000];
    for tight in [Total, Input, UncachedInput, Output, UncachedTotal] {
        let loose = if tight == Output { Input } else { Output };
        let limit = 100 * tight.of(&calls[0].1);
        let rate = Rate::tokens_per_minute(limit).counting(tight);
        let rate = rate.and(Rate::tokens_per_minute(1_000_000).counting(loose));
        let part = part_used(limit, tight, &calls, run(rate, SimProfile::new(), &calls));
        assert!((0.95..=1.01).contains(&part), "{tight:?}: {part}");
    }
}

#[test]
fn the_output_cap_is_charged_where_the_provider_takes_it() {
    let calls = vec![model_call(3_616, 0, 100); 300];
    let profile = SimProfile::new().tokens_per_minute(100_000, |it| it.input_tokens + OUTPUT_CAP);
    let time = run(Rate::tokens_per_minute(100_000).reserving_output_cap(), profile, &calls);
    assert!((14 * MINUTE..16 * MINUTE).contains(&time), "{time:?}");
}

#[test]
fn a_bound_above_the_limit_refuses_nothing() {
    for bytes in [28_400, 100_000] {
        let calls = vec![model_call(bytes, 0, 100); 5];
        for rate in [Rate::tokens_per_minute(30_000), Rate::tokens_per_minute(2_000)] {
            assert!(run(rate.reserving_output_cap(), SimProfile::new(), &calls) < 5 * MINUTE);
            assert!(run(rate, SimProfile::new(), &calls) < 5 * MINUTE);
        }
    }
}

#[test]
fn the_callers_own_estimate_above_a_limit_is_refused() {
    let clock = VirtualClock::new();
    let provider = SimProvider::new(clock.clone(), 1, SimProfile::new());
    let rate = Rate::tokens_per_minute(1_000).counting(Tokens::Output);
    let runner = clock.runner().using(Resource::new("model", 1).rate(rate));
    let ask = |output| provider.task("ask").estimate(Usage::model_call(5_000, output));
    assert!(clock.block_on(runner.run(ask(1_000))).is_ok());
    let failure = clock.block_on(runner.run(ask(1_001))).into_result().unwrap_err();
    assert_eq!(failure.kind(), FailureKind::Refused);
    assert_eq!(
        failure.reason(),
        Some("the task expects 1001 output tokens, and `model` allows 1000")
    );
}

#[test]
fn services_behind_one_rate_are_learned_apart() {
    let clock = VirtualClock::new();
    let provider = SimProvider::new(clock.clone(), 1, SimProfile::new().latency(MINUTE, 0.0));
    let resource = Resource::new("account", 512).rate(Rate::tokens_per_minute(60_000));
    let runner = clock.runner().concurrency(512).using(&resource);
    let ask = |service: &'static str, output| {
        let (bound, used) = model_call(400, 0, output);
        provider.task_with("ask", used).bound(bound).service(service)
    };
    clock.block_on(runner.parallel([ask("terse", 0), ask("wordy", 3_900)]));
    let time_for_ten = |service, output| {
        let before = clock.now();
        clock.block_on(runner.parallel((0..11).map(|_| ask(service, output))));
        (clock.now() - before - MINUTE).as_secs()
    };
    assert!((40..=42).contains(&time_for_ten("wordy", 3_900)));
    assert_eq!(time_for_ten("terse", 0), 1);
}

/// A call that ends at once, with a reply that says what is left.
struct Reporting(Usage, Quota);

impl Work for Reporting {
    type Output = ();
    type Error = ();

    fn poll(
        self: std::pin::Pin<&mut Self>,
        call: &mut Call<'_>,
        _: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Attempted<(), ()>> {
        call.report(self.0);
        call.report_quota(self.1);
        std::task::Poll::Ready(Ok(()))
    }
}

#[test]
fn headers_for_input_and_for_output_each_hold_back_what_they_count() {
    // 100 tokens of uncached input, and 500 of output.
    let (bound, used) = model_call(40_400, 40_000, 500);
    let wait = |set: fn(&mut Quota) -> &mut Allowance, remaining| {
        let mut quota = Quota::default();
        (set(&mut quota).remaining, set(&mut quota).reset) = (Some(remaining), Some(9 * SECOND));
        let clock = VirtualClock::new();
        let tasks = (0..2).map(|_| Task::new("ask", Reporting(used, quota)).bound(bound));
        clock.block_on(clock.runner().concurrency(1).parallel(tasks));
        clock.now().as_secs()
    };
    assert_eq!([99, 100].map(|left| wait(|quota| &mut quota.input_tokens, left)), [9, 0]);
    assert_eq!([499, 500].map(|left| wait(|quota| &mut quota.output_tokens, left)), [9, 0]);
    assert_eq!([599, 600].map(|left| wait(|quota| &mut quota.tokens, left)), [9, 0]);
}

#[test]
fn headers_of_a_fixed_window_are_not_taken_for_an_even_refill() {
    for (calls, period, lanes) in [(5, MINUTE, 1), (3_000, 5 * MINUTE, 64)] {
        let clock = VirtualClock::new();
        let profile = SimProfile::new().window(calls, period).report_quota();
        let provider = SimProvider::new(clock.clone(), 1, profile);
        let tasks = (0..calls * 12 / 5).map(|_| provider.task("ask"));
        clock.block_on(clock.runner().concurrency(lanes).parallel(tasks));
        assert_eq!(provider.counts().refused, 0, "{calls}");
        assert!(clock.now() < 2 * period + period / 4, "{:?}", clock.now());
    }
}
