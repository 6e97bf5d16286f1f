use std::future::pending;
use std::hint::black_box;
use std::time::Duration;

use allocation_counter::{AllocationInfo, measure};
use fanlane::testing::VirtualClock;
use fanlane::{map, task};
use futures_lite::StreamExt;
use futures_lite::future::{block_on, yield_now};

use crate::entry::entries;
use crate::support::{Parent, scaled};

async fn job(n: usize) -> Result<usize, ()> {
    yield_now().await;
    Ok(n)
}

/// What `run` allocates for a few jobs and for many.
fn few_and_many(run: impl Fn(usize)) -> [AllocationInfo; 2] {
    // The executor and the clock allocate on first use.
    run(scaled(1_000, 100));
    [scaled(1_000, 100), scaled(20_000, 200)].map(|jobs| measure(|| run(jobs)))
}

#[track_caller]
fn assert_no_allocation_per_job(run: impl Fn(usize)) {
    let [few, many] = few_and_many(run);
    assert_eq!(few.count_total, many.count_total);
    assert_eq!(many.bytes_current, 0);
}

#[track_caller]
fn assert_flat(run: impl Fn(usize)) {
    let [few, many] = few_and_many(run);
    assert_eq!((few.count_total, few.bytes_max), (many.count_total, many.bytes_max));
}

#[test]
fn map_allocates_nothing_per_job() {
    assert_no_allocation_per_job(|jobs| _ = block_on(map(0..jobs, 64, job)));
    assert_no_allocation_per_job(|jobs| _ = block_on(fanlane::try_map(0..jobs, 64, job)));
}

#[test]
fn tasks_with_literal_names_allocate_nothing_per_job() {
    let clock = VirtualClock::new();
    let runner = clock.runner().concurrency(64).timeout(Duration::from_secs(30));
    let named = |n| task("job", move |_| job(n)).validate(|_| Ok::<_, &str>(()));
    assert_no_allocation_per_job(|jobs| _ = block_on(runner.parallel((0..jobs).map(named))));
    assert_no_allocation_per_job(|jobs| {
        _ = block_on(runner.pipeline(0..jobs).stage(named).stage(named));
    });
}

#[test]
fn consumers_and_streams_run_in_flat_memory() {
    assert_flat(|jobs| block_on(map(0..jobs, 16, job).for_each(|_, _| async {})));
    assert_flat(|jobs| block_on(map(0..jobs, 16, job).in_order(16).for_each(|_, _| yield_now())));
    assert_flat(|jobs| _ = block_on(map(0..jobs, 16, job).into_stream().count()));
    let runner = VirtualClock::new().runner().concurrency(16).timeout(Duration::from_secs(30));
    assert_flat(|jobs| {
        let tasks = (0..jobs).map(|n| task("job", move |_| job(n)));
        block_on(runner.parallel(tasks).for_each(|_, _| async {})).unwrap();
    });
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn ten_million_jobs_take_a_few_kilobytes() {
    let run = map(0..10_000_000, 64, std::future::ready).for_each(|_, _| async {});
    let used = measure(|| block_on(run));
    assert!(used.bytes_max < 4 << 10, "{used:?}");
}

#[test]
fn a_lane_takes_at_most_32_bytes_beyond_its_future() {
    fn overhead<const BYTES: usize>(lanes: usize) -> usize {
        let job = |_| async {
            let state = [0_u8; BYTES];
            pending::<()>().await;
            black_box(&state);
        };
        let (parent, mut run) = (Parent::new(), map(0.., lanes, job).into_stream());
        let used = measure(|| assert!(parent.settle(&mut run.next()).is_pending()));
        (used.bytes_max as usize).div_ceil(lanes) - size_of_val(&job(0))
    }
    for lanes in [64, scaled(10_000, 130)] {
        let overheads = [overhead::<0>(lanes), overhead::<24>(lanes), overhead::<1_024>(lanes)];
        assert!(overheads.iter().all(|&bytes| bytes <= 32), "{lanes} lanes: {overheads:?}");
    }
}

#[test]
fn memory_follows_the_lanes_in_use_and_not_the_limit() {
    for entry in entries() {
        let used = measure(|| {
            let job = |n| async move { job(n).await.map_err(|()| n) };
            entry.run(&VirtualClock::new(), (3, usize::MAX), job).unwrap();
        });
        assert!(used.bytes_max < 12 << 10, "{entry:?}: {used:?}");
    }
}
