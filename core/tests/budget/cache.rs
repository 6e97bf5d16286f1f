//! Shared calls and kept results.

use std::time::Duration;

use fanlane::{
    Budget, Cache, CacheKey, Clock, FailureKind, Runner, Scope, Settled, Task, Usage, Work, once,
    task,
};
use futures_lite::future::{block_on, poll_once};

use crate::{Service, kind, secs, successes};

fn key(n: u64) -> CacheKey {
    CacheKey::new("read", "v1", Scope::tenant("acme")).arg("n", n)
}

fn lasting() -> Cache<u64> {
    Cache::new(100, Duration::MAX)
}

/// Takes a second, and gives the number of calls made by then.
fn read(service: &Service) -> Task<impl Work<Output = u64, Error = ()>> {
    task("read", move |_| async move {
        service.call(secs(1)).await;
        Ok(service.calls.get())
    })
}

fn run<W: Work>(
    service: &Service,
    tasks: impl IntoIterator<Item = Task<W>>,
) -> Vec<Settled<W::Output, W::Error>> {
    service.clock.block_on(service.clock.runner().concurrency(usize::MAX).parallel(tasks))
}

fn is_hit(service: &Service, cache: &Cache<u64>, n: u64) -> bool {
    run(service, [read(service).cached(cache, key(n))])[0].is_cache_hit()
}

#[test]
fn overlapping_reads_share_one_call_and_one_charge() {
    let (service, cache, budget) = (Service::default(), Cache::in_flight_only(), Budget::tokens(9));
    let tasks = (0..10).map(|_| read(&service).cached(&cache, key(0)).usage(|_| Usage::tokens(9)));
    let settled = service.run_wide(&budget, tasks);
    assert!(settled.iter().all(|settled| settled.result() == Ok(&1)));
    assert!(settled[1..].iter().all(|s| s.is_cache_hit() && s.attempts() == 0));
    assert_eq!(settled.iter().map(|s| s.usage().total_tokens()).sum::<u64>(), budget.spent());
    let stats = cache.stats();
    assert_eq!((stats.hits, stats.misses, stats.entries, stats.in_flight), (9, 1, 0, 0));
    assert!(!is_hit(&service, &cache, 0));
}

#[test]
fn a_result_expires_however_often_it_is_used() {
    let (service, cache) = (Service::default(), Cache::new(10, secs(60)));
    let hits = [0, 59, 1, 59].map(|wait| {
        service.clock.advance(secs(wait));
        is_hit(&service, &cache, 0)
    });
    assert_eq!(hits, [false, true, false, true]);
}

#[test]
fn the_result_unused_for_longest_makes_way() {
    let (service, cache) = (Service::default(), Cache::new(2, Duration::MAX));
    let hits = [1, 2, 1, 3, 1, 2].map(|n| is_hit(&service, &cache, n));
    assert_eq!((hits, cache.stats().entries), ([false, false, true, false, true, false], 2));
}

#[test]
fn a_follower_takes_over_from_a_dropped_leader() {
    let (service, cache) = (Service::default(), Cache::in_flight_only());
    let runner = service.clock.runner().concurrency(9);
    let shared = || read(&service).cached(&cache, key(0));
    let (mut leader, mut heir) = (runner.run(shared()), runner.run(shared()));
    let mut rest = runner.parallel((0..8).map(|_| shared()));
    assert!(block_on(poll_once(&mut leader)).is_none());
    assert!(block_on(poll_once(&mut heir)).is_none());
    assert!(block_on(poll_once(&mut rest)).is_none());
    drop((leader, heir));
    assert!(service.clock.block_on(rest).iter().all(|settled| settled.result() == Ok(&2)));
    assert_eq!(cache.stats().in_flight, 0);
}

#[cfg(feature = "std")]
#[test]
fn a_follower_takes_over_from_a_leader_that_panics() {
    let (service, cache) = (Service::default(), Cache::in_flight_only());
    let fragile = |_| read(&service).map(|n| if n == 1 { panic!("first") } else { n });
    let settled = run(&service, (0..10).map(fragile).map(|task| task.cached(&cache, key(0))));
    assert_eq!(kind(&settled[0]), Some(FailureKind::Panic));
    assert!(settled[1..].iter().all(|settled| settled.result() == Ok(&2)));
    assert_eq!(cache.stats().in_flight, 0);
}

#[test]
fn a_value_that_an_outer_validator_rejects_is_not_shared() {
    let (service, cache) = (Service::default(), lasting());
    let picky = read(&service).cached(&cache, key(0)).validate(|_| Err("never")).boxed_local();
    let settled = run(&service, [picky, read(&service).cached(&cache, key(0)).boxed_local()]);
    assert_eq!((settled[0].attempts(), settled[1].result()), (3, Ok(&4)));
}

#[test]
fn a_hit_that_a_validator_rejects_is_a_miss() {
    let (service, cache) = (Service::default(), lasting());
    is_hit(&service, &cache, 0);
    let fresh = |&n: &u64| if n > 1 { Ok(()) } else { Err("old") };
    let settled = run(&service, [read(&service).cached(&cache, key(0)).validate(fresh)]);
    assert_eq!((settled[0].result(), settled[0].is_cache_hit()), (Ok(&2), false));
    assert_eq!((cache.stats().hits, cache.stats().misses), (0, 2));
}

#[test]
fn side_effects_are_neither_served_nor_kept() {
    let (service, cache) = (Service::default(), lasting());
    is_hit(&service, &cache, 0);
    for n in [0, 1] {
        let tasks = [
            once("send", async { Ok(7) }).cached(&cache, key(n)).boxed_local(),
            read(&service).cached(&cache, key(n)).idempotency_key("k").boxed_local(),
        ];
        assert!(run(&service, tasks).iter().all(|settled| settled.attempts() == 1));
    }
    assert_eq!(cache.stats().entries, 1);
}

/// A task under the key `outer` that awaits a read under the key `inner`.
fn enclosing(
    service: &Service,
    cache: &Cache<u64>,
    [outer, inner]: [u64; 2],
) -> Task<impl Work<Output = u64, Error = ()>> {
    let enclosing = task("outer", move |_| async move {
        service.clock.sleep(secs(1)).await;
        let inner = service.clock.runner().run(read(service).cached(cache, key(inner)));
        inner.await.into_result().map_err(drop)
    });
    enclosing.cached(cache, key(outer))
}

#[test]
fn a_task_inside_its_own_leader_makes_its_own_call() {
    let (service, cache) = (Service::default(), lasting());
    let settled = run(&service, [[0, 0]; 2].map(|keys| enclosing(&service, &cache, keys)));
    assert_eq!((successes(&settled), service.calls.get()), (2, 1));
    assert_eq!(service.clock.now(), secs(2));
}

#[test]
fn two_leaders_that_need_each_other_do_not_hang() {
    let (service, cache) = (Service::default(), lasting());
    let settled = run(&service, [[0, 1], [1, 0]].map(|keys| enclosing(&service, &cache, keys)));
    assert_eq!((successes(&settled), cache.stats().in_flight), (2, 0));
    assert_eq!(service.clock.now(), secs(2));
}

#[test]
fn a_fallback_is_kept_only_under_a_key_that_covers_it() {
    let (service, cache) = (Service::default(), lasting());
    let down = || task("down", |_| async { Err(()) }).retries(0);
    let on = [FailureKind::Error];
    run(&service, [down().cached(&cache, key(0)).fallback(on, read(&service))]);
    run(&service, [down().fallback(on, read(&service)).cached(&cache, key(1))]);
    let spare = read(&service).cached(&cache, key(2));
    run(&service, [down().cached(&cache, key(2)).fallback(on, spare)]);
    assert_eq!([0, 1, 2].map(|n| is_hit(&service, &cache, n)), [false, true, true]);
}

#[test]
fn a_call_in_flight_is_not_kept_or_shared_after_invalidation() {
    for invalidate in [|cache: &Cache<u64>| cache.invalidate(&key(0)), Cache::clear] {
        let (service, cache) = (Service::default(), lasting());
        let stale = read(&service).map(|_| 0).cached(&cache, key(0)).boxed_local();
        let fresh = read(&service).cached(&cache, key(0)).boxed_local();
        let mut both = service.clock.runner().parallel([stale, fresh]);
        assert!(block_on(poll_once(&mut both)).is_none());
        invalidate(&cache);
        assert_eq!(service.clock.block_on(both)[1].result(), Ok(&2));
        assert_eq!(run(&service, [read(&service).cached(&cache, key(0))])[0].result(), Ok(&2));
    }
}

#[test]
fn an_expiry_needs_a_clock() {
    let failure = |cache| {
        let one = task("one", |_| async { Ok::<_, ()>(1) }).cached(&cache, key(0));
        kind(&block_on(Runner::untimed().run(one)))
    };
    assert_eq!(failure(Cache::new(1, secs(1))), Some(FailureKind::NoClock));
    assert_eq!(failure(lasting()), None);
}

#[test]
fn every_part_of_a_key_tells_it_apart_and_none_is_printed() {
    let scoped = |scope| CacheKey::new("op", "1", scope);
    let base = || scoped(Scope::public());
    let keys = [
        base(),
        CacheKey::new("op1", "", Scope::public()),
        scoped(Scope::tenant("")),
        scoped(Scope::tenant("secret")),
        scoped(Scope::tenant("").principal("secret")),
        scoped(Scope::tenant("").policy("secret")),
        base().model("secret"),
        base().arg("model", "secret"),
        base().arg("a", ""),
        base().arg("a", "bsecret"),
        base().arg("ab", "secret"),
        base().arg("a", "b").arg("a", "secret"),
        base().arg("a", "secret").arg("a", "b"),
    ];
    assert_eq!(keys.iter().collect::<std::collections::BTreeSet<_>>().len(), keys.len());
    assert!(!format!("{keys:?}{:?}", Scope::tenant("secret")).contains("secret"));
}
