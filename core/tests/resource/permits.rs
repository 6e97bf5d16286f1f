use std::cell::Cell;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};

use fanlane::{FailureKind, Rate, Resource, Runner, task};
use futures_lite::future::{block_on, yield_now};

use crate::support::*;

#[test]
fn runners_share_the_permits_and_leave_none_idle() {
    let (world, resource) = (World::default(), Resource::new("db", 3));
    let run = || world.runner().using(&resource).parallel((0..15).map(|_| world.call(secs(1))));
    world.clock.block_on(both(run(), run()));
    assert_eq!((world.peak.get(), world.now()), (3, secs(10)));
    assert_eq!((resource.in_use(), resource.waiting()), (0, 0));
}

#[test]
fn a_heavy_task_is_not_starved_by_light_ones() {
    let (world, resource) = (World::default(), Resource::new("gpu", 4));
    let tasks = [1, 4, 1, 1].map(|weight| world.call(secs(1)).using(resource.weighted(weight)));
    let settled = world.clock.block_on(world.runner().parallel(tasks));
    let starts: Vec<_> = settled.iter().map(|task| task.result().unwrap().as_secs()).collect();
    assert_eq!(starts, [0, 1, 2, 2]);
}

#[test]
fn a_task_heavier_than_the_resource_fails_at_once() {
    let (world, resource) = (World::default(), Resource::new("gpu", 4));
    let settled =
        world.clock.block_on(world.runner().run(world.call(secs(1)).using(resource.weighted(5))));
    assert_eq!((kind(&settled), settled.attempts()), (Some(FailureKind::Refused), 0));
    assert_eq!(reason(&settled), "the task needs 5 permits, and `gpu` has 4");
}

#[test]
fn dropping_a_heavy_waiter_wakes_the_light_one_behind_it() {
    let (world, resource) = (World::default(), Resource::new("gpu", 3));
    let run =
        |weight, length| world.runner().run(world.call(length).using(resource.weighted(weight)));
    let light = world.clock.block_on(async {
        let _holder = begin(run(1, secs(100))).await;
        let heavy = begin(run(3, secs(1))).await;
        both(run(1, secs(1)), world.after(millis(500), async { drop(heavy) })).await.0
    });
    assert_eq!(light.result(), Ok(&millis(500)));
}

#[test]
fn a_waiter_dropped_after_its_turn_came_passes_it_on() {
    let (world, resource) = (World::default(), Resource::new("db", 1));
    let run = || world.runner().using(&resource).run(world.call(secs(1)));
    let last = world.clock.block_on(async {
        let (holder, called, last) = (begin(run()).await, begin(run()).await, begin(run()).await);
        drop((holder, called));
        last.await
    });
    assert_eq!(last.result(), Ok(&secs(0)));
    assert_eq!((resource.in_use(), resource.waiting()), (0, 0));
}

#[test]
fn a_permit_is_free_while_its_task_waits_to_retry() {
    let (world, resource) = (World::default(), Resource::new("db", 1));
    let runner = world.runner().using(&resource);
    let failing = runner.run(task("down", |_| async { Err::<(), _>(()) }));
    let (_, other) = world.clock.block_on(both(failing, runner.run(world.call(secs(1)))));
    assert_eq!(other.result(), Ok(&secs(0)));
}

#[test]
fn two_resources_in_either_order_neither_deadlock_nor_idle() {
    let (world, a, b) = (World::default(), Resource::new("a", 1), Resource::new("b", 1));
    let tasks = (0..40).map(|n| {
        let (first, second) = if n % 2 == 0 { (&a, &b) } else { (&b, &a) };
        world.call(secs(1)).using(first).using(second)
    });
    let settled = world.clock.block_on(world.runner().parallel(tasks));
    assert!(settled.iter().all(|task| task.is_ok()));
    assert_eq!((world.peak.get(), world.now()), (1, secs(40)));
}

#[test]
fn random_weights_gates_and_tenants_never_exceed_the_permits() {
    for seed in 0..100 {
        let (world, mut random) = (&World::default(), fastrand::Rng::with_seed(seed));
        let rate = if seed % 2 == 0 { Rate::UNLIMITED } else { Rate::requests_per_second(20) };
        let resources = &[Resource::new("a", 5).rate(rate), Resource::new("b", 5)];
        let held = &[Cell::new(0), Cell::new(0)];
        let runs = (0..4u32).map(|tenant| {
            let mut random = random.fork();
            let tasks = (0..30).map(move |_| {
                let (weights, length) =
                    ([random.u32(0..=5), random.u32(0..=3)], millis(random.u64(0..300)));
                let job = task("job", move |_| async move {
                    held.iter()
                        .zip(weights)
                        .for_each(|(held, weight)| held.set(held.get() + weight));
                    assert!(held.iter().all(|held| held.get() <= 5));
                    world.after(length, async {}).await;
                    held.iter()
                        .zip(weights)
                        .for_each(|(held, weight)| held.set(held.get() - weight));
                    Ok::<_, ()>(())
                });
                let order = if random.bool() { [0, 1] } else { [1, 0] };
                let used = order.into_iter().filter(|&n| weights[n] > 0);
                used.fold(job, |job, n| job.using(resources[n].weighted(weights[n])))
            });
            world.runner().concurrency(8).tenant(tenant).parallel(tasks).into_future()
        });
        let settled = world.clock.block_on(fanlane::map(runs, 4, |run| run));
        assert!(settled.iter().flatten().all(|task| task.is_ok()), "seed {seed}");
        assert!(resources.iter().all(|it| it.in_use() + it.waiting() == 0), "seed {seed}");
    }
}

#[test]
fn threads_share_the_permits() {
    let (resource, running) = (Resource::new("db", 3), AtomicUsize::new(0));
    let job = |_| async {
        assert!(running.fetch_add(1, SeqCst) < 3);
        yield_now().await;
        running.fetch_sub(1, SeqCst);
        Ok::<_, ()>(())
    };
    std::thread::scope(|scope| {
        for tenant in 0..4u32 {
            let runner = Runner::untimed().concurrency(8).tenant(tenant).using(&resource);
            scope.spawn(move || {
                let settled =
                    block_on(runner.parallel((0..2_000).map(|_| task("job", job))).into_future());
                assert!(settled.iter().all(|task| task.is_ok()));
            });
        }
    });
    assert_eq!((resource.in_use(), resource.waiting()), (0, 0));
}

#[test]
fn a_nested_run_is_safe_when_only_its_tasks_name_the_resource() {
    let (world, resource) = (World::default(), Resource::new("model", 2));
    let runner = world.runner().using(&resource);
    let batches =
        (0..4).map(|_| runner.parallel((0..3).map(|_| world.call(secs(1)))).into_task("batch"));
    let settled = world.clock.block_on(runner.parallel(batches));
    assert!(settled.iter().flat_map(|batch| batch.result().unwrap()).all(|task| task.is_ok()));
    assert_eq!((world.peak.get(), world.now()), (2, secs(6)));
}

#[test]
fn a_free_permit_takes_no_allocation() {
    let (world, resource) = (World::default(), Resource::new("db", 1));
    let allocations = |tasks: usize| {
        let tasks = (0..tasks).map(|_| task("job", |_| async { Ok::<_, ()>(()) }).using(&resource));
        let run = world.runner().concurrency(1).parallel(tasks).for_each(|_, _| async {});
        allocation_counter::measure(|| _ = world.clock.block_on(run)).count_total
    };
    assert_eq!(allocations(1_000), allocations(10));
}

#[test]
fn waiters_dropped_in_any_order_cause_a_linear_number_of_wakes() {
    struct Count(AtomicUsize);
    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, SeqCst);
        }
    }
    let (world, wakes) = (World::default(), Arc::new(Count(AtomicUsize::new(0))));
    let resource = Resource::new("db", 2).rate(Rate::requests_per_minute(1));
    let (runner, waker) = (world.runner().using(&resource), Waker::from(wakes.clone()));
    let wait = || Box::pin(runner.run(task("job", |_| pending::<Result<(), ()>>())).into_future());
    let mut runs: Vec<_> = (0..=20_000).map(|_| wait()).collect();
    for run in &mut runs {
        assert!(run.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    }
    assert_eq!(resource.waiting(), 20_000);
    fastrand::Rng::with_seed(1).shuffle(&mut runs);
    drop(runs);
    assert_eq!(resource.waiting(), 0);
    assert!(wakes.0.load(SeqCst) <= 20_000);
}

#[test]
#[should_panic = "must be at least 1"]
fn zero_permits_panic() {
    let _ = Resource::new("db", 0);
}
