//! What the cases share.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use fanlane::{Backoff, BoxClock, CancelToken, Clock, FailureKind, Runner, Settled};

pub(crate) type Error = &'static str;

/// Long enough to need the host's timer.
pub(crate) const TICK: Duration = Duration::from_millis(2);

/// A runner whose backoff is one tick, then two.
pub(crate) fn runner(clock: &BoxClock) -> Runner<BoxClock> {
    Runner::new(clock.clone()).backoff(Backoff::exponential(TICK, 2 * TICK).jitter(0.0))
}

/// Succeeds with `value` after a trip through the host's timer.
pub(crate) async fn later<T>(clock: &BoxClock, value: T) -> Result<T, Error> {
    clock.sleep(TICK).await;
    Ok(value)
}

pub(crate) async fn never<T>() -> Result<T, Error> {
    std::future::pending().await
}

/// Awaits `run` while `other` acts on it.
pub(crate) async fn alongside<T>(
    run: impl Future<Output = T>,
    other: impl Future<Output = ()>,
) -> T {
    futures_lite::future::or(run, async {
        other.await;
        std::future::pending().await
    })
    .await
}

pub(crate) fn outcome<T: Clone, E>(settled: &Settled<T, E>) -> Result<T, FailureKind> {
    settled.result().cloned().map_err(|failure| failure.kind())
}

pub(crate) fn outcomes<T: Clone, E>(settled: &[Settled<T, E>]) -> Vec<Result<T, FailureKind>> {
    settled.iter().map(outcome).collect()
}

/// Opens once, for all who wait.
#[derive(Default)]
pub(crate) struct Latch(CancelToken);

impl Latch {
    pub(crate) fn open(&self) {
        self.0.cancel("open");
    }

    pub(crate) async fn wait(&self) {
        self.0.cancelled().await;
    }
}

/// Counts jobs in progress.
pub(crate) struct Gauge {
    expected: usize,
    reached: Latch,
    entered: AtomicUsize,
    inside: AtomicUsize,
    peak: AtomicUsize,
}

impl Gauge {
    pub(crate) fn expecting(expected: usize) -> Self {
        let [entered, inside, peak] = Default::default();
        Self { expected, reached: Latch::default(), entered, inside, peak }
    }

    /// Counts `job` while it lives, and holds it back until the expected number are in progress.
    pub(crate) async fn count<T>(&self, job: impl Future<Output = T>) -> T {
        self.entered.fetch_add(1, SeqCst);
        let inside = self.inside.fetch_add(1, SeqCst) + 1;
        let _leave = Leave(&self.inside);
        self.peak.fetch_max(inside, SeqCst);
        if inside == self.expected {
            self.reached.open();
        }
        self.reached().await;
        job.await
    }

    pub(crate) async fn reached(&self) {
        self.reached.wait().await;
    }

    /// `entered` jobs started, all are gone, and the peak was the expected one.
    #[track_caller]
    pub(crate) fn assert_ended_after(&self, entered: usize) {
        let counts = [&self.entered, &self.inside, &self.peak].map(|count| count.load(SeqCst));
        assert_eq!(counts, [entered, 0, self.expected], "entered, still inside, peak");
    }
}

struct Leave<'a>(&'a AtomicUsize);

impl Drop for Leave<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
