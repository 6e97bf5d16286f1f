//! A budget as a `Gate`.

use core::time::Duration;

use super::{Account, Claim, Measure};
use crate::Name;
use crate::clock::Nanos;
use crate::gate::local::{LocalGate, call_and_wake};
use crate::gate::waitlist::{Limit, Promised, Room, Waitlist};
use crate::gate::{
    Capacity, Description, Entry, Gate, GateHandle, Outcome, Pass, Refusal, Request,
};
use crate::sync::{Arc, Mutex};

/// An account with its limit.
pub(super) struct Funds {
    pub(super) account: Account,
    limit: u64,
}

impl Funds {
    #[inline]
    fn unspent(&self) -> u64 {
        self.limit.saturating_sub(self.account.spent())
    }

    /// What is unspent, less the reservations of tasks that wait for an inner run.
    fn within_reach(&self) -> u64 {
        self.unspent().saturating_sub(self.account.enclosing())
    }
}

impl Limit for Funds {
    type Claim = Claim;

    /// A guess that is more than is within reach takes all of that, and so runs alone.
    #[inline]
    fn amount(&self, claim: &Claim) -> u64 {
        let most = self.account.demand(claim).map_or(0, |demand| *demand.end());
        if claim.is_guess() { most.min(self.within_reach()).max(1) } else { most }
    }

    fn least(&self, claim: &Claim) -> u64 {
        claim.least()
    }

    #[inline]
    fn refusal(&self, claim: &Claim, gate: &str, _now: Nanos) -> Option<Refusal> {
        match self.account.demand(claim) {
            Ok(demand) if *demand.start() <= self.unspent() => None,
            Ok(_) => Some(self.account.refusal(gate, claim, self.unspent())),
            Err(refusal) => Some(refusal),
        }
    }

    #[inline]
    fn room(&mut self, claim: &Claim, promised: Promised, _now: Nanos) -> Room {
        let free = self.unspent().saturating_sub(self.account.reserved());
        let amount = self.amount(claim);
        let fits = amount == 0 || promised.amount + u128::from(amount) <= u128::from(free);
        if fits && self.account.room_for(claim) > promised.waiters { Room::Now } else { Room::Full }
    }

    fn is_out_of_reach(&self, claim: &Claim) -> bool {
        self.amount(claim) > self.within_reach()
    }

    #[inline]
    fn admit(&mut self, claim: &Claim, _now: Nanos) -> Pass {
        self.account.reserve(claim)
    }
}

/// Clones of a budget share their funds, but each has its own name and parent.
#[derive(Clone)]
pub(super) struct BudgetGate {
    pub(super) name: Name,
    pub(super) parent: Option<GateHandle>,
    pub(super) shared: Arc<Shared>,
}

pub(super) struct Shared {
    pub(super) limit: u64,
    pub(super) waitlist: Mutex<Waitlist<Funds>>,
    measure: Measure,
    capacity: Capacity,
}

impl BudgetGate {
    pub(super) fn new(name: &'static str, measure: Measure, limit: u64) -> Self {
        let waitlist = Mutex::new(Waitlist::new(Funds { account: Account::new(measure), limit }));
        let shared = Shared { limit, waitlist, measure, capacity: Capacity::new(limit) };
        Self { name: name.into(), parent: None, shared: Arc::new(shared) }
    }
}

impl LocalGate for BudgetGate {
    type Limit = Funds;

    fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    fn update<R>(&self, change: impl FnOnce(&mut Waitlist<Funds>) -> R) -> R {
        let mut waitlist = self.shared.waitlist.lock();
        let result = change(&mut waitlist);
        if !waitlist.is_empty() || waitlist.has_wakers() {
            let unspent = waitlist.limit.unspent();
            call_and_wake(waitlist, |waitlist| waitlist, |_| ());
            self.shared.capacity.lower_total(unspent);
        }
        result
    }
}

impl Gate for BudgetGate {
    fn name(&self) -> &str {
        &self.name
    }

    fn enter(&self, request: &mut Request<'_>) -> Entry {
        match Claim::new(self.shared.measure, request) {
            Ok(claim) => self.arrive(claim, claim.least(), request),
            Err(refusal) => Entry::Refuse(refusal),
        }
    }

    fn leave(&self, pass: Pass, outcome: &Outcome<'_>) {
        self.update(|waitlist| waitlist.limit.account.settle(pass, outcome));
    }

    fn describe(&self) -> Description {
        let gate = self.clone();
        let enclose =
            move |pass: &Pass| gate.update(|waitlist| waitlist.limit.account.enclose(pass));
        let description = Description::new().reservations(&self.shared.capacity, enclose);
        Description { parent: self.parent.clone(), ..description }
    }

    fn is_idle(&self, _now: Duration) -> bool {
        // One `Budget`, its handle and that handle's description. Any more are waiters, or the
        // budget under another name.
        Arc::strong_count(&self.shared) <= 3
            && self.shared.waitlist.lock().limit.account.is_untouched()
    }
}
