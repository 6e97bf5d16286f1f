//! Tests against a real `redis-server`, which each starts for itself. `.ci/checks/redis` runs them.
//!
//! The server has its own clock, so these take real time. They assert lower bounds on it, and only
//! generous upper ones.

mod budget;
mod fleet;
mod outage;
mod process;
mod resource;
mod wire;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fanlane::gate::GateHandle;
use fanlane::{FailureKind, Settled, Task, Usage, Work, task};
use fanlane_redis::Redis;
use fanlane_tokio::Runner;
use process::Server;

const PERSISTENT: &[&str] = &["--appendonly", "yes", "--appendfsync", "always"];

fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

async fn connect(server: &Server) -> Redis {
    Redis::connect(server.url()).await.unwrap()
}

fn runner(gate: impl AsRef<GateHandle>) -> Runner {
    fanlane_tokio::runner().concurrency(64).retries(0).deadline(millis(60_000)).using(gate)
}

/// Counts the calls that run at once.
#[derive(Default)]
struct Service {
    running: AtomicU64,
    peak: AtomicU64,
}

impl Service {
    fn call(&self, time: Duration) -> Task<impl Work<Output = Instant, Error = ()>> {
        task("call", move |_| async move {
            let started = Instant::now();
            self.peak.fetch_max(self.running.fetch_add(1, Relaxed) + 1, Relaxed);
            tokio::time::sleep(time).await;
            self.running.fetch_sub(1, Relaxed);
            Ok(started)
        })
    }

    fn spend(&self, estimate: u64, used: u64) -> Task<impl Work<Output = Instant, Error = ()>> {
        self.call(millis(5)).estimate(Usage::tokens(estimate)).usage(move |_| Usage::tokens(used))
    }

    fn peak(&self) -> u64 {
        self.peak.load(Relaxed)
    }

    async fn is_running(&self) {
        until(async || self.running.load(Relaxed) > 0).await;
    }
}

async fn until(mut is_so: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !is_so().await {
        assert!(began.elapsed() < millis(20_000), "it never came to be");
        tokio::time::sleep(millis(5)).await;
    }
}

fn successes<T, E>(settled: &[Settled<T, E>]) -> usize {
    settled.iter().filter(|settled| settled.is_ok()).count()
}

#[track_caller]
fn assert_refused<T, E>(settled: &Settled<T, E>, kind: FailureKind, words: &str) {
    let failure = settled.result().err().expect("a failure");
    let reason = failure.reason().unwrap_or_default();
    assert_eq!((failure.kind(), settled.attempts()), (kind, 0), "{reason}");
    assert!(reason.contains(words), "{reason}");
}
