//! Every limit that depends on the time, asked and charged as one.

use super::rates::Rates;
use super::throttle::Throttle;
use super::visit::{Caller, Stamp};
use super::window::{Start, Window};
use crate::clock::{NEVER, Nanos, nanos};
use crate::gate::{Ending, Outcome, Pass, Rate, Refusal};

#[derive(Default)]
pub(crate) struct Limits {
    pub(crate) throttle: Option<Throttle>,
    pub(crate) window: Window,
    rates: Rates,
    /// The number of the latest call that these limits counted.
    serial: u64,
}

impl Limits {
    pub(crate) fn set_rate(&mut self, rate: Rate, now: Nanos) {
        self.rates.set(rate, now);
    }

    /// Whether anything but permits can hold a call back.
    pub(crate) fn apply(&self) -> bool {
        self.limit_starts() || self.throttle.is_some() || self.window.applies()
    }

    pub(crate) fn limit_starts(&self) -> bool {
        self.rates.apply()
    }

    pub(crate) fn is_idle(&self, now: Nanos) -> bool {
        self.rates.is_idle(now)
            && self.throttle.as_ref().is_none_or(|throttle| throttle.is_over(now))
            && self.window.is_idle(now)
    }

    /// Ends a pause that is over, and drops what the service said or showed too long ago.
    pub(crate) fn advance(&mut self, now: Nanos) {
        self.throttle.take_if(|throttle| throttle.is_over(now));
        self.throttle.iter_mut().for_each(|throttle| throttle.advance(now, self.serial + 1));
        self.rates.advance(now);
        self.window.advance(now);
    }

    /// Why `caller` should not wait at all.
    pub(crate) fn refusal(&self, name: &str, caller: &Caller, now: Nanos) -> Option<Refusal> {
        let refusal = self.rates.refusal(name, caller);
        if refusal.is_some() || !caller.is_timed {
            return refusal;
        }
        Some(self.throttle.as_ref()?.objection(caller, now)?.explain(name, caller))
    }

    /// Whether `caller` cannot start before its deadline, even if it were next and running calls
    /// did all that they can for it. A pace that is learned may change, and does not count.
    pub(crate) fn is_too_late(&self, caller: &Caller, now: Nanos, in_use: usize) -> bool {
        if caller.deadline == NEVER {
            return false;
        }
        let pause = self.throttle.as_ref().map(Throttle::paused_until);
        let at = self.rates.earliest(caller, in_use).max(pause.unwrap_or(0));
        at > now && at >= caller.deadline
    }

    /// When `caller` may start, if nothing else happens before.
    pub(crate) fn ready_at(&mut self, caller: &Caller, now: Nanos, in_use: usize) -> Nanos {
        if !caller.is_timed || !self.apply() {
            return 0;
        }
        let times = [
            Some(self.rates.ready_at(caller, now)),
            self.throttle.as_mut().map(|throttle| throttle.ready_at(now, in_use, caller.weight)),
            (!self.window.has_room(in_use, caller.is_automatic)).then_some(NEVER),
        ];
        times.into_iter().flatten().max().unwrap_or(0)
    }

    /// `level` is the number of permits in use, with the caller's.
    pub(crate) fn start(&mut self, caller: &Caller, now: Nanos, level: usize) -> Stamp {
        if !caller.is_timed || !(self.apply() || caller.is_automatic) {
            return Stamp::calm(level);
        }
        self.serial += 1;
        let serial = self.serial;
        self.rates.start(caller, now, serial);
        let Caller { weight, is_automatic, .. } = *caller;
        self.window.start(Start { serial, weight, permits: level, is_automatic }, now);
        let throttle = self.throttle.as_mut();
        let is_peak = throttle.is_none_or(|it| it.start(now, caller.weight, level));
        Stamp { level, is_peak, serial: Some(serial) }
    }

    /// Returns whether a pause has begun, or has become much longer.
    pub(crate) fn leave(
        &mut self,
        pass: Pass,
        outcome: &Outcome<'_>,
        now: Nanos,
        in_use: usize,
    ) -> bool {
        let stamp = Stamp::read(pass, self.serial);
        self.rates.leave(stamp, outcome, now, in_use);
        self.window.leave(stamp, outcome);
        if let Ending::Throttled(wait) = outcome.ending() {
            return self.throttle.get_or_insert_default().refused(stamp, outcome, wait.map(nanos));
        }
        self.throttle.iter_mut().for_each(|throttle| throttle.ended(stamp, outcome));
        false
    }
}
