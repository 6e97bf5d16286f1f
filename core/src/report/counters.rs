//! From events to figures.

use alloc::{collections::BTreeMap, string::String, vec::Vec};
use core::time::Duration;

use super::tree::Tree;
use super::{DryRun, Progress, Stopwatch, Summary, Tally};
use crate::gate::Ending;
use crate::seldom::cold_path;
use crate::{Event, FailureKind, Step};

/// Gates may be keyed by host, so their names have no bound of their own.
const NAMED_GROUPS: usize = 32;
pub(super) const OTHERS: &str = "(others)";

#[derive(Default)]
pub(super) struct Counters {
    pub(super) progress: Progress,
    peaks: Peaks,
    /// The services that are down, and for how long.
    outages: BTreeMap<String, Duration>,
    kinds: Groups<Group>,
    nested_runs: Group,
    tree: Tree,
    queue_waits: Groups<Stopwatch>,
    dry_run: Option<DryRun>,
}

impl Counters {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn record<'a>(&mut self, make_event: &impl Fn() -> Event<'a>) {
        let event = make_event();
        if event.is_nested_run || self.tree.has_open_tasks() {
            cold_path();
            self.record_in_tree(&make_event());
        }
        if event.is_nested_run {
            return;
        }
        self.progress.record(&event.step);
        if let Step::Started { .. } = event.step {
            self.progress.concurrency = self.peaks.add(self.progress.running);
        }
        if !self.outages.is_empty() && self.progress.waiting + self.progress.running == 0 {
            self.change_outages(BTreeMap::clear);
        }
        match event.step {
            Step::ServiceDown { service, time } => {
                self.change_outages(|outages| _ = outages.insert(service.into(), time));
            }
            Step::ServiceUp { service } => {
                self.change_outages(|outages| _ = outages.remove(service))
            }
            Step::Queued | Step::Throttled { .. } | Step::Retrying { .. } => {}
            Step::Replayed => self.dry_run.get_or_insert_default().kept += 1,
            Step::Rehearsed { expected, bound } => {
                let dry_run = self.dry_run.get_or_insert_default();
                dry_run.to_make += 1;
                dry_run.expected += *expected;
                dry_run.greatest += *bound;
            }
            Step::Waited { gate, time } => self.queue_waits.get(gate).record(time),
            _ => self.kinds.get(event.kind).record(&event.step),
        }
    }

    #[inline(never)]
    fn record_in_tree(&mut self, event: &Event<'_>) {
        self.tree.record(event);
        if event.is_nested_run {
            self.nested_runs.record(&event.step);
        }
    }

    #[cold]
    fn change_outages(&mut self, change: impl FnOnce(&mut BTreeMap<String, Duration>)) {
        change(&mut self.outages);
        self.progress.down_for = self.outages.values().max().copied();
    }

    pub(super) fn summary(&self) -> Summary {
        let mut total = Group::default();
        self.kinds.0.iter().for_each(|(_, kind)| total.merge(kind));
        Summary {
            total: total.tally(),
            kinds: self.kinds.map(Group::tally),
            nested_runs: self.nested_runs.tally(),
            tree: self.tree.flatten(),
            queue_waits: self.queue_waits.map(Stopwatch::times),
            dry_run: self.dry_run,
        }
    }
}

impl Progress {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn record(&mut self, step: &Step<'_>) {
        let (from, to) = match *step {
            Step::Queued => return self.waiting += 1,
            Step::Started { is_hedge: false, .. } => (&mut self.waiting, &mut self.running),
            Step::Ended { is_hedge: false, .. } => (&mut self.running, &mut self.waiting),
            Step::Settled { failure, .. } => match failure {
                None => (&mut self.waiting, &mut self.done),
                Some(FailureKind::Discarded) => (&mut self.waiting, &mut self.discarded),
                Some(_) => (&mut self.waiting, &mut self.failed),
            },
            _ => return,
        };
        *from = from.saturating_sub(1);
        *to += 1;
    }
}

/// The most tasks that ran at once, in the present stretch of starts and in the one before.
#[derive(Default)]
struct Peaks {
    starts: u64,
    present: u64,
    before: u64,
}

impl Peaks {
    /// Notes a start, and gives the higher of the two. A stretch is about two rounds of calls.
    #[inline]
    fn add(&mut self, running: u64) -> u64 {
        if self.starts > 2 * self.present.max(self.before) + 16 {
            *self = Self { starts: 0, present: 0, before: self.present };
        }
        self.starts += 1;
        self.present = self.present.max(running);
        self.present.max(self.before)
    }
}

#[derive(Default)]
struct Group {
    counts: Tally,
    latency: Stopwatch,
}

impl Group {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn record(&mut self, step: &Step<'_>) {
        let counts = &mut self.counts;
        match *step {
            Step::CacheHit => counts.cache_hits += 1,
            Step::CacheMiss => counts.cache_misses += 1,
            Step::Started { attempt, is_hedge } => {
                counts.attempts += 1;
                counts.hedges += u64::from(is_hedge);
                counts.retries += u64::from(attempt > 1 && !is_hedge);
            }
            Step::Ended { is_hedge, ending, usage, assumed, server_error, rejected, .. } => {
                counts.throttled += u64::from(matches!(ending, Ending::Throttled(_)));
                counts.errors += u64::from(ending == Ending::Failed);
                counts.server_errors += u64::from(server_error);
                counts.rejected += u64::from(rejected);
                counts.cut_short += u64::from(ending == Ending::CutShort);
                counts.usage += *usage;
                counts.assumed += assumed;
                // A call of unknown usage may have been counted as a call too, or may not.
                let calls = usage.calls().max(usage.unknown_calls);
                if is_hedge {
                    counts.duplicated_calls += calls;
                    counts.duplicated += *usage;
                }
                if rejected || ending != Ending::Answered {
                    counts.discarded_calls += calls;
                    counts.discarded += *usage;
                }
            }
            Step::Settled { failure, attempts, latency, .. } => {
                counts.tasks += 1;
                match failure {
                    None => counts.succeeded += 1,
                    Some(kind) => *counts.failures.entry(kind).or_default() += 1,
                }
                if failure.is_none_or(|kind| attempts > 0 && !is_called_off(kind)) {
                    self.latency.record(latency);
                }
            }
            _ => {}
        }
    }

    fn merge(&mut self, other: &Self) {
        let Tally {
            tasks,
            succeeded,
            failures,
            attempts,
            retries,
            hedges,
            throttled,
            errors,
            server_errors,
            rejected,
            cut_short,
            cache_hits,
            cache_misses,
            usage,
            assumed,
            duplicated,
            discarded,
            duplicated_calls,
            discarded_calls,
            // `tally` works these out.
            latency: _,
            cost_per_success: _,
        } = &other.counts;
        let sum = &mut self.counts;
        macro_rules! add {
            ($($field:ident)*) => { $(sum.$field += *$field;)* };
        }
        add!(tasks succeeded attempts retries hedges throttled errors server_errors rejected cut_short);
        add!(cache_hits cache_misses usage assumed duplicated discarded duplicated_calls discarded_calls);
        for (&kind, count) in failures {
            *sum.failures.entry(kind).or_default() += count;
        }
        self.latency.merge(&other.latency);
    }

    fn tally(&self) -> Tally {
        let Tally { usage, succeeded, .. } = self.counts;
        Tally {
            latency: self.latency.times(),
            cost_per_success: usage.cost.per(succeeded),
            ..self.counts.clone()
        }
    }
}

/// Whether the task's time says more about its caller than about its work.
fn is_called_off(kind: FailureKind) -> bool {
    matches!(kind, FailureKind::Cancelled | FailureKind::Stopped | FailureKind::Discarded)
}

/// A value for each of the first names, and one for all the later ones.
#[derive(Default)]
struct Groups<T>(Vec<(String, T)>);

impl<T: Default> Groups<T> {
    #[inline(always)]
    fn get(&mut self, name: &str) -> &mut T {
        let position = self.find(name).unwrap_or_else(|| self.add(name));
        &mut self.0[position].1
    }

    #[inline]
    fn find(&self, name: &str) -> Option<usize> {
        // On some processors `==` takes 100 ns for an empty string, which is the usual kind.
        let is_same = |known: &str| known.len() == name.len() && (name.is_empty() || known == name);
        self.0.iter().position(|(known, _)| is_same(known))
    }

    #[cold]
    fn add(&mut self, name: &str) -> usize {
        let name = if self.0.len() < NAMED_GROUPS { name } else { OTHERS };
        self.find(name).unwrap_or_else(|| {
            self.0.push((name.into(), T::default()));
            self.0.len() - 1
        })
    }

    fn map<U>(&self, convert: impl Fn(&T) -> U) -> BTreeMap<String, U> {
        self.0.iter().map(|(name, group)| (name.clone(), convert(group))).collect()
    }
}
