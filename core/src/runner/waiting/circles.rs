//! A waiting attempt's part in the [tree](crate::tree): saying what it waits for, and doing as it is
//! told when a loan is free or a circle has closed.

use core::mem;
use core::task::Poll;

use super::{Blocker, Waiting, return_loans, waiting_of};
use crate::FailureKind;
use crate::gate::{Holds, Refusal};
use crate::runner::attempt::AttemptState;
use crate::runner::machine::Machine;
use crate::tree::{Node, Order, Remedy, Wait};

/// How often a waiting attempt gives back a partial loan to end a circle. It may get the loan again
/// before the task that was meant to, so there must be an end.
const LOAN_RETURNS: u32 = 4;
/// How often it then yields, before it borrows again.
const LOAN_YIELDS: u32 = 16;

impl Machine<'_> {
    /// Puts the wait in a gate's queue in the tree, if others may be waiting for this task.
    pub(super) fn record_gate_wait(&mut self, attempt: &mut AttemptState) {
        let waiting = attempt.waiting.as_deref();
        let Some(Blocker::Gate { position, waiter, .. }) =
            waiting.and_then(|it| it.blocker.as_ref())
        else {
            return;
        };
        let (gate, keeps_passes) = (self.gates().at(*position), !attempt.passes.is_empty());
        let (capacity, need, is_lendable) = match &gate.description().holds {
            _ if !self.is_awaited() && !keeps_passes => return,
            Holds::Nothing => return,
            Holds::Permits(capacity) => (capacity.clone(), gate.weight().into(), true),
            Holds::Reservation(capacity, _) => (capacity.clone(), waiter.need(), false),
        };
        let wants_loan =
            is_lendable && self.run.is_inside_holder && attempt.borrowed(gate) < gate.weight();
        let (name, run, waker) =
            (gate.gate().name().into(), self.run.terms.run, self.waker.clone());
        waiting_of(attempt).wants_loan = wants_loan;
        self.run.borrowers += usize::from(wants_loan);
        let can_let_go = keeps_passes || can_return_loan(attempt);
        let remedy = if can_let_go { Remedy::LetGo } else { Remedy::Fail };
        self.record_wait(
            attempt,
            Wait { capacity, need, name, is_lendable, wants_loan, remedy, run, waker },
        );
    }

    pub(in crate::runner) fn record_wait(&mut self, attempt: &mut AttemptState, wait: Wait) {
        let (node, holdings) = (Node::new(self.task.id), self.holdings(attempt));
        (attempt.node, attempt.is_node_open) = (Some(node.clone()), true);
        node.open(&self.task.spec.name, self.run.parent(), holdings, Some(wait));
    }

    pub(super) fn forget_gate_wait(&mut self, attempt: &mut AttemptState) {
        self.run.borrowers -= usize::from(mem::take(&mut waiting_of(attempt).wants_loan));
        self.close_node(attempt);
    }

    /// Does what the tree has told a task in a gate's queue to do. `Ready` ends its wait there.
    pub(super) fn obey_order(
        &mut self,
        attempt: &mut AttemptState,
        position: usize,
    ) -> Poll<Result<(), Refusal>> {
        let waiting = waiting_of(attempt);
        if waiting.yields_left > 0 {
            waiting.yields_left -= 1;
            self.waker.wake_by_ref();
            return Poll::Pending;
        }
        match attempt.node.as_ref().and_then(|node| node.take_order()) {
            Some(Order::Borrow) if self.borrow(attempt, position) => {
                self.end_wait(attempt);
                self.return_stale_permits(attempt, true);
                waiting_of(attempt).has_had_turn = true;
                Poll::Ready(Ok(()))
            }
            Some(Order::EndCircle(_)) if !attempt.passes.is_empty() => {
                self.forget_gate_wait(attempt);
                waiting_of(attempt).keeper_slots.clear();
                self.give_back(attempt, |_, _| false);
                self.record_gate_wait(attempt);
                Poll::Ready(Ok(()))
            }
            Some(Order::EndCircle(_)) if can_return_loan(attempt) => {
                self.end_wait(attempt);
                return_loans(attempt);
                let waiting = waiting_of(attempt);
                waiting.loans_returned += 1;
                waiting.yields_left = LOAN_YIELDS;
                Poll::Ready(Ok(()))
            }
            Some(Order::EndCircle(reason)) => {
                let kind = match self.gates().at(position).description().holds {
                    Holds::Reservation(..) => FailureKind::Budget,
                    _ => FailureKind::Refused,
                };
                Poll::Ready(Err(Refusal::new(kind, reason)))
            }
            Some(Order::Borrow) | None => Poll::Pending,
        }
    }
}

/// Whether it has a part of a loan that another task may need to complete its own.
fn can_return_loan(attempt: &AttemptState) -> bool {
    let has_returns_left = |it: &Waiting| it.wants_loan && it.loans_returned < LOAN_RETURNS;
    !attempt.loans.is_empty() && attempt.waiting.as_deref().is_some_and(has_returns_left)
}
