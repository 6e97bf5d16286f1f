//! What a sweep measured and concluded, as plain data.

use alloc::{string::String, vec::Vec};
use core::time::Duration;

#[cfg(feature = "serde")]
use crate::report::seconds;
use crate::report::{Stopwatch, Summary, Times};
use crate::{FailureKind, Money};

/// The result of a [`Sweep`](crate::Sweep). `Display` gives a table and the advice, and it
/// serializes with every trial's raw measurements.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Findings {
    /// The workload's name and version.
    pub workload: String,
    /// What to use. There is none if nothing succeeded at the baseline.
    pub advice: Option<Advice>,
    /// Every setting that was tried, from the baseline up.
    pub settings: Vec<Setting>,
}

/// The setting to use, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Advice {
    /// A setting that was tried, and succeeded at least as often as the baseline.
    pub concurrency: usize,
    /// Where more lanes stopped paying, if the sweep got there.
    pub limit: Option<Limit>,
    /// The evidence in words.
    pub reason: String,
}

/// Where more lanes stop paying.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Limit {
    /// How many units the service can work on at full speed. It need not be a setting that was
    /// tried.
    pub capacity: usize,
    /// The lowest setting from which on all showed a symptom.
    pub seen_at: usize,
    /// What it showed.
    pub symptom: Symptom,
}

/// A sign of too many lanes. All but `Flat` must be more than chance would give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Symptom {
    /// Fewer units succeed than at the baseline.
    Failures,
    /// More attempts are throttled, fail or time out than at the baseline.
    Errors,
    /// Throughput has stopped following the lanes.
    Flat,
    /// The 95th percentile of latency is more than twice the baseline's.
    Tail,
}

/// One concurrency, over all its trials.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Setting {
    /// How many units were in progress at a time.
    pub concurrency: usize,
    /// How many units ran.
    pub units: u64,
    /// How many of them had a value that was accepted.
    pub successes: u64,
    /// Successes a minute while every lane was busy; see [`Trial::busy`].
    pub per_minute: f64,
    /// The units' latency from end to end, failed ones included.
    pub latency: Times,
    /// The share of the attempts that were throttled, failed or timed out.
    pub error_rate: f64,
    /// The whole cost, failures included, for each success.
    pub cost_per_success: Option<Money>,
    /// The report of all the tasks, with their tokens, retries and queue waits.
    pub summary: Summary,
    /// The repeats, in the order in which they ran.
    pub trials: Vec<Trial>,
}

impl Setting {
    pub(super) fn new(concurrency: usize, trials: Vec<Trial>, summary: Summary) -> Self {
        let mut latency = Stopwatch::default();
        trials.iter().flat_map(|trial| &trial.latencies).for_each(|&time| latency.record(time));
        let (latency, total) = (latency.times(), &summary.total);
        let successes = trials.iter().map(|trial| trial.successes).sum();
        // The losers of hedges and races are cut short on purpose.
        let losers = total.hedges + total.failures.get(&FailureKind::Discarded).unwrap_or(&0);
        let errors = total.throttled + total.errors + total.cut_short.saturating_sub(losers);
        Self {
            concurrency,
            units: latency.count,
            successes,
            per_minute: per_minute(&trials),
            latency,
            error_rate: errors as f64 / total.attempts.max(1) as f64,
            cost_per_success: total.usage.cost.per(successes),
            summary,
            trials,
        }
    }

    /// The share of the units that succeeded.
    pub fn success_rate(&self) -> f64 {
        self.successes as f64 / self.units as f64
    }

    /// The lowest and highest [`per_minute`](Trial::per_minute) among the trials.
    pub fn spread(&self) -> (f64, f64) {
        let rates = self.trials.iter().map(Trial::per_minute);
        rates.fold((f64::INFINITY, 0.0), |(low, high), rate| (low.min(rate), high.max(rate)))
    }

    /// The mean time that one unit's tasks waited at gates, for throttling too.
    pub fn queue_wait(&self) -> Duration {
        let waits = self.summary.queue_waits.values();
        waits.map(|waits| waits.total).sum::<Duration>().div_f64(self.units as f64)
    }
}

/// The whole workload, once, at one setting. Times serialize as seconds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Trial {
    /// How many units had a value that was accepted.
    pub successes: u64,
    /// The time until the last unit ended.
    #[cfg_attr(feature = "serde", serde(rename = "elapsed_secs", serialize_with = "seconds"))]
    pub elapsed: Duration,
    /// The time until the last unit started. Then lanes fall idle, and one straggler would decide
    /// the throughput.
    #[cfg_attr(feature = "serde", serde(rename = "busy_secs", serialize_with = "seconds"))]
    pub busy: Duration,
    /// The successes within `busy`.
    pub busy_successes: u64,
    /// Each unit's latency, in input order.
    #[cfg_attr(feature = "serde", serde(rename = "latency_secs", serialize_with = "all_seconds"))]
    pub latencies: Vec<Duration>,
    /// The report of its tasks.
    pub summary: Summary,
}

impl Trial {
    /// Successes a minute while every lane was busy.
    pub fn per_minute(&self) -> f64 {
        per_minute(core::slice::from_ref(self))
    }
}

fn per_minute(trials: &[Trial]) -> f64 {
    let busy: Duration = trials.iter().map(|trial| trial.busy).sum();
    match trials.iter().map(|trial| trial.busy_successes).sum::<u64>() {
        0 => 0.0,
        successes => successes as f64 * 60.0 / busy.as_secs_f64(),
    }
}

#[cfg(feature = "serde")]
fn all_seconds<S: serde::Serializer>(times: &[Duration], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(times.iter().map(Duration::as_secs_f64))
}
