//! Crowds of tasks that each need two gates.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fanlane::{Budget, Rate, Resource, Step, Usage};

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
