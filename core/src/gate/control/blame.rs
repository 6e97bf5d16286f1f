//! Whose fault a failure is, and so what becomes of its task.

use alloc::format;
use alloc::string::String;

use super::controller::{Controller, STREAK};
use super::fault::{Fault, History};
use super::outage::Patience;
use super::pace::{MILLISECOND, SECOND};
use super::record::Record;
use super::sizes::Size;
use crate::FailureKind;
use crate::clock::Nanos;

/// A task's own wait doubles from the first to the longest. While nothing speaks against the task,
/// it stays short or a small part of the time that the task has been failing.
const FIRST_WAIT: Nanos = 250 * MILLISECOND;
const SHORT_WAIT: Nanos = 4 * SECOND;
const LONGEST_WAIT: Nanos = 30 * SECOND;

/// The most failures that a suspect is allowed because the service may be down.
const FAILURES_IN_DOUBT: u32 = 8;

/// A failure that is to be judged.
#[derive(Clone, Copy)]
pub(crate) struct Case {
    pub(crate) fault: Fault,
    pub(crate) started: Nanos,
    pub(crate) ended: Nanos,
    pub(crate) size: Size,
    /// How often the task may be retried if the fault is its own.
    pub(crate) retries: u32,
    pub(crate) patience: Patience,
    /// Whether the job is long, and has yet to show whose fault it is: it has more tasks to come, or
    /// none of its calls has succeeded since this task began to fail.
    pub(crate) awaits_evidence: bool,
    /// How many tasks its run has in progress.
    pub(crate) tasks_in_run: usize,
}

pub(crate) struct Judgement {
    pub(crate) ruling: FaultRuling,
    /// The task's history, with this failure.
    pub(crate) history: History,
    /// How long the service has been failing, if the task waits for it to come back.
    pub(crate) down_for: Option<Nanos>,
}

/// What becomes of a task.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum FaultRuling {
    /// It fails alone, for this reason unless its error says enough.
    Fail(Option<String>),
    /// Its run gives up on the service, which has been failing since then.
    GiveUp { kind: FailureKind, reason: String, since: Nanos },
    /// It uses up one of its retries, and backs off as after any error.
    Retry,
    /// It is tried again after this wait, at no cost to its retries.
    Wait(Nanos),
    /// The service is paused. The task waits behind those that have not been tried.
    Requeue,
}

impl FaultRuling {
    /// Where several services judge a task, the most lenient one is followed.
    pub(crate) fn leniency(&self) -> u8 {
        match self {
            Self::Fail(_) => 0,
            Self::Retry => 1,
            Self::Wait(_) => 2,
            Self::Requeue => 3,
            Self::GiveUp { .. } => 4,
        }
    }
}

impl Controller {
    /// Whether the service has been paused since the task's last failed call started.
    pub(super) fn was_excused(&self, task: &History) -> bool {
        task.last.zip(self.breaker.opened_at()).is_some_and(|((started, _), at)| at >= started)
    }

    /// Whether the service has been proven down since the task's last error. That clears even a suspect,
    /// which may only have met one outage after another. It does not go for refusals, since a limit
    /// pauses a service all the time.
    fn has_met_outage(&self, task: &History) -> bool {
        let last = task.last.filter(|_| !task.was_refused);
        last.zip(self.proven_down_at).is_some_and(|((started, _), at)| at >= started)
    }

    /// Whether a call that started no earlier than the task's failed ones has succeeded. After a pause
    /// that is no wonder, unless it has happened before, or only tasks that had not failed succeed.
    pub(super) fn suspects(&self, task: &History) -> bool {
        let Some((_, ended)) = task.last else { return false };
        if self.has_met_outage(task) {
            return task.first < self.blamed_before;
        }
        let Record { succeeded_before, recovered_at, .. } = self.record;
        let is_overtaken = match self.breaker.opened_at().filter(|_| self.was_excused(task)) {
            Some(paused) => match task.overtaken_at {
                Some(at) => at < succeeded_before,
                None => paused < succeeded_before && recovered_at.is_none_or(|at| at < ended),
            },
            None => task.since < succeeded_before,
        };
        task.is_suspect || is_overtaken || task.first < self.blamed_before
    }

    /// Adds a failure to the task's history, and rules on it. `in_use` permits are calling the
    /// service, which is called `name`.
    pub(crate) fn judge(
        &self,
        mut task: History,
        case: &Case,
        name: &str,
        in_use: usize,
    ) -> Judgement {
        self.add_failure(&mut task, case);
        let ruling = self.rule(&mut task, case, name, in_use);
        let is_down = match ruling {
            FaultRuling::Requeue => self.is_proven_down(),
            FaultRuling::Wait(_) => !task.is_suspect && task.failures > case.retries.max(2),
            _ => false,
        };
        let outage = self.outage.as_ref().filter(|_| is_down);
        let down_for = outage.map(|outage| case.ended.saturating_sub(outage.since()));
        Judgement { ruling, history: task, down_for }
    }

    /// Whether an outage may have begun unseen: several tasks have failed since the last success, and
    /// others have yet to call. Retries go first and those of suspects pause nothing, so they could
    /// all be used up before another task shows that it fails too.
    fn may_be_down(&self, task: &History, case: &Case) -> bool {
        let failing = self.outage.as_ref().map_or(0, |outage| outage.callers);
        (STREAK as usize..case.tasks_in_run).contains(&failing) && task.failures < FAILURES_IN_DOUBT
    }

    fn add_failure(&self, task: &mut History, case: &Case) {
        let is_paused = self.breaker.is_open();
        task.is_suspect = self.suspects(task);
        if task.last.is_none() {
            task.first = case.started;
        } else if self.has_met_outage(task) {
            task.overtaken_at = None;
        } else if task.first < self.record.succeeded_before {
            task.overtaken_at.get_or_insert(case.started);
        }
        if (is_paused || self.was_excused(task)) && !task.is_suspect {
            task.failures = 0;
        }
        if task.failures == 0 {
            task.since = case.started;
        }
        if !is_paused {
            task.failures = task.failures.saturating_add(1);
            task.has_had_room |=
                task.is_suspect && self.turns.was_full(case.size, task, case.started);
            task.turns += u32::from(self.turns.was_held(task, case.started));
        }
        (task.has_turn, task.was_refused) = (false, case.fault == Fault::Throttled);
        task.last = Some((case.started, case.ended));
    }

    fn rule(&self, task: &mut History, case: &Case, name: &str, in_use: usize) -> FaultRuling {
        let has_retries = task.failures <= case.retries;
        let has_company = self.outage.as_ref().is_some_and(|outage| outage.tasks > 1);
        let patience_ends = self.outage.as_ref().map(|it| it.patience_ends(&case.patience));
        // Calls may take longer than the patience, and those under way are no outage.
        let is_over = patience_ends.is_some_and(|at| at <= case.ended) && in_use == 0;
        if let Some(outage) = self.outage.filter(|_| is_over && (has_company || !has_retries)) {
            let reason = format!("`{name}` {}", outage.describe(&case.patience));
            let is_proven = case.fault == Fault::Unreachable || self.is_proven_down();
            let (kind, since) = (case.fault.kind(), outage.since());
            return if is_proven {
                FaultRuling::GiveUp { kind, reason, since }
            } else {
                FaultRuling::Fail(Some(reason))
            };
        }
        if self.breaker.is_open() {
            // A suspect would only be a probe that proves nothing.
            return match task.is_suspect {
                true => FaultRuling::Wait(own_wait(task, case.ended)),
                false => FaultRuling::Requeue,
            };
        }

        let is_excused = match case.fault {
            Fault::Unreachable => true,
            Fault::Throttled if task.is_suspect => return self.rule_on_refusal(task, case, name),
            _ if task.is_suspect => {
                self.record.could_be_bad_luck(task) || self.may_be_down(task, case)
            }
            Fault::Throttled => true,
            Fault::Unavailable | Fault::MaybeFatal => has_company || case.awaits_evidence,
        };
        match case.fault {
            Fault::Unavailable | Fault::Unreachable | Fault::MaybeFatal if has_retries => {
                FaultRuling::Retry
            }
            _ if !is_excused => FaultRuling::Fail(None),
            _ => {
                // The last attempt is made as the patience ends.
                let left = patience_ends.and_then(|at| at.checked_sub(case.ended));
                FaultRuling::Wait(
                    own_wait(task, case.ended).min(left.unwrap_or(Nanos::MAX).max(FIRST_WAIT)),
                )
            }
        }
    }
}

pub(super) fn own_wait(task: &History, now: Nanos) -> Nanos {
    let doubled = FIRST_WAIT << task.failures.saturating_sub(1).min(16);
    let most = if task.is_suspect { LONGEST_WAIT } else { SHORT_WAIT.max((now - task.since) / 4) };
    doubled.min(most).min(LONGEST_WAIT)
}

#[cfg(test)]
mod tests;
