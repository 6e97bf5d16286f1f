use std::cell::{Cell, RefCell};
use std::time::Duration;

use fanlane::testing::VirtualClock;
use fanlane::{Backoff, Clock, FailureKind, LocalBoxTask, Runner, Settled, Verdict, task};
use futures_lite::future::zip;

pub(crate) fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

/// What one attempt does: it takes some seconds, and gives a value or an error that is its own
/// verdict.
pub(crate) type Reply = (u64, Result<u32, Verdict>);

pub(crate) const RETRY: Result<u32, Verdict> = Err(Verdict::Retry);
pub(crate) const FAIL: Result<u32, Verdict> = Err(Verdict::Fail);
pub(crate) const STOP: Result<u32, Verdict> = Err(Verdict::Stop);

pub(crate) fn throttled(wait: u64) -> Result<u32, Verdict> {
    Err(Verdict::Throttled(Some(secs(wait))))
}

/// A scripted service, and the clock that it runs on.
#[derive(Default)]
pub(crate) struct Service {
    pub(crate) clock: VirtualClock,
    /// Each call's task and start.
    calls: RefCell<Vec<(&'static str, Duration)>>,
    pub(crate) in_flight: Cell<usize>,
}

struct InFlight<'a>(&'a Cell<usize>);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() - 1);
    }
}

impl Service {
    pub(crate) fn with_clock(clock: VirtualClock) -> Self {
        Self { clock, ..Self::default() }
    }

    /// The default runner, but that each backoff is exactly 1 s.
    pub(crate) fn runner(&self) -> Runner<VirtualClock> {
        self.clock.runner().backoff(Backoff::from_fn(|_| secs(1)).jitter(0.0))
    }

    /// A task that gives `replies` in turn, and then the last one again.
    pub(crate) fn task(
        &self,
        name: &'static str,
        replies: &[Reply],
    ) -> LocalBoxTask<'_, u32, Verdict> {
        let last = *replies.last().unwrap();
        let mut replies = Vec::from(replies).into_iter();
        task(name, move |_| self.call(name, replies.next().unwrap_or(last)))
            .classify(|&verdict| verdict)
            .boxed_local()
    }

    pub(crate) async fn call(&self, name: &'static str, reply: Reply) -> Result<u32, Verdict> {
        self.calls.borrow_mut().push((name, self.clock.now()));
        self.in_flight.set(self.in_flight.get() + 1);
        let _in_flight = InFlight(&self.in_flight);
        self.clock.sleep(secs(reply.0)).await;
        reply.1
    }

    pub(crate) fn starts(&self, name: &str) -> Vec<Duration> {
        self.calls.borrow().iter().filter(|call| call.0 == name).map(|call| call.1).collect()
    }

    pub(crate) fn calls(&self) -> usize {
        self.calls.borrow().len()
    }

    pub(crate) fn now(&self) -> Duration {
        self.clock.now()
    }

    #[track_caller]
    pub(crate) fn run<F: Future>(&self, run: F) -> F::Output {
        self.clock.block_on(run)
    }

    /// Runs `run`, and calls `action` at the second `at`.
    #[track_caller]
    pub(crate) fn run_and<F: Future>(&self, run: F, at: u64, action: impl FnOnce()) -> F::Output {
        let action = async {
            self.clock.sleep_until(secs(at)).await;
            action();
        };
        self.run(zip(run, action)).0
    }
}

/// An outcome's value or kind of failure, and its attempts.
pub(crate) fn brief<T: Clone, E>(settled: &Settled<T, E>) -> (Result<T, FailureKind>, u32) {
    (settled.result().cloned().map_err(|failure| failure.kind()), settled.attempts())
}

pub(crate) fn briefs<T: Clone, E>(all: &[Settled<T, E>]) -> Vec<(Result<T, FailureKind>, u32)> {
    all.iter().map(brief).collect()
}
