//! Finds out what a service takes, from the moments at which it refuses.
//!
//! A round runs from the end of one pause to the refusals that begin the next. It yields one
//! estimate, however many calls were refused:
//!
//! - A limit on concurrency refuses at the same number of calls in flight each time. Once two
//!   rounds agree on it, that is the window.
//! - Otherwise the service is taken for a token bucket. That is empty at each refusal, so the calls
//!   accepted in a round give its refill rate, and that is the pace.
//!
//! The estimate is held for a while, longer when rounds agree and when a pause costs much. Then it
//! grows ever faster, to find out whether the service takes more by now.

use alloc::collections::VecDeque;

use super::pace::{Pace, SECOND, seconds, span};
use super::queue::Mean;
use super::visit::Stamp;
use crate::clock::Nanos;

/// Calls a second to begin with, when the first refusal showed next to nothing.
const FIRST_PACE: f64 = 4.0;
/// The pace's bounds in calls a second, which keep the arithmetic sane.
const PACE_RANGE: (f64, f64) = (1.0 / 3_600.0, 1e9);
/// The part of the estimated rate that is used.
const MARGIN: f64 = 0.99;
/// Rates that differ by less than this part agree.
const AGREEMENT: f64 = 0.12;

/// Growth per second with no estimate to go by: a doubling in half a second.
const SEARCH: f64 = 1.4;
/// How much faster growth gets in each second after a hold.
const ACCELERATION: f64 = 0.05;
/// The most growth at one start, so that a slow or idle service is not leapt past.
const MAX_STEP: f64 = 0.5;
/// After this many rounds in a row that disagree, refusals have little to do with the load.
const MAX_DOUBTS: u32 = 4;

/// Seconds to hold an estimate that no other round agrees with.
const SHORT_HOLD: f64 = 1.0;
/// Seconds to hold a confirmed one, and how many more for each second that a pause wastes.
const LONG_HOLD: f64 = 6.0;
const HOLD_PER_WASTE: f64 = 24.0;
/// The same while the service is known to have taken more before.
const HOLD_PER_WASTE_WHEN_LOW: f64 = 8.0;
/// A confirmed estimate is held for this many calls at least, since each test costs a refusal.
const HOLD_CALLS: f64 = 30.0;
const MAX_HOLD: f64 = 300.0;
/// Seconds after a hold at which a service that has not refused again is trusted in full.
const MEMORY: f64 = 60.0;

/// A round notes its count of starts whenever the pace has grown by this factor.
const MARK_GROWTH: f64 = 1.03;
const MAX_MARKS: usize = 64;

#[derive(Default)]
pub(super) struct Learner {
    /// Permits a second.
    pace: f64,
    spacing: Pace,
    window: Option<f64>,
    /// Whether the pace grows at full speed from the start of the round.
    is_searching: bool,
    hold: Nanos,
    round: Round,
    /// What the last round showed, and the most that any has.
    last: Option<Estimate>,
    best: Estimate,
    /// The size of the service's bucket, as far as it has shown.
    bucket: f64,
    doubts: u32,
    /// When that bucket was last empty.
    empty_at: Nanos,
    refusal_time: Mean,
    answer_time: Mean,
}

#[derive(Clone, Copy, Default)]
struct Estimate {
    rate: f64,
    level: usize,
}

#[derive(Default)]
struct Round {
    began: Nanos,
    last_start: Nanos,
    started: f64,
    refused: f64,
    peak: usize,
    /// Times, with what had started before each.
    marks: VecDeque<(Nanos, f64)>,
    marked_pace: f64,
    /// The earliest call to be refused, with its level less its own weight.
    first_refused: Option<Stamp>,
}

impl Learner {
    /// How long the service takes to refuse.
    pub(super) fn refusal_time(&self) -> Nanos {
        self.refusal_time.0 as Nanos
    }

    /// How long after a pause all this is still worth knowing.
    pub(super) fn memory(&self) -> Nanos {
        self.hold.saturating_add(span(MEMORY))
    }

    /// Whether the service has accepted nothing since the last pause.
    pub(super) fn was_shut_out(&self) -> bool {
        self.last.is_some() && self.round.started <= self.round.refused
    }

    fn hold_ends(&self) -> Nanos {
        self.round.began.saturating_add(self.hold)
    }

    pub(super) fn ready_at(&mut self, now: Nanos, in_use: usize, weight: usize) -> Nanos {
        let paced = self.spacing.ready_at(now, 0);
        if in_use == 0 || self.window.is_none_or(|window| (in_use + weight) as f64 <= window) {
            return paced;
        }
        // The calls in flight may be waiting for this one, so a full window gives way in time.
        paced.max(self.hold_ends().max(self.round.last_start).saturating_add(SECOND))
    }

    /// Returns whether `level` is the highest of the round.
    pub(super) fn start(&mut self, now: Nanos, weight: usize, level: usize) -> bool {
        self.grow(now, level);
        let (round, amount) = (&mut self.round, weight.max(1) as f64);
        if self.pace > round.marked_pace * MARK_GROWTH {
            if round.marks.len() == MAX_MARKS {
                round.marks.pop_front();
            }
            round.marks.push_back((now, round.started));
            round.marked_pace = self.pace;
        }
        (round.last_start, round.started) = (now, round.started + amount);
        self.spacing.charge(now, span(amount / self.pace));
        let is_peak = level > round.peak;
        round.peak = round.peak.max(level);
        is_peak
    }

    fn grow(&mut self, now: Nanos, level: usize) {
        let gap = seconds(now - self.round.last_start);
        // Whatever starts while a refusal is on its way is refused too.
        let fastest = SEARCH.min(0.2 / seconds(self.refusal_time()));
        let testing = (ACCELERATION * seconds(now.saturating_sub(self.hold_ends()))).min(fastest);
        let factor = |growth: f64| 1.0 + (growth * gap).min(MAX_STEP);
        let growth = if self.is_searching { fastest } else { testing };
        self.pace = (self.pace * factor(growth)).min(PACE_RANGE.1);
        if let Some(window) = &mut self.window {
            *window = (*window * factor(testing)).max(level as f64);
        }
    }

    pub(super) fn not_started(&mut self, now: Nanos, weight: usize) {
        let amount = weight.max(1) as f64;
        self.round.started -= amount;
        self.spacing.refund(now, span(amount / self.pace));
    }

    pub(super) fn answered(&mut self, took: Nanos) {
        self.answer_time.add(took as f64);
    }

    pub(super) fn refused(&mut self, stamp: Stamp, weight: usize, started: Nanos, now: Nanos) {
        self.refusal_time.add(now.saturating_sub(started) as f64);
        let round = &mut self.round;
        round.refused += weight.max(1) as f64;
        round.last_start = round.last_start.max(started);
        let stamp = Stamp { level: stamp.level.saturating_sub(weight), ..stamp };
        let order = |stamp: Stamp| (stamp.serial, stamp.level);
        if round.first_refused.is_none_or(|first| order(stamp) < order(first)) {
            round.first_refused = Some(stamp);
        }
    }

    /// Learns from the round that a pause has ended, and begins the next.
    pub(super) fn resume(&mut self, now: Nanos) {
        match (self.round.first_refused, self.last) {
            (Some(first), None) => {
                self.bucket = first.level.max(1) as f64;
                self.pace = self.bucket.max(FIRST_PACE);
                self.is_searching = true;
                self.last = Some(Estimate { rate: 0.0, level: first.level });
            }
            // An outage says nothing about what the service takes when it is up.
            (Some(first), Some(last)) if !self.was_shut_out() => self.conclude(first, last, now),
            _ => {}
        }
        self.empty_at = self.round.last_start;
        self.round = Round { began: now, last_start: now, ..Round::default() };
        self.spacing = Pace::default();
    }

    fn conclude(&mut self, first: Stamp, last: Estimate, now: Nanos) {
        let pause = seconds(now - self.round.last_start);
        let was_holding = self.round.last_start < self.hold_ends();
        if was_holding && self.window.is_none() {
            // The pace may have been too high because the bucket is larger than it seemed.
            self.bucket = (2.0 * self.bucket).min(self.round.started).max(self.bucket);
        }
        let (rate, level) = (self.refill_rate(), first.level);
        self.last = Some(Estimate { rate, level });

        if first.is_peak && level > 0 && level.abs_diff(last.level) <= level / 32 {
            self.best.level = self.best.level.max(level);
            let calls_per_second = level as f64 / seconds(self.answer_time.0 as Nanos);
            self.hold = long_hold(pause, calls_per_second, 4 * level < 3 * self.best.level);
            self.window = Some(level as f64);
            self.pace = (4.0 * level as f64).max(2.0 * rate);
            (self.is_searching, self.doubts) = (true, 0);
            return;
        }
        self.window = None;
        self.pace = (MARGIN * rate).clamp(PACE_RANGE.0, PACE_RANGE.1);
        if !was_holding && (rate - last.rate).abs() <= AGREEMENT * rate {
            self.best.rate = self.best.rate.max(rate);
            // What refills during a pause is not lost, as far as the bucket holds it.
            let waste = (pause - self.bucket / rate).max(0.0);
            self.hold = long_hold(waste, rate, 4.0 * rate < 3.0 * self.best.rate);
            (self.is_searching, self.doubts) = (false, 0);
        } else {
            self.doubts = self.doubts.saturating_add(1);
            self.is_searching = self.doubts >= MAX_DOUBTS;
            self.hold = if self.is_searching { 0 } else { span(SHORT_HOLD) };
        }
    }

    /// The lowest refill rate at which the bucket could have accepted what it did.
    fn refill_rate(&self) -> f64 {
        let round = &self.round;
        let accepted = round.started - round.refused;
        let rate = |amount: f64, since: Nanos| match round.last_start.saturating_sub(since) {
            0 => 0.0,
            elapsed => amount / seconds(elapsed),
        };
        // The bucket was empty after the last round, and at no mark more than full.
        let since_marks =
            round.marks.iter().map(|&(at, before)| rate(accepted - before - self.bucket, at));
        let lowest = since_marks.fold(rate(accepted, self.empty_at), f64::max).min(self.pace);
        // So few calls show only that the pace was too high.
        if accepted < 4.0 && self.window.is_none() { lowest.max(self.pace / 2.0) } else { lowest }
    }
}

fn long_hold(waste: f64, calls_per_second: f64, is_low: bool) -> Nanos {
    let per_waste = if is_low { HOLD_PER_WASTE_WHEN_LOW } else { HOLD_PER_WASTE };
    span((LONG_HOLD + per_waste * waste).max(HOLD_CALLS / calls_per_second).min(MAX_HOLD))
}
