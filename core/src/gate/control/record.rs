//! What a service's other calls show about a task that fails.

use super::fault::{Ended, History};
use super::refusals::REFUSALS;
use crate::clock::Nanos;

/// A task is not given up while healthy ones fail as often with more than this chance, up to
/// `MOST_FAILURES`.
const BAD_LUCK: f64 = 1e-6;
const MOST_FAILURES: u32 = 64;

#[derive(Default)]
pub(super) struct Record {
    /// One more than the latest start of a call that succeeded.
    pub(super) succeeded_before: Nanos,
    /// The start of the latest call that was the first of its task to fail.
    pub(super) last_newcomer: Nanos,
    /// When a task that had failed last succeeded.
    pub(super) recovered_at: Option<Nanos>,
    /// Whether one has done so after as many refusals as make a bad item.
    pub(super) has_starved: bool,
    /// For other faults and for refusals, since the two have different causes.
    luck: [Luck; 2],
}

/// The retries of tasks that succeeded in the end, and how many of those failed. Older ones fade.
#[derive(Default)]
struct Luck {
    retries: f64,
    failed_retries: f64,
}

impl Record {
    pub(super) fn answered(&mut self, call: &Ended, task: &History) {
        self.succeeded_before = self.succeeded_before.max(call.started.saturating_add(1));
        if task.last.is_some() {
            self.recovered_at = Some(call.ended);
        }
        if task.failures > 0 {
            let luck = &mut self.luck[usize::from(task.was_refused)];
            luck.retries = 0.99 * luck.retries + f64::from(task.failures);
            luck.failed_retries = 0.99 * luck.failed_retries + f64::from(task.failures - 1);
            self.has_starved |= task.was_refused && task.is_suspect && task.failures >= REFUSALS;
        }
    }

    pub(super) fn failed(&mut self, call: &Ended, task: &History) {
        // On a coarse clock, an earlier success can seem to have started with this call.
        if call.started == call.ended {
            self.succeeded_before = self.succeeded_before.min(call.started);
        }
        if task.last.is_none() {
            self.last_newcomer = call.started;
        }
    }

    /// Whether a call that started at `time` or later has succeeded.
    pub(super) fn is_overtaken(&self, time: Nanos) -> bool {
        time < self.succeeded_before
    }

    /// Whether healthy tasks fail as often as this one has.
    pub(super) fn could_be_bad_luck(&self, task: &History) -> bool {
        let luck = &self.luck[usize::from(task.was_refused)];
        let chance = luck.failed_retries / (luck.retries + 1.0);
        task.failures < MOST_FAILURES
            && (0..task.failures).map(|_| chance).product::<f64>() > BAD_LUCK
    }
}

#[cfg(test)]
mod tests;
