//! Many keys: how far a run looks past a slow one, and order within one.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use fanlane::{Clock, Keyed, Pool, Resource, Verdict, once, task};

use crate::{World, secs};

fn hosts(permits: usize) -> Keyed<Resource> {
    Keyed::new(move |host| Resource::new(host, permits))
}

#[test]
fn a_pool_looks_past_any_number_of_pages_of_a_slow_host() {
    let (world, hosts, pool) = (&World::default(), hosts(2), Pool::new(16));
    ["slow"; 5_000].into_iter().chain(["quiet"]).for_each(|host| pool.push(host));
    let fetch = |host| world.call(secs(1)).using(hosts.get(host));
    let (starts, end) = world.run(pool.run_tasks(&world.runner(), fetch).fail_fast());
    assert_eq!((starts.unwrap()[5_000], end, world.peak.get()), (secs(0), secs(2_500), 3));
}

#[test]
fn a_pool_keeps_its_items_while_a_service_is_down() {
    let (world, pool) = (&World::default(), Pool::new(16));
    (0..3_000).for_each(|page| pool.push(page));
    let fetch = |page: u32| {
        task(page, |_| async { Err::<(), _>("down") }).classify(|_| Verdict::Unavailable)
    };
    let runner = world.runner().patience(secs(60));
    let (end, _) = world.run(pool.run_tasks(&runner, fetch));
    let taken = end.unwrap_err().into_inner().len();
    assert!(taken <= 16 + 1_024, "{taken}");
    assert_eq!(taken + pool.queued(), 3_000);
}

#[test]
fn a_run_holds_no_more_tasks_than_its_lanes_and_its_look_ahead() {
    for (look_ahead, is_pool) in [(0, false), (7, false), (7, true), (2_000, false)] {
        let (world, hosts, held) = (&World::default(), hosts(1), Cell::new((0, 0)));
        let runner = world.runner().concurrency(4).look_ahead(look_ahead);
        let fetch = |_| {
            let (pulled, most) = held.get();
            held.set((pulled + 1, (pulled + 1 - world.clock.now().as_secs() as usize).max(most)));
            world.call(secs(1)).using(hosts.get("slow"))
        };
        let (starts, end) = if is_pool {
            let pool = Pool::new(4);
            (0..3_000).for_each(|page| pool.push(page));
            world.run(pool.run_tasks(&runner, fetch).fail_fast())
        } else {
            world.run(runner.parallel((0..3_000).map(fetch)).fail_fast())
        };
        assert_eq!((starts.unwrap().len(), end), (3_000, secs(3_000)));
        assert_eq!(held.get().1, 4 + look_ahead);
    }
}

/// The recipe of the manual: the outer task holds its key while the inner one retries.
#[test]
fn a_task_that_holds_its_key_around_a_run_keeps_order_across_retries() {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (world, keys) = (&World::default(), hosts(1));
        let (lanes, key_count) = (random.usize(1..9), random.usize(1..7));
        let inner = &world.runner().using(Resource::new("backend", random.usize(1..5)));
        let applied = &RefCell::new(vec![Vec::new(); key_count]);
        let updates = (0..150).map(|n| {
            let (key, failures, millis) =
                (random.usize(..key_count), random.u32(..3), random.u64(..90));
            let apply = task(n, move |attempt| async move {
                world.clock.sleep(Duration::from_millis(millis)).await;
                if attempt.number() <= failures {
                    return Err(());
                }
                applied.borrow_mut()[key].push(n);
                Ok(())
            });
            once(n, async { inner.run(apply).await.into_result() })
                .using(keys.get(&key.to_string()))
        });
        let (done, _) = world.run(world.runner().concurrency(lanes).parallel(updates).fail_fast());
        assert_eq!(done.unwrap().len(), 150);
        assert!(applied.borrow().iter().all(|key| key.is_sorted()), "seed {seed}: {applied:?}");
    }
}
