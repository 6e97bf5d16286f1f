//! A task lends its permits to the run that it awaits.

use std::cell::RefCell;

use fanlane::{Clock, LocalBoxTask, Rate, Resource, Runner, task};
use futures_lite::StreamExt;
use futures_lite::future::{poll_once, zip};

use crate::{World, secs};

#[test]
fn tasks_that_hold_every_permit_can_each_await_a_run_on_the_same_resource() {
    for (permits, outer, inner) in [(8, 8, 1), (8, 40, 3), (1, 3, 5), (3, 1, 9)] {
        let (world, resource) = (&World::default(), Resource::new("model", permits));
        let runner = &world.runner().using(&resource);
        let parent = |n: usize| {
            task(n, move |_| async move {
                world.clock.sleep(secs(1)).await;
                runner.parallel((0..inner).map(|_| world.call(secs(1)))).fail_fast().await
            })
        };
        let (values, end) = world.run(runner.parallel((0..outer).map(parent)).fail_fast());
        assert_eq!(values.unwrap().len(), outer);
        // No permit is idle: each parent takes one for a second, and so does each of its calls.
        let ideal = outer.div_ceil(permits) + (outer * inner).div_ceil(permits);
        assert_eq!((world.peak.get(), end), (permits, secs(ideal as u64)));
        assert_eq!((resource.in_use(), resource.waiting()), (0, 0));
    }
}

fn chain<'a>(
    world: &'a World,
    runner: &'a Runner<impl Clock>,
    depth: u32,
) -> LocalBoxTask<'a, (), ()> {
    if depth == 0 {
        return world.call(secs(1)).map(drop).boxed_local();
    }
    let children = move || (0..2).map(move |_| chain(world, runner, depth - 1));
    task(depth, move |_| async move {
        runner.parallel(children()).fail_fast().await.map(drop).map_err(drop)
    })
    .boxed_local()
}

#[test]
fn one_permit_serves_a_tree_five_deep() {
    let world = &World::default();
    let resource = Resource::new("model", 1);
    let (timed, untimed) = (world.runner().using(&resource), Runner::untimed().using(&resource));
    assert_eq!(world.run(timed.run(chain(world, &timed, 5))).1, secs(32));
    assert_eq!(world.run(untimed.run(chain(world, &untimed, 5))).1, secs(64));
    assert_eq!((world.calls.get(), world.peak.get()), (64, 1));
}

#[test]
fn a_permit_is_lent_through_the_lanes_of_a_plain_map() {
    let world = &World::default();
    let runner = &world.runner().using(Resource::new("model", 1));
    let parent = task("parent", |_| async {
        Ok::<_, ()>(fanlane::map(0..4, 4, |_| runner.run(world.call(secs(1)))).await)
    });
    let (settled, end) = world.run(runner.run(parent));
    assert!(settled.result().unwrap().iter().all(|inner| inner.is_ok()));
    assert_eq!((world.peak.get(), end), (1, secs(4)));
}

#[cfg(feature = "std")]
#[test]
fn a_permit_is_lent_through_a_foreign_combinator() {
    let world = &World::default();
    let runner = &world.runner().using(Resource::new("model", 1));
    let inner = || crate::behind_foreign_waker(runner.run(world.call(secs(1))));
    let parent = task("parent", |_| async { Ok::<_, ()>(zip(inner(), inner()).await) });
    let (settled, end) = world.run(runner.run(parent));
    assert_eq!((settled.is_ok(), world.peak.get(), end), (true, 1, secs(2)));
}

#[test]
fn a_borrowed_permit_still_keeps_the_rate() {
    let world = &World::default();
    let runner = &world.runner().using(Resource::new("model", 1).rate(Rate::requests(1, secs(10))));
    let parent =
        task("parent", |_| runner.parallel((0..2).map(|_| world.call(secs(1)))).fail_fast());
    let starts = world.run(runner.run(parent)).0.into_result().unwrap();
    assert_eq!(Vec::from_iter(starts.iter().map(|start| start.as_secs())), [10, 20]);
}

#[test]
fn a_heavier_inner_task_borrows_a_part_and_passes_a_waiter_that_needs_its_parents_permit() {
    let (world, resource) = (&World::default(), &Resource::new("gpu", 3));
    let runner = &world.runner();
    let parent = task("parent", |_| async {
        world.clock.sleep(secs(1)).await;
        runner.run(world.call(secs(1)).using(resource.weighted(2))).await.into_result()
    });
    let heavy = runner.run(world.call(secs(1)).using(resource.weighted(3)));
    let ((inner, heavy), _) = world.run(zip(runner.run(parent.using(resource)), heavy));
    assert_eq!((inner.result().ok(), heavy.result().ok()), (Some(&secs(1)), Some(&secs(2))));
}

#[test]
fn inner_tasks_borrow_in_the_order_of_their_arrival() {
    let world = &World::default();
    let runner = &world.runner().concurrency(3).using(Resource::new("model", 1));
    let parent =
        task("parent", |_| runner.parallel((0..9).map(|_| world.call(secs(1)))).fail_fast());
    let starts = world.run(runner.run(parent)).0.into_result().unwrap();
    assert_eq!(starts, Vec::from_iter((0..9).map(secs)));
}

#[test]
fn a_lent_permit_stays_taken_when_the_inner_run_outlives_its_lender() {
    let (world, resource) = (&World::default(), Resource::new("model", 1));
    let (runner, escaped) = (&world.runner().using(&resource), &RefCell::new(None));
    let parent = task("parent", |_| async {
        let mut calls = runner.parallel((0..2).map(|_| world.call(secs(5)))).into_stream();
        for _ in 0..2 {
            assert!(poll_once(calls.next()).await.is_none());
            world.clock.sleep(secs(1)).await;
        }
        *escaped.borrow_mut() = Some(calls);
        Ok::<_, ()>(())
    });
    let (_, end) = world.run(async {
        assert!(runner.run(parent).await.is_ok());
        assert_eq!(resource.in_use(), 1);
        let calls = escaped.take().unwrap();
        zip(calls.count(), runner.run(world.call(secs(1)))).await
    });
    assert_eq!((world.peak.get(), end, resource.in_use()), (1, secs(12), 0));
}

#[test]
fn heavy_tasks_of_separate_runs_do_not_split_a_loan_for_good() {
    for (permits, runs) in [(2, 2), (3, 3), (4, 9)] {
        let (world, resource) = (&World::default(), &Resource::new("model", permits as usize));
        let runner = &world.runner();
        // Light tasks end one by one, so the permits come free one at a time. The heavy ones arrive
        // in the reverse of the order in which they are polled.
        let light = (1..permits).map(|n| (0, 1, secs(n.into())));
        let calls = &Vec::from_iter(light.chain((0..runs).map(|n| (runs - n, permits, secs(1)))));
        let run = |&(delay, weight, length)| async move {
            world.clock.sleep(secs(delay) / 100).await;
            runner.run(world.call(length).using(resource.weighted(weight))).await
        };
        let parent =
            task("parent", |_| async { Ok::<_, ()>(fanlane::map(calls, usize::MAX, run).await) });
        let (settled, end) = world.run(runner.run(parent.using(resource.weighted(permits))));
        let failures = settled.result().unwrap().iter().filter_map(|inner| inner.result().err());
        assert_eq!(Vec::from_iter(failures.map(|failure| failure.reason())), []);
        assert_eq!(end, secs(u64::from(permits) - 1 + runs));
    }
}
