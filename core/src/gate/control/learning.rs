//! Keeps the learned pace and window during a round, and records what the round shows.
//!
//! A round runs from the end of one pause to the refusals that begin the next. It starts at the
//! limits of a [`Plan`] and holds them for a while. Then they grow ever faster, to find out whether
//! the service takes more by now.

use alloc::collections::VecDeque;

use super::mean::Mean;
use super::pace::{Pace, SECOND, seconds, span};
use super::plan::{FEW_CALLS, Findings, MAX_PACE, Plan};
use super::visit::Stamp;
use crate::clock::Nanos;

/// Growth per second with no estimate to go by: a doubling in half a second.
const SEARCH: f64 = 1.4;
/// How much faster growth gets in each second after a hold.
const ACCELERATION: f64 = 0.05;
/// The most growth at one start, so that a slow or idle service is not leapt past.
const MAX_STEP: f64 = 0.5;
/// Seconds after a hold at which a service that has not refused again is trusted in full.
const MEMORY: f64 = 60.0;

/// A round notes its count of starts whenever the pace has grown by this factor, and after a lull.
const MARK_GROWTH: f64 = 1.03;
const MAX_MARKS: usize = 64;

#[derive(Default)]
pub(crate) struct Learner {
    plan: Plan,
    /// The plan before the last conclusion, in case that round was cut short by an outage.
    former: Option<Plan>,
    /// The plan's limits, as they have grown in this round.
    pace: f64,
    window: Option<f64>,
    spacing: Pace,
    round: Round,
    /// When the service's bucket was last empty.
    empty_at: Nanos,
    refusal_time: Mean,
    answer_time: Mean,
}

#[derive(Default)]
struct Round {
    began: Nanos,
    last_start: Nanos,
    previous_start: Nanos,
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
    pub(crate) fn refusal_time(&self) -> Nanos {
        self.refusal_time.0 as Nanos
    }

    /// How long after a pause all this is still worth knowing.
    pub(crate) fn memory(&self) -> Nanos {
        self.plan.hold.saturating_add(span(MEMORY * self.time_unit()))
    }

    /// A second, or for a slow service the seconds that a few calls take.
    fn time_unit(&self) -> f64 {
        if self.plan.pace > 0.0 { (FEW_CALLS / self.plan.pace).clamp(1.0, 60.0) } else { 1.0 }
    }

    /// Whether the service has accepted nothing since the last pause.
    pub(crate) fn was_shut_out(&self) -> bool {
        self.plan.pace > 0.0 && self.round.started <= self.round.refused
    }

    /// Whether a call of this round has gone unrefused for so long that it must have been accepted.
    pub(crate) fn has_seen_acceptance(&self, now: Nanos) -> bool {
        let silence = self.refusal_time().saturating_mul(4).max(SECOND);
        self.round.started > self.round.refused && now > self.round.began.saturating_add(silence)
    }

    fn hold_ends(&self) -> Nanos {
        self.round.began.saturating_add(self.plan.hold)
    }

    pub(crate) fn ready_at(&mut self, now: Nanos, in_use: usize, weight: usize) -> Nanos {
        let paced = self.spacing.ready_at(now, 0);
        if in_use == 0 || self.window.is_none_or(|window| (in_use + weight) as f64 <= window) {
            return paced;
        }
        // The calls in flight may be waiting for this one, so a full window gives way in time.
        paced.max(self.hold_ends().max(self.round.last_start).saturating_add(SECOND))
    }

    /// Returns whether `level` is the highest of the round.
    pub(crate) fn start(&mut self, now: Nanos, weight: usize, level: usize) -> bool {
        self.grow(now, level);
        let (round, amount) = (&mut self.round, weight.max(1) as f64);
        let is_after_lull = seconds(now - round.last_start) > (FEW_CALLS / self.pace).max(1.0);
        if is_after_lull || self.pace > round.marked_pace * MARK_GROWTH {
            if round.marks.len() == MAX_MARKS {
                round.marks.pop_front();
            }
            round.marks.push_back((now, round.started));
            round.marked_pace = self.pace;
        }
        round.previous_start = core::mem::replace(&mut round.last_start, now);
        round.started += amount;
        self.spacing.charge(now, span(amount / self.pace));
        let is_peak = level > round.peak;
        round.peak = round.peak.max(level);
        is_peak
    }

    fn grow(&mut self, now: Nanos, level: usize) {
        let gap = seconds(now - self.round.last_start);
        // Whatever starts while a refusal is on its way is refused too.
        let fastest = SEARCH.min(0.2 / seconds(self.refusal_time()));
        let (tested_for, unit) = (seconds(now.saturating_sub(self.hold_ends())), self.time_unit());
        let testing = (ACCELERATION * tested_for / (unit * unit)).min(fastest);
        let factor = |growth: f64| 1.0 + (growth * gap).min(MAX_STEP);
        let growth = if self.plan.is_searching { fastest } else { testing };
        self.pace = (self.pace * factor(growth)).min(MAX_PACE);
        if let Some(window) = &mut self.window {
            *window = (*window * factor(testing)).max(level as f64);
        }
    }

    pub(crate) fn not_started(&mut self, now: Nanos, weight: usize) {
        let amount = weight.max(1) as f64;
        self.round.started -= amount;
        self.spacing.refund(now, span(amount / self.pace));
    }

    pub(crate) fn answered(&mut self, took: Nanos) {
        self.answer_time.add(took as f64);
    }

    pub(crate) fn refused(&mut self, stamp: Stamp, weight: usize, started: Nanos, now: Nanos) {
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
    pub(crate) fn resume(&mut self, now: Nanos) {
        let Some(first) = self.round.first_refused else { return };
        if self.plan.pace == 0.0 {
            self.plan = Plan::first(first.level);
        } else if !self.was_shut_out() {
            let findings = self.findings(first, now);
            self.former =
                Some(self.plan).filter(|plan| plan.is_confirmed() && findings.was_holding);
            self.plan = self.plan.revised(&findings, |bucket| self.refill_rate(bucket));
        } else if let Some(plan) = self.plan.stuck_at(first.level) {
            self.former.get_or_insert(self.plan);
            self.plan = plan;
        } else {
            // An outage says nothing about what the service takes when it is up.
            self.plan = self.former.take().unwrap_or(self.plan);
        }
        (self.pace, self.window) = (self.plan.pace, self.plan.window.map(|window| window as f64));
        self.empty_at = self.round.last_start;
        self.round = Round { began: now, last_start: now, ..Round::default() };
        self.spacing = Pace::default();
        self.spacing.charge(self.empty_at, span(1.0 / self.pace));
    }

    fn findings(&self, first_refused: Stamp, now: Nanos) -> Findings {
        let round = &self.round;
        Findings {
            accepted: round.started - round.refused,
            elapsed: seconds(round.last_start.saturating_sub(self.empty_at)),
            pause: seconds(now.saturating_sub(round.last_start)),
            refused_pace: self.pace,
            level: first_refused.level,
            was_at_peak: first_refused.is_peak,
            was_holding: round.last_start < self.hold_ends(),
            answer_time: seconds(self.answer_time.0 as Nanos),
        }
    }

    /// The lowest refill rate at which a bucket of this size could have accepted what it did.
    fn refill_rate(&self, bucket: f64) -> f64 {
        let round = &self.round;
        let accepted = round.started - round.refused;
        let rate = |amount: f64, from: Nanos, to: Nanos| match to.saturating_sub(from) {
            0 => 0.0,
            elapsed => amount / seconds(elapsed),
        };
        // The bucket was empty after the last round, and at no mark more than full.
        let since_empty = rate(accepted, self.empty_at, round.last_start);
        let since_mark = |&(at, before)| rate(accepted - before - bucket, at, round.previous_start);
        round.marks.iter().map(since_mark).fold(since_empty, f64::max).min(self.pace)
    }
}
