//! Whether any of the tasks that keep failing still speaks for the service.
//!
//! A few bad items in a row pause the service before the calls beside them have ended. Usually a
//! fresh task then ends the pause. At the end of a job there is none, and what counts is how those
//! other calls went: an outage would have failed them too.

use super::fault::{Ended, Fault, History};
use crate::clock::Nanos;

/// So many must fail with no other call in flight, to show that load is not the cause either.
const LONE_FAILURES: u32 = 2;

#[derive(Default)]
pub(super) struct Witnesses {
    /// Of the tasks' first failures, the one that started last, until it is overtaken.
    latest: Option<(Place, Fault)>,
    /// Whether a task has succeeded after all, since the last one began to fail.
    has_one_recovered: bool,
    /// The retries that have failed with no other call in flight, since the last success.
    lone_failures: u32,
}

/// When a call started, and its position. Calls with the same place went out together.
type Place = (Nanos, i64);

impl Witnesses {
    /// Other calls hold `in_use` permits.
    pub(super) fn failed(&mut self, call: &Ended, fault: Fault, task: &History, in_use: usize) {
        if task.last.is_some() {
            self.lone_failures = self.lone_failures.saturating_add(u32::from(in_use == 0));
            return;
        }
        let place = (call.started, call.position);
        if self.latest.is_none_or(|(latest, _)| latest <= place) {
            self.latest = Some((place, fault));
        }
        self.has_one_recovered = false;
    }

    /// Only a success that is heard after a failure overtakes it, since a crash also fails the calls
    /// that started long before.
    pub(super) fn answered(&mut self, call: &Ended, task: &History) {
        let place = (call.started, call.position);
        self.latest.take_if(|&mut (failed, fault)| match fault {
            // A quota can run out among calls that go out together.
            Fault::Throttled => place > failed,
            _ => place >= failed,
        });
        self.has_one_recovered |= task.last.is_some();
        self.lone_failures = 0;
    }

    /// Whether the service has taken a call after each task's first failure, and yet takes none of
    /// their retries, even when it has nothing else to do.
    pub(super) fn are_all_bad_items(&self) -> bool {
        self.latest.is_none() && !self.has_one_recovered && self.lone_failures >= LONE_FAILURES
    }
}
