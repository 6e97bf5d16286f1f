//! How long uneven jobs take in all. `--nocapture` prints the figures.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use fanlane::testing::VirtualClock;
use fanlane::{Clock, task};
use futures::{StreamExt, stream};
use futures_buffered::BufferedStreamExt;

const JOBS: usize = 1_000;
const LANES: usize = 32;
const SEEDS: u64 = 20;

/// Log-normal, with a median of 1 s and sigma 1.
fn latencies(seed: u64) -> Vec<Duration> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut normal = move || {
        (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
    };
    Vec::from_iter((0..JOBS).map(|_| Duration::from_secs_f64(normal().exp())))
}

/// The end, if each job in turn takes the first lane to be free.
fn ideal(latencies: impl IntoIterator<Item = Duration>) -> Duration {
    let mut free = BinaryHeap::from(vec![Reverse(Duration::ZERO); LANES]);
    latencies.into_iter().for_each(|latency| free.peek_mut().unwrap().0 += latency);
    free.into_iter().map(|Reverse(end)| end).max().unwrap()
}

fn time_of(run: impl AsyncFnOnce(&VirtualClock)) -> Duration {
    let clock = VirtualClock::new();
    clock.block_on(run(&clock));
    clock.now()
}

/// The mean over the seeds of `run`'s time as a multiple of the ideal.
fn ratio(name: &str, run: impl AsyncFn(&VirtualClock, &[Duration])) -> f64 {
    let ratios = (0..SEEDS)
        .map(latencies)
        .map(|jobs| time_of(async |clock| run(clock, &jobs).await).div_duration_f64(ideal(jobs)));
    let mean = ratios.sum::<f64>() / SEEDS as f64;
    println!("{mean:.3} {name}");
    mean
}

async fn nap(clock: &VirtualClock, time: Duration) -> Result<(), ()> {
    clock.sleep(time).await;
    Ok(())
}

#[test]
fn a_run_ends_exactly_when_the_ideal_schedule_does() {
    let map = ratio("map", async |clock, jobs| {
        fanlane::map(jobs, LANES, |&time| clock.sleep(time)).await;
    });
    let parallel = ratio("parallel", async |clock, jobs| {
        let tasks = jobs.iter().map(|&time| task("nap", move |_| nap(clock, time)));
        clock.runner().concurrency(LANES).parallel(tasks).await;
    });
    assert_eq!((map, parallel), (1.0, 1.0));

    let buffered = ratio("futures' buffered", async |clock, jobs| {
        stream::iter(jobs).map(|&time| clock.sleep(time)).buffered(LANES).count().await;
    });
    let ordered = ratio("futures-buffered's buffered_ordered", async |clock, jobs| {
        stream::iter(jobs).map(|&time| clock.sleep(time)).buffered_ordered(LANES).count().await;
    });
    assert!(buffered > 1.0 && ordered >= 1.0);
}

#[test]
fn a_window_of_sixteen_times_the_lanes_keeps_them_busy() {
    let ratios = [1, 2, 4, 8, 16].map(|times| {
        ratio(&format!("in_order({times} x lanes)"), async |clock, jobs| {
            let batch = fanlane::map(jobs, LANES, |&time| clock.sleep(time));
            batch.in_order(times * LANES).for_each(|_, ()| async {}).await;
        })
    });
    assert!(ratios.is_sorted_by(|a, b| a >= b) && ratios[4] < 1.05, "{ratios:?}");
}

#[test]
fn a_pipeline_has_no_barrier_and_beats_a_staged_run() {
    for items in [LANES, 100, JOBS] {
        let ratios = (0..SEEDS).map(|seed| {
            let stages = &[0, 1, 2].map(|stage| latencies(3 * seed + stage));
            let piped = time_of(async |clock| {
                let stage = |stage: usize| {
                    move |n: usize| {
                        task("nap", move |_| nap(clock, stages[stage][n])).map(move |()| n)
                    }
                };
                let runner = clock.runner().concurrency(LANES);
                runner.pipeline(0..items).stages([0, 1, 2].map(stage)).await;
            });
            let staged = time_of(async |clock| {
                for stage in stages {
                    fanlane::map(&stage[..items], LANES, |&time| clock.sleep(time)).await;
                }
            });
            assert_eq!(piped, ideal((0..items).map(|n| stages.iter().map(|stage| stage[n]).sum())));
            staged.div_duration_f64(piped)
        });
        let mean = ratios.sum::<f64>() / SEEDS as f64;
        println!("{mean:.3} staged against a pipeline, {items} items");
        assert!(mean > 1.0);
    }
}
