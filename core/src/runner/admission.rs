//! Getting a pass from every gate, and giving the passes back. `waiting` has what happens in between
//! when a gate does not admit at once.

use alloc::vec::Vec;
use core::task::{Poll, ready};

use super::attempt::{AttemptState, End};
use super::gates::Gates;
use super::machine::Machine;
use crate::clock::NEVER;
use crate::gate::{Ending, Entry, GateHandle, Holds, Outcome, Pass, Refusal, Request};
use crate::sync::Mutex;
use crate::tree::{Capacity, Holding, Loan};
use crate::{FailureKind, Usage};

pub(super) enum Admission {
    Proceed,
    /// The task must look for its result again: it has given up the lead of a shared read, or
    /// another run has been first at its slot in the journal.
    LookAgain,
}

impl AttemptState {
    pub(super) fn has_pass(&self, position: usize) -> bool {
        self.passes.iter().any(|&(held, _)| held == position)
    }

    /// Where the loan of `gate`'s permits is among the attempt's loans.
    pub(super) fn loan_at(&self, gate: &GateHandle) -> Option<usize> {
        let permits = gate.permits()?;
        self.loans.iter().position(|loan| loan.capacity().is(permits))
    }

    #[inline(always)]
    pub(super) fn borrowed(&self, gate: &GateHandle) -> u32 {
        if self.loans.is_empty() {
            return 0;
        }
        self.loan_at(gate).map_or(0, |index| self.loans[index].amount())
    }
}

impl Machine<'_> {
    #[inline(always)]
    pub(super) fn gates(&self) -> Gates<'_> {
        let (spec, route) = (&self.task.spec, self.task.route);
        Gates { spec, route, policy: &self.run.policy, needs_pacer: self.run.needs_pacer }
    }

    /// Gets a lane and a pass from every gate. After a refusal the caller must
    /// [`withdraw`](Self::withdraw) the attempt.
    pub(super) fn poll_admission(
        &mut self,
        attempt: &mut AttemptState,
    ) -> Poll<Result<Admission, Refusal>> {
        loop {
            if attempt.waiting.is_some() || self.task.is_laneless {
                if let Admission::LookAgain = ready!(self.poll_wait(attempt))? {
                    return Poll::Ready(Ok(Admission::LookAgain));
                }
            }
            if self.ask_gates(attempt)? {
                attempt.waiting = None;
                return Poll::Ready(Ok(Admission::Proceed));
            }
        }
    }

    /// Asks each gate whose pass the attempt lacks. It returns `false` if one did not admit it.
    #[inline(always)]
    pub(super) fn ask_gates(&mut self, attempt: &mut AttemptState) -> Result<bool, Refusal> {
        if self.task.spec.nested {
            return Ok(true);
        }
        match self.take_free_permits(attempt, 0) {
            None => Ok(true),
            Some(position) => self.cold().ask_gates_from(attempt, position),
        }
    }

    /// Passes the resources that have permits free, which takes no [`Request`]. It returns the position
    /// of the first gate that has to be asked.
    #[inline(always)]
    fn take_free_permits(&self, attempt: &mut AttemptState, from: usize) -> Option<usize> {
        // An attempt that has passes or loans already, or may borrow, needs more than a free permit.
        if attempt.waiting.is_some() || self.run.is_inside_holder || self.run.terms.is_automatic {
            return self.gates().find(from, |_, _| true);
        }
        self.gates().find(
            from,
            #[inline(always)]
            |position, gate| match gate.resource().and_then(|it| it.try_enter(gate.weight(), false))
            {
                Some(pass) => {
                    attempt.passes.push((position, pass));
                    false
                }
                None => true,
            },
        )
    }

    #[inline(never)]
    fn ask_gates_from(
        &mut self,
        attempt: &mut AttemptState,
        first: usize,
    ) -> Result<bool, Refusal> {
        let mut next = Some(first);
        while let Some(position) = next {
            if !self.ask_gate(attempt, position)? {
                return Ok(false);
            }
            next = self.take_free_permits(attempt, position + 1);
        }
        Ok(true)
    }

    #[inline(always)]
    fn ask_gate(&mut self, attempt: &mut AttemptState, position: usize) -> Result<bool, Refusal> {
        if attempt.has_pass(position) {
            return Ok(true);
        }
        if self.run.is_inside_holder {
            self.borrow_on_arrival(attempt, position);
        }
        match self.ask(attempt, position, |gate, request| gate.gate().enter(request)) {
            Entry::Admit(pass) => Ok(self.accept(attempt, position, pass)),
            other => self.wait_or_refuse(attempt, position, other).map(|()| false),
        }
    }

    /// Makes the attempt's request to the gate at `position`.
    #[inline(always)]
    pub(super) fn ask<R>(
        &mut self,
        attempt: &AttemptState,
        position: usize,
        ask: impl FnOnce(&GateHandle, &mut Request<'_>) -> R,
    ) -> R {
        let (spec, policy, gate) = (&self.task.spec, &*self.run.policy, self.gates().at(position));
        let (waiting, failures) = (attempt.waiting.as_deref(), self.task.failures());
        let mut request = Request {
            terms: &self.run.terms,
            clock: policy.timed.then_some(self.clock),
            now: None,
            wake_at: NEVER,
            outage: None,
            tenant: policy.tenant.as_ref(),
            estimate: spec.estimate(),
            label: spec.label(),
            earmark: spec.earmark(),
            arrival: waiting.map_or(u64::MAX, |waiting| waiting.arrival),
            weight: gate.weight(),
            borrowed: attempt.borrowed(gate),
            priority: policy.priority.unwrap_or(0),
            is_retry: self.task.record.attempts > 0 && !attempt.is_hedge,
            has_waited: waiting.is_some_and(|waiting| waiting.has_had_turn),
            avoids_throttling: attempt.is_hedge || spec.avoids_throttling(),
            avoids_errors: spec.fallback_for(FailureKind::Error).is_some(),
            names_service: self.names_service(),
            history: failures.map(|failures| &failures.history),
            is_awaited: self.is_awaited() || attempt.is_node_open,
        };
        let answer = ask(gate, &mut request);
        let Request { now, wake_at, .. } = request;
        if let Some(now) = now {
            self.run.note_time(now);
        }
        if wake_at != NEVER {
            self.run.timers.wake_at(self.lane, wake_at);
        }
        answer
    }

    /// Whether others may be waiting for this task, even while it has no pass.
    #[inline(always)]
    pub(super) fn is_awaited(&self) -> bool {
        self.run.is_inside_holder || !self.task.leads().is_empty()
    }

    /// A new task does not borrow ahead of the tasks of its run that already wait for a loan.
    #[cold]
    fn borrow_on_arrival(&mut self, attempt: &mut AttemptState, position: usize) {
        if attempt.waiting.as_ref().is_some_and(|it| it.yields_left > 0) {
            return;
        }
        if self.run.borrowers == 0 || attempt.waiting.as_ref().is_some_and(|it| it.has_had_turn) {
            self.borrow(attempt, position);
        }
    }

    /// Borrows what the task's ancestors have free of the gate's permits, and says whether there
    /// was anything.
    pub(super) fn borrow(&mut self, attempt: &mut AttemptState, position: usize) -> bool {
        let gate = self.gates().at(position);
        let (Some(permits), Some(parent)) = (gate.permits(), self.run.parent()) else {
            return false;
        };
        if let Some(index) = attempt.loan_at(gate) {
            return attempt.loans[index].top_up(parent, gate.weight());
        }
        let mut loan = Loan::new(permits.clone());
        let has_borrowed = loan.top_up(parent, gate.weight());
        if has_borrowed {
            attempt.loans.push(loan);
        }
        has_borrowed
    }

    /// Keeps a pass. If a lender has ended while the attempt waited, the pass no longer covers its
    /// weight. Then it gives the pass back and returns `false`.
    #[inline(always)]
    pub(super) fn accept(
        &mut self,
        attempt: &mut AttemptState,
        position: usize,
        pass: Pass,
    ) -> bool {
        let loan = if attempt.loans.is_empty() {
            None
        } else {
            attempt.loan_at(self.gates().at(position))
        };
        if loan.is_none_or(|index| attempt.loans[index].take_up()) {
            attempt.passes.push((position, pass));
            return true;
        }
        let end = End::new(Ending::NotStarted, self.recent());
        self.leave_gate(attempt, (position, pass), &end, &[]);
        false
    }

    /// What the attempt keeps from others: its passes, its loans and the shared reads that it leads.
    pub(super) fn holdings(&self, attempt: &AttemptState) -> Vec<Holding> {
        let holding = |capacity: &Capacity, amount, is_promised| Holding {
            capacity: capacity.clone(),
            amount,
            is_promised,
        };
        let passes = attempt.passes.iter().filter_map(|(position, pass)| {
            let gate = self.gates().at(*position);
            match &gate.description().holds {
                Holds::Nothing => None,
                Holds::Permits(capacity) => Some(holding(capacity, gate.weight().into(), false)),
                Holds::Reservation(capacity, enclose) => {
                    Some(holding(capacity, enclose(pass), false))
                }
            }
        });
        // A loan that has been taken up is a part of its pass.
        let promised = attempt.loans.iter().filter(|loan| !loan.is_taken_up());
        let promised = promised.map(|loan| holding(loan.capacity(), loan.amount().into(), true));
        let leads = self.task.leads().iter().map(|lead| holding(lead, 1, false));
        passes.chain(promised).chain(leads).filter(|holding| holding.amount > 0).collect()
    }

    /// Gives every pass back at the end of an attempt.
    #[inline(always)]
    pub(super) fn leave_gates(&mut self, attempt: &mut AttemptState, end: &End) {
        if attempt.node.is_some() || !attempt.loans.is_empty() {
            return self.cold().leave_gates_and_tree(attempt, end);
        }
        let has_news = end.ending != Ending::Answered
            || attempt.notes.as_ref().is_some_and(|notes| notes.quota.is_some());
        while let Some(pass) = attempt.passes.pop() {
            let gate = self.gates().at(pass.0);
            let resource = gate.resource().filter(|_| !has_news);
            if !resource
                .is_some_and(|it| it.try_leave_answered(gate.weight(), || self.names_service()))
            {
                self.cold().leave_gate(attempt, pass, end, &[]);
            }
        }
    }

    #[cold]
    fn leave_gates_and_tree(&mut self, attempt: &mut AttemptState, end: &End) {
        let lent_out = self.close_node(attempt);
        while let Some(pass) = attempt.passes.pop() {
            self.leave_gate(attempt, pass, end, &lent_out);
        }
    }

    /// Gives back the passes of an attempt that has not started, but for those that it `keeps`.
    pub(super) fn give_back(
        &mut self,
        attempt: &mut AttemptState,
        keeps: impl Fn(usize, &GateHandle) -> bool,
    ) {
        for index in (0..attempt.passes.len()).rev() {
            let position = attempt.passes[index].0;
            if !keeps(position, self.gates().at(position)) {
                let (pass, now) = (attempt.passes.remove(index), self.recent());
                self.leave_gate(attempt, pass, &End::new(Ending::NotStarted, now), &[]);
            }
        }
    }

    #[inline(never)]
    fn leave_gate(
        &self,
        attempt: &mut AttemptState,
        (position, pass): (usize, Pass),
        end: &End,
        lent_out: &[Holding],
    ) {
        let gate = self.gates().at(position);
        let (weight, mut permits) = (gate.weight(), gate.weight());
        if !attempt.loans.is_empty() || !lent_out.is_empty() {
            permits = repay_loans(attempt, gate, lent_out);
        }
        let assumed = Mutex::new(attempt.assumed);
        let outcome =
            Outcome { weight, permits, assumed: Some(&assumed), ..self.outcome(attempt, end) };
        gate.gate().leave(pass, &outcome);
        attempt.assumed = assumed.into_inner();
    }

    /// What the gates and the journal are all told of an attempt that has ended.
    #[inline(always)]
    pub(super) fn outcome<'a>(&'a self, attempt: &'a AttemptState, end: &End) -> Outcome<'a> {
        let End { ending, now, jitter, trouble } = *end;
        let notes = attempt.notes.as_deref();
        let reported = notes.and_then(|notes| notes.usage.as_ref());
        let usage = match (ending, reported) {
            (Ending::NotStarted, _) | (Ending::Throttled(_), None) => Some(&Usage::ZERO),
            (_, reported) => reported.filter(|usage| usage.unknown_calls == 0),
        };
        Outcome {
            ending,
            usage,
            reported,
            estimate: self.task.spec.estimate(),
            label: self.task.spec.label(),
            has_lost_connection: notes.is_some_and(|notes| notes.lost_connection),
            assumed: None,
            quota: notes.and_then(|notes| notes.quota.as_deref()),
            tenant: self.run.policy.tenant.as_ref(),
            patience: &self.run.terms.patience,
            weight: 1,
            permits: 1,
            started: if ending == Ending::NotStarted { now } else { attempt.started },
            ended: now,
            jitter,
            trouble,
            history: self.task.failures().map(|failures| &failures.history),
            names_service: self.names_service(),
        }
    }
}

/// Repays what the attempt has borrowed of the gate's permits, and returns how many go to the gate.
#[cold]
fn repay_loans(attempt: &mut AttemptState, gate: &GateHandle, lent_out: &[Holding]) -> u32 {
    let Some(permits) = gate.permits() else { return gate.weight() };
    let lent = lent_out.iter().find(|lent| lent.capacity.is(permits)).map_or(0, |lent| lent.amount);
    let in_hand = gate.weight() - lent as u32;
    match attempt.loan_at(gate) {
        Some(index) => attempt.loans.swap_remove(index).repay(in_hand),
        None => in_hand,
    }
}
