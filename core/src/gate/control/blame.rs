//! What becomes of a task that has failed, given whether it is a [suspect](super::suspicion).

use alloc::format;
use alloc::string::String;

use super::controller::{Controller, STREAK};
use super::fault::{Fault, History};
use super::outage::Patience;
use super::pace::{MILLISECOND, SECOND};
use super::refusals::Refused;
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
    /// It is tried again once the others have been held back for it.
    Turn,
    /// The service is paused. The task waits behind those that have not been tried.
    Requeue,
}

impl FaultRuling {
    /// Where several services judge a task, the most lenient one is followed.
    pub(crate) fn leniency(&self) -> u8 {
        match self {
            Self::Fail(_) => 0,
            Self::Retry => 1,
            Self::Wait(_) | Self::Turn => 2,
            Self::Requeue => 3,
            Self::GiveUp { .. } => 4,
        }
    }
}

impl Controller {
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
        let ruling = self.rule(&task, case, name, in_use);
        task.has_turn = ruling == FaultRuling::Turn;
        let is_down = match ruling {
            FaultRuling::Requeue => self.is_proven_down(),
            FaultRuling::Wait(_) => !task.is_suspect && task.failures > case.retries.max(2),
            _ => false,
        };
        let outage = self.outage.as_ref().filter(|_| is_down);
        let down_for = outage.map(|outage| case.ended.saturating_sub(outage.since()));
        Judgement { ruling, history: task, down_for }
    }

    /// The first rule that applies decides.
    fn rule(&self, task: &History, case: &Case, name: &str, in_use: usize) -> FaultRuling {
        if let Some(ruling) = self.end_of_patience(task, case, name, in_use) {
            return ruling;
        }
        // During a pause a task queues to be a probe. A suspect would be one that proves nothing.
        if self.breaker.is_open() {
            return match task.is_suspect {
                true => FaultRuling::Wait(own_wait(task, case.ended)),
                false => FaultRuling::Requeue,
            };
        }
        match case.fault {
            Fault::Throttled if task.is_suspect => {
                Refused { task, case, turns: &self.turns, record: &self.record }.ruling(name)
            }
            // A refusal uses up no retry.
            Fault::Throttled => self.wait_for_service(task, case),
            _ if task.failures <= case.retries => FaultRuling::Retry,
            _ if self.may_be_innocent(task, case) => self.wait_for_service(task, case),
            _ => FaultRuling::Fail(None),
        }
    }

    /// The ruling if the service has done nothing but fail for all of the run's patience.
    fn end_of_patience(
        &self,
        task: &History,
        case: &Case,
        name: &str,
        in_use: usize,
    ) -> Option<FaultRuling> {
        let outage = self.outage.as_ref()?;
        // Calls may take longer than the patience, and those under way are no outage.
        let is_over = outage.patience_ends(&case.patience) <= case.ended && in_use == 0;
        // A task that fails alone gets its retries, however short the patience is.
        let is_owed_retries = !self.has_company() && task.failures <= case.retries;
        if !is_over || is_owed_retries {
            return None;
        }
        let reason = format!("`{name}` {}", outage.describe(&case.patience));
        // Without proof it may have been this task all along, and the next gets its chance.
        Some(if case.fault == Fault::Unreachable || self.is_proven_down() {
            FaultRuling::GiveUp { kind: case.fault.kind(), reason, since: outage.since() }
        } else {
            FaultRuling::Fail(Some(reason))
        })
    }

    /// Whether a task that has no retries left goes on, because the fault may not be its own.
    fn may_be_innocent(&self, task: &History, case: &Case) -> bool {
        if case.fault == Fault::Unreachable {
            // Nothing was sent, so the item cannot be the cause.
            true
        } else if task.is_suspect {
            self.record.could_be_bad_luck(task) || self.may_be_down(task, case)
        } else {
            self.has_company() || case.awaits_evidence
        }
    }

    /// Whether different tasks that are no suspects have been failing.
    fn has_company(&self) -> bool {
        self.outage.as_ref().is_some_and(|outage| outage.tasks > 1)
    }

    /// Whether an outage may have begun unseen: several tasks have failed since the last success, and
    /// others have yet to call. Retries go first and those of suspects pause nothing, so they could
    /// all be used up before another task shows that it fails too.
    fn may_be_down(&self, task: &History, case: &Case) -> bool {
        let failing = self.outage.as_ref().map_or(0, |outage| outage.callers);
        (STREAK as usize..case.tasks_in_run).contains(&failing) && task.failures < FAILURES_IN_DOUBT
    }

    /// The task's own wait, cut short so that its last attempt is made as the patience ends.
    fn wait_for_service(&self, task: &History, case: &Case) -> FaultRuling {
        let patience_ends = self.outage.as_ref().map(|it| it.patience_ends(&case.patience));
        let left = patience_ends.and_then(|at| at.checked_sub(case.ended)).unwrap_or(Nanos::MAX);
        FaultRuling::Wait(own_wait(task, case.ended).min(left.max(FIRST_WAIT)))
    }
}

pub(super) fn own_wait(task: &History, now: Nanos) -> Nanos {
    let doubled = FIRST_WAIT << task.failures.saturating_sub(1).min(16);
    let most = if task.is_suspect { LONGEST_WAIT } else { SHORT_WAIT.max((now - task.since) / 4) };
    doubled.min(most).min(LONGEST_WAIT)
}

#[cfg(test)]
mod tests;
