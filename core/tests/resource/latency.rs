use fanlane::Resource;
use fanlane::testing::{SimProfile, SimProvider};

use crate::support::*;

#[test]
fn a_healthy_run_stays_at_the_maximum_despite_slow_calls() {
    let (world, resource) =
        (World::default(), Resource::new("model", 32).adapt_to_latency(secs(2)));
    let call = |n| world.call(secs(if n % 10 == 0 { 11 } else { 1 }));
    world.clock.block_on(world.runner().using(&resource).parallel((0..3_200).map(call)));
    assert!(world.now() <= secs(211), "{:?}", world.now());
}

#[test]
fn sustained_latency_narrows_the_window_and_recovery_widens_it() {
    let (world, resource) =
        (World::default(), Resource::new("model", 64).adapt_to_latency(secs(2)));
    let healthy = SimProfile::new().latency(secs(1), 0.2);
    let provider = SimProvider::new(world.clock.clone(), 1, healthy.clone().slow_above(8));
    provider.change_after(secs(120), healthy);
    let run = world
        .runner()
        .concurrency(64)
        .using(&resource)
        .parallel((0..6_000).map(|_| provider.task("call")));
    let sample = |delay| world.after(secs(delay), async { resource.in_use() });
    let (_, (slow, recovered)) = world.clock.block_on(both(run, both(sample(115), sample(165))));
    assert!((8..=20).contains(&slow), "{slow}");
    assert_eq!(recovered, 64);
}
