//! A budget's arithmetic: what is spent, what is reserved, and who may start.

use alloc::collections::{BTreeMap, btree_map};

use super::Charge;

/// How many more attempts with no estimate may run at once for each one whose usage is known.
const WIDENING: u64 = 3;

/// One attempt's claim on the budget.
#[derive(Clone, Copy, Debug)]
pub(super) struct Claim {
    pub(super) holder: usize,
    /// `None` for an attempt with no estimate.
    pub(super) need: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ruling {
    Fits,
    /// Refunds could cover it.
    Waits,
    Exceeds {
        left: u64,
    },
}

/// What one task's running attempts have reserved.
#[derive(Debug, Default)]
struct Hold {
    attempts: u8,
    reserved: u64,
    guesses: u64,
    /// It awaits a run on this budget. That run's tasks are counted in place of its guesses.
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

#[derive(Debug, Default)]
pub(super) struct Account {
    pub(super) limit: u64,
    pub(super) spent: u64,
    /// The estimates of running attempts.
    reserved: u64,
    /// The part of `reserved` that enclosing tasks hold.
    enclosing: u64,
    /// Running attempts with no estimate. Each stands for the largest usage seen.
    guesses: u64,
    holds: BTreeMap<usize, Hold>,
    history: History,
}

impl Account {
    pub(super) fn new(limit: u64) -> Self {
        Self { limit, ..Self::default() }
    }

    pub(super) fn reserved(&self) -> u64 {
        self.reserved.saturating_add(self.guesses.saturating_mul(self.history.largest))
    }

    pub(super) fn is_untouched(&self) -> bool {
        self.spent == 0 && self.holds.is_empty() && self.history.owed == 0
    }

    /// Notes that these tasks await an inner run, and says whether any holds a reservation.
    pub(super) fn mark_enclosing(&mut self, ancestors: &[usize]) -> bool {
        let mut is_inner = false;
        for ancestor in ancestors {
            let Some(hold) = self.holds.get_mut(ancestor) else { continue };
            is_inner = true;
            if !core::mem::replace(&mut hold.encloses, true) {
                self.enclosing += hold.reserved;
                self.guesses -= hold.guesses;
            }
        }
        is_inner
    }

    /// An inner task waits for no enclosing task, its own or another's: two of those could each
    /// be waiting for the other's refund.
    pub(super) fn rule(&self, need: Option<u64>, is_inner: bool) -> Ruling {
        let unspent = self.limit.saturating_sub(self.spent);
        let free = unspent.saturating_sub(self.reserved());
        let left = unspent.saturating_sub(if is_inner { self.enclosing } else { 0 });
        let History { known, paid, total, largest, .. } = self.history;
        let (least, fits) = match need {
            Some(need) => (need, need <= free),
            None => {
                let is_narrow = self.guesses <= known.saturating_mul(WIDENING);
                // Alone, it may have all that is left, so one outlier does not end the run.
                let is_alone = self.guesses == 0 && free == left;
                ((total / paid.max(1)).max(1), is_alone || (is_narrow && largest.max(1) <= free))
            }
        };
        match fits {
            _ if least > left => Ruling::Exceeds { left },
            true => Ruling::Fits,
            false => Ruling::Waits,
        }
    }

    pub(super) fn reserve(&mut self, Claim { holder, need }: Claim) {
        let hold = self.holds.entry(holder).or_default();
        let (amount, guesses) = (need.unwrap_or(0), u64::from(need.is_none()));
        hold.attempts += 1;
        hold.reserved += amount;
        hold.guesses += guesses;
        self.reserved += amount;
        if hold.encloses {
            self.enclosing += amount;
        } else {
            self.guesses += guesses;
        }
    }

    pub(super) fn settle(&mut self, Claim { holder, need }: Claim, charge: Charge) {
        let btree_map::Entry::Occupied(mut entry) = self.holds.entry(holder) else { return };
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
        let used = match (charge, need) {
            (Charge::Nothing, _) => 0,
            (Charge::AtLeast(part), Some(need)) => part.max(need),
            (Charge::Exact(used), Some(_)) => used,
            (Charge::Exact(used) | Charge::AtLeast(used), None) if encloses => used,
            (Charge::Exact(used), None) => self.history.learn(used),
            (Charge::AtLeast(part), None) => self.history.guess(part),
        };
        self.spent = self.spent.saturating_add(used);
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
