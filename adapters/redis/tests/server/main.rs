//! Tests against a real `redis-server`, which each starts for itself. `.ci/checks/redis` runs them.
//!
//! The server has its own clock, so these take real time. They assert lower bounds on it, and only
//! generous upper ones.

mod away;
mod budget;
mod circles;
mod earmarks;
mod failover;
mod fleet;
mod journal;
mod outage;
mod process;
mod resource;
#[path = "../../../../tests/journal/mod.rs"]
mod suite;
mod support;
mod wire;
mod workers;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fanlane::{FailureKind, Settled, Task, Usage, Work, task};
use process::Server;
use support::{PERSISTENT, connect, millis, runner, until};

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
