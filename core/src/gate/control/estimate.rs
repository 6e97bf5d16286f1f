//! What is believed of a service's limit, and how each round of calls revises that.
//!
//! - A limit on concurrency refuses at the same number of calls in flight each time. Once two rounds
//!   agree on that number, it is the window.
//! - Otherwise the service is taken for a token bucket. That is empty at each refusal, so the calls
//!   accepted between two refusals give its rate, or less if it was full at some time between.
//!
//! The limit stays near its estimate for a number of calls, the *horizon*, and then grows ever faster.
//! A long round gives a precise estimate, and so earns a long horizon.

/// A service that takes fewer calls a second than this is found by the breaker's probes.
const MIN_PACE: f64 = 1.0 / 60.0;
const MAX_PACE: f64 = 1e9;
/// Too few accepted calls to measure a rate by.
pub(super) const FEW_CALLS: f64 = 4.0;
/// The part of a measured rate that is used. With it, the pace is safe up to the horizon.
const MARGIN: f64 = 0.98;
/// The growth at the horizon. It goes with the fourth power: 64% at twice, tenfold at four times.
const GROWTH: f64 = 0.04;
/// Horizons in calls. Each round ends in a refusal, so the longest costs about 1% of the calls.
const SHORTEST: f64 = 4.0;
const WHEN_UNSURE: f64 = 16.0;
const LONGEST: f64 = 120.0;
/// The part of a refused pace that is tried next, when the measured rate is far lower.
const BELOW: f64 = 0.88;
/// The same after a long round, in which it grew slowly.
const JUST_BELOW: f64 = 0.96;
/// A rate that is measured this much higher than before may be higher still.
const BETTER: f64 = 1.05;
/// The part of a rate that is kept when a short round, which may be chance, measures less.
const KEPT: f64 = 0.7;
const SHORT_ROUND: f64 = 16.0;
/// How far into its growth a guess begins.
const HEAD_START: f64 = 1.5;
/// Above this pace a guess grows as if failures took this many seconds, so that a service which
/// has just come back is not met with everything at once.
const BRISK: f64 = 100.0;
const CAUTION: f64 = 0.1;
/// After so many rounds that do not agree with a window, the limit is not one on concurrency.
const WINDOW_DOUBTS: u32 = 2;

#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    /// In accepted calls a second. It is not in force while there is a window.
    pace: f64,
    /// A rate that the service has sustained, and over how many calls.
    proven: f64,
    sample: f64,
    window: Option<Window>,
    horizon: f64,
    /// The part of the horizon that has passed.
    progress: f64,
    /// Whether a pace above the measured rate has been refused at once, which shows a bucket that is
    /// never full.
    is_exact: bool,
}

#[derive(Clone, Copy, Debug)]
struct Window {
    permits: usize,
    /// How many more rounds may disagree with it. It has none until a test has confirmed it.
    doubts_left: u32,
}

/// What a round showed, by the cluster of failures that ended it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Findings {
    pub(super) accepted: f64,
    pub(super) seconds: f64,
    /// How many seconds a failure takes to come back.
    pub(super) failure_time: f64,
    /// Whether the limit was holding calls back.
    pub(super) was_binding: bool,
    /// The permits in use at the first failure, if that was the round's most, and the same for the
    /// round before.
    pub(super) level: Option<usize>,
    pub(super) last_level: Option<usize>,
    pub(super) weight: usize,
}

impl Estimate {
    /// A guess at the pace, which grows fast.
    pub(super) fn guess(pace: f64) -> Self {
        Self {
            pace,
            proven: 0.0,
            sample: 0.0,
            window: None,
            horizon: SHORTEST,
            progress: HEAD_START,
            is_exact: false,
        }
    }

    /// A rate that the service has sustained for a `sample` of calls.
    pub(super) fn measured(rate: f64, sample: f64) -> Self {
        let horizon = (3.0 * sample).clamp(SHORTEST, LONGEST);
        Self { proven: rate, sample, horizon, progress: 0.0, ..Self::guess(MARGIN * rate) }
    }

    /// The same limit, to be grown out of as fast as the service allows.
    pub(super) fn hurried(self) -> Self {
        Self { horizon: SHORTEST, ..self }
    }

    fn growth(&self) -> f64 {
        let squared = self.progress * self.progress;
        1.0 + GROWTH * squared * squared
    }

    /// The calls a second that may start now.
    pub(super) fn pace(&self) -> f64 {
        if self.window.is_some() {
            MAX_PACE
        } else {
            (self.pace * self.growth()).clamp(MIN_PACE, MAX_PACE)
        }
    }

    /// The permits that may be in use now.
    pub(super) fn window(&self) -> usize {
        self.window.map_or(usize::MAX, |window| (window.permits as f64 * self.growth()) as usize)
    }

    /// Whether calls go out no faster than the service has been seen to take them.
    pub(super) fn is_safe(&self) -> bool {
        match self.window {
            Some(window) => window.doubts_left > 0 && self.window() <= window.permits,
            None => self.pace <= self.proven && self.sample >= FEW_CALLS && self.progress < 1.0,
        }
    }

    /// Whether the pace is being tried above a rate that is known.
    pub(super) fn is_trial(&self) -> bool {
        self.proven > 0.0 && self.pace > self.proven
    }

    /// How much a call that the limit held back adds to the progress. A failure takes `failure_time`
    /// seconds to come back.
    pub(super) fn step(&self, failure_time: f64) -> f64 {
        let is_rushing = self.proven == 0.0 && self.pace() > BRISK;
        let failure_time = if is_rushing { failure_time.max(CAUTION) } else { failure_time };
        // Whatever starts while a refusal is on its way is refused too.
        let unanswered = if self.window.is_some() { 0.0 } else { self.pace() * failure_time };
        1.0 / self.horizon.max(4.0 * unanswered)
    }

    pub(super) fn advance(&mut self, step: f64) {
        self.progress = (self.progress + step).max(0.0);
    }

    pub(super) fn revised(&self, round: &Findings) -> Self {
        let Some(window) = self.revised_window(round) else { return self.revised_pace(round) };
        let calls = (window.permits / round.weight.max(1)) as f64;
        let is_confirmed = window.doubts_left == WINDOW_DOUBTS;
        let horizon = if is_confirmed { LONGEST.max(4.0 * calls) } else { WHEN_UNSURE.max(calls) };
        // The round's rate is kept, as the pace to go back to if the window proves wrong.
        let paced = if self.window.is_some() { *self } else { self.revised_pace(round) };
        let sample = paced.sample.min(FEW_CALLS);
        Self { window: Some(window), horizon, progress: 0.0, sample, ..paced }
    }

    fn revised_window(&self, round: &Findings) -> Option<Window> {
        let permits = round.level.filter(|&level| level > 0)?;
        let agrees = round.last_level.is_some_and(|last| last.abs_diff(permits) <= permits / 64);
        let doubts_left = match self.window {
            None if agrees && round.accepted > 0.0 => 0,
            None => return None,
            Some(window) if agrees && permits >= window.permits => WINDOW_DOUBTS,
            Some(window) if window.doubts_left > 0 && round.accepted == 0.0 => {
                // The limit has fallen, and the calls in flight do not show how far.
                return Some(Window { permits: permits - permits / 4, ..window });
            }
            Some(window) => window.doubts_left.checked_sub(1)?,
        };
        Some(Window { permits, doubts_left })
    }

    fn revised_pace(&self, round: &Findings) -> Self {
        let (accepted, refused) = (round.accepted, self.pace());
        // The count is off by up to one call.
        let sure = accepted - if accepted >= FEW_CALLS { 1.0 } else { 0.25 };
        let rate = if accepted > 0.0 { (sure / round.seconds).min(refused) } else { 0.0 };
        let is_paced = self.window.is_none();
        let (is_long, is_above) = (self.horizon >= LONGEST, self.is_trial());
        let is_exact = self.is_exact || (is_paced && is_long && is_above && self.progress < 0.5);

        // A small bucket may have been full for a time, so that the rate is nearer to the pace that
        // was refused. With a large one, that is refused again at once.
        let was_tested = is_paced && round.was_binding && self.progress >= 0.5;
        let measured = Self { is_exact, ..Self::measured(rate, accepted) };
        let most = rate + FEW_CALLS / round.failure_time;
        if was_tested && is_long && !is_exact && !self.is_safe() && JUST_BELOW * refused > rate {
            return Self { pace: most.min(JUST_BELOW * refused), ..measured };
        }
        if was_tested && !self.is_safe() && rate > BETTER * self.proven && BELOW * refused > rate {
            return Self { pace: most.min(BELOW * refused), horizon: WHEN_UNSURE, ..measured };
        }

        let says_little = accepted < SHORT_ROUND || !round.was_binding;
        let (rate, sample) = if !says_little || rate >= self.proven {
            (rate, accepted)
        } else if refused > self.proven {
            (self.proven, accepted.max(self.sample / 2.0))
        } else {
            (rate.max(KEPT * self.proven), accepted.max(self.sample / 4.0))
        };
        if rate == 0.0 {
            return Self {
                progress: 0.0,
                ..Self::guess(refused.min(self.pace * self.growth()) / 2.0)
            };
        }
        Self { is_exact, ..Self::measured(rate, sample) }
    }
}

#[cfg(test)]
mod tests;
