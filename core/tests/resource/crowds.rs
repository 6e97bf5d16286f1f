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
    let call = |n: usize| {
        world
            .call(millis(n as u64 * 7_919 % 1_000))
            .estimate(Usage::tokens(1_000))
            .usage(|_| Usage::ZERO)
    };

    world.clock.block_on(runner.parallel((0..TASKS).map(call)).fail_fast()).unwrap();

    assert!(waits.load(Relaxed) < 6 * TASKS, "{waits:?} waits");
    assert!(world.now() < secs(130), "{:?}", world.now());
    assert_eq!((world.peak.get(), service.waiting(), budget.reserved()), (5, 0, 0));
}
