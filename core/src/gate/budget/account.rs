//! A budget's arithmetic: what is spent, what is reserved, and what an attempt should reserve.

use alloc::collections::btree_map::{BTreeMap, Entry};
use core::ops::RangeInclusive;

use slab::Slab;

use super::Measure;
use super::draw::Earmarks;
use super::measure::{Charge, unpriced};
use crate::gate::forecast::{Forecast, Kind};
use crate::gate::{Outcome, Pass, Refusal, Request};

/// An attempt with no estimate reserves this many times the most that one of its kind has used.
/// So such attempts run together only while the budget is far from its end.
const MARGIN: u64 = 100;

/// How many more of them may run at once for each one whose usage is known.
const WIDENING: u64 = 3;

/// One process's account of a budget, without the limit. With it, a gate that keeps a budget
/// elsewhere counts as [`Budget`](crate::Budget) does.
#[derive(Debug)]
pub struct Account {
    pub(super) measure: Measure,
    pub(super) earmarks: Earmarks,
    spent: u64,
    /// What running attempts have set aside. A guess that runs alone may take it past the limit.
    reserved: u128,
    /// The part of `reserved` that is held by tasks which await an inner run.
    enclosing: u128,
    /// How many guesses are running in each group.
    guesses: BTreeMap<Group, u64>,
    /// Guesses that were cut short with nothing to charge them by. The next known usage serves.
    owed: u64,
    /// A pass is an index into this.
    reservations: Slab<Reservation>,
    forecast: Forecast,
    has_seen_unpriced: bool,
}

/// One attempt's request, to a budget.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    need: Need,
    /// The number of the earmark that it draws on.
    pub(super) holder: Option<u64>,
    /// What is to be left in the earmark.
    pub(super) keep: u64,
}

#[derive(Clone, Copy, Debug)]
enum Need {
    /// The task's estimate or bound.
    Stated(u64),
    /// It has neither, so what others of its kind have used has to serve.
    Guessed(Kind),
}

/// Guesses that count against the same [room](Account::room_for).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Of(Kind),
    /// All kinds that have not shown what they use, so that only one such attempt runs at a time.
    Unknown,
}

#[derive(Debug)]
struct Reservation {
    need: Need,
    amount: u64,
    /// Where in `guesses` it is counted, if it is.
    group: Option<Group>,
    /// Its attempt awaits an inner run. If it is a guess, that run's tasks are counted in its place.
    encloses: bool,
}

impl Claim {
    /// Reads a request to a budget that counts `measure`.
    ///
    /// # Errors
    /// If cost is counted and the estimate has calls with no price.
    #[inline]
    pub fn new(measure: Measure, request: &Request<'_>) -> Result<Self, Refusal> {
        let need = match measure.need(request.estimate())? {
            Some(need) => Need::Stated(need),
            None => Need::Guessed(Kind::of(request.label)),
        };
        Ok(match request.earmark {
            Some((earmark, keep)) => {
                Self { need, holder: Some(earmark.holder()), keep: measure.to_keep(keep) }
            }
            None => Self { need, holder: None, keep: 0 },
        })
    }

    /// Whether the attempt has no estimate of what is counted.
    pub fn is_guess(&self) -> bool {
        self.stated().is_none()
    }

    /// The least that must be free for the attempt ever to start.
    pub fn least(&self) -> u64 {
        self.stated().unwrap_or(1)
    }

    fn stated(&self) -> Option<u64> {
        if let Need::Stated(need) = self.need { Some(need) } else { None }
    }
}

impl Account {
    /// An account with nothing spent.
    pub fn new(measure: Measure) -> Self {
        Self {
            measure,
            earmarks: Earmarks::default(),
            spent: 0,
            reserved: 0,
            enclosing: 0,
            guesses: BTreeMap::new(),
            owed: 0,
            reservations: Slab::new(),
            forecast: Forecast::default(),
            has_seen_unpriced: false,
        }
    }

    /// What ended attempts were charged.
    pub fn spent(&self) -> u64 {
        self.spent
    }

    /// What running attempts have set aside.
    pub fn reserved(&self) -> u64 {
        self.reserved.try_into().unwrap_or(u64::MAX)
    }

    /// The part of [`reserved`](Self::reserved) held by tasks that await an inner run.
    pub fn enclosing(&self) -> u64 {
        self.enclosing.try_into().unwrap_or(u64::MAX)
    }

    /// What the attempt is charged if nobody learns what it used. For a [guess](Claim::is_guess) that
    /// is the most that its kind has used, which is far less than it reserves.
    pub fn bound(&self, claim: &Claim) -> u64 {
        self.bound_of(claim.need)
    }

    /// The [bounds](Self::bound) of all running attempts.
    pub fn bounds(&self) -> u64 {
        let bounds = self.reservations.iter().map(|(_, it)| self.bound_of(it.need).min(it.amount));
        bounds.fold(0, u64::saturating_add)
    }

    fn bound_of(&self, need: Need) -> u64 {
        match need {
            Need::Stated(need) => need,
            Need::Guessed(kind) => self.most(kind),
        }
    }

    /// How many more attempts like this one may run at once. [Guesses](Claim::is_guess) start with
    /// one, and widen as their usage becomes known.
    #[inline]
    pub fn room_for(&self, claim: &Claim) -> u64 {
        let Need::Guessed(kind) = claim.need else { return u64::MAX };
        let running = self.guesses.get(&self.group(kind)).copied().unwrap_or(0);
        self.forecast.known(kind).saturating_mul(WIDENING).saturating_add(1).saturating_sub(running)
    }

    fn group(&self, kind: Kind) -> Group {
        if self.forecast.known(kind) > 0 { Group::Of(kind) } else { Group::Unknown }
    }

    pub(super) fn add_spent(&mut self, amount: u64) {
        self.spent = self.spent.saturating_add(amount);
    }

    pub(super) fn is_untouched(&self) -> bool {
        self.spent == 0 && self.reservations.is_empty() && self.owed == 0 && !self.has_seen_unpriced
    }

    /// Notes that the attempt with this pass awaits an inner run, and gives what it keeps from
    /// others. A guess keeps nothing from then on, since the inner tasks make the calls.
    pub fn enclose(&mut self, Pass(pass): &Pass) -> u64 {
        let Some(reservation) = self.reservations.get_mut(*pass as usize) else { return 0 };
        if let Need::Guessed(_) = reservation.need {
            self.reserved -= u128::from(core::mem::take(&mut reservation.amount));
            leave_group(&mut self.guesses, reservation.group.take());
        }
        if !core::mem::replace(&mut reservation.encloses, true) {
            self.enclosing += u128::from(reservation.amount);
        }
        reservation.amount
    }

    /// From the least that must be left for the attempt to start, to what it would reserve. With
    /// less than that left it starts only alone, so that one outlier does not end a run.
    ///
    /// # Errors
    /// If it is a guess, and earlier attempts have shown that their cost cannot be counted.
    #[inline]
    pub fn demand(&self, claim: &Claim) -> Result<RangeInclusive<u64>, Refusal> {
        match claim.need {
            Need::Stated(need) => Ok(need..=need),
            Need::Guessed(_) if self.has_seen_unpriced => Err(unpriced()),
            Need::Guessed(kind) => {
                let mean = self.measure.of(&self.forecast.mean(kind));
                Ok(mean.max(1)..=self.guess(kind).max(1))
            }
        }
    }

    fn most(&self, kind: Kind) -> u64 {
        self.measure.of(&self.forecast.most(kind))
    }

    fn guess(&self, kind: Kind) -> u64 {
        self.most(kind).saturating_mul(MARGIN)
    }

    /// The refusal of `claim` by the budget `name`, which has `left`.
    pub fn refusal(&self, name: &str, claim: &Claim, left: u64) -> Refusal {
        self.measure.refusal(name, claim.stated(), left)
    }

    /// Sets the claim's amount aside, and [draws](Self::draw) on its earmark.
    #[inline]
    pub fn reserve(&mut self, claim: &Claim) -> Pass {
        let (amount, group) = match claim.need {
            Need::Stated(amount) => (amount, None),
            Need::Guessed(kind) => (self.guess(kind), Some(self.group(kind))),
        };
        self.reserved += u128::from(amount);
        if let Some(group) = group {
            *self.guesses.entry(group).or_default() += 1;
        }
        let reservation = Reservation { need: claim.need, amount, group, encloses: false };
        let pass = Pass(self.reservations.insert(reservation) as u64);
        if let Some(holder) = claim.holder {
            self.earmarks.apply(holder, &pass, self.draw(claim));
        }
        pass
    }

    /// Undoes [`reserve`](Self::reserve), for a pass that no task was given.
    pub fn withdraw(&mut self, pass: Pass) {
        self.earmarks.refund(pass.0, 0);
        self.release(pass);
    }

    /// Replaces a reservation by what the attempt is charged, and returns that. The part that the
    /// attempt did not report shows in [reports](crate::report::Tally::assumed).
    #[inline]
    pub fn settle(&mut self, pass: Pass, outcome: &Outcome<'_>) -> u64 {
        let number = pass.0;
        let Some(Reservation { need, encloses, .. }) = self.release(pass) else { return 0 };
        let is_guess = matches!(need, Need::Guessed(_));
        let (reported, charged) = match self.measure.charge(outcome) {
            Charge::Exact(used) if is_guess && used > 0 && !encloses => {
                (used, used.saturating_mul(1 + core::mem::take(&mut self.owed)))
            }
            Charge::Exact(used) => (used, used),
            Charge::Unknown(part) if is_guess && encloses => (part, part),
            Charge::Unknown(part) => (part, self.assume(need, part, outcome)),
        };
        if charged > reported {
            self.measure.note_assumed(charged - reported, outcome);
        }
        // A call budget has nothing to learn, and an enclosing guess has not shown its whole use.
        if self.measure != Measure::Calls && !(is_guess && encloses) {
            self.forecast.learn(outcome);
        }
        self.has_seen_unpriced |= self.measure.is_blind_to(outcome);
        self.add_spent(charged);
        self.earmarks.refund(number, charged);
        charged
    }

    /// What to charge an attempt that has reported only `part` of what it may have used.
    #[cold]
    fn assume(&mut self, need: Need, part: u64, outcome: &Outcome<'_>) -> u64 {
        let bound = self.bound_of(need);
        // A call that timed out may have been a long one. One that lost its connection is no more
        // likely to have been than any other.
        let recent = self.measure.of(&self.forecast.most_recently(Kind::of(outcome.label)));
        let charge =
            if outcome.has_lost_connection && recent > 0 { recent.min(bound) } else { bound };
        if let Need::Guessed(kind) = need {
            self.owed += u64::from(self.forecast.known(kind) == 0 && part == 0);
        }
        charge.max(part)
    }

    #[inline(always)]
    fn release(&mut self, Pass(pass): Pass) -> Option<Reservation> {
        let reservation = self.reservations.try_remove(pass as usize)?;
        self.reserved -= u128::from(reservation.amount);
        leave_group(&mut self.guesses, reservation.group);
        if reservation.encloses {
            self.enclosing -= u128::from(reservation.amount);
        }
        Some(reservation)
    }
}

#[inline]
fn leave_group(guesses: &mut BTreeMap<Group, u64>, group: Option<Group>) {
    if let Some(Entry::Occupied(mut running)) = group.map(|group| guesses.entry(group)) {
        *running.get_mut() -= 1;
        if *running.get() == 0 {
            running.remove();
        }
    }
}
