//! A budget's arithmetic: what is spent, what is reserved, and what an attempt should reserve.

use core::ops::RangeInclusive;

use hashbrown::HashTable;

use super::Measure;
use super::measure::{Charge, unpriced};
use crate::gate::{Outcome, Pass, Refusal, Request};

/// How many more attempts with no estimate may run at once for each one whose usage is known.
const WIDENING: u64 = 3;

/// The pass of an attempt with no estimate. Any other pass is the amount reserved.
const GUESSED: u64 = u64::MAX;

/// One process's books for a budget, without the limit. With it, a gate that keeps a budget
/// elsewhere counts as [`Budget`](crate::Budget) does.
#[derive(Debug)]
pub struct Account {
    measure: Measure,
    spent: u64,
    /// The estimates of running attempts.
    reserved: u64,
    /// The part of `reserved` that enclosing tasks hold.
    enclosing: u64,
    /// Running attempts with no estimate. Each stands for the largest usage seen.
    guesses: u64,
    holds: HashTable<Hold>,
    history: History,
    has_seen_unpriced: bool,
}

/// One attempt's request, as an [`Account`] has read it.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    holder: usize,
    need: Option<u64>,
    is_inner: bool,
}

/// What one task's running attempts have reserved.
#[derive(Debug, Default)]
struct Hold {
    holder: usize,
    attempts: u32,
    reserved: u64,
    guesses: u64,
    /// It awaits a run on this budget. That run's tasks are counted in place of its guesses.
    encloses: bool,
}

/// Holders are addresses, so a multiplication spreads them well enough.
fn hash(holder: usize) -> u64 {
    (holder as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26)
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
    /// Whether the attempt has no estimate of what is counted.
    pub fn is_guess(&self) -> bool {
        self.need.is_none()
    }

    /// Whether it is awaited by a task that holds a reservation. It must then not wait for any
    /// of the [enclosing](Account::enclosing) amount: two enclosing tasks could each be waiting
    /// for the other's refund.
    pub fn is_inner(&self) -> bool {
        self.is_inner
    }

    pub(super) fn is_free(&self) -> bool {
        self.need == Some(0)
    }
}

impl Account {
    /// Books with nothing spent.
    pub fn new(measure: Measure) -> Self {
        let (holds, history) = Default::default();
        let (spent, reserved, enclosing, guesses) = (0, 0, 0, 0);
        Self {
            measure,
            spent,
            reserved,
            enclosing,
            guesses,
            holds,
            history,
            has_seen_unpriced: false,
        }
    }

    /// Whether this [holder](crate::gate::Request::holder) has a reservation.
    pub fn is_held_by(&self, holder: usize) -> bool {
        self.holds.find(hash(holder), |hold| hold.holder == holder).is_some()
    }

    /// What ended attempts were charged.
    pub fn spent(&self) -> u64 {
        self.spent
    }

    /// What running attempts have set aside.
    pub fn reserved(&self) -> u64 {
        self.reserved.saturating_add(self.guesses.saturating_mul(self.history.largest))
    }

    /// The part of [`reserved`](Self::reserved) held by tasks that await a run on this budget.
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
            && self.holds.is_empty()
            && self.history.owed == 0
            && !self.has_seen_unpriced
    }

    /// Reads a request, and notes which tasks enclose it.
    ///
    /// # Errors
    /// If cost is counted and the estimate has calls with no price.
    #[inline]
    pub fn claim(&mut self, request: &Request<'_>) -> Result<Claim, Refusal> {
        let need = self.measure.need(request.estimate())?.map(|need| need.min(GUESSED - 1));
        let mut is_inner = request.is_inside_holder();
        for &ancestor in request.ancestors() {
            is_inner |= self.enclose(ancestor);
        }
        Ok(Claim { holder: request.holder(), need, is_inner })
    }

    /// Counts what `holder` has reserved as [enclosing](Self::enclosing), and says whether it has a
    /// reservation. Call it when a task inside that holder waits at another budget.
    pub fn enclose(&mut self, holder: usize) -> bool {
        let found = self.holds.find_mut(hash(holder), |hold| hold.holder == holder);
        let Some(hold) = found else { return false };
        if !core::mem::replace(&mut hold.encloses, true) {
            self.enclosing += hold.reserved;
            self.guesses -= hold.guesses;
        }
        true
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
        let holder = claim.holder;
        let entry =
            self.holds.entry(hash(holder), |hold| hold.holder == holder, |it| hash(it.holder));
        let hold = entry.or_insert(Hold { holder, ..Hold::default() }).into_mut();
        let (amount, guesses) = (claim.need.unwrap_or(0), u64::from(claim.is_guess()));
        hold.attempts += 1;
        hold.reserved += amount;
        hold.guesses += guesses;
        self.reserved += amount;
        if hold.encloses {
            self.enclosing += amount;
        } else {
            self.guesses += guesses;
        }
        Pass(claim.need.unwrap_or(GUESSED))
    }

    /// Undoes [`reserve`](Self::reserve), for a pass that no task was given.
    pub fn withdraw(&mut self, claim: &Claim) {
        self.release(claim.holder, claim.need);
    }

    /// Replaces a reservation by what the attempt is charged, and returns that.
    #[inline]
    pub fn settle(&mut self, Pass(pass): Pass, outcome: &Outcome<'_>) -> u64 {
        let need = (pass != GUESSED).then_some(pass);
        let enclosed = self.release(outcome.holder(), need);
        let used = match (self.measure.charge(outcome), need) {
            (Charge::Nothing, _) => 0,
            (Charge::AtLeast(part), Some(need)) => part.max(need),
            (Charge::Exact(used), Some(_)) => used,
            (Charge::Exact(used) | Charge::AtLeast(used), None) if enclosed => used,
            (Charge::Exact(used), None) => self.history.learn(used),
            (Charge::AtLeast(part), None) => self.history.guess(part),
        };
        self.has_seen_unpriced |= self.measure.is_blind_to(outcome);
        self.add_spent(used);
        used
    }

    /// Returns whether the holder enclosed a run.
    fn release(&mut self, holder: usize, need: Option<u64>) -> bool {
        let found = self.holds.find_entry(hash(holder), |hold| hold.holder == holder);
        let Ok(mut entry) = found else { return false };
        let hold = entry.get_mut();
        let (amount, guesses) = (need.unwrap_or(0), u64::from(need.is_none()));
        hold.attempts -= 1;
        hold.reserved -= amount;
        hold.guesses -= guesses;
        self.reserved -= amount;
        let encloses = hold.encloses;
        if encloses {
            self.enclosing -= amount;
        } else {
            self.guesses -= guesses;
        }
        if hold.attempts == 0 {
            entry.remove();
        }
        encloses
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
