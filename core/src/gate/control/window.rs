//! How many calls to keep in flight, going by their latency.
//!
//! Calls are judged in batches. A latency target narrows the window while most of a batch is slow,
//! and with automatic concurrency a [`Search`] sets it. Where both apply, the narrower holds.

use super::pace::SECOND;
use super::sample::Sample;
use super::search::{FIRST_LIMIT, Search};
use super::visit::Stamp;
use crate::clock::Nanos;
use crate::gate::{Ending, Outcome};
use crate::mean::Mean;

/// The fewest calls to judge a target by, so that a few slow ones change nothing.
const FEWEST_CALLS: usize = 16;

/// What was found is forgotten once the service has not been called for this long.
const MEMORY: Nanos = 600 * SECOND;

#[derive(Default)]
pub(crate) struct Window {
    target: Option<Target>,
    search: Option<Search>,
    batch: Batch,
    /// The window counts calls, and a resource counts permits. This converts between them.
    weight: Mean,
    last_used: Nanos,
}

struct Target {
    latency: Nanos,
    /// Absent while the target holds nothing back.
    limit: Option<usize>,
}

/// The calls that have started since the last decision.
#[derive(Default)]
struct Batch {
    first_serial: Option<u64>,
    sample: Sample,
    /// Those that took longer than the target.
    slow: usize,
    /// Those that have not ended, and the sum of the times at which they started.
    running: u128,
    start_times: u128,
}

impl Window {
    pub(crate) fn set_target(&mut self, latency: Nanos) {
        self.target = Some(Target { latency, limit: None });
    }

    /// Whether it can hold a call back, or needs to hear of calls.
    pub(crate) fn applies(&self) -> bool {
        self.target.is_some() || self.search.is_some()
    }

    /// Whether nothing would be lost with it.
    pub(crate) fn is_idle(&self, now: Nanos) -> bool {
        let is_searched = self.search.as_ref().is_some_and(|search| search.limit() != FIRST_LIMIT);
        let is_narrowed = self.target.as_ref().is_some_and(|target| target.limit.is_some());
        !(is_searched || is_narrowed) || self.is_stale(now)
    }

    fn is_stale(&self, now: Nanos) -> bool {
        now >= self.last_used.saturating_add(MEMORY)
    }

    pub(crate) fn advance(&mut self, now: Nanos) {
        if self.search.is_some() && self.is_stale(now) {
            (self.search, self.batch) = (None, Batch::default());
        }
    }

    /// The most calls in flight for a caller with automatic concurrency, or without.
    fn limit(&self, is_automatic: bool) -> Option<usize> {
        let found = self.search.as_ref().map_or(FIRST_LIMIT, Search::limit);
        let by_target = self.target.as_ref().and_then(|target| target.limit);
        if is_automatic {
            Some(by_target.map_or(found, |limit| limit.min(found)))
        } else {
            by_target
        }
    }

    /// Whether another call may start while others hold `permits`.
    pub(crate) fn has_room(&self, permits: usize, is_automatic: bool) -> bool {
        permits == 0 || self.limit(is_automatic).is_none_or(|limit| self.calls(permits) < limit)
    }

    fn calls(&self, permits: usize) -> usize {
        (permits as f64 / self.weight.0.max(1.0) + 0.5) as usize
    }

    pub(crate) fn start(&mut self, call: Start, now: Nanos) {
        if call.is_automatic && self.search.is_none() {
            (self.search, self.last_used) = (Some(Search::new()), now);
        }
        if !self.applies() {
            return;
        }
        if call.is_automatic {
            self.last_used = now;
        }
        self.weight.add(call.weight as f64);
        let calls = self.calls(call.permits).max(1);
        let batch = &mut self.batch;
        batch.first_serial.get_or_insert(call.serial);
        batch.sample.peak = batch.sample.peak.max(calls);
        batch.running += 1;
        batch.start_times += u128::from(now);
    }

    pub(crate) fn leave(&mut self, stamp: Stamp, outcome: &Outcome<'_>) {
        let Some(serial) = stamp.serial else { return };
        // Errors often come back at once, and a dropped run's calls end when they started.
        let is_telling = matches!(outcome.ending(), Ending::Answered | Ending::CutShort);
        let latency = outcome.ended.saturating_sub(outcome.started);
        self.end(serial, outcome.started, (is_telling && latency > 0).then_some(latency));
    }

    /// `latency` is absent for a call that says nothing about it, such as one that was refused.
    fn end(&mut self, serial: u64, started: Nanos, latency: Option<Nanos>) {
        let batch = &mut self.batch;
        if batch.first_serial.is_none_or(|first| serial < first) {
            return;
        }
        batch.running = batch.running.saturating_sub(1);
        batch.start_times = batch.start_times.saturating_sub(started.into());
        let Some(latency) = latency else { return };
        batch.sample.add(latency);
        batch.slow += usize::from(self.target.as_ref().is_some_and(|it| latency > it.latency));

        let now = started.saturating_add(latency);
        let unfinished = (batch.running * u128::from(now)).saturating_sub(batch.start_times);
        batch.sample.unfinished = unfinished as f64;

        // Quick calls come back first, so a fair share of slow ones takes more than one round.
        let sample = &batch.sample;
        if (self.target.is_none() || sample.count >= FEWEST_CALLS.max(2 * sample.peak))
            && self.search.as_ref().is_none_or(|search| search.is_enough(sample))
        {
            self.judge(now);
        }
    }

    fn judge(&mut self, now: Nanos) {
        let Batch { sample, slow, .. } = core::mem::take(&mut self.batch);
        if let Some(search) = &mut self.search {
            search.judge(&sample);
        } else {
            self.last_used = now;
        }
        let Some(target) = &mut self.target else { return };
        target.limit = if 2 * slow > sample.count {
            Some((target.limit.unwrap_or(usize::MAX).min(sample.peak) * 3 / 4).max(1))
        } else {
            // A limit far above what is used holds nothing back any more.
            let wider = target.limit.map(|limit| limit + limit.div_ceil(8));
            wider.filter(|&limit| limit <= 2 * sample.peak + 1)
        };
    }
}

/// A call that starts.
#[derive(Clone, Copy)]
pub(crate) struct Start {
    pub(crate) serial: u64,
    pub(crate) weight: usize,
    /// The permits in use, with this call's.
    pub(crate) permits: usize,
    pub(crate) is_automatic: bool,
}

#[cfg(test)]
mod tests;
