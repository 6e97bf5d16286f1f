use core::time::Duration;

use fanlane::testing::{SimError, SimProfile, SimProvider, VirtualClock};
use fanlane::{Clock, Usage};

use crate::{SECOND, simulate};

/// Makes `calls` at once, and gives how many succeeded.
fn burst(clock: &VirtualClock, provider: &SimProvider<VirtualClock>, calls: usize) -> usize {
    clock.block_on(fanlane::map(0..calls, calls, |_| provider.call())).iter().flatten().count()
}

fn latencies(seed: u64, profile: SimProfile) -> Vec<Duration> {
    let (clock, provider) = &simulate(seed, profile);
    let mut times = clock.block_on(fanlane::map(0..4_000, usize::MAX, |_| async move {
        provider.call().await.unwrap();
        clock.now()
    }));
    times.sort();
    times
}

#[test]
fn latency_is_log_normal_and_follows_the_seed() {
    let profile = || SimProfile::new().latency(SECOND, 0.5);
    let times = latencies(1, profile());
    assert!((times[2_000].as_secs_f64() - 1.0).abs() < 0.05);
    assert!((times[3_800].as_secs_f64() - (0.5_f64 * 1.645).exp()).abs() < 0.15);
    assert_eq!(times, latencies(1, profile()));
    assert_ne!(times, latencies(2, profile()));
}

#[test]
fn a_slow_tail_takes_its_share() {
    let times = latencies(1, SimProfile::new().slow_tail(0.1, 9 * SECOND));
    assert_eq!((times[3_520], times[3_680]), (SECOND, 10 * SECOND));
}

#[test]
fn a_bucket_starts_full_and_refills_up_to_its_burst() {
    let (clock, provider) = simulate(0, SimProfile::new().rate(3.0, 10).retry_after(SECOND));
    assert_eq!(burst(&clock, &provider, 20), 10);
    assert_eq!(burst(&clock, &provider, 20), 3);
    clock.advance(60 * SECOND);
    let replies = clock.block_on(fanlane::map(0..11, 11, |_| provider.call()));
    assert_eq!(replies[10], Err(SimError::Throttled(Some(SECOND))));
    assert_eq!((provider.counts().answered, provider.counts().refused), (23, 28));
}

#[test]
fn a_fixed_window_refills_all_at_once_and_can_say_when() {
    let (clock, provider) =
        simulate(0, SimProfile::new().window(5, 10 * SECOND).true_retry_after());
    assert_eq!(burst(&clock, &provider, 8), 5);
    assert_eq!(clock.block_on(provider.call()), Err(SimError::Throttled(Some(9 * SECOND))));
    clock.advance(9 * SECOND);
    assert_eq!(burst(&clock, &provider, 8), 5);
}

#[test]
fn a_limit_on_tokens_refuses_a_large_call_and_takes_a_small_one() {
    let profile = SimProfile::new().tokens_per_minute(600, |usage| usage.input_tokens);
    let (clock, provider) = simulate(0, profile.true_retry_after());
    let call = |input| clock.block_on(provider.call_with(Usage::model_call(input, 1_000))).err();
    assert_eq!(
        [500, 210, 50].map(call),
        [None, Some(SimError::Throttled(Some(10 * SECOND))), None]
    );
}

#[test]
fn random_refusals_take_their_share() {
    let (clock, provider) = simulate(1, SimProfile::new().refusals(0.25));
    assert!(burst(&clock, &provider, 4_000).abs_diff(3_000) < 100);
}

#[test]
fn a_bad_item_always_fails_and_an_ordinary_one_does_not() {
    let (clock, provider) = simulate(0, SimProfile::new());
    let tasks = [provider.bad_task("bad", SimError::Reset), provider.task("good")];
    let settled = clock.block_on(clock.runner().parallel(tasks));
    assert_eq!(settled[0].result().unwrap_err().error(), Some(&SimError::Reset));
    assert!(settled[1].is_ok());
}

#[test]
fn a_reported_quota_spares_a_client_the_refusals() {
    let (clock, provider) = simulate(0, SimProfile::new().rate(0.1, 5).report_quota());
    clock.block_on(clock.runner().concurrency(1).parallel((0..12).map(|_| provider.task("ask"))));
    assert_eq!((provider.counts().answered, provider.counts().refused), (12, 0));
}

#[test]
fn load_above_the_capacity_is_refused_queued_or_slowed() {
    for (profile, answered, seconds) in [
        (SimProfile::new().refuse_above(4), 4, 1),
        (SimProfile::new().queue_above(4), 12, 3),
        (SimProfile::new().slow_above(4), 12, 3),
    ] {
        let (clock, provider) = simulate(0, profile);
        assert_eq!((burst(&clock, &provider, 12), clock.now()), (answered, seconds * SECOND));
        assert_eq!(provider.counts().peak_concurrent, answered);
    }
}

#[test]
fn changes_apply_in_order_of_time() {
    let (clock, provider) = simulate(0, SimProfile::new().refuse_above(4));
    provider.change_after(2 * SECOND, SimProfile::new().refuse_above(6));
    provider.change_after(SECOND, SimProfile::new().refuse_above(2));
    assert_eq!([(); 3].map(|()| burst(&clock, &provider, 8)), [4, 2, 6]);
}

#[test]
fn an_outage_fails_every_call_until_it_ends() {
    let profile = SimProfile::new().round_trip(SECOND).outage(SECOND..3 * SECOND, SimError::Server);
    let (clock, provider) = simulate(0, profile);
    assert_eq!([(); 4].map(|()| burst(&clock, &provider, 2)), [2, 0, 0, 2]);
    assert_eq!(provider.counts().server_errors, 4);
}

#[test]
fn a_stalled_call_ends_by_timeout_and_counts_as_dropped() {
    let (clock, provider) = simulate(0, SimProfile::new().stalls(1.0));
    let settled = clock.block_on(clock.runner().timeout(SECOND).run(provider.task("ask")));
    let counts = provider.counts();
    assert_eq!((settled.attempts(), counts.dropped, counts.concurrent), (3, 3, 0));
    assert_eq!(counts.usage, Usage::ZERO);
}

#[test]
fn calls_and_tasks_are_send() {
    fn send<T: Send + 'static>(value: T) -> T {
        value
    }
    let (clock, provider) = simulate(0, SimProfile::new());
    let used = clock.block_on(send(async move {
        let runner = VirtualClock::new().runner();
        let _run = runner.parallel([provider.task("ask")]);
        provider.call_with(Usage::tokens(5)).await
    }));
    assert_eq!(used, Ok(Usage::tokens(5)));
}
