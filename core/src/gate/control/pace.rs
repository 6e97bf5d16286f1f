//! Even spacing between starts.

use crate::clock::Nanos;

pub(crate) const MILLISECOND: Nanos = 1_000_000;
pub(crate) const SECOND: Nanos = 1_000 * MILLISECOND;

/// How much lateness of a timer is made up for. Without it, timers that tick every millisecond
/// would hold any pace below 1,000 a second.
const LATE_TIMER: Nanos = 20 * MILLISECOND;

pub(crate) fn seconds(span: Nanos) -> f64 {
    span as f64 / SECOND as f64
}

/// Saturates, as casts from floats do.
pub(crate) fn span(seconds: f64) -> Nanos {
    (seconds * SECOND as f64) as Nanos
}

/// When the next call may start, given what the earlier ones cost in time.
#[derive(Default)]
pub(crate) struct Pace {
    /// When all that has started is paid for.
    paid_at: Nanos,
    /// Whether somebody waits for `paid_at`, so that a later start is a timer's fault.
    is_awaited: bool,
}

impl Pace {
    /// `burst` is how far starts may run ahead of the pace.
    pub(crate) fn ready_at(&mut self, now: Nanos, burst: Nanos) -> Nanos {
        let at = self.paid_at.saturating_sub(burst);
        self.is_awaited |= at > now;
        at
    }

    /// The same, if `refund` were given back first.
    pub(crate) fn earliest(&self, burst: Nanos, refund: Nanos) -> Nanos {
        self.paid_at.saturating_sub(burst).saturating_sub(refund)
    }

    pub(crate) fn charge(&mut self, now: Nanos, cost: Nanos) {
        let earliest = if self.is_awaited { now.saturating_sub(LATE_TIMER) } else { now };
        self.paid_at = self.paid_at.max(earliest).saturating_add(cost);
        self.is_awaited &= self.paid_at <= now;
    }

    /// Returns the part of `cost` that had already been waited for.
    pub(crate) fn refund(&mut self, now: Nanos, cost: Nanos) -> Nanos {
        let owed = self.paid_at.saturating_sub(now).min(cost);
        self.paid_at -= owed;
        cost - owed
    }

    /// Reprices the wait that is left, after a change of rate.
    pub(crate) fn scale(&mut self, now: Nanos, factor: f64) {
        let owed = self.paid_at.saturating_sub(now) as f64;
        self.paid_at = now.saturating_add((owed * factor) as Nanos);
    }

    pub(crate) fn is_paid(&self, now: Nanos) -> bool {
        self.paid_at <= now
    }
}
