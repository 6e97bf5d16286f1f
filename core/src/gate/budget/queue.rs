//! A budget as a gate, with the queue of tasks that wait for refunds.

use alloc::{boxed::Box, collections::BTreeMap, format};
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use smallvec::SmallVec;

use super::{Account, Claim, Measure};
use crate::gate::{Entry, Gate, GateHandle, Identity, Outcome, Pass, Refusal, Request, Waiter};
use crate::sync::{Arc, Mutex};
use crate::{FailureKind, Name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// Inside a task that holds a reservation, which others may be waiting for.
    Inner,
    Retry,
    New,
}

type Ticket = (Rank, u64);

/// A task inside another gives up once no attempt has ended for this long, or for the patience if
/// that is more. It is twice the longest model call. The reservations that it waits for may belong
/// to tasks that wait for a permit which is held around it.
const STANDSTILL: Duration = Duration::from_secs(20 * 60);

pub(super) struct Books {
    pub(super) account: Account,
    queue: BTreeMap<Ticket, (Claim, Option<Waker>)>,
    /// The answers to waiters that have left the queue and not yet been polled.
    granted: BTreeMap<Ticket, (Claim, Pass)>,
    refused: BTreeMap<Ticket, Refusal>,
    tickets_issued: u64,
    attempts_ended: u64,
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
        let (account, (queue, granted, refused)) = (Account::new(measure), Default::default());
        let books =
            Books { account, queue, granted, refused, tickets_issued: 0, attempts_ended: 0 };
        Self { name: name.into(), limit, parent: None, books: Arc::new(Mutex::new(books)) }
    }

    /// Changes the books, then answers the waiters whose turn that brings.
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut Books) -> R) -> R {
        let mut books = self.books.lock();
        let result = change(&mut books);
        if !books.queue.is_empty() {
            let answered = self.answer_waiters(&mut books);
            drop(books);
            answered.into_iter().for_each(Waker::wake);
        }
        result
    }

    #[cold]
    fn answer_waiters(&self, books: &mut Books) -> SmallVec<[Waker; 2]> {
        let mut answered = SmallVec::new();
        while let Some(first) = books.queue.first_entry() {
            let (ticket, claim) = (*first.key(), first.get().0);
            match self.fits(&books.account, &claim) {
                Ok(false) => break,
                Ok(true) => {
                    _ = books.granted.insert(ticket, (claim, books.account.reserve(&claim)))
                }
                Err(refusal) => _ = books.refused.insert(ticket, refusal),
            }
            answered.extend(first.remove().1);
        }
        answered
    }

    /// `false` means that refunds could yet cover the claim.
    #[inline(always)]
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
        if books.queue.is_empty() && self.fits(&books.account, &claim)? {
            return Ok(Entry::Admit(books.account.reserve(&claim)));
        }
        self.contend(books, claim, request)
    }

    /// For a claim that finds a queue, or too little room.
    #[cold]
    fn contend(
        &self,
        books: &mut Books,
        claim: Claim,
        request: &Request<'_>,
    ) -> Result<Entry, Refusal> {
        let rank = match claim.is_inner() {
            true => Rank::Inner,
            false if request.is_retry() => Rank::Retry,
            false => Rank::New,
        };
        // Otherwise tasks that each hold a grant that another needs would trade them for ever.
        while request.has_waited() && !self.fits(&books.account, &claim)? {
            let Some((ticket, (unclaimed, _))) = books.granted.pop_last() else { break };
            books.account.withdraw(&unclaimed);
            // It has been woken, and will leave its waker again.
            books.queue.insert(ticket, (unclaimed, None));
        }
        let may_pass = books.queue.first_key_value().is_none_or(|(first, _)| rank < first.0)
            || request.has_waited()
            || claim.is_free();
        if self.fits(&books.account, &claim)? && may_pass {
            return Ok(Entry::Admit(books.account.reserve(&claim)));
        }
        books.tickets_issued += 1;
        let ticket = (rank, books.tickets_issued);
        books.queue.insert(ticket, (claim, None));
        Ok(Entry::Wait(Box::new(Queued { gate: self.clone(), ticket, still_since: None })))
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
        self.update(|books| {
            books.attempts_ended += 1;
            books.account.settle(pass, outcome)
        });
    }

    fn waits_for(&self, holder: usize) -> bool {
        self.books.lock().account.is_held_by(holder)
    }

    fn reserves(&self) -> bool {
        true
    }

    fn enclose(&self, holder: usize) {
        self.update(|books| books.account.enclose(holder));
    }

    fn parent(&self) -> Option<&GateHandle> {
        self.parent.as_ref()
    }

    fn identity(&self) -> Identity<'_> {
        Identity::Local(Arc::as_ptr(&self.books).addr())
    }

    fn is_idle(&self, _now: Duration) -> bool {
        // One `Budget` and its handle. Any more are waiters, or the budget under another name.
        Arc::strong_count(&self.books) <= 2 && self.books.lock().account.is_untouched()
    }
}

struct Queued {
    gate: BudgetGate,
    ticket: Ticket,
    /// The count of ended attempts, and when this waiter first saw it.
    still_since: Option<(u64, Duration)>,
}

impl Queued {
    fn poll_standstill(&mut self, ended: u64, request: &mut Request<'_>) -> Poll<Entry> {
        let is_inner = !request.ancestors().is_empty();
        let Some(now) = is_inner.then(|| request.now()).flatten() else { return Poll::Pending };
        self.still_since.take_if(|&mut (seen, _)| seen != ended);
        let limit = request.patience().max(STANDSTILL);
        let gives_up = self.still_since.get_or_insert((ended, now)).1.saturating_add(limit);
        if now < gives_up {
            request.wake_at(gives_up);
            return Poll::Pending;
        }
        let reason = format!(
            "`{}` is reserved by tasks of which none has ended in {limit:?}",
            self.gate.name
        );
        Poll::Ready(Entry::Refuse(Refusal::new(FailureKind::Budget, reason)))
    }
}

impl Waiter for Queued {
    fn poll(&mut self, request: &mut Request<'_>, cx: &mut Context<'_>) -> Poll<Entry> {
        // Cloned before the lock, and the old one dropped after it.
        let mut waker = Some(cx.waker().clone());
        let mut books = self.gate.books.lock();
        if let Some((_, known)) = books.queue.get_mut(&self.ticket) {
            core::mem::swap(known, &mut waker);
        }
        let granted = books.granted.remove(&self.ticket).map(|(_, pass)| Entry::Admit(pass));
        let answer = granted.or_else(|| books.refused.remove(&self.ticket).map(Entry::Refuse));
        let ended = books.attempts_ended;
        drop(books);
        answer.map_or_else(|| self.poll_standstill(ended, request), Poll::Ready)
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        let _waker = self.gate.update(|books| {
            if let Some((claim, _)) = books.granted.remove(&self.ticket) {
                books.account.withdraw(&claim);
            }
            books.refused.remove(&self.ticket);
            books.queue.remove(&self.ticket)
        });
    }
}
