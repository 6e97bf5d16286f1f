//! A simulated provider's limits in time: token buckets and fixed windows.

use core::time::Duration;

use super::profile::scaled;
use crate::Usage;
use crate::gate::Allowance;

/// Lets in a client that keeps exactly to a rate, although its times are rounded.
const ROUNDING: f64 = 1e-4;

/// One limit, as a profile states it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limit {
    /// The most that can be used at once.
    pub(super) size: f64,
    pub(super) refill: Refill,
    /// How much of it a call uses.
    pub(super) cost: fn(&Usage) -> u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Refill {
    PerSecond(f64),
    /// All at once, whenever the provider's age is a multiple of this.
    Every(Duration),
}

/// What is left of a limit. All times are the provider's age.
pub(super) struct Level {
    left: f64,
    refilled: Duration,
}

impl Level {
    pub(super) const FULL: Self = Self { left: f64::INFINITY, refilled: Duration::ZERO };

    pub(super) fn refill(&mut self, limit: Option<&Limit>, now: Duration) {
        let now = now.max(self.refilled);
        let before = core::mem::replace(&mut self.refilled, now);
        let Some(limit) = limit else {
            self.left = f64::INFINITY;
            return;
        };
        let added = match limit.refill {
            Refill::PerSecond(rate) => rate * (now - before).as_secs_f64(),
            Refill::Every(period) if now - before >= until_next(period, before) => limit.size,
            Refill::Every(_) => 0.0,
        };
        self.left = limit.size.min(self.left + added);
    }

    /// How long until there is `amount`, unless there is now.
    pub(super) fn wait_for(&self, limit: &Limit, amount: f64) -> Option<Duration> {
        (self.left < amount - ROUNDING).then(|| match limit.refill {
            Refill::PerSecond(rate) => scaled(Duration::from_secs(1), (amount - self.left) / rate),
            Refill::Every(period) => until_next(period, self.refilled),
        })
    }

    pub(super) fn take(&mut self, amount: f64) {
        self.left -= amount;
    }

    /// The limit as a reply's headers would give it.
    pub(super) fn allowance(&self, limit: &Limit) -> Allowance {
        Allowance {
            limit: Some(limit.size as u64),
            remaining: Some((self.left + ROUNDING) as u64),
            reset: Some(self.wait_for(limit, limit.size).unwrap_or_default()),
        }
    }
}

fn until_next(period: Duration, now: Duration) -> Duration {
    let into_period = now.as_nanos() % period.as_nanos();
    period - Duration::from_nanos(into_period as u64)
}
