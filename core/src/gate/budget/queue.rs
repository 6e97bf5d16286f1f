//! A budget as a gate, with the queue of tasks that wait for refunds.

use alloc::{boxed::Box, collections::BTreeMap};
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use smallvec::SmallVec;

use super::account::{Account, Claim, Ruling};
use super::measure::unpriced;
use super::{Charge, Measure};
use crate::Name;
use crate::gate::{Entry, Gate, GateHandle, Outcome, Pass, Request, Waiter};
use crate::sync::{Arc, Mutex};

/// The pass of an attempt with no estimate. Any other pass is the amount reserved.
const GUESSED: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// Inside a task that holds a reservation, which others may be waiting for.
    Inner,
    Retry,
    New,
}

type Ticket = (Rank, u64);

#[derive(Default)]
pub(super) struct Books {
    pub(super) account: Account,
    queue: BTreeMap<Ticket, (Claim, Option<Waker>)>,
    /// For waiters that have left the queue and not yet been polled. `Fits` is reserved.
    rulings: BTreeMap<Ticket, Ruling>,
    tickets_issued: u64,
    has_seen_unpriced: bool,
}

#[derive(Clone)]
pub(super) struct BudgetGate {
    pub(super) name: Name,
    pub(super) measure: Measure,
    pub(super) parent: Option<GateHandle>,
    pub(super) books: Arc<Mutex<Books>>,
}

impl BudgetGate {
    pub(super) fn new(name: &'static str, measure: Measure, limit: u64) -> Self {
        let books = Books { account: Account::new(limit), ..Books::default() };
        Self { name: name.into(), measure, parent: None, books: Arc::new(Mutex::new(books)) }
    }

    /// Changes the books, then answers the waiters whose turn that brings.
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut Books) -> R) -> R {
        let mut answered = SmallVec::new();
        let result = {
            let mut books = self.books.lock();
            let result = change(&mut books);
            books.serve_queue(&mut answered);
            result
        };
        answered.into_iter().for_each(Waker::wake);
        result
    }

    fn answer(&self, claim: Claim, ruling: Ruling) -> Entry {
        match ruling {
            Ruling::Exceeds { left } => {
                Entry::Refuse(self.measure.refusal(&self.name, claim.need, left))
            }
            _ => Entry::Admit(Pass(claim.need.unwrap_or(GUESSED))),
        }
    }
}

impl Books {
    fn serve_queue(&mut self, answered: &mut SmallVec<[Waker; 2]>) {
        while let Some(first) = self.queue.first_entry() {
            let (ticket, claim) = (*first.key(), first.get().0);
            let ruling = self.account.rule(claim.need, ticket.0 == Rank::Inner);
            match ruling {
                Ruling::Waits => return,
                Ruling::Fits => self.account.reserve(claim),
                Ruling::Exceeds { .. } => {}
            }
            answered.extend(first.remove().1);
            self.rulings.insert(ticket, ruling);
        }
    }

    /// Rules on a newcomer, or queues it.
    fn arrive(&mut self, claim: Claim, request: &Request<'_>) -> Result<Ruling, Ticket> {
        let rank = match self.account.mark_enclosing(request.ancestors()) {
            true => Rank::Inner,
            false if request.is_retry() => Rank::Retry,
            false => Rank::New,
        };
        let may_pass = request.has_waited()
            || claim.need == Some(0)
            || self.queue.first_key_value().is_none_or(|(first, _)| rank < first.0);
        match self.account.rule(claim.need, rank == Rank::Inner) {
            Ruling::Fits if may_pass => {
                self.account.reserve(claim);
                Ok(Ruling::Fits)
            }
            Ruling::Fits | Ruling::Waits => {
                self.tickets_issued += 1;
                let ticket = (rank, self.tickets_issued);
                self.queue.insert(ticket, (claim, None));
                Err(ticket)
            }
            refused => Ok(refused),
        }
    }
}

impl Gate for BudgetGate {
    fn name(&self) -> &str {
        &self.name
    }

    fn enter(&self, request: &mut Request<'_>) -> Entry {
        let claim = match self.measure.need(request.estimate()) {
            Ok(need) => Claim { holder: request.holder(), need: need.map(|n| n.min(GUESSED - 1)) },
            Err(refusal) => return Entry::Refuse(refusal),
        };
        let arrival = self.update(|books| {
            let is_countable = claim.need.is_some() || !books.has_seen_unpriced;
            is_countable.then(|| books.arrive(claim, request))
        });
        match arrival {
            None => Entry::Refuse(unpriced()),
            Some(Ok(ruling)) => self.answer(claim, ruling),
            Some(Err(ticket)) => {
                Entry::Wait(Box::new(Queued { gate: self.clone(), claim, ticket }))
            }
        }
    }

    fn leave(&self, Pass(pass): Pass, outcome: &Outcome<'_>) {
        let claim = Claim { holder: outcome.holder(), need: (pass != GUESSED).then_some(pass) };
        self.update(|books| {
            books.has_seen_unpriced |= self.measure.is_blind_to(outcome);
            books.account.settle(claim, self.measure.charge(outcome));
        });
    }

    fn parent(&self) -> Option<&GateHandle> {
        self.parent.as_ref()
    }

    fn is_idle(&self, _now: Duration) -> bool {
        // One `Budget` and its handle. Any more are waiters, or the budget under another name.
        Arc::strong_count(&self.books) <= 2 && {
            let books = self.books.lock();
            books.account.is_untouched() && !books.has_seen_unpriced
        }
    }
}

struct Queued {
    gate: BudgetGate,
    claim: Claim,
    ticket: Ticket,
}

impl Waiter for Queued {
    fn poll(&mut self, _request: &mut Request<'_>, cx: &mut Context<'_>) -> Poll<Entry> {
        // Cloned before the lock, and the old one dropped after it.
        let mut waker = Some(cx.waker().clone());
        let mut books = self.gate.books.lock();
        if let Some((_, known)) = books.queue.get_mut(&self.ticket) {
            core::mem::swap(known, &mut waker);
        }
        let Some(ruling) = books.rulings.remove(&self.ticket) else { return Poll::Pending };
        let is_uncountable = self.claim.need.is_none() && books.has_seen_unpriced;
        if is_uncountable {
            // `Drop` gives back what was set aside.
            books.rulings.insert(self.ticket, ruling);
            return Poll::Ready(Entry::Refuse(unpriced()));
        }
        drop(books);
        Poll::Ready(self.gate.answer(self.claim, ruling))
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        let _waker = self.gate.update(|books| {
            if books.rulings.remove(&self.ticket) == Some(Ruling::Fits) {
                books.account.settle(self.claim, Charge::Nothing);
            }
            books.queue.remove(&self.ticket)
        });
    }
}
