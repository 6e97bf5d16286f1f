//! Budgets, keyed gates and the cache, in virtual time.

mod cache;
mod charges;
mod estimates;
mod guesses;
mod keyed;
mod nesting;

use std::cell::Cell;
use std::time::Duration;

use fanlane::testing::VirtualClock;
use fanlane::{Clock, FailureKind, Settled, Task, Usage, Work, task};

fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

/// A service that counts its calls.
#[derive(Default)]
struct Service {
    clock: VirtualClock,
    calls: Cell<u64>,
    running: Cell<u64>,
    peak: Cell<u64>,
}

impl Service {
    async fn call(&self, time: Duration) {
        self.calls.set(self.calls.get() + 1);
        self.running.set(self.running.get() + 1);
        self.peak.set(self.peak.get().max(self.running.get()));
        self.clock.sleep(time).await;
        self.running.set(self.running.get() - 1);
    }

    /// A task that takes a second and reports `usage`.
    fn using(&self, usage: Usage) -> Task<impl Work<Output = (), Error = ()>> {
        task("call", move |_| async move {
            self.call(secs(1)).await;
            Ok(())
        })
        .usage(move |_| usage)
    }

    fn spending(&self, tokens: u64) -> Task<impl Work<Output = (), Error = ()>> {
        self.using(Usage::tokens(tokens))
    }

    fn estimated(&self, estimate: u64, tokens: u64) -> Task<impl Work<Output = (), Error = ()>> {
        self.spending(tokens).estimate(Usage::tokens(estimate))
    }

    /// Runs all the tasks at once, on `budget`.
    fn run_wide<A, W: Work>(
        &self,
        budget: &fanlane::Budget<A>,
        tasks: impl IntoIterator<Item = Task<W>>,
    ) -> Vec<Settled<W::Output, W::Error>> {
        let runner = self.clock.runner().concurrency(usize::MAX).retries(0).budget(budget);
        self.clock.block_on(runner.parallel(tasks))
    }
}

fn successes<T, E>(settled: &[Settled<T, E>]) -> usize {
    settled.iter().filter(|settled| settled.is_ok()).count()
}

fn kind<T, E>(settled: &Settled<T, E>) -> Option<FailureKind> {
    settled.result().err().map(|failure| failure.kind())
}

fn reason<T, E>(settled: &Settled<T, E>) -> &str {
    settled.result().err().and_then(|failure| failure.reason()).unwrap_or_default()
}
