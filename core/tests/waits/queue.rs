//! Priorities, shedding and a live change of permits.

use std::time::Duration;

use fanlane::gate::{Queue, Request};
use fanlane::{Clock, FailureKind, Name, Resource, Runner};
use futures_lite::StreamExt;
use futures_lite::future::{poll_once, zip};

use crate::{World, kind, secs};

#[test]
fn work_with_a_priority_is_not_held_up_by_fifty_background_tenants() {
    let (world, backend) = (&World::default(), Resource::new("backend", 8));
    let (runner, call) =
        (&world.runner().using(&backend), |_| world.call(Duration::from_millis(55)));
    let background = |tenant: u32| runner.clone().tenant(tenant).parallel((0..200).map(call));
    let interactive = async {
        world.clock.sleep(secs(1)).await;
        runner.clone().tenant("acme").priority(1).concurrency(1).parallel((0..10).map(call)).await;
        world.clock.now() - secs(1)
    };
    let ((_, took), _) = world.run(zip(fanlane::map(0..50, 50, background), interactive));
    assert!(took < Duration::from_millis(1_200), "{took:?}");
}

#[test]
fn tenants_share_each_priority_and_no_priority_starves() {
    let (world, backend) = (&World::default(), Resource::new("backend", 1));
    let run = |(tenant, priority, calls): (&'static str, i32, u32)| {
        let runner = world.runner().using(&backend).tenant(tenant).priority(priority);
        runner.parallel((0..calls).map(|_| world.call(secs(1)))).fail_fast()
    };
    let runs = [("a", 2, 200), ("b", 2, 200), ("c", 1, 5), ("d", 0, 5)];
    let (starts, _) = world.run(fanlane::map(runs, 4, run));
    let last =
        Vec::from_iter(starts.into_iter().map(|starts| starts.unwrap().last().unwrap().as_secs()));
    assert!(last[0].abs_diff(last[1]) <= 2, "{last:?}");
    assert!(last[2..].iter().all(|last| (140..=160).contains(last)), "{last:?}");
}

#[test]
fn the_tenant_that_floods_the_queue_is_the_one_that_is_shed() {
    let (world, backend) = (&World::default(), &Resource::new("backend", 4).max_waiting(20));
    let run = |tenant: &'static str, calls: u32| {
        world
            .runner()
            .using(backend)
            .tenant(tenant)
            .parallel((0..calls).map(|_| world.call(secs(1))))
    };
    let quiet = async {
        world.clock.sleep(Duration::from_millis(500)).await;
        assert_eq!(backend.waiting(), 20);
        run("quiet", 5).await
    };
    let ((flood, quiet), end) = world.run(zip(run("flood", 1_000), quiet));
    assert!(quiet.iter().all(|call| call.is_ok()));
    let shed =
        Vec::from_iter(flood.iter().filter(|call| kind(call) == Some(FailureKind::Overloaded)));
    assert_eq!((shed.len(), end), (1_000 - 19, secs(6)));
    assert!(shed.iter().all(|call| call.attempts() == 0 && call.queue_time() < secs(1)));
}

#[test]
fn a_change_of_permits_takes_effect_without_ending_any_call() {
    let (world, backend) = (&World::default(), &Resource::new("backend", 2));
    let batch = world.runner().using(backend).parallel((0..12).map(|_| world.call(secs(10))));
    let heavy = async {
        world.clock.sleep(secs(6)).await;
        world.runner().run(world.call(secs(1)).using(backend.weighted(3))).await
    };
    let change = async {
        world.clock.sleep(secs(5)).await;
        backend.set_permits(5);
        world.clock.sleep(secs(6)).await;
        backend.set_permits(1);
    };
    let ((starts, (heavy, ())), _) = world.run(zip(batch.fail_fast(), zip(heavy, change)));
    assert_eq!(starts.unwrap(), [0, 0, 5, 5, 5, 10, 10, 20, 30, 40, 50, 60].map(secs));
    assert_eq!((kind(&heavy), heavy.queue_time()), (Some(FailureKind::Refused), secs(5)));
}

#[test]
fn a_queue_lists_its_waiters_in_the_order_in_which_it_calls_them() {
    let (mut queue, tenants) = (Queue::new(), ["a", "b"].map(Name::from));
    let first = |tenant: usize| Request::new().with_tenant(&tenants[tenant]);
    let requests =
        [first(0), first(0), first(0).retrying(), first(1), first(1), first(1).with_priority(1)];
    for (n, request) in requests.iter().enumerate() {
        queue.push(request.rank(), n);
    }
    let listed = Vec::from_iter(queue.in_order().map(|ticket| queue[ticket]));
    let called =
        std::iter::from_fn(|| queue.head().map(|head| (queue.call(head), queue.remove(head)).1));
    assert_eq!((&listed[..], &Vec::from_iter(called)[..]), (&[5, 2, 3, 0, 4, 1][..], &listed[..]));
}

#[test]
fn a_task_with_no_clock_gets_past_streams_that_nobody_polls() {
    let (world, only) = (&World::default(), Resource::new("only", 1));
    let runner = &Runner::untimed().using(&only);
    let stream =
        |priority| runner.clone().priority(priority).parallel([world.call(secs(1))]).into_stream();
    let waiter = async {
        let mut awaited = runner.run(world.call(secs(1)));
        assert!(poll_once(&mut awaited).await.is_none());
        // These are both ahead of it in the queue, and newer.
        let mut streams = [stream(1), stream(2)];
        for stream in &mut streams {
            assert!(poll_once(stream.next()).await.is_none());
        }
        awaited.await
    };
    let ((_, settled), end) = world.run(zip(runner.run(world.call(secs(5))), waiter));
    assert_eq!((settled.result(), end), (Ok(&secs(5)), secs(6)));
}
