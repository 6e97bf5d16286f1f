//! A budget's arithmetic: what is spent, what is reserved, and what an attempt should reserve.

use core::ops::RangeInclusive;

use slab::Slab;

use super::Measure;
use super::measure::{Charge, unpriced};
use crate::gate::{Outcome, Pass, Refusal, Request};

/// How many more attempts with no estimate may run at once for each one whose usage is known.
const WIDENING: u64 = 3;

/// One process's account of a budget, without the limit. With it, a gate that keeps a budget
/// elsewhere counts as [`Budget`](crate::Budget) does.
#[derive(Debug)]
pub struct Account {
    measure: Measure,
    spent: u64,
    /// The estimates of running attempts.
    reserved: u64,
    /// The part of `reserved` that is held by tasks which await an inner run.
    enclosing: u64,
    /// Running attempts with no estimate. Each stands for the largest usage seen.
    guesses: u64,
    /// A pass is an index into this.
    reservations: Slab<Reservation>,
    history: History,
    has_seen_unpriced: bool,
}

/// One attempt's request, to a budget.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    /// Absent for a guess.
    need: Option<u64>,
}

#[derive(Debug)]
struct Reservation {
    need: Option<u64>,
    /// Its attempt awaits an inner run. If it is a guess, that run's tasks are counted in its place.
    encloses: bool,
}

/// What attempts with no estimate have turned out to use.
#[derive(Debug, Default)]
struct History {
    known: u64,
    /// Those of `known` that used anything.
    paid: u64,
    total: u64,
    largest: u64,
    /// Attempts that were cut short before there was any usage to charge them by.
    owed: u64,
}

impl Claim {
    /// Reads a request to a budget that counts `measure`.
    ///
    /// # Errors
    /// If cost is counted and the estimate has calls with no price.
    #[inline]
    pub fn new(measure: Measure, request: &Request<'_>) -> Result<Self, Refusal> {
        Ok(Self { need: measure.need(request.estimate())? })
    }

    /// Whether the attempt has no estimate of what is counted.
    pub fn is_guess(&self) -> bool {
        self.need.is_none()
    }

    /// The least that must be free for the attempt ever to start.
    pub fn least(&self) -> u64 {
        self.need.unwrap_or(1)
    }
}

impl Account {
    /// An account with nothing spent.
    pub fn new(measure: Measure) -> Self {
        let (reservations, history) = Default::default();
        let (spent, reserved, enclosing, guesses) = (0, 0, 0, 0);
        Self {
            measure,
            spent,
            reserved,
            enclosing,
            guesses,
            reservations,
            history,
            has_seen_unpriced: false,
        }
    }

    /// What ended attempts were charged.
    pub fn spent(&self) -> u64 {
        self.spent
    }

    /// What running attempts have set aside.
    pub fn reserved(&self) -> u64 {
        self.reserved.saturating_add(self.guesses.saturating_mul(self.history.largest))
    }

    /// The part of [`reserved`](Self::reserved) held by tasks that await an inner run.
    pub fn enclosing(&self) -> u64 {
        self.enclosing
    }

    /// How many more [guesses](Claim::is_guess) may run at once.
    pub fn room_for_guesses(&self) -> u64 {
        self.history.known.saturating_mul(WIDENING).saturating_add(1).saturating_sub(self.guesses)
    }

    pub(super) fn add_spent(&mut self, amount: u64) {
        self.spent = self.spent.saturating_add(amount);
    }

    pub(super) fn is_untouched(&self) -> bool {
        self.spent == 0
            && self.reservations.is_empty()
            && self.history.owed == 0
            && !self.has_seen_unpriced
    }

    /// Notes that the attempt with this pass awaits an inner run, and gives what it keeps from
    /// others. A guess keeps nothing from then on, since the inner tasks make the calls.
    pub fn enclose(&mut self, Pass(pass): &Pass) -> u64 {
        let Some(reservation) = self.reservations.get_mut(*pass as usize) else { return 0 };
        if !core::mem::replace(&mut reservation.encloses, true) {
            self.enclosing += reservation.need.unwrap_or(0);
            self.guesses -= u64::from(reservation.need.is_none());
        }
        reservation.need.unwrap_or(0)
    }

    /// From the least that must be left for the attempt to start, to what it would reserve. With
    /// less than that left it starts only alone, so that one outlier does not end a run.
    ///
    /// # Errors
    /// If it is a guess, and earlier attempts have shown that their cost cannot be counted.
    #[inline]
    pub fn demand(&self, claim: &Claim) -> Result<RangeInclusive<u64>, Refusal> {
        let History { paid, total, largest, .. } = self.history;
        match claim.need {
            Some(need) => Ok(need..=need),
            None if self.has_seen_unpriced => Err(unpriced()),
            None => Ok((total / paid.max(1)).max(1)..=largest.max(1)),
        }
    }

    /// The refusal of `claim` by the budget `name`, which has `left`.
    pub fn refusal(&self, name: &str, claim: &Claim, left: u64) -> Refusal {
        self.measure.refusal(name, claim.need, left)
    }

    /// Sets the claim's amount aside. All that is reserved must fit a `u64`.
    #[inline]
    pub fn reserve(&mut self, claim: &Claim) -> Pass {
        self.reserved += claim.need.unwrap_or(0);
        self.guesses += u64::from(claim.is_guess());
        Pass(self.reservations.insert(Reservation { need: claim.need, encloses: false }) as u64)
    }

    /// Undoes [`reserve`](Self::reserve), for a pass that no task was given.
    pub fn withdraw(&mut self, pass: Pass) {
        self.release(pass);
    }

    /// Replaces a reservation by what the attempt is charged, and returns that.
    #[inline]
    pub fn settle(&mut self, pass: Pass, outcome: &Outcome<'_>) -> u64 {
        let Some(Reservation { need, encloses }) = self.release(pass) else { return 0 };
        let used = match (self.measure.charge(outcome), need) {
            (Charge::Nothing, _) => 0,
            (Charge::AtLeast(part), Some(need)) => part.max(need),
            (Charge::Exact(used), Some(_)) => used,
            (Charge::Exact(used) | Charge::AtLeast(used), None) if encloses => used,
            (Charge::Exact(used), None) => self.history.learn(used),
            (Charge::AtLeast(part), None) => self.history.guess(part),
        };
        self.has_seen_unpriced |= self.measure.is_blind_to(outcome);
        self.add_spent(used);
        used
    }

    #[inline]
    fn release(&mut self, Pass(pass): Pass) -> Option<Reservation> {
        let reservation = self.reservations.try_remove(pass as usize)?;
        let amount = reservation.need.unwrap_or(0);
        self.reserved -= amount;
        if reservation.encloses {
            self.enclosing -= amount;
        } else {
            self.guesses -= u64::from(reservation.need.is_none());
        }
        Some(reservation)
    }
}

impl History {
    /// Records one attempt's usage, and gives what to charge for it and for those still owed.
    fn learn(&mut self, used: u64) -> u64 {
        self.known += 1;
        if used == 0 {
            return 0;
        }
        self.paid += 1;
        self.total = self.total.saturating_add(used);
        self.largest = self.largest.max(used);
        used.saturating_mul(1 + core::mem::take(&mut self.owed))
    }

    fn guess(&mut self, part: u64) -> u64 {
        let guess = self.largest.max(part);
        self.owed += u64::from(guess == 0);
        guess
    }
}
