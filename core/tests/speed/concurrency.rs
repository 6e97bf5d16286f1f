//! `Runner::auto_concurrency`.

use std::cell::Cell;
use std::time::Duration;

use fanlane::testing::{SimError, SimProfile, SimProvider, VirtualClock};
use fanlane::{Clock, Rate, Report, Resource, Runner, task};
use futures_lite::future::{or, zip};

use crate::family::{Case, MOST, Overload};
use crate::{MINUTE, SECOND};

const OVERLOADS: [Overload; 3] = [Overload::Refuses, Overload::Queues, Overload::SlowsDown];

#[track_caller]
fn assert_goals(case: Case, overloads: &[Overload]) {
    // The best fixed number never overloads the server, so its time is the same for each kind.
    let best_time = case.best_time();
    for &overload in overloads {
        let case = Case { overload, ..case };
        let score = case.automatic(best_time);
        assert!(score.meets_goals(), "{case:?}: {score:?}");
    }
}

#[test]
fn it_nears_the_best_fixed_number_where_latencies_differ_tenfold() {
    for (seed, slots) in (1..).zip([4, 4, 7, 12, 25, 60]) {
        assert_goals(Case::new(Overload::Queues, slots, seed), &OVERLOADS);
    }
}

#[test]
fn it_does_so_at_any_latency_and_spread() {
    let latencies = [(SECOND / 5, 0.0), (20 * SECOND, 0.05), (3 * MINUTE, 0.5)];
    for (seed, (median, sigma)) in (1..).zip(latencies) {
        let case = Case::new(Overload::Queues, 10 * seed as usize, seed);
        assert_goals(Case { median, sigma, ..case }, &OVERLOADS);
    }
}

#[test]
fn it_reaches_hundreds_of_slots_early_in_the_job() {
    assert_goals(Case::new(Overload::Queues, 200, 1), &[Overload::Queues]);
}

#[test]
fn it_follows_a_capacity_that_moves() {
    for overload in OVERLOADS {
        let clock = VirtualClock::new();
        let case = Case { sigma: 0.5, ..Case::new(overload, 10, 1) };
        let (provider, report) =
            (SimProvider::new(clock.clone(), 1, case.profile(10)), Report::new());
        let runner = clock.runner().auto_concurrency(MOST).report(&report);
        let endless =
            runner.parallel((0..).map(|_| provider.task("call"))).for_each(|_, _| async {});
        let watch = async {
            for slots in [10, 40, 8] {
                provider.change_after(Duration::ZERO, case.profile(slots));
                clock.sleep(MINUTE).await;
                let before = provider.counts().answered;
                clock.sleep(MINUTE).await;
                // The mean latency is 1.13 s.
                let used = (provider.counts().answered - before) as f64 * 1.13 / 60.0;
                assert!(used >= 0.9 * slots as f64, "{overload:?}: {used} of {slots}");
                let in_use = report.progress().concurrency as usize;
                assert!(in_use <= 2 * slots + 4, "{overload:?}: {in_use} for {slots}");
            }
        };
        clock.block_on(or(watch, async { _ = endless.await }));
    }
}

#[test]
fn a_small_server_whose_capacity_quadruples_is_used_well_over_the_whole_job() {
    for overload in [Overload::Queues, Overload::SlowsDown] {
        let speed = |seed| {
            let case = Case { slots_meanwhile: 16, ..Case::new(overload, 4, seed) };
            case.automatic(case.best_time()).speed
        };
        // So short a job is moved by chance, by about 4% either way.
        let mean = (1..=4).map(speed).sum::<f64>() / 4.0;
        assert!(mean >= 0.9, "{overload:?}: {mean}");
    }
}

fn serving(clock: &VirtualClock, slots: usize) -> SimProvider<VirtualClock> {
    SimProvider::new(clock.clone(), 1, SimProfile::new().latency(SECOND, 0.3).queue_above(slots))
}

#[test]
fn it_never_passes_its_maximum() {
    for most in [1, 3, 37] {
        let clock = VirtualClock::new();
        let provider = serving(&clock, 1_000);
        let runner = clock.runner().auto_concurrency(most);
        clock.block_on(runner.parallel((0..1_000).map(|_| provider.task("call"))));
        assert_eq!(provider.counts().peak_concurrent, most);
    }
}

#[test]
fn the_tasks_in_memory_follow_the_number_in_use() {
    let clock = VirtualClock::new();
    let (provider, report, most_held) = (serving(&clock, 20), Report::new(), Cell::new(0));
    let tasks = (0..4_000).map(|_| {
        let progress = report.progress();
        most_held.set(most_held.get().max(progress.waiting + progress.running));
        provider.task("call")
    });
    clock.block_on(clock.runner().auto_concurrency(usize::MAX).report(&report).parallel(tasks));
    let in_flight = provider.counts().peak_concurrent as u64;
    assert!(most_held.get() <= 2 * in_flight, "{most_held:?} for {in_flight} in flight");
}

#[test]
fn a_report_shows_the_number_in_use() {
    let clock = VirtualClock::new();
    let (provider, report) = (serving(&clock, 20), Report::new());
    let runner = clock.runner().auto_concurrency(MOST).report(&report);
    clock.block_on(runner.parallel((0..4_000).map(|_| provider.task("call"))));
    let found = report.progress().concurrency;
    assert!((20..=44).contains(&found), "{found}");

    clock.block_on(runner.concurrency(2).parallel((0..200).map(|_| provider.task("call"))));
    assert_eq!(report.progress().concurrency, 2);
}

#[test]
fn each_service_of_a_pipeline_gets_its_own_number() {
    let clock = VirtualClock::new();
    let small = serving(&clock, 5);
    let slow = SimProfile::new().latency(20 * SECOND, 0.3).queue_above(100);
    let large = SimProvider::new(clock.clone(), 2, slow);
    let run = clock.runner().auto_concurrency(MOST).pipeline(0..10_000);
    let run = run.stage(|_| small.task("draft").service("small"));
    clock.block_on(run.stage(|_| large.task("check").service("large")));
    assert!(clock.now() < 2_400 * SECOND, "{:?}", clock.now());
    assert!(small.counts().peak_concurrent <= 32, "{:?}", small.counts());
}

#[test]
fn runs_that_share_a_resource_share_the_number() {
    let clock = VirtualClock::new();
    let (provider, resource) = (serving(&clock, 16), Resource::new("model", MOST));
    let run = || {
        let runner = clock.runner().auto_concurrency(MOST).using(&resource);
        runner.parallel((0..2_400).map(|_| provider.task("call"))).into_future()
    };
    let (first, second) = clock.block_on(zip(run(), run()));
    let call_time: Duration = first.iter().chain(&second).map(|task| task.run_time()).sum();
    assert!(clock.now() < 345 * SECOND, "{:?}", clock.now());
    assert!(call_time < 36 * clock.now(), "{call_time:?}");
}

#[test]
fn it_uses_a_whole_rate() {
    let clock = VirtualClock::new();
    let provider = SimProvider::new(clock.clone(), 1, SimProfile::new().latency(20 * SECOND, 0.5));
    let resource = Resource::new("model", MOST).rate(Rate::requests_per_minute(400));
    let runner = clock.runner().auto_concurrency(MOST).using(&resource);
    clock.block_on(runner.parallel((0..24_000).map(|_| provider.task("call"))));
    assert!(clock.now() < 66 * MINUTE, "{:?}", clock.now());
}

#[test]
fn it_is_back_at_full_speed_within_a_minute_of_an_outage() {
    for error in [SimError::Throttled(None), SimError::Server, SimError::Unreachable] {
        let clock = VirtualClock::new();
        let profile = SimProfile::new().latency(SECOND, 0.3).queue_above(30);
        let provider =
            SimProvider::new(clock.clone(), 1, profile.outage(MINUTE..4 * MINUTE, error));
        let runner = clock.runner().auto_concurrency(MOST);
        let run = runner.parallel((0..6_000).map(|_| provider.task("call"))).into_future();
        let sixth_minute = async {
            clock.sleep(5 * MINUTE).await;
            let before = provider.counts().answered;
            clock.sleep(MINUTE).await;
            provider.counts().answered - before
        };
        let (settled, answered) = clock.block_on(zip(run, sixth_minute));
        assert!(settled.iter().all(|task| task.is_ok()), "{error}");
        assert!(answered >= 1_550, "{error}: {answered}");
    }
}

#[test]
fn runs_inside_tasks_fill_the_service_too() {
    for is_awaited_directly in [false, true] {
        let clock = VirtualClock::new();
        let provider = &serving(&clock, 40);
        let runner = &clock.runner().auto_concurrency(MOST);
        let pair = move || runner.parallel((0..2).map(move |_| provider.task("call")));
        if is_awaited_directly {
            let outer = |_| task("pair", move |_| async move { Ok::<_, ()>(pair().await.len()) });
            clock.block_on(runner.parallel((0..6_000).map(outer)));
        } else {
            clock.block_on(runner.parallel((0..6_000).map(|_| pair().into_task("pair"))));
        }
        assert_eq!(provider.counts().answered, 12_000);
        assert!(clock.now() < 370 * SECOND, "{is_awaited_directly}: {:?}", clock.now());
    }
}

#[test]
fn an_untimed_runner_keeps_to_the_first_number() {
    let clock = VirtualClock::new();
    let provider = serving(&clock, 100);
    let runner = Runner::untimed().auto_concurrency(MOST);
    clock.block_on(runner.parallel((0..100).map(|_| provider.task("call"))));
    assert_eq!(provider.counts().peak_concurrent, 4);
}
