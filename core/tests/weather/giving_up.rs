//! A service that never comes back.

use std::time::Duration;

use fanlane::testing::{SimError, SimProfile};
use fanlane::{Clock, FailureKind, Report, Step, task};
use futures_lite::future::zip;

use crate::support::*;

fn dead_from(world: &World, from: Duration, error: SimError) -> Provider {
    world.provider(world.profile().0.outage(from..Duration::MAX, error))
}

#[test]
fn a_long_job_stops_after_an_hour_with_few_calls_and_its_input_unread() {
    family(|world| {
        let error = world
            .pick("error", &[THROTTLED, throttled(60), SimError::Server, SimError::Unreachable]);
        let (lanes, provider) =
            (world.pick("lanes", &[4, 1, 256]), dead_from(world, secs(10), error));
        let job = world.run(&world.runner(lanes), 1_000_000, |_| provider.task("call"));
        assert!(
            job.stopped.as_ref().is_some_and(|reason| reason.contains("3600s")),
            "{:?}",
            job.stopped
        );
        assert!((secs(3_610)..secs(3_750)).contains(&job.took), "{:?}", job.took);
        let counts = provider.counts();
        assert!(counts.calls - counts.answered < 2 * lanes as u64 + 200, "{counts:?}");
        assert!(job.settled.len() - job.successes() <= 2 * lanes + 1_100);
    });
}

#[test]
fn a_short_job_ends_after_two_minutes() {
    family(|world| {
        let error = world.pick("error", &[THROTTLED, throttled(10), SimError::Server]);
        let (lanes, tasks) =
            (world.pick("lanes", &[4, 1, 64]), world.pick("tasks", &[100, 2, 5, 20]));
        let provider = dead_from(world, secs(0), error);
        let job = world.run(&world.runner(lanes), tasks, |_| provider.task("call"));
        assert!((secs(120)..secs(150)).contains(&job.took), "{:?}", job.took);
        assert!(provider.counts().calls < tasks as u64 + 80, "{:?}", provider.counts());
    });
}

#[test]
fn a_job_of_few_tasks_that_has_run_for_minutes_is_long() {
    family(|world| {
        let error = world.pick("error", &[THROTTLED, SimError::Server]);
        let provider = world.provider(
            SimProfile::new().latency(secs(50), 0.0).outage(secs(130)..secs(1_000), error),
        );
        assert_eq!(world.run(&world.runner(4), 40, |_| provider.task("call")).successes(), 40);
    });
}

#[test]
fn a_wrong_address_ends_the_run_within_a_minute() {
    family(|world| {
        let round_trip = world.pick("round trip", &[millis(1), secs(0), secs(10)]);
        let profile = SimProfile::new()
            .round_trip(round_trip)
            .outage(secs(0)..Duration::MAX, SimError::Unreachable);
        let (lanes, tasks) =
            (world.pick("lanes", &[4, 1, 256]), world.pick("tasks", &[100_000, 1, 8]));
        let provider = world.provider(profile);
        let job = world.run(&world.runner(lanes), tasks, |_| provider.task("call"));
        assert!(job.took < secs(60) && job.settled.len() < 2_000, "{:?}", job.took);
        let reason = job.settled[0].1.result().unwrap_err().to_string();
        assert!(reason.contains("check its address"), "{reason}");
    });
}

#[test]
fn errors_that_may_be_fatal_stop_a_service_that_never_worked_at_once() {
    family(|world| {
        let (lanes, provider) =
            (world.pick("lanes", &[1, 4, 64]), dead_from(world, secs(0), SimError::Forbidden));
        let job = world.run(&world.runner(lanes), 100_000, |_| provider.task("call"));
        assert!(job.stopped.is_some() && job.took < secs(4), "{:?}", job.took);
        assert!(provider.counts().calls <= 8.max(lanes as u64 + 4), "{:?}", provider.counts());
    });
}

#[test]
fn errors_that_may_be_fatal_stop_a_service_that_worked_after_a_minute() {
    family(|world| {
        let (lanes, provider) =
            (world.pick("lanes", &[4, 1, 64]), dead_from(world, secs(10), SimError::Forbidden));
        let job = world.run(&world.runner(lanes), 100_000, |_| provider.task("call"));
        assert!(
            job.stopped.is_some() && (secs(70)..secs(90)).contains(&job.took),
            "{:?}",
            job.took
        );
    });
}

#[test]
fn unclassified_errors_are_never_taken_for_an_outage() {
    family(|world| {
        let fails = |_| task("call", |_| async { Err::<(), _>("bad input") });
        let settled = world.clock.block_on(world.runner(64).parallel((0..2_000).map(fails)));
        assert!(settled.iter().all(|task| task.attempts() == 3));
        assert!(world.clock.now() < secs(40), "{:?}", world.clock.now());
    });
}

#[test]
fn an_inner_run_has_the_patience_of_the_run_around_it() {
    family(|world| {
        let error = world.pick("error", &[THROTTLED, SimError::Server]);
        let provider = &world.provider(SimProfile::new().outage(secs(5)..secs(900), error));
        let (outer, inner) = (world.clock.runner(), &world.runner(4));
        let job = |_| {
            task("outer", move |_| async move {
                inner.run(world.named(provider.task("inner"))).await.into_result()
            })
            .retries(0)
        };
        let settled = world.clock.block_on(outer.parallel((0..200).map(job)));
        assert!(settled.iter().all(|task| task.is_ok()));
    });
}

#[test]
fn a_wait_shows_in_events_and_progress() {
    family(|world| {
        let error = world.pick("error", &[THROTTLED, SimError::Server, SimError::Unreachable]);
        let provider = world.provider(SimProfile::new().outage(secs(5)..secs(200), error));
        let (report, (log, changes)) = (Report::new(), std::sync::mpsc::channel());
        let runner = world.runner(world.pick("lanes", &[4, 1])).report(&report);
        let runner = runner.observe(move |event| match event.step {
            Step::ServiceDown { .. } => log.send("down").unwrap(),
            Step::ServiceUp { .. } => log.send("up").unwrap(),
            _ => {}
        });
        let down_at = async |time| {
            world.clock.sleep_until(secs(time)).await;
            report.progress().down_for
        };
        let run = runner.parallel((0..300).map(|_| world.named(provider.task("call"))));
        let watch = async { [down_at(4).await, down_at(105).await, down_at(240).await] };
        let (_, [before, during, after]) = world.clock.block_on(zip(run.into_future(), watch));

        assert!(during.is_some_and(|time| (secs(70)..secs(101)).contains(&time)), "{during:?}");
        assert_eq!((before, after), (None, None));
        let mut changes = Vec::from_iter(changes.try_iter());
        changes.dedup();
        assert_eq!(changes, ["down", "up"]);
    });
}

#[test]
fn a_task_with_a_fallback_does_not_wait_for_an_outage() {
    family(|world| {
        let (error, kind) = world.pick(
            "error",
            &[(SimError::Server, FailureKind::Error), (SimError::Forbidden, FailureKind::Fatal)],
        );
        let (dead, spare) = (dead_from(world, secs(0), error), world.provider(SimProfile::new()));
        let call = |_| {
            world.named(dead.task("first")).fallback([kind], spare.task("spare").service("spare"))
        };
        let settled = world.clock.block_on(world.runner(8).parallel((0..400).map(call)));
        assert!(settled.iter().all(|task| task.is_ok()));
        assert!(world.clock.now() < secs(60) && dead.counts().calls < 60, "{:?}", dead.counts());
    });
}
