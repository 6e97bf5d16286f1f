//! What runs did, in bounded memory. Start at [`Report`].

mod counters;
mod summary;
mod table;
mod tree;

use core::fmt;

pub use summary::{Assumed, DryRun, Progress, Summary, Tally, Times};
pub use tree::Branch;

pub(crate) use summary::Stopwatch;
pub(crate) use table::{Brief, Table};

use crate::sync::{Arc, Mutex};
use crate::{Event, Runner};
use counters::Counters;

/// Counts what runners do: outcomes, latency, queue waits, tokens, retries and waste.
///
/// Clones are the same report, and any number of runners and threads can feed one. Its memory
/// does not grow with the number of tasks.
///
/// ```
/// use fanlane::Report;
/// use fanlane::testing::{SimProfile, SimProvider, VirtualClock};
///
/// let clock = VirtualClock::new();
/// let provider = SimProvider::new(clock.clone(), 1, SimProfile::new().server_errors(0.1));
/// let report = Report::new();
/// let runner = clock.runner().report(&report);
/// clock.block_on(runner.parallel((0..100).map(|_| provider.task("ask").kind("classify"))));
///
/// let summary = report.summary();
/// println!("{summary}");
/// assert_eq!(summary.kinds["classify"].tasks, 100);
/// assert_eq!(summary.total.server_errors, provider.counts().server_errors);
/// ```
#[derive(Clone)]
pub struct Report {
    counters: Arc<Mutex<Counters>>,
}

impl Report {
    /// An empty report. Give it to [`Runner::report`].
    pub fn new() -> Self {
        Self { counters: Arc::default() }
    }

    /// A runner calls this directly, and not as it does an observer. It is compiled for each kind of
    /// step, and so works out only those parts of the event that it needs.
    #[inline(never)]
    pub(crate) fn record<'a>(&self, event: &impl Fn() -> Event<'a>) {
        self.counters.lock().record(event);
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.counters, &other.counters)
    }

    /// Where the tasks are now. It copies a few numbers, so a progress bar can ask often.
    pub fn progress(&self) -> Progress {
        self.counters.lock().progress
    }

    /// All the figures so far. It can be taken while runs go on.
    pub fn summary(&self) -> Summary {
        self.counters.lock().summary()
    }
}

impl Default for Report {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Report").field("progress", &self.progress()).finish_non_exhaustive()
    }
}

impl<C> Runner<C> {
    /// Counts this runner's tasks in `report`, with those of the runs nested in them. Earlier
    /// reports still apply, and naming one again changes nothing.
    pub fn report(mut self, report: &Report) -> Self {
        Arc::make_mut(&mut self.policy).add_report(report);
        self
    }
}

/// Serializes a duration as seconds, like the times of a `Settled`.
#[cfg(feature = "serde")]
pub(crate) fn seconds<S: serde::Serializer>(
    time: &core::time::Duration,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_secs_f64())
}
