//! How long a service has done nothing but fail, and when a run has waited long enough for it.

use alloc::format;
use alloc::string::String;
use core::time::Duration;

use super::fault::{Ended, Fault, History};
use super::pace::SECOND;
use crate::clock::Nanos;

/// The default patience of a job that is short, and of one that is long.
const SHORT_PATIENCE: Nanos = 120 * SECOND;
pub(crate) const LONG_PATIENCE: Nanos = 3_600 * SECOND;
/// The most for an address at which nothing has ever answered.
const WRONG_ADDRESS: Nanos = 45 * SECOND;
/// The most for errors that may be fatal, from a service that has worked and from one that has not.
const MAYBE_FATAL: Nanos = 60 * SECOND;
const PROBABLY_FATAL: Nanos = SECOND / 2;

/// How long a run bears with a service.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    pub(crate) span: Nanos,
    /// When the job began: this run, or the outermost one around it. What happened before does not count.
    pub(crate) began: Nanos,
    pub(crate) is_default: bool,
    pub(crate) has_many_tasks: bool,
}

impl Patience {
    pub(crate) fn is_long(&self, at: Nanos) -> bool {
        self.has_many_tasks || at.saturating_sub(self.began) >= SHORT_PATIENCE
    }

    /// The patience for trouble that began at `since`.
    pub(crate) fn at(&self, since: Nanos) -> Nanos {
        if self.is_default && self.is_long(since) { LONG_PATIENCE } else { self.span }
    }
}

/// The failures since the service's last success.
#[derive(Clone, Copy)]
pub(super) struct Outage {
    since: Nanos,
    /// How many different tasks have failed since then.
    pub(super) callers: usize,
    /// How many different tasks speak for the service.
    pub(super) tasks: u32,
    /// The latest fault, and since when there has been no other.
    pub(super) fault: Fault,
    fault_since: Nanos,
    /// When the latest failure came, and the wait that it asked for.
    pub(super) latest: Nanos,
    pub(super) asked: Nanos,
    has_worked: bool,
    has_connected: bool,
}

impl Outage {
    pub(super) fn new(fault: Fault, call: &Ended, has_worked: bool) -> Self {
        let (since, has_connected) = (call.started, has_worked);
        let (fault_since, latest) = (since, call.ended);
        Self {
            since,
            callers: 0,
            tasks: 0,
            fault,
            fault_since,
            latest,
            asked: 0,
            has_worked,
            has_connected,
        }
    }

    pub(super) fn since(&self) -> Nanos {
        self.since
    }

    pub(super) fn add(&mut self, fault: Fault, asked: Nanos, call: &Ended, task: &History) {
        self.callers += usize::from(self.callers == 0 || !task.has_failed_since(self.since));
        let is_new = self.tasks == 0 || !task.has_failed_since(self.since);
        self.tasks = self.tasks.saturating_add(u32::from(is_new && !task.is_suspect));
        if fault != self.fault {
            (self.fault, self.fault_since) = (fault, call.started);
        }
        self.has_connected |= fault != Fault::Unreachable;
        (self.latest, self.asked) = (call.ended, asked);
    }

    /// Starts the time again, since a call that was accepted earlier has only now succeeded.
    pub(super) fn restart(&mut self, now: Nanos) {
        (self.since, self.fault_since, self.callers) = (now, now, 0);
        (self.has_worked, self.has_connected) = (true, true);
    }

    /// From when a run counts, and how long it waits.
    fn allowance(&self, patience: &Patience) -> (Nanos, Nanos) {
        let since = self.since.max(patience.began);
        let usual = (since, patience.at(self.since));
        let most = match self.fault {
            Fault::Unreachable if !self.has_connected => WRONG_ADDRESS,
            Fault::MaybeFatal if self.has_worked => MAYBE_FATAL,
            Fault::MaybeFatal => PROBABLY_FATAL,
            _ => return usual,
        };
        let special = (self.fault_since.max(patience.began), most);
        core::cmp::min_by_key(usual, special, |&(since, span)| since.saturating_add(span))
    }

    /// A failure at this time or later ends a run's patience.
    pub(super) fn patience_ends(&self, patience: &Patience) -> Nanos {
        let (since, span) = self.allowance(patience);
        since.saturating_add(span)
    }

    /// What the service has done, for a run whose patience is over.
    pub(super) fn describe(&self, patience: &Patience) -> String {
        let span = Duration::from_nanos(self.allowance(patience).1);
        match self.fault {
            Fault::Throttled => format!("has refused every call for {span:?}"),
            Fault::Unavailable => format!("has failed every call for {span:?}"),
            Fault::Unreachable if self.has_connected => {
                format!("has been unreachable for {span:?}")
            }
            Fault::Unreachable => format!("has not been reached in {span:?}; check its address"),
            Fault::MaybeFatal if self.has_worked => format!("has rejected every task for {span:?}"),
            Fault::MaybeFatal => "has rejected every task".into(),
        }
    }
}

#[cfg(test)]
mod tests;
