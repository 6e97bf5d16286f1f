//! A service that goes away, and comes back.

use std::time::Duration;

use fanlane::testing::{SimError, SimProfile};
use fanlane::{Budget, Clock, Usage};

use crate::support::*;

/// Checks that nothing is lost, that only probes go out, and that full speed returns in a minute.
fn survives(world: &World, error: SimError, length: Duration) {
    let lanes = world.pick("lanes", &[4, 1, 2, 16, 64]);
    let (profile, latency) = world.profile();
    let begins = secs(world.number("begins", 5..40));
    let provider = world.provider(profile.outage(begins..begins + length, error));
    let speed = lanes as f64 / latency;
    let sample = (200.0 / speed).max(10.0 * latency);
    let tasks = (speed * (begins.as_secs_f64() + 70.0 + sample)) as usize;

    let job = world.run(&world.runner(lanes), tasks, |_| provider.task("call"));

    assert_eq!(job.successes(), tasks);
    let back = begins + length + secs(60);
    let done = job.successes_in(back..back + Duration::from_secs_f64(sample));
    assert!(done as f64 >= 0.85 * speed * sample, "{done} in {sample} s, at {speed} a second");
    let failed = provider.counts().calls - tasks as u64;
    assert!(failed <= 2 * lanes as u64 + 40 + length.as_secs() / 20, "{failed} calls failed");
}

#[test]
fn minutes_of_refusals_lose_nothing() {
    family(|world| {
        let outages =
            [(THROTTLED, 180), (throttled(60), 75), (throttled(1), 300), (throttled(30), 1_000)];
        let (error, length) = world.pick("outage", &outages);
        survives(world, error, secs(length));
    });
}

#[test]
fn minutes_of_errors_resets_or_no_connection_lose_nothing() {
    family(|world| {
        let error =
            world.pick("error", &[SimError::Server, SimError::Reset, SimError::Unreachable]);
        survives(world, error, secs(world.pick("length", &[600, 3, 45, 3_000])));
    });
}

#[test]
fn ten_minutes_of_errors_on_256_lanes_lose_nothing() {
    family(|world| {
        let provider =
            world.provider(SimProfile::new().outage(secs(2)..secs(602), SimError::Server));
        let job = world.run(&world.runner(256), 5_000, |_| provider.task("call"));
        assert_eq!(job.successes(), 5_000);
        assert!(job.took < secs(602 + 60), "{:?}", job.took);
    });
}

#[test]
fn a_long_job_waits_out_a_wait_of_over_two_minutes() {
    family(|world| {
        let (lanes, wait) = (world.pick("lanes", &[4, 1, 64]), world.pick("wait", &[121, 900]));
        let begins = secs(world.pick("begins", &[10, 0]));
        let length = world.pick("length", &[secs(wait), millis(1)]);
        let provider =
            world.provider(SimProfile::new().outage(begins..begins + length, throttled(wait)));
        let job = world.run(&world.runner(lanes), 1_000, |_| provider.task("call"));
        assert_eq!(job.successes(), 1_000);
        // The probes, too, wait as long as they were asked to.
        let done = job.successes_in(secs(0)..secs(wait + 60 + 1_000 / lanes as u64));
        assert!(done >= 950, "{done}");
    });
}

#[test]
fn outages_that_keep_coming_lose_nothing() {
    family(|world| {
        let lanes = world.pick("lanes", &[16, 4, 64]);
        let error = world.pick("error", &[SimError::Server, THROTTLED, throttled(5)]);
        let (up, down) = (world.number("up", 2..30), world.number("down", 2..90));
        let outage = |n: u64| secs(n * (up + down) + up)..secs((n + 1) * (up + down));
        let profile = (0..8).fold(world.profile().0, |it, n| it.outage(outage(n), error));
        let provider = world.provider(profile);
        let job = world.run(&world.runner(lanes), 3_000, |_| provider.task("call"));
        assert_eq!(job.successes(), 3_000);
    });
}

#[test]
fn a_task_that_meets_one_outage_after_another_is_not_taken_for_a_bad_item() {
    family(|world| {
        // The service is up for only a few calls at a time, so that many a retry misses that.
        let (up, down) = (world.pick("up", &[8, 6, 10]), world.pick("down", &[40, 70]));
        let outage = |n: u64| secs(n * (up + down) + up)..secs((n + 1) * (up + down));
        let profile = SimProfile::new().latency(secs(4), 0.5);
        let provider =
            world.provider((0..8).fold(profile, |it, n| it.outage(outage(n), SimError::Server)));
        world.run(&world.runner(4), 300, |_| provider.task("call")).assert_none_lost();
    });
}

#[test]
fn an_outage_is_not_charged_to_the_budget() {
    family(|world| {
        let (tasks, lanes) = (2_000, world.pick("lanes", &[64, 4, 256]));
        let error = world.pick("error", &[SimError::Server, THROTTLED]);
        let provider = world.provider(SimProfile::new().outage(secs(3)..secs(33), error));
        let budget = Budget::tokens(2 * 120 * tasks as u64);
        let runner = world.runner(lanes).budget(&budget);
        let job = world.run(&runner, tasks, |_| provider.task("call").bound(Usage::tokens(500)));
        assert_eq!(job.successes(), tasks);
        assert_eq!(budget.spent(), provider.counts().usage.total_tokens());
    });
}

#[test]
fn a_server_that_comes_up_late_loses_nothing() {
    family(|world| {
        let late = world.pick("late", &[millis(100), secs(3), secs(40)]);
        let (tasks, lanes) =
            (world.pick("tasks", &[8, 1, 2, 500]), world.pick("lanes", &[4, 1, 64]));
        let provider =
            world.provider(world.profile().0.outage(secs(0)..late, SimError::Unreachable));
        assert_eq!(
            world.run(&world.runner(lanes), tasks, |_| provider.task("call")).successes(),
            tasks
        );
    });
}

#[test]
fn a_brief_spell_of_errors_that_may_be_fatal_loses_nothing() {
    family(|world| {
        let span = secs(20)..secs(20 + world.number("length", 1..50));
        let provider = world.provider(world.profile().0.outage(span, SimError::Forbidden));
        let runner = world.runner(world.pick("lanes", &[4, 16]));
        assert_eq!(world.run(&runner, 2_000, |_| provider.task("call")).successes(), 2_000);
    });
}

#[test]
fn separate_runs_share_what_they_learn_of_an_outage() {
    family(|world| {
        let error = world.pick("error", &[SimError::Server, THROTTLED, SimError::Unreachable]);
        let provider = &world.provider(world.profile().0.outage(secs(10)..secs(70), error));
        let runner = &world.runner(16);
        let request = |_| runner.run(world.named(provider.task("call")));
        let settled = world.clock.block_on(fanlane::map(0..1_500, 16, request));
        assert!(settled.iter().all(|task| task.is_ok()), "at {:?}", world.clock.now());
        assert!(provider.counts().calls < 1_600);
    });
}
