//! Tasks that need several gates, which are all near their limits.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use fanlane::{Budget, Clock, Rate, Resource, Step, Usage};
use futures_lite::future::or;

use crate::support::*;

#[test]
fn a_crowd_is_not_sent_back_and_forth_between_two_tight_gates() {
    const TASKS: usize = 1_000;
    let (world, waits) = (World::default(), Arc::new(AtomicUsize::new(0)));
    // Each admits about ten calls a second, so that they take turns at being the limit.
    let service = Resource::new("service", 6).rate(Rate::requests_per_minute(600));
    let budget = Budget::tokens(5_000);
    let counter = waits.clone();
    let runner = world.runner().using(&service).budget(&budget).observe(move |event| {
        counter.fetch_add(usize::from(matches!(event.step, Step::Waited { .. })), Relaxed);
    });
    let length = |n: usize| millis(n as u64 * 7_919 % 1_000);
    let call =
        |n: usize| world.call(length(n)).estimate(Usage::tokens(1_000)).usage(|_| Usage::ZERO);

    world.clock.block_on(runner.parallel((0..TASKS).map(call)).fail_fast()).unwrap();

    assert!(waits.load(Relaxed) < 6 * TASKS, "{waits:?} waits");
    // Ideally each call starts as soon as one of five has ended and the last start is 100 ms old.
    let (mut ends, mut earliest) = ([secs(0); 5], secs(0));
    for n in 0..TASKS {
        let start = earliest.max(ends[0]);
        (ends[0], earliest) = (start + length(n), start + millis(100));
        ends.sort();
    }
    assert_eq!(world.now(), ends[4]);
    assert_eq!((world.peak.get(), service.waiting(), budget.reserved()), (5, 0, 0));
}

#[test]
fn a_task_that_needs_resources_which_others_keep_full_gets_them_all() {
    let world = &World::default();
    let resources = ["a", "b", "c"].map(|name| Resource::new(name, 2));
    // Calls of these lengths never end at the same time.
    let crowd = |(resource, micros): (&Resource, u64)| {
        let calls = (0..).map(move |_| world.call(Duration::from_micros(micros)));
        world.runner().concurrency(8).using(resource).parallel(calls).for_each(|_, _| async {})
    };
    for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0]] {
        let crowds = fanlane::map(resources.iter().zip([1_000_003, 700_001, 1_300_021]), 3, crowd);
        let task = order.iter().fold(world.call(secs(1)), |task, &n| task.using(&resources[n]));
        let run = world.after(millis(10), world.runner().deadline(secs(3_600)).run(task));
        let settled = world.clock.block_on(or(run, async { unreachable!("{:?}", crowds.await) }));
        assert!(settled.is_ok() && settled.queue_time() < secs(30), "{settled:?}");
    }
}

#[test]
fn a_starved_task_does_not_hold_up_for_good_the_calls_that_it_waits_for() {
    let world = &World::default();
    // Each call at one resource awaits a call at the other, so a permit kept there stops both.
    for is_flipped in [false, true] {
        let mut pair = ["a", "b"].map(|name| Resource::new(name, 1));
        pair.rotate_left(is_flipped.into());
        let [outer, inner] = &pair;
        let nested = |_| async move {
            world.clock.sleep(millis(300)).await;
            world.runner().run(world.call(millis(701)).using(inner)).await.into_result()
        };
        let runner = world.runner().concurrency(4).deadline(secs(3_600));
        let crowds = both(
            runner.parallel((0..60).map(|_| fanlane::task("outer", nested).using(outer))),
            runner.parallel((0..200).map(|_| world.call(millis(503)).using(inner))),
        );
        let starved =
            world.after(millis(10), runner.run(world.call(secs(1)).using(outer).using(inner)));
        let ((outers, inners), starved) = world.clock.block_on(both(crowds, starved));
        assert!(outers.iter().all(|it| it.is_ok()) && inners.iter().all(|it| it.is_ok()));
        assert!(starved.is_ok());
    }
}
