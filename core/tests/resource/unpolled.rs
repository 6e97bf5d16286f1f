//! A waiter that nobody polls must not hold up the others.

use fanlane::{CancelToken, FailureKind, Keyed, Rate, Resource, Runner, once, task};
use futures_lite::StreamExt;

use crate::support::*;

#[test]
fn a_consumer_can_use_the_resource_that_its_jobs_wait_for() {
    let (world, resource) = (&World::default(), Resource::new("db", 1));
    let runner = &world.runner().using(&resource);
    let run = runner.parallel((0..3).map(|_| world.call(secs(1))));
    let ended = world.clock.block_on(run.for_each(|_, _| async move {
        assert!(runner.run(world.call(secs(1))).await.is_ok());
    }));
    assert!(ended.is_ok());
    assert_eq!((world.peak.get(), world.now()), (1, secs(6)));
}

#[test]
fn two_stages_can_share_one_permit() {
    let (world, resource) = (World::default(), Resource::new("db", 1));
    let step = || world.call(secs(1)).using(&resource);
    let settled =
        world.clock.block_on(world.runner().pipeline(0..3).stage(|_| step()).stage(|_| step()));
    assert!(settled.iter().all(|item| item.is_ok()));
    assert_eq!(world.now(), secs(6));
}

#[test]
fn a_cancelled_holder_frees_its_permit() {
    let (world, resource, stop) = (World::default(), Resource::new("db", 1), CancelToken::new());
    let runner = world.runner().using(&resource);
    let holder = runner.clone().cancel_on(&stop).run(world.call(secs(100)));
    let cancel = world.after(millis(300), async { stop.cancel("enough") });
    let ((holder, next), _) =
        world.clock.block_on(both(both(holder, runner.run(world.call(secs(1)))), cancel));
    assert_eq!((kind(&holder), next.result()), (Some(FailureKind::Cancelled), Ok(&millis(300))));
}

#[test]
fn a_run_that_nobody_polls_is_passed_over_and_loses_nothing() {
    for rate in [Rate::UNLIMITED, Rate::requests_per_second(100)] {
        let (world, resource) = (World::default(), Resource::new("db", 1).rate(rate));
        let runner = world.runner().using(&resource);
        world.clock.block_on(async {
            let holder = begin(runner.run(world.call(secs(1)))).await;
            let stalled = begin(runner.parallel((0..100).map(|_| world.call(secs(1))))).await;
            let (_, live) = both(holder, runner.run(world.call(secs(1)))).await;
            assert!(*live.result().unwrap() < millis(1_500), "{live:?}");
            assert!(stalled.await.iter().all(|task| task.is_ok()));
        });
        assert_eq!(world.peak.get(), 1);
    }
}

#[test]
fn a_waiter_between_two_unpolled_runs_goes_on() {
    let (world, resource) = (World::default(), Resource::new("db", 1));
    let run = || world.runner().using(&resource).run(world.call(secs(1)));
    let (_, live) = world.clock.block_on(async {
        let (holder, _before) = (begin(run()).await, begin(run()).await);
        let (live, _behind) = (begin(run()).await, begin(run()).await);
        both(holder, live).await
    });
    assert!(*live.result().unwrap() <= secs(4));
}

#[test]
fn an_untimed_consumer_of_a_stream_can_use_its_resource() {
    let (world, resource) = (World::default(), Resource::new("db", 1));
    let runner = Runner::untimed().using(&resource);
    let job = || task("job", |_| async { Ok::<_, ()>(()) });
    let consumed = world.clock.block_on(async {
        let holder = task("holder", |_| std::future::pending::<Result<(), ()>>());
        let holder = begin(runner.run(holder)).await;
        let mut stream = Box::pin(runner.parallel((0..3).map(|_| job())).into_stream());
        drop(begin(stream.next()).await);
        drop(holder);
        assert!(runner.run(job()).await.is_ok());
        stream.count().await
    });
    assert_eq!(consumed, 3);
}

#[test]
fn an_untimed_inner_run_passes_waiters_that_need_its_tasks_lane() {
    let (world, done) = (&World::default(), &CancelToken::new());
    let host = &Keyed::new(|host| Resource::new(host, 1)).get("a");
    let runner = &Runner::untimed().concurrency(2);
    let fetch = || world.call(secs(1)).map(drop).using(host).boxed_local();
    let outer = once("outer", async {
        assert!(runner.run(fetch()).await.is_ok());
        done.cancel("done");
        Ok(())
    });
    let last = once("last", async {
        done.cancelled().await;
        Ok(())
    });
    // Both fetches give up their lanes as they wait, and the other two tasks take them.
    let tasks = [fetch(), outer.boxed_local(), fetch(), last.boxed_local()];
    let (_, settled) = world.clock.block_on(both(runner.run(fetch()), runner.parallel(tasks)));
    assert!(settled.iter().all(|task| task.is_ok()));
    assert_eq!(world.now(), secs(4));
}
