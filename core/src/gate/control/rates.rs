//! The rates that a service is known to keep: those that were set, and those in its headers.

use alloc::collections::BTreeMap;
use alloc::{format, vec::Vec};

use super::headroom::{Headroom, Reply};
use super::meter::Meter;
use super::visit::{Caller, Stamp};
use crate::clock::{Nanos, nanos};
use crate::gate::{
    Allowance, CallSize, Ending, Outcome, Quota, Rate, Refusal, TokenCounter, Tokens,
};
use crate::{FailureKind, Usage};

/// What a limit counts.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Requests,
    Tokens(Tokens),
}

impl Unit {
    fn of(self, call: &Usage) -> u64 {
        match self {
            Self::Requests => 1,
            Self::Tokens(counted) => counted.of(call),
        }
    }
}

/// A quota's limits, by what they count. Providers differ in whether cached input counts towards
/// the total. Leaving it out may cost a refusal, while counting it could cost most of the rate.
fn allowances(quota: &Quota) -> [(Unit, &Allowance); 4] {
    [
        (Unit::Requests, &quota.requests),
        (Unit::Tokens(Tokens::UncachedTotal), &quota.tokens),
        (Unit::Tokens(Tokens::UncachedInput), &quota.input_tokens),
        (Unit::Tokens(Tokens::Output), &quota.output_tokens),
    ]
}

pub(crate) struct Rates {
    rate: Rate,
    /// One for each limit of `rate`.
    meters: Vec<(Unit, Meter)>,
    headrooms: Vec<(Unit, Headroom)>,
    counter: TokenCounter,
    /// What running calls were charged under a limit on tokens, by serial.
    charges: BTreeMap<u64, Usage>,
    /// The number of the latest call to start.
    serial: u64,
}

impl Default for Rates {
    fn default() -> Self {
        let (meters, headrooms, counter, charges) = Default::default();
        Self { rate: Rate::UNLIMITED, meters, headrooms, counter, charges, serial: 0 }
    }
}

impl Rates {
    /// What a limit has counted carries over to a new one that counts the same.
    pub(crate) fn set(&mut self, rate: Rate, now: Nanos) {
        let requests = rate.request_limit().map(|(count, period)| (Unit::Requests, count, period));
        let tokens =
            rate.token_limits().map(|(it, count, period)| (Unit::Tokens(it), count, period));
        let mut before = core::mem::take(&mut self.meters);
        for (unit, count, period) in requests.into_iter().chain(tokens) {
            let mut meter = Meter::new(count, nanos(period), nanos(rate.burst_span()));
            if let Some(position) = before.iter().position(|(old, _)| *old == unit) {
                meter.take_over(before.swap_remove(position).1, now);
            }
            self.meters.push((unit, meter));
        }
        self.rate = rate;
    }

    /// Whether any of them can hold a call back.
    pub(crate) fn apply(&self) -> bool {
        !self.meters.is_empty() || !self.headrooms.is_empty()
    }

    fn counts_tokens(&self) -> bool {
        let mut units =
            self.meters.iter().map(|it| it.0).chain(self.headrooms.iter().map(|it| it.0));
        units.any(|unit| unit != Unit::Requests)
    }

    pub(crate) fn is_idle(&self, now: Nanos) -> bool {
        self.meters.iter().all(|(_, meter)| meter.is_idle(now))
            && self.headrooms.iter().all(|(_, headroom)| headroom.expires <= now)
    }

    /// Drops the headers that have nothing more to say.
    pub(crate) fn advance(&mut self, now: Nanos) {
        self.headrooms.retain(|(_, headroom)| headroom.expires > now);
    }

    /// Why `caller` could never start.
    pub(crate) fn refusal(&self, name: &str, caller: &Caller) -> Option<Refusal> {
        if self.meters.is_empty() {
            return None;
        }
        if !caller.is_timed {
            let reason = format!("an untimed runner cannot keep the rate of `{name}`");
            return Some(Refusal::new(FailureKind::NoClock, reason));
        }
        TokenCounter::check(&self.rate, &caller.size, name).err()
    }

    /// When `caller` could start at best, if running calls did all that they can for it.
    pub(crate) fn earliest(&self, caller: &Caller, in_use: usize) -> Nanos {
        // Only the caller's own estimate is certain.
        let least = caller.size.estimate().unwrap_or(&Usage::ZERO);
        let meters = self.meters.iter().map(|(unit, meter)| meter.earliest(unit.of(least)));
        // Any reply may replace a reading, also that of a smaller call that starts meanwhile.
        let readings = self.headrooms.iter().filter(|_| in_use == 0).map(|(_, it)| it.ready_at(1));
        meters.chain(readings).max().unwrap_or(0)
    }

    fn charge_for(&self, call: &CallSize) -> Option<Usage> {
        self.counts_tokens().then(|| self.counter.charge(&self.rate, call))
    }

    /// When `caller` may start, if nothing else happens before.
    pub(crate) fn ready_at(&mut self, caller: &Caller, now: Nanos) -> Nanos {
        let charge = &self.charge_for(&caller.size).unwrap_or_default();
        let meters = self.meters.iter_mut().map(|(unit, it)| it.ready_at(now, unit.of(charge)));
        let readings = self.headrooms.iter().map(|(unit, it)| it.ready_at(unit.of(charge).max(1)));
        meters.chain(readings).max().unwrap_or(0)
    }

    pub(crate) fn start(&mut self, caller: &Caller, now: Nanos, serial: u64) {
        self.serial = serial;
        let charge = self.charge_for(&caller.size);
        self.charges.extend(charge.map(|charge| (serial, charge)));
        let charge = &charge.unwrap_or_default();
        for (unit, meter) in &mut self.meters {
            meter.start(now, serial, unit.of(charge));
        }
        for (unit, headroom) in &mut self.headrooms {
            headroom.charge(unit.of(charge) as f64);
        }
    }

    pub(crate) fn leave(&mut self, stamp: Stamp, outcome: &Outcome<'_>, now: Nanos, in_use: usize) {
        if let Some(serial) = stamp.serial {
            self.correct(serial, outcome, now);
        }
        self.counter.learn(outcome);
        if let Some(quota) = outcome.quota() {
            self.read_quota(quota, stamp, outcome, in_use);
        }
    }

    /// Replaces what a call was charged with what it used.
    fn correct(&mut self, serial: u64, outcome: &Outcome<'_>, now: Nanos) {
        let charged = &self.charges.remove(&serial).unwrap_or_default();
        if outcome.ending() == Ending::NotStarted {
            for (unit, meter) in &mut self.meters {
                meter.withdraw(now, serial, unit.of(charged));
            }
            for (unit, headroom) in &mut self.headrooms {
                headroom.charge(-(unit.of(charged) as f64));
            }
            return;
        }
        let used = &self.counter.used(&self.rate, charged, outcome);
        for (unit, meter) in &mut self.meters {
            meter.correct(now, serial, unit.of(charged), unit.of(used));
        }
    }

    fn read_quota(&mut self, quota: &Quota, stamp: Stamp, outcome: &Outcome<'_>, in_use: usize) {
        let (serial, started, ended) = (stamp.serial, outcome.started, outcome.ended);
        let reply = Reply { serial, started, ended, patience: nanos(outcome.patience()) };
        // The fast path counts nothing, so any call in flight may have started later.
        let later_calls = serial.map_or(in_use as u64, |serial| self.serial.saturating_sub(serial));
        let typical = &self.counter.typical(outcome);
        for (unit, allowance) in allowances(quota) {
            let unseen = later_calls as f64 * unit.of(typical) as f64;
            let Some(mut reading) = Headroom::read(allowance, reply, unseen) else { continue };
            match self.headrooms.iter_mut().find(|(known, _)| *known == unit) {
                Some((_, known)) if known.serial <= serial => {
                    reading.follow(known);
                    *known = reading;
                }
                Some(_) => {}
                None => self.headrooms.push((unit, reading)),
            }
        }
    }
}
