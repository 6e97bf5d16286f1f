//! What is believed of a service, and how each round of refusals revises that.
//!
//! A round yields one estimate, however many calls were refused:
//!
//! - A limit on concurrency refuses at the same number of calls in flight each time. Once two
//!   rounds agree on it, that is the window.
//! - Otherwise the service is taken for a token bucket. That is empty at each refusal, so the calls
//!   accepted in a round give its refill rate, and that is the pace.
//!
//! An estimate is held for longer when rounds agree on it, and when a pause costs much.

use super::noise::Noise;
use super::pace::{SECOND, span};
use crate::clock::Nanos;

/// Calls a second to begin with, when the first refusal showed next to nothing.
const FIRST_PACE: f64 = 4.0;
/// The pace's bounds in calls a second, which keep the arithmetic sane.
const MIN_PACE: f64 = 1.0 / 3_600.0;
pub(crate) const MAX_PACE: f64 = 1e9;
/// The part of the estimated rate that is used.
const MARGIN: f64 = 0.99;
/// Rates that differ by less than this part agree.
const AGREEMENT: f64 = 0.12;
/// Too few accepted calls to measure a rate by.
pub(crate) const FEW_CALLS: f64 = 4.0;
/// After this many unconfirmed rounds, a limit on concurrency is no longer thought to have moved.
const WINDOW_DOUBTS: u32 = 2;

/// Seconds to hold an estimate that no other round agrees with.
const SHORT_HOLD: f64 = 1.0;
/// Seconds to hold a confirmed one, and how many more for each second that a pause wastes.
const LONG_HOLD: f64 = 6.0;
const HOLD_PER_WASTE: f64 = 24.0;
/// The same while the service is known to have taken more before.
const HOLD_PER_WASTE_WHEN_LOW: f64 = 8.0;
/// A confirmed estimate is held for this many calls at least, since each test costs a refusal.
const HOLD_CALLS: f64 = 60.0;
const MAX_HOLD: f64 = 300.0;
const MAX_STUCK_HOLD: Nanos = 60 * SECOND;

/// What one round showed. Amounts are in permits, and times in seconds.
pub(crate) struct Findings {
    pub(crate) accepted: f64,
    /// From the refusals before the round to its own.
    pub(crate) elapsed: f64,
    pub(crate) pause: f64,
    pub(crate) refused_pace: f64,
    /// What was in flight when the first call was refused, and whether that was the round's most.
    pub(crate) level: usize,
    pub(crate) was_at_peak: bool,
    /// Whether the refusals came at limits that were thought safe.
    pub(crate) was_holding: bool,
    pub(crate) answer_time: f64,
}

/// How a round begins.
#[derive(Clone, Copy, Default)]
pub(crate) struct Plan {
    /// Permits a second, or zero before the first round.
    pub(crate) pace: f64,
    pub(crate) window: Option<usize>,
    /// Whether the pace grows at full speed from the start.
    pub(crate) is_searching: bool,
    pub(crate) hold: Nanos,
    /// What the last round showed, and the most that rounds have agreed on.
    last: Estimate,
    best: Estimate,
    /// The size of the service's bucket, and the least that it has shown.
    bucket: f64,
    first_bucket: f64,
    /// How many rounds in a row have confirmed nothing.
    doubts: u32,
    noise: Noise,
}

#[derive(Clone, Copy, Default)]
struct Estimate {
    rate: f64,
    level: usize,
}

impl Plan {
    /// After the first refusal, when all that is known is that `level` permits were in flight.
    pub(crate) fn first(level: usize) -> Self {
        let bucket = level.max(1) as f64;
        Self {
            pace: bucket.max(FIRST_PACE),
            is_searching: true,
            last: Estimate { rate: 0.0, level },
            bucket,
            first_bucket: bucket,
            ..Self::default()
        }
    }

    pub(crate) fn is_confirmed(&self) -> bool {
        self.doubts == 0
    }

    /// If no call has ended between two refusals, the next probe waits a while for one to.
    pub(crate) fn stuck_at(&self, level: usize) -> Option<Self> {
        let hold = self.hold.saturating_mul(2).clamp(SECOND, MAX_STUCK_HOLD);
        (level > 0 && level == self.last.level).then_some(Self {
            window: Some(level),
            hold,
            ..*self
        })
    }

    /// `refill_rate` gives the round's rate for a bucket of a given size.
    pub(crate) fn revised(&self, round: &Findings, refill_rate: impl FnOnce(f64) -> f64) -> Self {
        let bucket = self.revised_bucket(round);
        let mut rate = refill_rate(bucket);
        if round.accepted < FEW_CALLS && self.window.is_none() {
            // So few calls show only that the pace was too high.
            rate = rate.max(round.refused_pace / 2.0);
        }
        // A limit on concurrency refuses only a call that sets a record.
        let last = Estimate { rate, level: if round.was_at_peak { round.level } else { 0 } };
        let (hold, doubts) = (span(SHORT_HOLD), self.doubts.saturating_add(1));
        let next = Self { bucket, last, hold, doubts, ..*self };
        next.as_window(self, round).unwrap_or_else(|| next.as_pace(self, round))
    }

    fn outlasted_hold(&self, round: &Findings) -> bool {
        self.is_confirmed() && !round.was_holding
    }

    /// A pace that keeps coming out too high shows a bucket that is larger than it seemed.
    fn revised_bucket(&self, round: &Findings) -> f64 {
        let is_repeated = self.doubts > 1 || self.bucket > self.first_bucket;
        let was_too_fast = round.was_holding && self.window.is_none();
        if self.outlasted_hold(round) {
            (0.85 * self.bucket).max(self.first_bucket)
        } else if was_too_fast && is_repeated && round.accepted > 3.0 * self.bucket {
            2.0 * self.bucket
        } else {
            self.bucket
        }
    }

    fn as_window(mut self, old: &Self, round: &Findings) -> Option<Self> {
        let level = round.level;
        let agrees = round.was_at_peak && level.abs_diff(old.last.level) <= level / 32;
        let has_moved = old.window.is_some_and(|window| match old.doubts {
            0 => round.accepted > 3.0 * window as f64,
            doubts => doubts < WINDOW_DOUBTS,
        });
        if level == 0 || !(agrees || has_moved) {
            return None;
        }
        // The pace now only spreads the calls that fill the window after a pause.
        self.pace = (4.0 * level as f64).max(2.0 * self.last.rate);
        (self.window, self.is_searching) = (Some(level), true);
        if agrees {
            self.best.level = old.best.level.max(level);
            let is_low = level < self.best.level - self.best.level / 4;
            self.confirm(round.pause, level as f64 / round.answer_time, is_low);
        }
        Some(self)
    }

    fn as_pace(mut self, old: &Self, round: &Findings) -> Self {
        let rate = self.last.rate;
        self.pace = (MARGIN * rate).clamp(MIN_PACE, MAX_PACE);
        (self.window, self.is_searching) = (None, false);
        self.hold = self.hold.max(span((2.0 * FEW_CALLS / self.pace).min(MAX_HOLD)));

        let is_telling =
            !round.was_holding && old.window.is_none() && round.accepted >= 2.0 * FEW_CALLS;
        // The pace that was refused bounds the rate from above, so it can confirm it too.
        let agrees = |other: f64| (rate - other).abs() <= AGREEMENT * rate;
        if is_telling && (agrees(old.last.rate) || agrees(round.refused_pace)) {
            self.best.rate = old.best.rate.max(rate);
            // What refills during a pause is not lost, as far as the bucket holds it.
            let waste = (round.pause - self.bucket / rate).max(0.0);
            self.confirm(waste, rate, rate < 0.75 * self.best.rate);
        }

        let is_confirmed = self.is_confirmed();
        if let Some(pace) = self.noise.weigh(round, is_confirmed, old.outlasted_hold(round)) {
            (self.pace, self.is_searching) = (pace.clamp(MIN_PACE, MAX_PACE), true);
            (self.hold, self.doubts) = (0, self.doubts.max(1));
        }
        self
    }

    fn confirm(&mut self, waste: f64, calls_per_second: f64, is_low: bool) {
        let per_waste = if is_low { HOLD_PER_WASTE_WHEN_LOW } else { HOLD_PER_WASTE };
        let hold = (LONG_HOLD + per_waste * waste).max(HOLD_CALLS / calls_per_second);
        (self.hold, self.doubts) = (span(hold.min(MAX_HOLD)), 0);
    }
}
