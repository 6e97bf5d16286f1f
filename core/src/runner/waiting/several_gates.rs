//! How a task that needs several busy gates still starts in bounded time.
//!
//! When it has had its turn at one gate and must wait again, it has *bounced*. A bounced task joins a
//! [convoy](crate::gate::Membership). A leader that bounces a second time may keep the permits that it
//! has waited for, so that it starts even if its gates are never free together.

use alloc::{boxed::Box, vec::Vec};
use core::mem;

use super::{Blocker, return_loans, waiting_of};
use crate::clock::{NEVER, Nanos};
use crate::gate::{ConvoyKey, GateHandle, Membership, Waiter, next_stall_check};
use crate::runner::attempt::AttemptState;
use crate::runner::machine::Machine;
use crate::tree::KeeperSlot;

impl Machine<'_> {
    pub(super) fn queue_at_gate(
        &mut self,
        attempt: &mut AttemptState,
        position: usize,
        waiter: Box<dyn Waiter>,
    ) {
        let waiting = waiting_of(attempt);
        if !waiting.contended.contains(&position) {
            waiting.contended.push(position);
        }
        if waiter.frees_lane() && self.gates().at(position).services().is_some() {
            // A paused service draws its probes from its queue, so every task waits there itself.
            (waiting.convoy, waiting.bounces, waiting.has_had_turn) = (None, 0, false);
        }
        let has_bounced = waiting.has_had_turn;
        if self.must_follow(attempt) {
            // A leader that has lacked a lane may come to need the one that this task has.
            if waiting_of(attempt).has_lacked_lane || self.frees_lane(position, &*waiter) {
                self.give_up_lane();
            }
            return self.follow(attempt, Some(position));
        }
        let mut slots = mem::take(&mut waiting_of(attempt).keeper_slots);
        if has_bounced && waiting_of(attempt).bounces > 1 {
            self.take_keeper_slots(attempt, &mut slots);
        }
        // A borrowed permit goes back to its lender, and cannot be kept.
        slots.retain(|&(kept, _)| {
            attempt.has_pass(kept) && attempt.borrowed(self.gates().at(kept)) == 0
        });
        self.give_back(attempt, |held, _| slots.iter().any(|&(kept, _)| kept == held));
        // Only the loan for this very gate is of use while it waits.
        let own_loan = attempt.loan_at(self.gates().at(position));
        let own_loan = own_loan.map(|index| attempt.loans.swap_remove(index));
        return_loans(attempt);
        attempt.loans.extend(own_loan);
        waiting_of(attempt).keeper_slots = slots;
        self.begin_wait(attempt, Blocker::Gate { position, waiter, is_queue: true });
        self.record_gate_wait(attempt);
    }

    /// Takes the right to keep each pass that the attempt has had to wait for, where that is free.
    fn take_keeper_slots(&self, attempt: &AttemptState, slots: &mut Vec<(usize, KeeperSlot)>) {
        let contended = attempt.waiting.as_ref().map_or(&[][..], |waiting| &waiting.contended);
        for &(position, _) in attempt.passes.iter().filter(|(held, _)| contended.contains(held)) {
            // Only one task may keep a gate's permits, and other processes cannot be held to that.
            let gate = self.gates().at(position);
            if let Some(permits) = gate.permits().filter(|_| !gate.is_remote()) {
                slots.extend(permits.keeper_slot().map(|slot| (position, slot)));
            }
        }
    }

    /// A resource's rate counts a call from the time of its pass. So the permits that have aged during
    /// a wait go back, to be asked for again ahead of their queues. It returns whether there were any.
    pub(super) fn return_stale_permits(
        &mut self,
        attempt: &mut AttemptState,
        was_in_queue: bool,
    ) -> bool {
        let held = attempt.passes.len();
        if mem::take(&mut waiting_of(attempt).has_slept) {
            // After a mere round trip a remote pass stays, or two remote gates would take turns for ever.
            let stays =
                |gate: &GateHandle| gate.permits().is_none() || (gate.is_remote() && !was_in_queue);
            self.give_back(attempt, |_, gate| stays(gate));
        }
        attempt.passes.len() < held
    }

    /// Counts a bounce if this wait is one, and keeps a bounced task in the convoy that fits what it
    /// has waited for. It returns whether another task leads that convoy.
    pub(super) fn must_follow(&mut self, attempt: &mut AttemptState) -> bool {
        let rank = self.rank(attempt);
        let waiting = waiting_of(attempt);
        waiting.bounces += u32::from(mem::take(&mut waiting.has_had_turn));
        let gates = waiting.contended.iter().map(|&position| self.gates().at(position));
        let home = gates.clone().min_by_key(|gate| gate.address());
        let Some(home) = home.filter(|_| waiting.bounces > 0) else { return false };
        // Lanes and loans belong to one run, and with no clock a follower cannot look in on another.
        let is_for_own_run =
            waiting.has_lacked_lane || self.run.is_inside_holder || !self.run.policy.timed;
        let mut key = ConvoyKey {
            gates: gates.map(|gate| gate.address()).collect(),
            has_lacked_lane: waiting.has_lacked_lane,
            priority: rank.priority,
            avoids_throttling: self.task.spec.avoids_throttling(),
            run: is_for_own_run.then_some(self.run.terms.run),
        };
        key.gates.sort_unstable();
        if waiting.convoy.as_ref().is_none_or(|member| *member.key() != key) {
            waiting.convoy = Some(Membership::join(home, key, rank, self.waker));
        }
        waiting.convoy.as_ref().is_some_and(|member| !member.is_leader())
    }

    pub(super) fn follow(&mut self, attempt: &mut AttemptState, position: Option<usize>) {
        self.let_go_of_all(attempt);
        let is_shared =
            waiting_of(attempt).convoy.as_ref().is_some_and(|it| it.key().run.is_none());
        let now = self.recent();
        // A leader in another run may not be polled at all, so its followers look in on it.
        let checks_at = if is_shared { next_stall_check(self.task.opened, now) } else { NEVER };
        self.begin_wait(attempt, Blocker::Leader { position, checks_at });
    }

    /// Whether a follower now leads, or has left a convoy that stands still.
    pub(super) fn poll_convoy(
        &mut self,
        convoy: &mut Option<Membership>,
        checks_at: &mut Nanos,
        since: Nanos,
    ) -> bool {
        let Some(member) = convoy else { return true };
        if member.try_lead() {
            return true;
        }
        while self.has_reached(*checks_at) {
            if !member.has_moved() {
                *convoy = None;
                return true;
            }
            *checks_at = next_stall_check(since, self.run.latest);
        }
        false
    }
}
