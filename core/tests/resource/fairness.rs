use std::time::Duration;

use fanlane::testing::{SimProfile, SimProvider};
use fanlane::{Rate, Resource, Runner, task};

use crate::support::*;

/// How many calls each of two busy tenants starts from 10 s to 50 s.
fn contest(resource: &Resource, lengths: [Duration; 2]) -> [usize; 2] {
    let world = &World::default();
    let run = |tenant: &'static str, length| {
        let runner =
            world.runner().concurrency(64).tenant(tenant).using(resource).deadline(secs(60));
        runner.parallel((0..3_000).map(move |_| world.call(length)))
    };
    let runs = world.clock.block_on(both(run("a", lengths[0]), run("b", lengths[1])));
    <[_; 2]>::from(runs).map(|run| {
        let starts = run.iter().filter_map(|task| task.result().ok());
        starts.filter(|at| (secs(10)..secs(50)).contains(at)).count()
    })
}

#[test]
fn a_small_request_behind_a_big_batch_typically_takes_under_twice_its_time_alone() {
    let mut ratios: Vec<f64> = (0..9)
        .map(|seed| {
            let time = |batch: usize| {
                let (world, resource) = (World::default(), Resource::new("model", 32));
                let run = |tenant: &'static str, seed, tasks| {
                    let profile = SimProfile::new().latency(secs(1), 0.5);
                    let provider = SimProvider::new(world.clock.clone(), seed, profile);
                    let tasks = (0..tasks).map(move |_| provider.task("call"));
                    world.runner().tenant(tenant).using(&resource).parallel(tasks)
                };
                let batch = async {
                    run("batch", 100 + seed, batch).await;
                    std::future::pending().await
                };
                let request = world.after(secs(3), run("request", seed, 5));
                world.clock.block_on(futures_lite::future::or(request, batch));
                (world.now() - secs(3)).as_secs_f64()
            };
            time(10_000) / time(0)
        })
        .collect();
    ratios.sort_by(f64::total_cmp);
    assert!(ratios[8] < 2.0, "{ratios:?}");
}

#[test]
fn shares_divide_the_permits() {
    let resource = Resource::new("model", 8).share("a", 3);
    assert_eq!(contest(&resource, [secs(1); 2]), [240, 80]);
}

#[test]
fn a_tenant_with_long_calls_holds_no_more_than_its_share() {
    let [long, short] = contest(&Resource::new("model", 8), [secs(2), millis(200)]);
    assert!((70..=90).contains(&long) && (700..=900).contains(&short), "{long} {short}");
}

#[test]
fn shares_divide_a_rate() {
    let resource = Resource::new("model", 1_000).rate(Rate::requests_per_second(10)).share("b", 4);
    let [a, b] = contest(&resource, [secs(2), millis(200)]);
    assert!(a.abs_diff(80) <= 1 && b.abs_diff(320) <= 1, "{a} {b}");
}

#[test]
fn untimed_runners_take_turns() {
    let (world, resource) = (&World::default(), Resource::new("db", 1));
    let run = |tenant: &'static str| {
        let runner = Runner::untimed().concurrency(10).tenant(tenant).using(&resource);
        runner.parallel((0..10).map(|_| world.call(secs(1))))
    };
    let (a, b) = world.clock.block_on(both(run("a"), run("b")));
    let ends = [a, b].map(|run| run.iter().map(|task| task.result().unwrap().as_secs()).max());
    assert!(ends.iter().all(|&end| end >= Some(17)), "{ends:?}");
}

#[test]
fn idle_tenants_take_no_memory() {
    let (world, resource) = (World::default(), Resource::new("db", 1));
    let serve = |tenants: std::ops::Range<u32>| {
        let job = || task("job", |_| world.after(secs(1), async { Ok::<_, ()>(()) }));
        let run = |tenant| world.runner().tenant(tenant).using(&resource).run(job()).into_future();
        world.clock.block_on(fanlane::map(tenants, 500, run));
    };
    serve(0..500);
    let kept = allocation_counter::measure(|| serve(500..5_000)).bytes_current;
    assert!(kept < 1_000, "{kept} bytes");
}

#[test]
#[should_panic = "share must be at least 1"]
fn a_zero_share_panics() {
    let _ = Resource::new("db", 1).share("a", 0);
}
