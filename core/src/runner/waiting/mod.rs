//! An attempt that cannot start at once: what it waits for, and what it keeps meanwhile.
//!
//! It waits for one thing at a time, and first gives its passes back, so gates can be named in any
//! order.

mod circles;
mod lanes;
mod several_gates;

use alloc::{boxed::Box, vec::Vec};
use core::mem;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use smallvec::SmallVec;

use super::Step;
use super::admission::Admission;
use super::attempt::AttemptState;
use super::machine::Machine;
use crate::FailureKind;
use crate::clock::Nanos;
use crate::gate::{Entry, GateHandle, Membership, Rank, Refusal, Ticket, Waiter};
use crate::tree::{KeeperSlot, next_number};

#[derive(Default)]
pub(super) struct Waiting {
    /// When it first had to wait, as a number that only grows.
    pub(super) arrival: u64,
    /// Whether its last wait ended with a pass or a loan.
    pub(super) has_had_turn: bool,
    blocker: Option<Blocker>,
    /// When it began to wait for the blocker.
    since: Nanos,
    /// Whether that wait has lasted longer than one poll.
    has_slept: bool,
    /// Whether the gate that it waits at has said that its server is away.
    is_in_outage: bool,
    /// The positions of the gates that it has had to queue at.
    contended: SmallVec<[usize; 2]>,
    has_lacked_lane: bool,
    bounces: u32,
    convoy: Option<Membership>,
    /// For the passes that it keeps, by their gates' positions.
    keeper_slots: Vec<(usize, KeeperSlot)>,
    /// Whether it counts among its run's `borrowers`.
    wants_loan: bool,
    loans_returned: u32,
    /// For how many more polls it leaves the loan that it has returned to other borrowers.
    pub(super) yields_left: u32,
}

enum Blocker {
    Gate {
        position: usize,
        waiter: Box<dyn Waiter>,
        /// Whether it is in the gate's queue, as opposed to waiting for a round trip.
        is_queue: bool,
    },
    /// The convoy's leader, who waits for what this task would: the gate at `position`, or a lane.
    Leader {
        position: Option<usize>,
        checks_at: Nanos,
    },
    Lane(Ticket),
}

impl Waiting {
    /// Whether it waits for a lane or a leader. In a run that others may be waiting for, both are
    /// held by tasks of the same run.
    pub(super) fn is_behind_own_run(&self) -> bool {
        matches!(self.blocker, Some(Blocker::Leader { .. } | Blocker::Lane(_)))
    }
}

#[inline]
fn waiting_of(attempt: &mut AttemptState) -> &mut Waiting {
    #[cold]
    fn new() -> Box<Waiting> {
        Box::new(Waiting { arrival: next_number(), ..Waiting::default() })
    }
    attempt.waiting.get_or_insert_with(new)
}

impl Machine<'_> {
    /// Waits until the attempt has a lane, and can ask its gates again.
    #[inline(never)]
    pub(super) fn poll_wait(
        &mut self,
        attempt: &mut AttemptState,
    ) -> Poll<Result<Admission, Refusal>> {
        loop {
            while waiting_of(attempt).blocker.is_some() {
                ready!(self.poll_blocker(attempt))?;
            }
            if !self.task.is_laneless || self.run.concurrency.take_lane() {
                self.task.is_laneless = false;
                break;
            }
            self.wait_for_lane(attempt);
        }
        let extras = self.task.extras_if_any();
        let has_released_reads =
            extras.is_some_and(|extras| mem::take(&mut extras.has_released_reads));
        Poll::Ready(Ok(if has_released_reads { Admission::LookAgain } else { Admission::Proceed }))
    }

    fn poll_blocker(&mut self, attempt: &mut AttemptState) -> Poll<Result<(), Refusal>> {
        // The wait is timed exactly. A gate that reads the clock saves another reading.
        self.run.time_passed();
        let waiting = waiting_of(attempt);
        let is_over = match &mut waiting.blocker {
            None => true,
            Some(Blocker::Gate { .. }) => return self.poll_gate(attempt),
            Some(Blocker::Lane(ticket)) => self.run.concurrency.is_given_lane(*ticket),
            Some(Blocker::Leader { checks_at, .. }) => {
                let is_over = self.poll_convoy(&mut waiting.convoy, checks_at, waiting.since);
                // One that has left its convoy starts afresh, and queues at the gates by itself.
                if waiting.convoy.is_none() {
                    waiting.bounces = 0;
                }
                is_over
            }
        };
        if !is_over {
            return Poll::Pending;
        }
        self.end_wait(attempt);
        Poll::Ready(Ok(()))
    }

    fn poll_gate(&mut self, attempt: &mut AttemptState) -> Poll<Result<(), Refusal>> {
        let Some(Blocker::Gate { position, mut waiter, is_queue }) =
            waiting_of(attempt).blocker.take()
        else {
            unreachable!("the caller has seen that it waits at a gate")
        };
        if self.run.must_ask_again_for_patience() {
            self.waker.wake_by_ref();
        }
        let cx = &mut Context::from_waker(self.waker);
        let (polled, outage) =
            self.ask(attempt, position, |_, request| (waiter.poll(request, cx), request.outage));
        self.tell_of_outage(attempt, position, outage);
        let frees_lane = is_queue && self.frees_lane(position, &*waiter);
        if waiter.frees_lane() {
            self.run.note_pause();
        }
        waiting_of(attempt).blocker = Some(Blocker::Gate { position, waiter, is_queue });
        let Poll::Ready(entry) = polled else {
            waiting_of(attempt).has_slept = true;
            if frees_lane {
                self.give_up_lane();
            }
            return self.obey_order(attempt, position);
        };
        self.end_wait(attempt);
        let Entry::Admit(pass) = entry else {
            return Poll::Ready(self.wait_or_refuse(attempt, position, entry));
        };
        let has_given_back = self.return_stale_permits(attempt, is_queue);
        waiting_of(attempt).has_had_turn |= is_queue || has_given_back;
        self.accept(attempt, position, pass);
        Poll::Ready(Ok(()))
    }

    /// Tells observers that a gate's server is away, or is back.
    fn tell_of_outage(&self, attempt: &mut AttemptState, position: usize, outage: Option<Nanos>) {
        let was_away = mem::replace(&mut waiting_of(attempt).is_in_outage, outage.is_some());
        let service = || self.gates().at(position).gate().name();
        match outage.map(Duration::from_nanos) {
            Some(time) => self.emit(|| Step::ServiceDown { service: service(), time }),
            None if was_away => self.emit(|| Step::ServiceUp { service: service() }),
            None => {}
        }
    }

    /// Acts on a gate's answer other than `Admit`.
    #[inline(never)]
    pub(super) fn wait_or_refuse(
        &mut self,
        attempt: &mut AttemptState,
        position: usize,
        entry: Entry,
    ) -> Result<(), Refusal> {
        match entry {
            Entry::Admit(_) => unreachable!("the caller keeps passes"),
            Entry::Refuse(refusal) => return Err(refusal),
            Entry::Wait(_) if attempt.is_hedge => {
                return Err(Refusal::new(FailureKind::Refused, "a hedge does not queue"));
            }
            Entry::Wait(waiter) => self.queue_at_gate(attempt, position, waiter),
            Entry::Ask(waiter) => {
                self.begin_wait(attempt, Blocker::Gate { position, waiter, is_queue: false });
            }
        }
        Ok(())
    }

    /// A task that waits for a lane or a leader holds nothing, so that nobody waits for it.
    fn let_go_of_all(&mut self, attempt: &mut AttemptState) {
        waiting_of(attempt).keeper_slots.clear();
        self.give_back(attempt, |_, _| false);
        return_loans(attempt);
        self.release_shared_reads();
    }

    fn rank(&self, attempt: &mut AttemptState) -> Rank {
        Rank {
            priority: self.run.policy.priority.unwrap_or(0),
            tenant: self.run.policy.tenant.clone(),
            is_retry: self.task.record.attempts > 0,
            arrival: waiting_of(attempt).arrival,
            weight: 1,
        }
    }

    fn begin_wait(&mut self, attempt: &mut AttemptState, blocker: Blocker) {
        let waiting = waiting_of(attempt);
        (waiting.blocker, waiting.since) = (Some(blocker), self.recent());
    }

    /// Leaves the queue that the attempt is in, and notes the time spent there.
    fn end_wait(&mut self, attempt: &mut AttemptState) {
        self.run.note_progress();
        self.forget_gate_wait(attempt);
        let waiting = waiting_of(attempt);
        let position = match waiting.blocker.take() {
            None => return,
            Some(Blocker::Gate { position, .. }) => Some(position),
            Some(Blocker::Leader { position, .. }) => position,
            Some(Blocker::Lane(ticket)) => {
                self.task.is_laneless = !self.run.concurrency.stop_waiting(ticket);
                None
            }
        };
        let time = self.recent().saturating_sub(waiting.since);
        self.task.record.queued = self.task.record.queued.saturating_add(time);
        // A wait for a lane counts for the gate that the lane was given up at, or after a backoff
        // for the first.
        let position = position.or(waiting.contended.last().copied());
        let gates = self.gates();
        let gate = position.map(|at| gates.at(at)).or_else(|| gates.all().next());
        if let Some(gate) = gate.map(GateHandle::gate) {
            self.emit(|| Step::Waited { gate: gate.name(), time: Duration::from_nanos(time) });
        }
    }

    /// Takes an attempt that will not start out of every queue, and gives back all that it has.
    pub(super) fn withdraw(&mut self, attempt: &mut AttemptState) {
        if let Some(journal) = &*self.run.journal {
            journal.cancel_start(self.lane);
        }
        if attempt.waiting.is_some() {
            self.run.time_passed();
            self.end_wait(attempt);
        }
        self.close_node(attempt);
        self.give_back(attempt, |_, _| false);
        return_loans(attempt);
        attempt.waiting = None;
    }
}

/// Returns the loans that have no pass. The others are repaid with their passes.
fn return_loans(attempt: &mut AttemptState) {
    for loan in attempt.loans.drain(..) {
        let amount = loan.amount();
        loan.repay(amount);
    }
}
