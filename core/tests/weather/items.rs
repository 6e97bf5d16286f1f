//! Bad items, and failures that come by chance.

use std::cell::Cell;

use fanlane::testing::{SimError, SimProfile};
use fanlane::{Clock, Resource, Verdict, task};
use futures_lite::future::zip;

use crate::support::*;

const BAD: [SimError; 5] =
    [THROTTLED, throttled(60), throttled(1), SimError::Server, SimError::Forbidden];

fn item(provider: &Provider, is_bad: bool, error: SimError) -> SimTask {
    if is_bad { provider.bad_task("bad", error) } else { provider.task("good") }
}

#[test]
fn items_that_always_fail_do_not_slow_the_healthy_ones() {
    family(|world| {
        let (lanes, error) = (world.pick("lanes", &[64, 4, 16, 128]), world.pick("error", &BAD));
        let tasks = (50 * lanes).max(1_000);
        let is_bad = world.marks(tasks, world.pick("share", &[0.01, 0.002, 0.05]));
        let provider = world.provider(world.profile().0);
        let clean = world.run(&world.runner(lanes), tasks, |_| provider.task("good"));

        let job = world.run(&world.runner(lanes), tasks, |n| item(&provider, is_bad[n], error));

        assert_eq!(job.successes(), is_bad.iter().filter(|&&bad| !bad).count());
        assert!(
            job.last_success() <= 1.25 * clean.last_success(),
            "{} for {}",
            job.last_success(),
            clean.last_success()
        );
        assert!(job.most_attempts() <= 12, "{} attempts", job.most_attempts());
    });
}

#[test]
fn a_bad_item_uses_its_retries_and_no_more() {
    family(|world| {
        let provider = world.provider(SimProfile::new().latency(millis(100), 0.0));
        let error = world.pick("error", &[SimError::Server, SimError::Reset, SimError::Forbidden]);
        let job = world.run(&world.runner(4), 200, |n| item(&provider, n % 50 == 10, error));
        assert_eq!((job.successes(), job.most_attempts(), job.stopped), (196, 3, None));
    });
}

#[test]
fn bad_items_in_a_row_lose_no_healthy_one() {
    family(|world| {
        let rows = [(4, 4), (1, 1), (1, 3), (4, 12), (16, 16), (64, 64), (4, 200)];
        let ((lanes, length), error) = (world.pick("lanes, row", &rows), world.pick("error", &BAD));
        // A service that rejects task after task is soon taken at its word.
        let length = if error == SimError::Forbidden { length.min(64) } else { length };
        let first = if error == SimError::Forbidden && length > 4 {
            100
        } else {
            world.pick("first", &[100, 0])
        };
        let provider = world.provider(world.profile().0);
        let is_bad = |n| (first..first + length).contains(&n);
        let job = world.run(&world.runner(lanes), 1_000, |n| item(&provider, is_bad(n), error));
        assert_eq!(job.successes(), 1_000 - length, "{:?}", job.stopped);
    });
}

#[test]
fn a_bad_item_under_in_order_loses_no_healthy_one() {
    family(|world| {
        let (error, window) = (world.pick("error", &BAD), world.pick("window", &[16, 4, 200]));
        let provider = world.provider(world.profile().0);
        let tasks = (0..500).map(|n| world.named(item(&provider, n == 100, error)));
        let settled = world.clock.block_on(world.runner(4).parallel(tasks).in_order(window));
        assert_eq!(settled.iter().filter(|task| task.is_ok()).count(), 499);
        assert!(settled[100].attempts() <= 10);
    });
}

#[test]
fn one_lane_stays_strictly_in_order() {
    family(|world| {
        let provider = world.provider(world.profile().0.refusals(0.2).server_errors(0.1));
        let job = world.run(&world.runner(1), 200, |_| provider.task("call"));
        assert!(job.settled.iter().map(|(_, task)| task.index()).eq(0..200));
    });
}

#[test]
fn one_bad_request_on_a_shared_resource_makes_no_other_wait() {
    family(|world| {
        let (provider, clock) = (&world.provider(world.profile().0), &world.clock);
        let error = world.pick("error", &[throttled(30), THROTTLED, SimError::Server]);
        let (runner, gap) = (&world.runner(256), millis(world.pick("gap", &[100, 2_000])));
        let request = |n: u32| async move {
            clock.sleep(gap * n).await;
            runner.run(world.named(item(provider, n == 20, error))).await
        };
        let settled = clock.block_on(fanlane::map(0..2_000, usize::MAX, request));
        let others = || settled.iter().filter(|task| task.name() == "good");
        assert!(others().all(|task| task.is_ok() && task.queue_time().is_zero()));
    });
}

#[test]
fn refusals_at_random_hardly_slow_the_job() {
    family(|world| {
        let (lanes, share) =
            (world.pick("lanes", &[64, 4, 16, 128]), world.pick("share", &[0.05, 0.01, 0.15]));
        let (profile, latency) = world.profile();
        let tasks = (60.0 * lanes as f64 / latency.min(1.0)).clamp(1_000.0, 12_000.0) as usize;
        let healthy = world.provider(profile.clone());
        let clean = world.run(&world.runner(lanes), tasks, |_| healthy.task("call"));

        let provider = world.provider(profile.refusals(share).retry_after(secs(1)));
        let job = world.run(&world.runner(lanes), tasks, |_| provider.task("call"));

        assert_eq!(job.successes(), tasks);
        assert!(job.took <= clean.took.mul_f64(1.3), "{:?} for {:?}", job.took, clean.took);
    });
}

#[test]
fn a_service_that_fails_many_calls_at_random_loses_few_tasks() {
    family(|world| {
        let (lanes, share) =
            (world.pick("lanes", &[16, 4, 64]), world.pick("share", &[0.3, 0.1, 0.5]));
        let profile = world.profile().0;
        let refuses = world.pick("refuses", &[true, false]);
        let provider = world.provider(if refuses {
            profile.refusals(share)
        } else {
            profile.server_errors(share)
        });
        let job = world.run(&world.runner(lanes), 2_000, |_| provider.task("call"));
        assert!(job.successes() >= if refuses { 2_000 } else { 1_980 }, "{}", job.successes());
    });
}

#[test]
fn one_refusal_costs_the_same_at_any_weight() {
    family(|world| {
        let refused = world.number("refused call", 0..300);
        let time_at = |weight: u32| {
            let (clock, calls, began) = (&world.clock, &Cell::new(0), world.clock.now());
            let memory = Resource::new("memory", 8 * weight as usize);
            let call = |_| {
                task("call", move |_| async move {
                    let is_refused = calls.replace(calls.get() + 1) == refused;
                    clock.sleep(millis(if is_refused { 10 } else { 100 })).await;
                    if is_refused { Err(()) } else { Ok(()) }
                })
                .classify(|()| Verdict::Throttled(Some(secs(1))))
                .using(memory.weighted(weight))
            };
            clock
                .block_on(clock.runner().concurrency(64).parallel((0..400).map(call)).fail_fast())
                .unwrap();
            clock.now() - began
        };
        assert_eq!([1, 1_024].map(|weight| time_at(weight) <= millis(5_100)), [true; 2]);
    });
}

#[test]
fn retry_after_delays_only_its_own_task() {
    family(|world| {
        let (clock, runner) = (&world.clock, world.runner(8));
        let fails_once = |_| {
            let failed = Cell::new(false);
            task("call", move |_| {
                std::future::ready(if failed.replace(true) { Ok(clock.now()) } else { Err(()) })
            })
            .classify(|()| Verdict::RetryAfter(secs(30)))
        };
        let other = async {
            clock.sleep(secs(1)).await;
            runner.run(task("other", |_| async { Ok::<_, ()>(clock.now()) })).await
        };
        let (settled, other) =
            clock.block_on(zip(runner.parallel((0..8).map(fails_once)).into_future(), other));
        assert!(settled.iter().all(|task| (secs(30)..secs(33)).contains(task.result().unwrap())));
        assert_eq!(other.result(), Ok(&secs(1)));
    });
}
