//! A circuit breaker: when different tasks fail one after another, only probes go out.

use super::fault::Ended;
use super::pace::{MILLISECOND, SECOND};
use crate::clock::Nanos;

/// The pause before the first probe. It doubles with each that fails, up to `SHORT_PAUSES`.
pub(super) const FIRST_PAUSE: Nanos = 250 * MILLISECOND;
const SHORT_PAUSES: Nanos = 4 * SECOND;
/// A longer outage is probed at this part of its age, which bounds the time lost after its end.
const AGE_PER_PAUSE: u64 = 8;
const LONGEST_PAUSE: Nanos = 30 * SECOND;

#[derive(Default)]
pub(super) struct Breaker {
    streak: Option<Streak>,
    open: Option<Open>,
    opened_at: Option<Nanos>,
}

/// Failed calls with hardly any others between them, in the order in which they started.
struct Streak {
    first: i64,
    last: i64,
    failures: i64,
    /// How many different tasks speak for the service.
    tasks: u32,
}

struct Open {
    since: Nanos,
    failed_probes: u32,
    /// When the next call may start.
    until: Nanos,
    /// The position of the probe that is out.
    probe: Option<i64>,
}

impl Breaker {
    pub(super) fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// When it last opened, or a probe last failed.
    pub(super) fn opened_at(&self) -> Option<Nanos> {
        self.opened_at
    }

    pub(super) fn failed_probes(&self) -> u32 {
        self.open.as_ref().map_or(0, |open| open.failed_probes)
    }

    pub(super) fn is_probing(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.probe.is_some())
    }

    pub(super) fn ready_at(&self) -> Nanos {
        self.open.as_ref().map_or(0, |open| open.until)
    }

    /// Returns whether the call is a probe. One that has not failed after a silence much longer
    /// than `failure_time` has been accepted, so that the others need not wait for its answer.
    pub(super) fn start(&mut self, position: i64, now: Nanos, failure_time: Nanos) -> bool {
        let Some(open) = &mut self.open else { return false };
        if open.probe.is_some() {
            self.close();
            return false;
        }
        let silence = match open.failed_probes {
            0 => failure_time.saturating_mul(2).max(MILLISECOND),
            _ => failure_time.saturating_mul(4).max(SECOND),
        };
        (open.probe, open.until) = (Some(position), now.saturating_add(silence.min(LONGEST_PAUSE)));
        true
    }

    pub(super) fn close(&mut self) {
        (self.open, self.streak) = (None, None);
    }

    pub(super) fn answered(&mut self, call: &Ended) {
        if self.streak.as_ref().is_some_and(|streak| call.position > streak.last) {
            self.close();
        }
    }

    /// Takes a call that ended with no word on the service. If it was the probe, the next may go.
    pub(super) fn inconclusive(&mut self, call: &Ended) {
        if let Some(open) = self.open.as_mut().filter(|open| open.probe == Some(call.position)) {
            (open.probe, open.until) = (None, call.ended);
        }
    }

    /// Opens once `needed` different tasks have failed in a row. Returns whether a pause begins.
    pub(super) fn failed(
        &mut self,
        call: &Ended,
        is_witness: bool,
        asked: Nanos,
        needed: u32,
    ) -> bool {
        if let (Some(open), Some(streak)) = (&mut self.open, &mut self.streak) {
            streak.last = streak.last.max(call.position);
            if open.probe != Some(call.position) {
                return false;
            }
            (open.probe, open.failed_probes) = (None, open.failed_probes.saturating_add(1));
            open.until = call.ended.saturating_add(open.pause(call.ended, asked));
        } else if self.extend_streak(call, is_witness) >= needed {
            let until = call.ended.saturating_add(FIRST_PAUSE);
            self.open = Some(Open { since: call.ended, failed_probes: 0, until, probe: None });
        } else {
            return false;
        }
        self.opened_at = Some(call.ended);
        true
    }

    fn extend_streak(&mut self, call: &Ended, is_witness: bool) -> u32 {
        let position = call.position;
        // Replies overtake each other, so a streak may have some gaps.
        self.streak.take_if(|streak| {
            let calls = streak.last.max(position) - streak.first.min(position) + 1;
            calls > streak.failures + 1 + streak.failures / 3
        });
        let new = Streak { first: position, last: position, failures: 0, tasks: 0 };
        let streak = self.streak.get_or_insert(new);
        (streak.first, streak.last) = (streak.first.min(position), streak.last.max(position));
        streak.failures += 1;
        streak.tasks += u32::from(is_witness);
        streak.tasks
    }
}

impl Open {
    /// The task that was asked to wait does so in full. Other tasks probe sooner, and ever more
    /// rarely, since a few bad items in a row look just like a service that is down.
    fn pause(&self, now: Nanos, asked: Nanos) -> Nanos {
        let doubled = FIRST_PAUSE << self.failed_probes.min(16);
        let by_age = now.saturating_sub(self.since) / AGE_PER_PAUSE;
        doubled.min(SHORT_PAUSES.max(asked)).max(by_age).min(LONGEST_PAUSE)
    }
}

#[cfg(test)]
mod tests;
