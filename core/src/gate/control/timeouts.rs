//! Cuts the calls in flight when different tasks time out, and undoes that if it does not help.

use super::fault::Ended;
use crate::clock::Nanos;
use crate::mean::Mean;

/// How many calls must have timed out for a cut.
const TOGETHER: u32 = 3;
/// The share of timeouts that is tolerated until a cut has failed to lower it.
const TOLERATED: f64 = 0.02;
/// Calls that take less than this part of the timeout show that the service is not overloaded.
const QUICK: u64 = 3;
/// How much a success widens the window while calls are slow. Otherwise it does by a whole call.
const SLOW_GROWTH: f64 = 0.02;
/// A window of so many calls is too narrow to slow a service down.
const FEW: f64 = 4.0;
/// The fewest calls to judge a cut by. It has helped if they take less than this part of the time.
const SAMPLE: u32 = 32;
const SHORTER: f64 = 0.75;
/// How far the latency may stray above one that load is not the cause of.
const LEEWAY: f64 = 1.2;

pub(super) struct Timeouts {
    /// The length of the latest call that timed out.
    timeout: Nanos,
    latency: Mean,
    tolerated: f64,
    /// The calls that started after the last cut.
    counts: Counts,
    cut: Option<Cut>,
    /// A latency that a cut has failed to lower, and that load is therefore not the cause of.
    usual: f64,
    /// Whether calls have been quick after a cut, which shows that load is the cause.
    was_quick: bool,
    /// When a timeout last came, or the window last held a call back.
    active_at: Nanos,
}

struct Cut {
    /// In permits.
    window: f64,
    at: Nanos,
    /// Whether it has left only a few calls in flight.
    is_narrow: bool,
    /// The calls that started before it, until it has been seen to help.
    before: Option<Counts>,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    calls: u32,
    timeouts: u32,
    /// The sum of their lengths.
    time: f64,
}

impl Counts {
    fn share(self) -> f64 {
        f64::from(self.timeouts) / f64::from(self.calls.max(1))
    }

    fn mean_length(self) -> f64 {
        self.time / f64::from(self.calls.max(1))
    }

    fn add(&mut self, call: &Ended, is_timeout: bool) {
        // Old calls fade, so that a long quiet time does not hide new trouble.
        if self.calls >= 1_024 {
            (self.calls, self.timeouts) = (self.calls / 2, self.timeouts / 2);
            self.time /= 2.0;
        }
        self.time += call.length() as f64;
        (self.calls, self.timeouts) = (self.calls + 1, self.timeouts + u32::from(is_timeout));
    }
}

impl Timeouts {
    pub(super) fn new() -> Self {
        let (timeout, latency, counts, cut, active_at) = Default::default();
        Self {
            timeout,
            latency,
            tolerated: TOLERATED,
            counts,
            cut,
            usual: 0.0,
            was_quick: false,
            active_at,
        }
    }

    pub(super) fn is_forgotten(&self, now: Nanos) -> bool {
        now >= self.active_at.saturating_add(self.timeout.saturating_mul(4))
    }

    pub(super) fn has_room(&mut self, now: Nanos, in_use: usize, weight: usize) -> bool {
        let level = in_use.saturating_add(weight) as f64;
        let has_room = in_use == 0 || self.cut.as_ref().is_none_or(|cut| level <= cut.window);
        if !has_room {
            self.active_at = now;
        }
        has_room
    }

    pub(super) fn answered(&mut self, call: &Ended) {
        self.latency.add(call.length() as f64);
        self.count(call, false);
        let is_quick = self.latency.0 < self.usual.max((self.timeout / QUICK) as f64);
        if let Some(cut) = self.cut.as_mut().filter(|cut| call.started >= cut.at) {
            self.was_quick |= (self.latency.0 as Nanos) < self.timeout / QUICK;
            let level = (call.others + call.weight) as f64;
            let growth = call.weight as f64 * if is_quick { 1.0 } else { SLOW_GROWTH };
            cut.window = (cut.window + growth).min(cut.window.max(2.0 * level));
        }
        self.review(call.ended);
    }

    /// `is_first` says that the task has not timed out before, and so is a different one.
    pub(super) fn timed_out(&mut self, call: &Ended, is_first: bool) {
        (self.timeout, self.active_at) = (call.length(), call.ended);
        if is_first || self.cut.is_some() {
            self.count(call, true);
        }
        let weight = call.weight as f64;
        if let Some(cut) = self.cut.as_mut().filter(|cut| call.started < cut.at) {
            // Where most calls time out, half as many would too.
            if cut.before.is_some_and(|before| before.share() > 0.5) {
                cut.window = (cut.window - weight).max(weight);
            }
            return;
        }
        self.review(call.ended);
        let is_on_trial = self.cut.as_ref().is_some_and(|cut| cut.before.is_some());
        // Calls that hang while the rest are quick are not caused by load.
        let is_slow = self.latency.0 == 0.0 || self.latency.0 as Nanos > self.timeout / (2 * QUICK);
        let is_due = match self.counts.share() {
            share if share > 0.5 => true,
            share => share > self.tolerated && is_slow && !is_on_trial,
        };
        if is_due && self.counts.timeouts >= TOGETHER {
            let level = (call.others + call.weight) as f64;
            let window = self.cut.as_ref().map_or(level, |cut| cut.window.min(level)) / 2.0;
            let before = Some(core::mem::take(&mut self.counts));
            self.cut = Some(Cut {
                window: window.max(weight),
                at: call.ended,
                is_narrow: window <= FEW * weight,
                before,
            });
        }
    }

    fn count(&mut self, call: &Ended, is_timeout: bool) {
        match self.cut.as_mut().filter(|cut| call.started < cut.at) {
            Some(Cut { before: Some(before), .. }) => before.add(call, is_timeout),
            Some(_) => {}
            None => self.counts.add(call, is_timeout),
        }
    }

    /// Judges a cut, once enough of the calls after it have had the time to time out.
    fn review(&mut self, now: Nanos) {
        let Some(cut) = &mut self.cut else { return };
        let is_due = now >= cut.at.saturating_add(self.timeout.saturating_mul(3));
        let Some(before) = cut.before.take_if(|_| is_due && self.counts.calls >= SAMPLE) else {
            return;
        };
        let length = self.counts.mean_length();
        // Calls that are slow even a few at a time were quick only by chance.
        self.was_quick &= !(cut.is_narrow && length > (self.timeout / QUICK) as f64);
        if !self.was_quick && length > SHORTER * before.mean_length() && before.share() <= 0.5 {
            self.tolerated = 2.0 * self.counts.share().max(before.share());
            self.usual = LEEWAY * length;
        }
    }
}

#[cfg(test)]
mod tests;
