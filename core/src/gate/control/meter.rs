//! One configured limit in time: an even pace, and a log for the exact rolling bound.

use alloc::collections::VecDeque;

use super::pace::Pace;
use crate::clock::Nanos;

/// Starts this close together, as a part of the period, share an entry. That bounds the log, and
/// costs at most this part of the rate.
const ENTRIES_PER_PERIOD: u64 = 1_024;

pub(crate) struct Meter {
    limit: u64,
    period: Nanos,
    burst: Nanos,
    pace: Pace,
    /// Time that was waited for tokens which were then not used. The next starts spend it.
    credit: Nanos,
    log: VecDeque<Entry>,
    logged: u128,
    unsettled: Unsettled,
}

/// What calls that have not ended were charged, and may yet give back.
#[derive(Default)]
struct Unsettled {
    amount: u128,
    /// Calls before this one started before there was a limit.
    first_serial: Option<u64>,
    last_serial: u64,
}

struct Entry {
    first_serial: u64,
    opened: Nanos,
    /// The whole entry counts until a period after this.
    latest: Nanos,
    amount: u64,
}

impl Meter {
    pub(crate) fn new(limit: u64, period: Nanos, burst: Nanos) -> Self {
        let (pace, log, unsettled) = Default::default();
        Self { limit, period, burst, pace, credit: 0, log, logged: 0, unsettled }
    }

    /// Goes on from what an earlier limit has counted.
    pub(crate) fn take_over(&mut self, old: Self, now: Nanos) {
        let slowdown =
            self.period as f64 / old.period as f64 * old.limit as f64 / self.limit as f64;
        (self.pace, self.log, self.logged) = (old.pace, old.log, old.logged);
        self.unsettled = old.unsettled;
        self.pace.scale(now, slowdown);
    }

    /// The time that `amount` takes at the even pace, rounded up.
    fn cost(&self, amount: u64) -> Nanos {
        let cost = (u128::from(amount) * u128::from(self.period)).div_ceil(self.limit.into());
        cost.try_into().unwrap_or(Nanos::MAX)
    }

    fn expiry(&self, entry: &Entry) -> Nanos {
        entry.latest.saturating_add(self.period).saturating_add(1)
    }

    /// An `amount` above the limit waits for an empty period.
    pub(crate) fn ready_at(&mut self, now: Nanos, amount: u64) -> Nanos {
        let amount = amount.min(self.limit);
        while self.log.front().is_some_and(|entry| self.expiry(entry) <= now) {
            self.logged -= self.log.pop_front().map_or(0, |entry| u128::from(entry.amount));
        }
        self.room_at(self.logged + u128::from(amount)).max(self.pace.ready_at(now, self.burst))
    }

    /// The same at best: if every call that has not ended gave all its charge back.
    pub(crate) fn earliest(&self, amount: u64) -> Nanos {
        let refund = self.unsettled.amount;
        let time = self.cost(refund.try_into().unwrap_or(u64::MAX));
        let total = self.logged.saturating_sub(refund) + u128::from(amount);
        self.room_at(total).max(self.pace.earliest(self.burst, time))
    }

    /// When enough of the log has expired to bring `total` within the limit.
    fn room_at(&self, total: u128) -> Nanos {
        let mut excess = total.saturating_sub(self.limit.into());
        let mut room_at = 0;
        for entry in &self.log {
            if excess == 0 {
                break;
            }
            excess = excess.saturating_sub(entry.amount.into());
            room_at = self.expiry(entry);
        }
        room_at
    }

    /// Charges call `serial`, which is then [corrected](Self::correct) or
    /// [withdrawn](Self::withdraw) with the same amount.
    pub(crate) fn start(&mut self, now: Nanos, serial: u64, amount: u64) {
        self.unsettled.first_serial.get_or_insert(serial);
        self.unsettled.amount += u128::from(amount);
        self.unsettled.last_serial = serial;
        self.charge(now, serial, amount);
    }

    /// Replaces what a call was `charged` with what it `used`.
    pub(crate) fn correct(&mut self, now: Nanos, serial: u64, charged: u64, used: u64) {
        let Some(charged) = self.settle(serial, charged) else { return };
        let used = used.min(self.limit);
        if used > charged {
            self.charge(now, self.unsettled.last_serial, used - charged);
        } else if used < charged {
            self.refund(now, serial, charged - used, true);
        }
    }

    /// Takes back the charge for a call that never started.
    pub(crate) fn withdraw(&mut self, now: Nanos, serial: u64, charged: u64) {
        if let Some(charged) = self.settle(serial, charged) {
            self.refund(now, serial, charged, false);
        }
    }

    /// Gives the part of `charged` that this meter has logged, unless the call started before it.
    fn settle(&mut self, serial: u64, charged: u64) -> Option<u64> {
        if self.unsettled.first_serial.is_none_or(|first| serial < first) {
            return None;
        }
        self.unsettled.amount = self.unsettled.amount.saturating_sub(charged.into());
        Some(charged.min(self.limit))
    }

    /// `serial` is that of the latest call to start.
    fn charge(&mut self, now: Nanos, serial: u64, amount: u64) {
        // More than the limit fills the period all the same, and a wild figure must not fill more.
        let amount = amount.min(self.limit);
        let cost = self.cost(amount);
        let prepaid = self.credit.min(cost);
        self.credit -= prepaid;
        self.pace.charge(now, cost - prepaid);
        self.logged += u128::from(amount);
        let width = self.period / ENTRIES_PER_PERIOD;
        match self.log.back_mut() {
            Some(last) if now - last.opened <= width && last.amount <= u64::MAX - amount => {
                (last.latest, last.amount) = (now, last.amount + amount);
            }
            _ => {
                self.log.push_back(Entry {
                    first_serial: serial,
                    opened: now,
                    latest: now,
                    amount,
                });
            }
        }
    }

    /// Takes back part of what call `serial` was charged. If the call ran, later ones gain the
    /// time that was waited for it in vain.
    fn refund(&mut self, now: Nanos, serial: u64, amount: u64, has_run: bool) {
        let mut index = self.log.partition_point(|entry| entry.first_serial < serial);
        if self.log.get(index).is_none_or(|entry| entry.first_serial != serial) {
            // Before the first entry, the call has already left the period.
            let Some(earlier) = index.checked_sub(1) else { return };
            index = earlier;
        }
        let amount = amount.min(self.log[index].amount);
        self.log[index].amount -= amount;
        self.logged -= u128::from(amount);
        let cost = self.cost(amount);
        let waited = self.pace.refund(now, cost);
        if has_run {
            let most = cost.saturating_mul(4).max(self.period / 60);
            self.credit = self.credit.saturating_add(waited).min(most);
        }
    }

    pub(crate) fn is_idle(&self, now: Nanos) -> bool {
        self.pace.is_paid(now) && self.log.back().is_none_or(|entry| self.expiry(entry) <= now)
    }
}
