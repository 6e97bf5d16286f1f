//! A task that needs several gates starts in bounded time, and a crowd of them idles nothing.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use fanlane::{Clock, Rate, Resource, Step, task};
use futures_lite::future::{or, poll_once, zip};

use crate::{World, secs};

/// Keeps `resource` full for ever with calls of about a second, and counts those that end.
async fn keep_full<T>(world: &World, resource: &Resource, seed: u64, ended: &Cell<u64>) -> T {
    let mut random = fastrand::Rng::with_seed(seed);
    let calls = (0..).map(|_| world.call(Duration::from_micros(random.u64(500_000..1_500_000))));
    let runner = world.runner().concurrency(32).using(resource);
    let count = |_, _| async { ended.set(ended.get() + 1) };
    _ = runner.parallel(calls).for_each(count).await;
    unreachable!("the input has no end")
}

#[test]
fn a_task_starts_although_other_batches_keep_each_of_its_resources_full() {
    for (count, permits) in [(2, 8), (3, 8), (2, 1)] {
        let (world, ended) = (&World::default(), &Cell::new(0));
        let resources = &Vec::from_iter((0..count).map(|n| Resource::new(n, permits)));
        let batches = async {
            fanlane::map(0..count, count, |n| {
                keep_full::<()>(world, &resources[n], n as u64, ended)
            })
            .await;
            unreachable!()
        };
        let needy = async {
            world.clock.sleep(secs(10)).await;
            let call = resources.iter().fold(world.call(secs(1)), |call, gate| call.using(gate));
            world.runner().run(call).await
        };
        let waited = world.run(or(batches, needy)).0.queue_time();
        // One that needed a single resource would wait for the 32 ahead of it.
        let alone = secs(32 / permits as u64);
        assert!(waited < 2 * alone + secs(5), "{waited:?} for {count} of {permits}");
    }
}

#[test]
fn a_task_starts_although_other_batches_use_up_each_of_its_rates() {
    let (world, ended) = (&World::default(), &Cell::new(0));
    let rates = [Rate::requests(7, secs(3)), Rate::requests(11, secs(7))];
    let [a, b] = &rates.map(|rate| Resource::new("rated", 100).rate(rate));
    let needy = async {
        world.clock.sleep(secs(10)).await;
        world.runner().run(world.call(secs(1)).using(a).using(b)).await
    };
    let batches = or(keep_full(world, a, 1, ended), keep_full(world, b, 2, ended));
    let waited = world.run(or(batches, needy)).0.queue_time();
    assert!(waited < secs(30), "{waited:?}");
}

#[test]
fn a_crowd_behind_a_rate_costs_its_other_gate_little() {
    for is_rate_first in [false, true] {
        let calls_in_1000_secs = [0, 100].map(|crowd| {
            let (world, ended) = (&World::default(), &Cell::new(0));
            let (db, rated) = (
                &Resource::new("db", 8),
                &Resource::new("api", 8).rate(Rate::requests(1, secs(9))),
            );
            let gates = if is_rate_first { [rated, db] } else { [db, rated] };
            let crowd = (0..crowd).map(|_| world.call(secs(1)).using(gates[0]).using(gates[1]));
            let crowd = async {
                world.runner().parallel(crowd).fail_fast().await.unwrap();
                assert!(world.clock.now() < secs(1_000));
                world.clock.sleep_until(secs(1_000)).await;
            };
            world.run(or(keep_full(world, db, 1, ended), crowd));
            ended.get()
        });
        let [alone, beside_crowd] = calls_in_1000_secs;
        assert!(beside_crowd * 100 >= alone * 85, "{calls_in_1000_secs:?}");
    }
}

#[test]
fn separate_runs_on_two_resources_wait_no_more_often_in_a_larger_crowd() {
    let waits_each = [500, 4_000].map(|tasks: usize| {
        let (world, waits) = (&World::default(), Arc::new(AtomicUsize::new(0)));
        let counter = waits.clone();
        let runner = world.runner().observe(move |event| {
            counter.fetch_add(usize::from(matches!(event.step, Step::Waited { .. })), Relaxed);
        });
        let (a, b, mut random) =
            (Resource::new("a", 8), Resource::new("b", 8), fastrand::Rng::with_seed(1));
        let choices = [&[&a][..], &[&b], &[&a, &b], &[&b, &a]];
        let run = |_| {
            let call = world.call(Duration::from_millis(random.u64(500..1_500)));
            let gates = choices[random.usize(..4)];
            runner.run(gates.iter().fold(call, |call, gate| call.using(gate)))
        };
        let (settled, end) = world.run(fanlane::map(0..tasks, tasks, run));
        assert!(settled.iter().all(|call| call.is_ok()));
        // Three quarters of the tasks need each resource.
        assert!(end.as_secs_f64() < 1.4 * 0.75 * tasks as f64 / 8.0, "{end:?} for {tasks}");
        waits.load(Relaxed) as f64 / tasks as f64
    });
    assert!(waits_each[1] < 6.0 && waits_each[1] < 1.2 * waits_each[0], "{waits_each:?}");
}

#[test]
fn a_leader_that_nobody_polls_does_not_hold_up_its_convoy_for_ever() {
    let (world, a, b) = (&World::default(), &Resource::new("a", 1), &Resource::new("b", 1));
    let runner = &world.runner();
    let both = || runner.run(task("both", |_| async { Ok::<_, ()>(()) }).using(a).using(b));
    let hold = |gate, length| runner.run(world.call(secs(length)).using(gate));
    let (((), _), end) = world.run(zip(
        async {
            world.clock.sleep(Duration::from_millis(1)).await;
            let (mut leader, mut follower) = (both(), both());
            // Both get their turn at `a`, and are sent on to `b`.
            for _ in 0..4 {
                assert!(poll_once(&mut leader).await.is_none());
                assert!(poll_once(&mut follower).await.is_none());
                world.clock.sleep(Duration::from_millis(500)).await;
            }
            assert!(follower.await.is_ok());
        },
        zip(hold(a, 1), hold(b, 3)),
    ));
    assert!(end < secs(10), "{end:?}");
}
