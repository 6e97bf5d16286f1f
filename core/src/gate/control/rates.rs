//! The rates that a service is known to keep: those that were set, and those in its headers.

use alloc::collections::BTreeMap;
use alloc::format;

use super::headroom::{Headroom, Reply};
use super::mean::Mean;
use super::meter::Meter;
use super::visit::{Caller, Stamp};
use crate::clock::{Nanos, nanos};
use crate::gate::{Ending, Outcome, Quota, Rate, Refusal};
use crate::{FailureKind, Usage};

/// Until some usage is known, a call with no estimate is charged this part of the token limit.
const FIRST_GUESS: u64 = 60;

#[derive(Default)]
pub(crate) struct Rates {
    requests: Option<Meter>,
    tokens: Option<Meter>,
    request_headroom: Option<Headroom>,
    token_headroom: Option<Headroom>,
    /// What running calls with no estimate were charged, by serial.
    guesses: BTreeMap<u64, u64>,
    tokens_per_call: Option<Mean>,
    /// The number of the latest call to start.
    serial: u64,
}

impl Rates {
    pub(crate) fn set(&mut self, rate: Rate, now: Nanos) {
        Meter::set(&mut self.requests, rate.request_limit(), rate.burst_span(), now);
        Meter::set(&mut self.tokens, rate.token_limit(), rate.burst_span(), now);
        if self.tokens.is_none() {
            self.guesses.clear();
        }
    }

    /// Whether any of them can hold a call back.
    pub(crate) fn apply(&self) -> bool {
        self.has_rate() || self.headrooms().next().is_some()
    }

    fn has_rate(&self) -> bool {
        self.requests.is_some() || self.tokens.is_some()
    }

    fn headrooms(&self) -> impl Iterator<Item = &Headroom> {
        self.request_headroom.iter().chain(&self.token_headroom)
    }

    pub(crate) fn is_idle(&self, now: Nanos) -> bool {
        self.requests.iter().chain(&self.tokens).all(|meter| meter.is_idle(now))
            && self.headrooms().all(|headroom| headroom.expires <= now)
    }

    /// Drops the headers that have nothing more to say.
    pub(crate) fn advance(&mut self, now: Nanos) {
        self.request_headroom.take_if(|headroom| headroom.expires <= now);
        self.token_headroom.take_if(|headroom| headroom.expires <= now);
    }

    /// Why `caller` could never start.
    pub(crate) fn refusal(&self, name: &str, caller: &Caller) -> Option<Refusal> {
        if !caller.is_timed {
            let reason = || format!("an untimed runner cannot keep the rate of `{name}`");
            return self.has_rate().then(|| Refusal::new(FailureKind::NoClock, reason()));
        }
        let sizes = caller.tokens.zip(self.tokens.as_ref().map(Meter::limit));
        if let Some((tokens, limit)) = sizes.filter(|(tokens, limit)| tokens > limit) {
            let reason = format!("the task expects {tokens} tokens, and `{name}` allows {limit}");
            return Some(Refusal::new(FailureKind::Refused, reason));
        }
        None
    }

    /// When `caller` could start at best, if running calls did all that they can for it.
    pub(crate) fn earliest(&self, caller: &Caller, in_use: usize) -> Nanos {
        let meters = [(&self.requests, 1), (&self.tokens, caller.tokens.unwrap_or(0))];
        let meters =
            meters.into_iter().flat_map(|(it, amount)| Some(it.as_ref()?.earliest(amount)));
        // Any reply may replace a reading, also that of a smaller call that starts meanwhile.
        let readings = self.headrooms().filter(|_| in_use == 0).map(|it| it.ready_at(1));
        meters.chain(readings).max().unwrap_or(0)
    }

    fn tokens_of(&self, caller: &Caller) -> u64 {
        let limit = self.tokens.as_ref().map(Meter::limit);
        caller.tokens.unwrap_or_else(|| match self.tokens_per_call {
            Some(mean) => (mean.0 as u64).min(limit.unwrap_or(u64::MAX)),
            None => limit.unwrap_or(0) / FIRST_GUESS,
        })
    }

    /// When `caller` may start, if nothing else happens before.
    pub(crate) fn ready_at(&mut self, caller: &Caller, now: Nanos) -> Nanos {
        let tokens = self.tokens_of(caller);
        let times = [
            self.requests.as_mut().map(|meter| meter.ready_at(now, 1)),
            self.tokens.as_mut().map(|meter| meter.ready_at(now, tokens)),
            self.request_headroom.as_ref().map(|headroom| headroom.ready_at(1)),
            self.token_headroom.as_ref().map(|headroom| headroom.ready_at(tokens.max(1))),
        ];
        times.into_iter().flatten().max().unwrap_or(0)
    }

    pub(crate) fn start(&mut self, caller: &Caller, now: Nanos, serial: u64) {
        self.serial = serial;
        let tokens = self.tokens_of(caller);
        self.requests.iter_mut().for_each(|meter| meter.start(now, serial, 1));
        if let Some(meter) = &mut self.tokens {
            meter.start(now, serial, tokens);
            if caller.tokens.is_none() {
                self.guesses.insert(serial, tokens);
            }
        }
        self.charge_headroom(1.0, tokens as f64);
    }

    fn charge_headroom(&mut self, requests: f64, tokens: f64) {
        self.request_headroom.iter_mut().for_each(|headroom| headroom.charge(requests));
        self.token_headroom.iter_mut().for_each(|headroom| headroom.charge(tokens));
    }

    pub(crate) fn leave(&mut self, stamp: Stamp, outcome: &Outcome<'_>, now: Nanos, in_use: usize) {
        if let Some(serial) = stamp.serial {
            self.correct(serial, outcome, now);
        }
        if outcome.ending() == Ending::Answered {
            let known = outcome.usage().or(outcome.estimate()).map_or(0, Usage::total_tokens);
            self.tokens_per_call.get_or_insert_default().add(known as f64);
        }
        if let Some(quota) = outcome.quota() {
            self.read_quota(quota, stamp, outcome, in_use);
        }
    }

    /// Replaces what a call was charged with what it used.
    fn correct(&mut self, serial: u64, outcome: &Outcome<'_>, now: Nanos) {
        let estimate = outcome.estimate().map(Usage::total_tokens);
        let charged = self.guesses.remove(&serial).or(estimate).unwrap_or(0);
        self.requests.iter_mut().for_each(|meter| meter.settle(serial, 1));
        self.tokens.iter_mut().for_each(|meter| meter.settle(serial, charged));
        let has_run = outcome.ending() != Ending::NotStarted;
        if !has_run {
            self.requests.iter_mut().for_each(|meter| meter.refund(now, serial, 1, false));
            self.charge_headroom(-1.0, -(charged as f64));
        }
        let used = match (outcome.usage(), outcome.ending()) {
            (Some(usage), _) => usage.total_tokens(),
            (None, Ending::Answered) => estimate.unwrap_or(0),
            (None, _) => charged,
        };
        match &mut self.tokens {
            Some(meter) if used > charged => meter.charge(now, self.serial, used - charged),
            Some(meter) if used < charged => meter.refund(now, serial, charged - used, has_run),
            _ => {}
        }
    }

    fn read_quota(&mut self, quota: &Quota, stamp: Stamp, outcome: &Outcome<'_>, in_use: usize) {
        let (serial, started, ended) = (stamp.serial, outcome.started, outcome.ended);
        let reply = Reply { serial, started, ended, patience: nanos(outcome.patience()) };
        // The calm path counts nothing, so any call in flight may have started later.
        let later_calls = serial.map_or(in_use as f64, |serial| (self.serial - serial) as f64);
        let later_tokens = later_calls * self.tokens_per_call.unwrap_or_default().0;
        for (slot, allowance, unseen) in [
            (&mut self.request_headroom, &quota.requests, later_calls),
            (&mut self.token_headroom, &quota.tokens, later_tokens),
        ] {
            if slot.as_ref().is_none_or(|known| known.serial <= serial) {
                *slot = Headroom::read(allowance, reply, unseen).or(slot.take());
            }
        }
    }
}
