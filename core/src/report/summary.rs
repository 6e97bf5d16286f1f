//! A report's figures, as plain data.

use alloc::{collections::BTreeMap, string::String, vec::Vec};
use core::time::Duration;

use super::Branch;
use crate::histogram::Histogram;
use crate::{FailureKind, Money, Usage};

/// Where a report's tasks are now. Items that a run has not pulled yet are in none of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Progress {
    /// Tasks that wait at a gate, for a retry or for a shared result, or have only a hedge left.
    pub waiting: u64,
    /// Tasks with an attempt under way.
    pub running: u64,
    /// Tasks that succeeded.
    pub done: u64,
    /// Tasks that failed or were cancelled.
    pub failed: u64,
    /// Tasks whose result was no longer needed, such as the losers of a race.
    pub discarded: u64,
    /// The most tasks that were `running` at once, among the latest few rounds of attempts. With
    /// [automatic concurrency](crate::Runner::auto_concurrency) this is the number in use.
    pub concurrency: u64,
    /// Present while tasks wait for a service that is [down](crate::Step::ServiceDown): how long it
    /// had been failing at its last probe. Of several, this is the longest.
    pub down_for: Option<Duration>,
}

/// A [`Report`](crate::Report)'s figures. `Display` gives tables.
///
/// Each map names its first 32 keys, and counts later ones together as `"(others)"`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Summary {
    /// All tasks. Each stage of a pipeline and each node of a graph is one.
    pub total: Tally,
    /// The same tasks by their [kind](crate::Task::kind), which is `""` if they have none.
    pub kinds: BTreeMap<String, Tally>,
    /// Whole runs that were tasks of others. Their own tasks are in `total`, so these are not.
    /// The usage of each includes that of the runs inside it.
    pub nested_runs: Tally,
    /// The nested runs that have a kind, such as agents, each followed by the tasks inside it.
    /// Sixteen names are told apart at each place, and 256 in all.
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Vec::is_empty"))]
    pub tree: Vec<Branch>,
    /// The waits at each resource or other gate, by its name. An attempt that was admitted at
    /// once is not in here.
    pub queue_waits: BTreeMap<String, Times>,
    /// What a [replay](crate::Journal::replay_only) found, and would have paid for.
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none"))]
    pub dry_run: Option<DryRun>,
}

/// The calls that a run would make if it were no replay.
///
/// Those that depend on a missing result, such as a pipeline's later stages, are not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct DryRun {
    /// Tasks whose result is kept.
    pub kept: u64,
    /// Tasks that would make a call.
    pub to_make: u64,
    /// What those calls are likely to use, by the journal's earlier ones.
    pub expected: Usage,
    /// The most that they can use, with one attempt each.
    pub greatest: Usage,
}

/// What a group of tasks did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Tally {
    /// Tasks that settled, or were dropped with their run.
    pub tasks: u64,
    /// Those that have a value.
    pub succeeded: u64,
    /// The rest, by cause.
    pub failures: BTreeMap<FailureKind, u64>,
    /// The time from being pulled to settling, waits and retries included. It leaves out tasks
    /// that were called off, and those that failed before any attempt.
    pub latency: Times,
    /// Attempts that started: first ones, `retries` and `hedges`.
    pub attempts: u64,
    /// Attempts that followed a failed or throttled one.
    pub retries: u64,
    /// Attempts that duplicated a running one.
    pub hedges: u64,
    /// Attempts that the service refused.
    pub throttled: u64,
    /// Attempts that returned any other error.
    pub errors: u64,
    /// Attempts that reported a fault of the server.
    pub server_errors: u64,
    /// Attempts whose output failed validation.
    pub rejected: u64,
    /// Attempts that timed out, panicked or were dropped. What they used is not known, so each is
    /// one of [`Usage::unknown_calls`].
    pub cut_short: u64,
    /// Tasks served by a cache or by an identical task's call.
    pub cache_hits: u64,
    /// Cached tasks that had to make the call.
    pub cache_misses: u64,
    /// What all the attempts used.
    pub usage: Usage,
    /// What budgets charged beyond `usage`. The two add up to what a budget has spent on them.
    pub assumed: Assumed,
    /// The part of `usage` that went on hedges, whether they won or lost.
    pub duplicated: Usage,
    /// The part of `usage` that gave nothing: attempts that failed, were rejected or cut short.
    pub discarded: Usage,
    /// The calls in `duplicated`, each counted once whether or not its usage is known.
    pub duplicated_calls: u64,
    /// The same for `discarded`.
    pub discarded_calls: u64,
    /// The whole cost, failures included, for each success. It leaves out unknown and unpriced
    /// calls.
    pub cost_per_success: Option<Money>,
}

impl Tally {
    /// The share of the tasks that succeeded, among those whose result was still needed.
    pub fn success_rate(&self) -> Option<f64> {
        let discarded = self.failures.get(&FailureKind::Discarded).unwrap_or(&0);
        let needed = self.tasks.saturating_sub(*discarded);
        (needed > 0).then(|| self.succeeded as f64 / needed as f64)
    }
}

/// What budgets charged for calls whose usage nobody reported, such as those that timed out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Assumed {
    /// Charged by a budget of tokens.
    pub tokens: u64,
    /// Charged by a budget of cost.
    pub cost: Money,
}

/// How some durations are spread. Percentiles are at most 1.6% too high, and zero if there are
/// no durations. They serialize as seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Times {
    /// How many there are.
    pub count: u64,
    /// Their exact sum.
    #[cfg_attr(feature = "serde", serde(rename = "total_secs", serialize_with = "super::seconds"))]
    pub total: Duration,
    /// The median.
    #[cfg_attr(feature = "serde", serde(rename = "p50_secs", serialize_with = "super::seconds"))]
    pub p50: Duration,
    /// The 95th percentile.
    #[cfg_attr(feature = "serde", serde(rename = "p95_secs", serialize_with = "super::seconds"))]
    pub p95: Duration,
    /// The 99th percentile.
    #[cfg_attr(feature = "serde", serde(rename = "p99_secs", serialize_with = "super::seconds"))]
    pub p99: Duration,
    /// The longest.
    #[cfg_attr(feature = "serde", serde(rename = "max_secs", serialize_with = "super::seconds"))]
    pub max: Duration,
}

/// Gathers [`Times`].
#[derive(Debug, Default)]
pub(crate) struct Stopwatch {
    histogram: Histogram,
    total_nanos: u128,
}

impl core::ops::AddAssign for Assumed {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self =
            Self { tokens: self.tokens.saturating_add(other.tokens), cost: self.cost + other.cost };
    }
}

impl Stopwatch {
    #[inline(always)]
    pub(crate) fn record(&mut self, time: Duration) {
        let time = crate::clock::nanos(time);
        self.histogram.record(time);
        self.total_nanos += u128::from(time);
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.histogram.merge(&other.histogram);
        self.total_nanos += other.total_nanos;
    }

    pub(crate) fn times(&self) -> Times {
        let [p50, p95, p99, max] = [50.0, 95.0, 99.0, 100.0]
            .map(|percent| Duration::from_nanos(self.histogram.percentile(percent)));
        let (secs, nanos) = (self.total_nanos / 1_000_000_000, self.total_nanos % 1_000_000_000);
        let total = Duration::new(secs.try_into().unwrap_or(u64::MAX), nanos as u32);
        Times { count: self.histogram.count(), total, p50, p95, p99, max }
    }
}
