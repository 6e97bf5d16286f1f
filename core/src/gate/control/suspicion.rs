//! Whether a task that fails is a *suspect*: one that fails while others succeed.
//!
//! A suspect's failures count against it, and say nothing about the service. A failed call is
//! *overtaken* when one that started no earlier has succeeded.

use super::blame::Case;
use super::controller::Controller;
use super::fault::{Fault, History};
use crate::clock::Nanos;

impl Controller {
    /// The first rule that applies decides.
    pub(super) fn suspects(&self, task: &History) -> bool {
        let Some((_, last_ended)) = task.last else { return false };
        // It is one of a row of bad items that had passed for an outage.
        if task.first < self.blamed_before {
            return true;
        }
        if self.has_met_outage(task) {
            return false;
        }
        if task.is_suspect {
            return true;
        }
        let Some(paused_at) = self.pause_since_failure(task) else {
            return self.record.is_overtaken(task.since);
        };
        // That calls succeed after a pause is no wonder. It counts only in two cases.
        match task.overtaken_at {
            // The task has been overtaken, has failed again, and has been overtaken again.
            Some(failed_again) => self.record.is_overtaken(failed_again),
            // The service is back, but only for tasks that had not failed.
            None => {
                let has_none_recovered = self.record.recovered_at.is_none_or(|at| at < last_ended);
                self.record.is_overtaken(paused_at) && has_none_recovered
            }
        }
    }

    /// Whether a failure of this task tells something new about the service: it is its first, or its
    /// first since a pause, and the task is not known to fail by itself.
    pub(super) fn is_news(&self, task: &History) -> bool {
        let is_known = task.is_suspect || (task.overtaken_at.is_some() && self.suspects(task));
        !is_known && (task.failures == 0 || self.pause_since_failure(task).is_some())
    }

    /// When the service was last paused, if that was after the task's last failed call started.
    fn pause_since_failure(&self, task: &History) -> Option<Nanos> {
        let (started, _) = task.last?;
        self.breaker.opened_at().filter(|&at| at >= started)
    }

    /// Whether the service has been proven down since the task's last error. That clears even a suspect,
    /// which may only have met one outage after another. It does not go for refusals, since a limit
    /// pauses a service all the time.
    fn has_met_outage(&self, task: &History) -> bool {
        let last = task.last.filter(|_| !task.was_refused);
        last.zip(self.proven_down_at).is_some_and(|((started, _), at)| at >= started)
    }

    /// Brings the task's history up to date with the failure in `case`.
    pub(super) fn add_failure(&self, task: &mut History, case: &Case) {
        task.is_suspect = self.suspects(task);
        if task.last.is_none() {
            task.first = case.started;
        } else if self.has_met_outage(task) {
            task.overtaken_at = None;
        } else if self.record.is_overtaken(task.first) {
            task.overtaken_at.get_or_insert(case.started);
        }

        // A pause gives a task its retries back, unless it is a suspect.
        let is_paused = self.breaker.is_open();
        if (is_paused || self.pause_since_failure(task).is_some()) && !task.is_suspect {
            task.failures = 0;
        }
        if task.failures == 0 {
            task.since = case.started;
        }
        // A call that fails during a pause counts against no task.
        if !is_paused {
            task.failures = task.failures.saturating_add(1);
            task.has_had_room |=
                task.is_suspect && self.turns.was_full(case.size, task, case.started);
            task.turns += u32::from(self.turns.was_held(task, case.started));
        }
        (task.has_turn, task.was_refused) = (false, case.fault == Fault::Throttled);
        task.last = Some((case.started, case.ended));
    }
}
