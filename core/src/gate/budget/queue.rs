//! A budget as a gate, with the queue of tasks that wait for refunds.

use alloc::{boxed::Box, collections::BTreeMap};
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use smallvec::SmallVec;

use super::{Account, Claim, Measure};
use crate::Name;
use crate::gate::{Entry, Gate, GateHandle, Outcome, Pass, Refusal, Request, Waiter};
use crate::sync::{Arc, Mutex};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// Inside a task that holds a reservation, which others may be waiting for.
    Inner,
    Retry,
    New,
}

type Ticket = (Rank, u64);

pub(super) struct Books {
    pub(super) account: Account,
    queue: BTreeMap<Ticket, (Claim, Option<Waker>)>,
    /// For waiters that have left the queue and not yet been polled.
    answers: BTreeMap<Ticket, Result<Pass, Refusal>>,
    tickets_issued: u64,
}

#[derive(Clone)]
pub(super) struct BudgetGate {
    pub(super) name: Name,
    pub(super) limit: u64,
    pub(super) parent: Option<GateHandle>,
    pub(super) books: Arc<Mutex<Books>>,
}

impl BudgetGate {
    pub(super) fn new(name: &'static str, measure: Measure, limit: u64) -> Self {
        let (queue, answers) = Default::default();
        let books = Books { account: Account::new(measure), queue, answers, tickets_issued: 0 };
        Self { name: name.into(), limit, parent: None, books: Arc::new(Mutex::new(books)) }
    }

    /// Changes the books, then answers the waiters whose turn that brings.
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut Books) -> R) -> R {
        let mut answered = SmallVec::<[Waker; 2]>::new();
        let mut guard = self.books.lock();
        let books = &mut *guard;
        let result = change(books);
        while let Some(first) = books.queue.first_entry() {
            let claim = first.get().0;
            let answer = match self.fits(&books.account, &claim) {
                Ok(false) => break,
                verdict => verdict.map(|_| books.account.reserve(&claim)),
            };
            books.answers.insert(*first.key(), answer);
            answered.extend(first.remove().1);
        }
        drop(guard);
        answered.into_iter().for_each(Waker::wake);
        result
    }

    /// `false` means that refunds could yet cover the claim.
    fn fits(&self, account: &Account, claim: &Claim) -> Result<bool, Refusal> {
        let (least, most) = account.demand(claim)?.into_inner();
        let unspent = self.limit.saturating_sub(account.spent());
        let left = unspent.saturating_sub(if claim.is_inner() { account.enclosing() } else { 0 });
        if least > left {
            return Err(account.refusal(&self.name, claim, left));
        }
        let has_room = !claim.is_guess() || account.room_for_guesses() > 0;
        Ok(has_room && most.min(left) <= unspent.saturating_sub(account.reserved()))
    }

    fn arrive(&self, books: &mut Books, request: &Request<'_>) -> Result<Entry, Refusal> {
        let claim = books.account.claim(request)?;
        let rank = match claim.is_inner() {
            true => Rank::Inner,
            false if request.is_retry() => Rank::Retry,
            false => Rank::New,
        };
        let may_pass = books.queue.first_key_value().is_none_or(|(first, _)| rank < first.0)
            || request.has_waited()
            || claim.is_free();
        if self.fits(&books.account, &claim)? && may_pass {
            return Ok(Entry::Admit(books.account.reserve(&claim)));
        }
        books.tickets_issued += 1;
        let ticket = (rank, books.tickets_issued);
        books.queue.insert(ticket, (claim, None));
        Ok(Entry::Wait(Box::new(Queued { gate: self.clone(), claim, ticket })))
    }
}

impl Gate for BudgetGate {
    fn name(&self) -> &str {
        &self.name
    }

    fn enter(&self, request: &mut Request<'_>) -> Entry {
        self.update(|books| self.arrive(books, request)).unwrap_or_else(Entry::Refuse)
    }

    fn leave(&self, pass: Pass, outcome: &Outcome<'_>) {
        self.update(|books| books.account.settle(pass, outcome));
    }

    fn waits_for(&self, holder: usize) -> bool {
        self.books.lock().account.is_held_by(holder)
    }

    fn parent(&self) -> Option<&GateHandle> {
        self.parent.as_ref()
    }

    fn is_idle(&self, _now: Duration) -> bool {
        // One `Budget` and its handle. Any more are waiters, or the budget under another name.
        Arc::strong_count(&self.books) <= 2 && self.books.lock().account.is_untouched()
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
        match books.answers.remove(&self.ticket) {
            Some(answer) => Poll::Ready(answer.map_or_else(Entry::Refuse, Entry::Admit)),
            None => Poll::Pending,
        }
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        let _waker = self.gate.update(|books| {
            if let Some(Ok(_)) = books.answers.remove(&self.ticket) {
                books.account.withdraw(&self.claim);
            }
            books.queue.remove(&self.ticket)
        });
    }
}
