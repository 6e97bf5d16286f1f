//! The pool and the runner beside their peers, on the same work in one run.
//!
//! Rows are named as in `ready small await 1000x64`: the work, the future's size, whether results
//! are awaited in order or summed as they come, and jobs x lanes. The whole table takes about ten
//! minutes; `-- 'small await 100000x64/'` gives the headline.

#[path = "../harness/mod.rs"]
mod harness;
mod jobs;
mod metered;
mod peers;
mod plain;
mod runtimes;
mod tasks;

use std::time::Duration;

const JOBS: [usize; 3] = [8, 1_000, 100_000];
const LANES: [usize; 4] = [4, 64, 10_000, 100_000];

/// Every pair of job and lane counts. Lanes beyond the first count that covers all the jobs
/// stay in, since a pool may pay for lanes that it never uses.
fn sizes() -> impl Iterator<Item = (usize, usize)> {
    JOBS.into_iter().flat_map(|jobs| LANES.map(|lanes| (jobs, lanes)))
}

/// `headline` holds for small futures through `.await` at the usual sizes, and 2x elsewhere.
fn goal(headline: f64, is_small_await: bool, jobs: usize, lanes: usize) -> f64 {
    if is_small_await && jobs >= 1_000 && lanes <= 10_000 { headline } else { 2.0 }
}

fn main() {
    let mut bench = harness::Bench::new("pool", Duration::from_millis(40));
    plain::rows(&mut bench);
    tasks::rows(&mut bench);
    runtimes::rows(&mut bench);
    bench.finish();
}
