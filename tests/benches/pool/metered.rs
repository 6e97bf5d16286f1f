//! The path that a model call takes: a resource, a budget, usage and a report, beside the same by hand.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use fanlane::{Budget, Report, Resource, Usage, task};
use hdrhistogram::Histogram;
use tokio::sync::Semaphore;

use crate::harness::Bench;
use crate::jobs::{Wait, answer, inputs};
use crate::peers::{self, InOrder};
use crate::sizes;
use crate::tasks::{Outcomes, TIMEOUT, call, retried};

/// The tokens that a call reserves, and those that it then uses.
const ESTIMATE: u64 = 1_000;
const USED: u64 = 300;

const LIMIT: u64 = u64::MAX / 2;

/// What a careful engineer would share between the jobs of such a batch.
struct ByHand {
    permits: Semaphore,
    tokens_left: AtomicU64,
    latencies: Mutex<Histogram<u64>>,
}

impl ByHand {
    async fn attempt<W: Wait>(&self, input: u64) -> Result<u64, ()> {
        let _permit = self.permits.acquire().await;
        let reserve = |left: u64| left.checked_sub(ESTIMATE);
        self.tokens_left.fetch_update(Relaxed, Relaxed, reserve).map_err(drop)?;
        let result = tokio::time::timeout(TIMEOUT, call::<W, 0>(input)).await.unwrap_or(Err(()));
        self.tokens_left.fetch_add(ESTIMATE - USED, Relaxed);
        result
    }

    async fn job<W: Wait>(&self, input: u64) -> u64 {
        let began = Instant::now();
        let value = retried(|| self.attempt::<W>(input)).await;
        self.latencies.lock().unwrap().saturating_record(began.elapsed().as_nanos() as u64);
        value
    }
}

pub(crate) fn rows<W: Wait>(bench: &mut Bench, tokio: &tokio::runtime::Runtime, work: &str) {
    for (count, lanes) in sizes() {
        let inputs = inputs(count);
        let runner = fanlane_tokio::runner()
            .concurrency(lanes)
            .timeout(TIMEOUT)
            .using(Resource::new("service", lanes))
            .budget(&Budget::tokens(LIMIT))
            .report(&Report::new());
        let metered = |&input: &u64| {
            task("job", move |_| call::<W, 0>(input))
                .estimate(Usage::tokens(ESTIMATE))
                .usage(|_| Usage::tokens(USED))
        };
        let by_hand = ByHand {
            permits: Semaphore::new(lanes),
            tokens_left: AtomicU64::new(LIMIT),
            latencies: Mutex::new(Histogram::new_with_max(TIMEOUT.as_nanos() as u64, 2).unwrap()),
        };
        let jobs = || inputs.iter().map(|&input| by_hand.job::<W>(input));
        let answers: Vec<u64> = inputs.iter().copied().map(answer).collect();
        bench
            .row(format!("{work} await {count}x{lanes}"), count, answers)
            .ours(|| Outcomes(tokio.block_on(runner.parallel(inputs.iter().map(metered)))))
            .peer("futures-buffered + helpers", || {
                tokio.block_on(peers::buffered_unordered::<InOrder>(jobs(), lanes))
            })
            .goal(2.0);
    }
}
