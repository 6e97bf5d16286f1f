//! What a `Resource` costs: a permit beside tokio's semaphore, and ever longer queues.

mod harness;

use std::future::pending;
use std::hint::black_box;
use std::sync::Mutex;
use std::task::{Context, Waker};
use std::time::Duration;

use fanlane::gate::{Entry, Gate, GateHandle, Outcome, Pass, Request};
use fanlane::testing::VirtualClock;
use fanlane::{Clock, Resource, task};
use harness::Bench;
use tokio::sync::Semaphore;

const PERMITS: usize = 10_000;

/// Takes and returns all of a resource's permits for one attempt, as only a gate can make requests.
struct TakesAll(GateHandle, Mutex<Vec<Pass>>);

impl Gate for TakesAll {
    fn name(&self) -> &str {
        "all"
    }

    fn enter(&self, request: &mut Request<'_>) -> Entry {
        self.1.lock().unwrap().extend((0..PERMITS).map(|_| match self.0.gate().enter(request) {
            Entry::Admit(pass) => pass,
            other => panic!("a free permit got {other:?}"),
        }));
        Entry::Admit(Pass(0))
    }

    fn leave(&self, _pass: Pass, outcome: &Outcome<'_>) {
        self.1.lock().unwrap().drain(..).for_each(|pass| self.0.gate().leave(pass, outcome));
    }
}

fn free_permits(bench: &mut Bench) {
    let (clock, resource) = (VirtualClock::new(), Resource::new("model", PERMITS));
    let gate = TakesAll(resource.weighted(1), Mutex::default());
    let runner = clock.runner().using(GateHandle::new(gate));
    let semaphore = Semaphore::new(PERMITS);
    let mut held = Vec::new();
    bench
        .row("take and return a free permit", PERMITS, true)
        .ours(|| clock.block_on(runner.run(task("job", |_| async { Ok::<_, ()>(()) }))).is_ok())
        .peer("tokio try_acquire", || {
            held.extend((0..PERMITS).map(|_| black_box(&semaphore).try_acquire().unwrap()));
            held.drain(..).count() == PERMITS
        })
        .goal(1.0);
}

/// Whole tasks are timed, so the figures are for comparing with each other.
fn queues(bench: &mut Bench, waiters: usize) {
    let clock = &VirtualClock::new();
    let runner = clock.runner().concurrency(usize::MAX).using(Resource::new("model", 1));
    let nap = |_| async {
        clock.sleep(Duration::from_millis(1)).await;
        Ok::<_, ()>(())
    };
    bench
        .row(format!("serve {waiters} waiters"), waiters, waiters)
        .ours(|| {
            let settled = clock.block_on(runner.parallel((0..waiters).map(|_| task("job", nap))));
            settled.iter().filter(|task| task.is_ok()).count()
        })
        .goal(1.0);

    bench
        .row(format!("drop {waiters} waiters in random order"), waiters, waiters)
        .ours(|| {
            let mut cx = Context::from_waker(Waker::noop());
            let wait = |_| Box::pin(runner.run(task("job", |_| pending::<Result<(), ()>>())));
            let mut runs: Vec<_> = (0..waiters).map(wait).collect();
            runs.retain_mut(|run| run.as_mut().poll(&mut cx).is_pending());
            fastrand::Rng::with_seed(1).shuffle(&mut runs);
            runs.len()
        })
        .goal(1.0);
}

fn main() {
    let mut bench = Bench::new("resource", Duration::from_secs(1));
    free_permits(&mut bench);
    for waiters in [1_000, 10_000, 100_000] {
        queues(&mut bench, waiters);
    }
    bench.finish();
}
