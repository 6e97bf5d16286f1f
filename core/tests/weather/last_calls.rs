//! The end of a job and a single lane, where few other calls can show whose fault a failure is.

use std::cell::Cell;

use fanlane::testing::{SimError, SimProfile};
use fanlane::{Clock, Resource, Verdict, task};

use crate::support::*;

/// Just enough for a long job.
const TASKS: usize = 104;

#[test]
fn bad_items_in_a_row_fail_soon_if_a_later_call_has_succeeded() {
    family(|world| {
        let error = world.pick("error", &[SimError::Server, THROTTLED, throttled(10)]);
        let (row, lanes) = (world.pick("row", &[3, 5, 12]), world.pick("lanes", &[16, 64]));
        let provider = &world.provider(SimProfile::new().latency(secs(1), 0.5));
        // They go out together, so that the healthy one has started before the service is paused.
        let (runner, clock) = (&world.runner(lanes).patience(secs(3_600)), &world.clock);
        let request = |n: u32| async move {
            clock.sleep(millis(n.into()) / 100).await;
            let item =
                if n < row { provider.bad_task("bad", error) } else { provider.task("good") };
            runner.run(world.named(item)).await
        };
        let settled = clock.block_on(fanlane::map(0..=row, usize::MAX, request));
        assert!(settled[row as usize].is_ok());
        assert!(clock.now() < secs(200), "{:?}", clock.now());
        assert!(settled.iter().all(|task| task.attempts() <= 12));
    });
}

#[test]
fn the_last_items_fail_soon_if_a_call_that_went_out_with_them_has_succeeded() {
    family(|world| {
        let provider = world.provider(SimProfile::new());
        let job = world.run(&world.runner(4), 200, |n| match n {
            197.. => provider.bad_task("bad", SimError::Server),
            _ => provider.task("good"),
        });
        assert_eq!((job.successes(), &job.stopped), (197, &None));
        assert!(job.took < secs(60) && provider.counts().calls < 215, "{:?}", job.took);
    });
}

#[test]
fn a_service_that_fails_after_the_first_calls_of_a_burst_loses_nothing() {
    family(|world| {
        let verdict = world.pick("verdict", &[Verdict::Unavailable, Verdict::Throttled(None)]);
        let (clock, calls, taken) = (&world.clock, &Cell::new(0), world.number("taken", 1..5));
        let call = |_| {
            task("call", move |_| async move {
                let is_taken = calls.replace(calls.get() + 1) < taken || clock.now() > secs(100);
                clock.sleep(millis(if is_taken { 1_000 } else { 20 })).await;
                if is_taken { Ok(()) } else { Err(()) }
            })
            .classify(move |()| verdict)
        };
        let settled = clock.block_on(world.runner(8).parallel((0..8).map(call)));
        assert!(settled.iter().all(|task| task.is_ok()));
    });
}

#[test]
fn one_call_at_a_time_in_any_order_does_not_wait_for_a_bad_item() {
    family(|world| {
        let provider = world.provider(SimProfile::new());
        let runner = world.clock.runner().using(Resource::new("one", 1));
        let job = world.run(&runner, 200, |n| match n {
            100 => provider.bad_task("bad", SimError::Server),
            _ => provider.task("good"),
        });
        assert_eq!((job.successes(), job.most_attempts()), (199, 3));
        assert!(job.took < secs(201), "{:?}", job.took);
    });
}

#[test]
fn an_outage_that_begins_at_any_of_the_last_calls_loses_nothing() {
    family(|world| {
        let (lanes, has_bad_item) =
            world.pick("lanes, bad item", &[(2, true), (1, false), (4, true)]);
        for (error, length) in
            [(SimError::Server, 600), (THROTTLED, 600), (SimError::Forbidden, 40)]
        {
            // Calls take a second, and so these start in each of the last three rounds.
            let last_round = secs((TASKS / lanes - 1) as u64);
            for begins in [0, 1, 2].map(|rounds| last_round - secs(rounds)) {
                let profile = SimProfile::new().outage(begins..begins + secs(length), error);
                let provider = world.provider(profile);
                let job = world.run(&world.runner(lanes), TASKS, |n| match n {
                    20 if has_bad_item => provider.bad_task("bad", error),
                    _ => provider.task("good"),
                });
                assert_eq!(
                    job.successes() + usize::from(has_bad_item),
                    TASKS,
                    "{error} at {begins:?}"
                );
            }
        }
    });
}

#[test]
fn a_bad_item_that_is_slow_to_fail_and_ends_last_uses_only_its_retries() {
    family(|world| {
        let clock = &world.clock;
        let call = |n| {
            task("call", move |_| async move {
                clock.sleep(secs(if n == 90 { 30 } else { 1 })).await;
                if n == 90 { Err(()) } else { Ok(()) }
            })
            .classify(|()| Verdict::Unavailable)
        };
        let settled = clock.block_on(world.runner(4).parallel((0..TASKS).map(call)));
        assert_eq!(settled[90].attempts(), 3);
    });
}
