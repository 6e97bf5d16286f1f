//! Giving up a lane for the length of a wait, and getting one back.

use core::mem;

use super::{Blocker, waiting_of};
use crate::gate::Waiter;
use crate::runner::attempt::AttemptState;
use crate::runner::machine::Machine;

impl Machine<'_> {
    pub(super) fn frees_lane(&self, position: usize, waiter: &dyn Waiter) -> bool {
        let gate = self.gates().at(position);
        // A single lane stays in order whatever its service does.
        let stays_in_order =
            self.run.policy.concurrency == 1 && (gate.services().is_some() || gate.is_remote());
        // Later tasks would only wait here too, and each would then ask the server twice.
        let stops_all = gate.is_remote() && self.run.policy.gates.iter().any(|it| it.is(gate));
        gate.description().is_keyed || (waiter.frees_lane() && !stays_in_order && !stops_all)
    }

    /// Lets the run start another task while this one waits.
    pub(in crate::runner) fn give_up_lane(&mut self) {
        if !mem::replace(&mut self.task.is_laneless, true) {
            self.run.concurrency.give_up_lane();
            let is_keyed = || self.task.spec.gates.iter().any(|gate| gate.description().is_keyed);
            if self.run.concurrency.looks_past_keys && is_keyed() {
                self.run.concurrency.lift_look_ahead();
            }
        }
    }

    pub(super) fn wait_for_lane(&mut self, attempt: &mut AttemptState) {
        waiting_of(attempt).has_lacked_lane = true;
        if self.must_follow(attempt) {
            return self.follow(attempt, None);
        }
        self.let_go_of_all(attempt);
        let ticket = self.run.concurrency.wait_for_lane(self.rank(attempt), self.lane);
        self.begin_wait(attempt, Blocker::Lane(ticket));
    }
}
