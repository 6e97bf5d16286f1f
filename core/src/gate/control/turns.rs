//! Holds the others back for a call that may be refused only because it is large.
//!
//! Under a limit on tokens, small calls take what has refilled before a large one can. The time that
//! the service needs to save up for it follows from how much it has been accepting.

use super::fault::Ended;
use super::pace::{SECOND, seconds, span};
use crate::clock::Nanos;
use crate::mean::Mean;

/// A call is large if it is this many times the usual size.
const LARGE: f64 = 2.0;
/// The size that is assumed for a call that does not look large, as a multiple of the usual.
const ASSUMED: f64 = 8.0;
/// The hold, as a multiple of what should be enough, after no turn has failed, one, and two.
/// Where turns have helped before, a task's last is as long as any.
const MARGINS: [f64; 3] = [1.25, 5.0, 20.0];
/// Providers' buckets hold a minute's worth, so a longer hold gains nothing.
const LONGEST_HOLD: Nanos = 60 * SECOND;
/// After turns have kept failing, there are none for this many times the last hold.
const REST: u64 = 20;
/// The throughput is measured over about this many seconds.
const MEMORY: f64 = 120.0;

#[derive(Default)]
pub(super) struct Turns {
    usual_size: Mean,
    /// The size of all that was accepted in the `elapsed` seconds up to `measured_at`.
    accepted: f64,
    elapsed: f64,
    measured_at: Nanos,
    /// How many turns in a row have failed.
    failed: u32,
    have_helped: bool,
    began: Nanos,
    rests_until: Nanos,
    last_start: Nanos,
}

impl Turns {
    /// How many turns a task gets.
    pub(super) const EACH: u32 = MARGINS.len() as u32;

    pub(super) fn new(now: Nanos) -> Self {
        Self { began: now, measured_at: now, last_start: now, ..Self::default() }
    }

    pub(super) fn is_large(&self, size: u64) -> bool {
        self.usual_size.0 > 0.0 && size as f64 > LARGE * self.usual_size.0
    }

    pub(super) fn have_helped(&self) -> bool {
        self.have_helped
    }

    /// Whether turns are given, which they are not for a while after they have not helped.
    pub(super) fn are_given(&self, now: Nanos) -> bool {
        now >= self.rests_until
    }

    /// When a call may start whose task has had `turns` before this one. The others wait behind it.
    pub(super) fn ready_at(&self, size: u64, turns: u32, now: Nanos) -> Nanos {
        if self.are_given(now) { self.last_start.saturating_add(self.hold(size, turns)) } else { 0 }
    }

    fn hold(&self, size: u64, turns: u32) -> Nanos {
        if self.accepted == 0.0 || (self.have_helped && turns + 1 >= Self::EACH) {
            return LONGEST_HOLD;
        }
        let size = if self.is_large(size) { size as f64 } else { ASSUMED * self.usual_size.0 };
        let margin = MARGINS[self.failed.max(turns).min(Self::EACH - 1) as usize];
        span(margin * size * self.elapsed / self.accepted).min(LONGEST_HOLD)
    }

    pub(super) fn start(&mut self, now: Nanos) {
        self.last_start = now;
    }

    pub(super) fn answered(&mut self, call: &Ended, size: u64, had_turn: bool) {
        if had_turn {
            (self.failed, self.rests_until, self.have_helped) = (0, 0, true);
        }
        if !had_turn {
            self.usual_size.add(size as f64);
        }
        // Earlier calls may have drawn on what the service had saved up.
        if call.started >= self.began {
            self.accepted += size as f64;
            self.elapsed += seconds(call.ended.saturating_sub(self.measured_at));
            self.measured_at = self.measured_at.max(call.ended);
        }
        if self.elapsed > MEMORY {
            (self.accepted, self.elapsed) = (self.accepted / 2.0, self.elapsed / 2.0);
        }
    }

    /// Takes a call that was refused in spite of its turn.
    pub(super) fn refused(&mut self, size: u64, turns: u32, now: Nanos) {
        if !self.are_given(now) {
            return;
        }
        if self.failed + 1 >= Self::EACH && !self.have_helped {
            self.rests_until = now.saturating_add(REST * self.hold(size, turns));
        }
        self.failed = self.failed.saturating_add(1);
    }
}

#[cfg(test)]
mod tests;
