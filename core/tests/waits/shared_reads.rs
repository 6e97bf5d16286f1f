//! Tasks that wait for another's call.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use fanlane::work::{Attempted, Call, Commit, Committed, Lookup, Signal};
use fanlane::{Cache, CacheKey, Clock, FailureKind, Resource, Scope, Task, Work, task};
use futures_lite::future::zip;

use crate::{World, kind, secs};

fn key() -> CacheKey {
    CacheKey::new("read", "1", Scope::public())
}

#[test]
fn identical_reads_share_one_call_however_long_it_takes_and_wherever_they_are() {
    let (world, cache) = (&World::default(), &Cache::in_flight_only());
    let runner = &world.runner();
    let read = || runner.run(world.call(secs(180)).cached(cache, key()));
    let (_, end) = world.run(fanlane::map(0..10, 10, |_| read()));
    assert_eq!((world.calls.get(), end), (1, secs(180)));

    let parent = |n: u32| task(n, move |_| async move { read().await.into_result() });
    let (_, end) = world.run(runner.parallel((0..10).map(parent)));
    assert_eq!((world.calls.get(), end), (2, secs(360)));
}

#[test]
fn readers_of_a_key_that_always_times_out_do_not_fail_one_after_another() {
    for retries in [0, 2, 5] {
        let ends = [false, true].map(|is_cached| {
            let (world, cache) = (&World::default(), &Cache::in_flight_only());
            let read = |_| match world.call(secs(60)) {
                call if is_cached => call.cached(cache, key()).boxed_local(),
                call => call.boxed_local(),
            };
            let runner = world.runner().timeout(secs(10)).retries(retries);
            let (settled, end) = world.run(runner.parallel((0..500).map(read)));
            assert!(settled.iter().all(|read| kind(read) == Some(FailureKind::Timeout)));
            end
        });
        assert!(ends[1] <= 3 * ends[0], "{ends:?}");
    }
}

#[test]
fn a_read_that_recovers_after_its_followers_have_scattered_is_kept() {
    let (world, cache) = (&World::default(), &Cache::new(1, secs(3_600)));
    let read = |_| {
        let call = task("read", |_| async {
            world.clock.sleep(secs(1)).await;
            if world.clock.now() < secs(3) { Err(()) } else { Ok(()) }
        });
        call.cached(cache, key())
    };
    let runner = world.runner().concurrency(5).retries(0);
    let (settled, _) = world.run(runner.parallel((0..100).map(read)));
    assert_eq!(settled.iter().filter(|read| !read.is_ok()).count(), 2);
    assert_eq!((settled[99].is_cache_hit(), world.clock.now()), (true, secs(3)));
    assert_eq!(cache.stats().in_flight, 0);
}

/// Work that awaits `errand` in its lookup, or else in its commit.
struct WithErrand<'a> {
    errand: Pin<Box<dyn Future<Output = ()> + 'a>>,
    is_in_lookup: bool,
}

impl Work for WithErrand<'_> {
    type Output = ();
    type Error = ();

    fn poll(
        self: Pin<&mut Self>,
        _: &mut Call<'_>,
        _: &mut Context<'_>,
    ) -> Poll<Attempted<(), ()>> {
        Poll::Ready(Ok(()))
    }

    fn signal(self: Pin<&mut Self>, _: &mut Signal<'_>) {}

    fn poll_lookup(
        mut self: Pin<&mut Self>,
        _: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Lookup<(), ()>> {
        if self.is_in_lookup {
            ready!(self.errand.as_mut().poll(cx));
        }
        Poll::Ready(Lookup::Missed)
    }

    fn poll_commit(
        mut self: Pin<&mut Self>,
        _: &Commit<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Committed> {
        if !self.is_in_lookup {
            ready!(self.errand.as_mut().poll(cx));
        }
        Poll::Ready(Ok(()))
    }
}

#[test]
fn a_circle_through_a_run_inside_a_lookup_or_a_commit_is_found() {
    for is_in_lookup in [true, false] {
        let (world, cache) = (&World::default(), &Cache::in_flight_only());
        let (runner, database) = (&world.runner(), &Resource::new("database", 1));
        let errand = Box::pin(async { _ = runner.run(world.call(secs(1)).using(database)).await });
        let leader = Task::new("leader", WithErrand { errand, is_in_lookup }).with_lookup();
        let holder = task("holder", |_| async {
            world.clock.sleep(secs(1)).await;
            runner.run(world.call(secs(1)).map(drop).cached(cache, key())).await.into_result()
        });
        let runs = zip(runner.run(holder.using(database)), runner.run(leader.cached(cache, key())));
        let ((holder, leader), end) = world.run(runs);
        assert_eq!((kind(&holder), kind(&leader), end), (None, None, secs(3)));
    }
}
