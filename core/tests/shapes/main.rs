//! Graphs, races, loops, hedging, nesting and side effects, in virtual time.

mod blueprint;
mod failures;
mod graph;
mod hedging;
mod iterate;
mod nesting;
mod race;
mod side_effects;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use fanlane::testing::VirtualClock;
use fanlane::{Clock, FailureKind, Runner, Settled, Step, Task, Usage, Work, task};

type Error = &'static str;

const fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

/// A runner with many lanes and no retries.
fn runner(clock: &VirtualClock) -> Runner<VirtualClock> {
    clock.runner().concurrency(64).retries(0)
}

/// Gives `result` after `time` seconds, and reports 10 tokens.
fn after<T: Clone>(
    clock: &VirtualClock,
    name: &'static str,
    time: u64,
    result: Result<T, Error>,
) -> Task<impl Work<Output = T, Error = Error>> {
    task(name, move |_| {
        let result = result.clone();
        async move {
            clock.sleep(secs(time)).await;
            result
        }
    })
    .usage(|_| Usage::tokens(10))
}

/// Runs `future`, and `interrupt` after `time` seconds.
fn interrupted<F: IntoFuture>(
    clock: &VirtualClock,
    future: F,
    time: u64,
    interrupt: impl FnOnce(),
) -> F::Output {
    let later = async {
        clock.sleep(secs(time)).await;
        interrupt();
    };
    clock.block_on(futures_lite::future::zip(future.into_future(), later)).0
}

fn kind<T, E>(settled: &Settled<T, E>) -> Option<FailureKind> {
    settled.result().err().map(|failure| failure.kind())
}

/// The name, index and failure of each task that an observer has seen settle.
type Seen = Arc<Mutex<Vec<(String, usize, Option<FailureKind>)>>>;

fn observed<C: Clock>(runner: Runner<C>) -> (Runner<C>, Seen) {
    let seen = Seen::default();
    let log = seen.clone();
    let runner = runner.observe(move |event| {
        if let Step::Settled { failure, .. } = event.step {
            log.lock().unwrap().push((event.task.into(), event.index, failure));
        }
    });
    (runner, seen)
}
