//! What follows a refusal by the service: a pause, a probe, and in the end giving up.
//!
//! How fast to go on afterwards is the business of `learning`.

use alloc::format;
use core::time::Duration;

use super::learning::Learner;
use super::pace::{MILLISECOND, SECOND};
use super::visit::{Caller, Stamp};
use crate::FailureKind;
use crate::clock::{NEVER, Nanos, nanos};
use crate::gate::{Ending, Outcome, Refusal};

/// The pause when the service names none. It doubles with each refused probe.
const FIRST_PAUSE: Nanos = 250 * MILLISECOND;
const MAX_DOUBLINGS: u32 = 4;

/// The part of a pause that jitter adds at most.
const JITTER: f64 = 0.2;

/// Exists from a refusal until the service has gone without one for long enough.
#[derive(Default)]
pub(crate) struct Throttle {
    learner: Learner,
    paused_until: Nanos,
    /// Drawn once for each pause: the largest of many draws would be alike in every process.
    jitter: f64,
    /// Whether a round has ended in refusals, and the next has not begun.
    is_stopped: bool,
    /// The first call of the round. Refusals of earlier ones are old news.
    first_serial: Option<u64>,
    probe: Probe,
    /// How many pauses in a row were followed by nothing but refusals.
    strikes: u32,
    /// The first refusal since the last success.
    failing_since: Option<Nanos>,
    /// The longest wait that the service has asked for and that is not over.
    demand: Demand,
}

/// After some pauses one call goes ahead alone. Its answer lets the others follow, and so does a
/// `silence` much longer than refusals take.
#[derive(Clone, Copy, Default)]
enum Probe {
    #[default]
    None,
    Due {
        silence: Nanos,
    },
    Out {
        silence: Nanos,
        until: Nanos,
    },
}

#[derive(Clone, Copy, Default)]
struct Demand {
    wait: Nanos,
    /// When the refused call started.
    made_at: Nanos,
    until: Nanos,
}

/// Why a caller does not wait for the service.
pub(crate) enum Objection {
    Avoided,
    LongWait(Nanos),
    Outage,
    Deadline,
}

impl Throttle {
    fn is_paused(&self, now: Nanos) -> bool {
        now < self.paused_until
    }

    pub(crate) fn paused_until(&self) -> Nanos {
        self.paused_until
    }

    /// Whether the service has refused even a probe.
    pub(crate) fn is_down(&self) -> bool {
        self.strikes > 0 || (self.is_stopped && self.learner.was_shut_out())
    }

    pub(crate) fn is_over(&self, now: Nanos) -> bool {
        now >= self.paused_until.saturating_add(self.learner.memory())
    }

    /// Begins the next round if the pause is over. Its first call will have `next_serial`.
    pub(crate) fn advance(&mut self, now: Nanos, next_serial: u64) {
        if !self.is_stopped || self.is_paused(now) {
            return;
        }
        self.strikes = if self.learner.was_shut_out() { self.strikes.saturating_add(1) } else { 0 };
        let refusal_time = self.learner.refusal_time();
        self.probe = match (self.strikes, self.first_serial) {
            (0, Some(_)) => Probe::None,
            (0, None) => Probe::Due { silence: refusal_time.saturating_mul(2) },
            _ => Probe::Due { silence: refusal_time.saturating_mul(4).max(SECOND) },
        };
        (self.is_stopped, self.first_serial) = (false, Some(next_serial));
        self.learner.resume(self.paused_until);
    }

    fn probe_ends(&self) -> Nanos {
        if let Probe::Out { until, .. } = self.probe { until } else { 0 }
    }

    pub(crate) fn ready_at(&mut self, now: Nanos, in_use: usize, weight: usize) -> Nanos {
        if self.is_paused(now) {
            return self.paused_until;
        }
        self.learner.ready_at(now, in_use, weight).max(self.probe_ends())
    }

    /// Returns whether `level` is the highest since the last pause.
    pub(crate) fn start(&mut self, now: Nanos, weight: usize, level: usize) -> bool {
        match self.probe {
            Probe::Due { silence } => {
                self.probe = Probe::Out { silence, until: now.saturating_add(silence) };
            }
            _ => (self.probe, self.strikes) = (Probe::None, 0),
        }
        self.learner.start(now, weight, level)
    }

    /// Before the first round, every call is.
    fn is_of_this_round(&self, stamp: Stamp) -> bool {
        stamp.serial >= self.first_serial
    }

    /// Takes any ending but a refusal.
    pub(crate) fn ended(&mut self, stamp: Stamp, outcome: &Outcome<'_>) {
        if outcome.ending() == Ending::Answered {
            self.failing_since = None;
            self.learner.answered(outcome.ended.saturating_sub(outcome.started));
        }
        if self.first_serial.is_none() || !self.is_of_this_round(stamp) {
            return;
        }
        if outcome.ending() == Ending::NotStarted {
            self.learner.not_started(outcome.ended, outcome.weight() as usize);
        }
        if let Probe::Out { silence, .. } = self.probe {
            let is_answered = outcome.ending() == Ending::Answered;
            self.probe = if is_answered { Probe::None } else { Probe::Due { silence } };
        }
    }

    /// Returns whether a pause has begun, or the service has asked for a longer one.
    pub(crate) fn refused(
        &mut self,
        stamp: Stamp,
        outcome: &Outcome<'_>,
        wait: Option<Nanos>,
    ) -> bool {
        let (now, was_paused) = (outcome.ended, self.is_paused(outcome.ended));
        if !was_paused {
            self.jitter = f64::from(outcome.jitter()) * JITTER;
        }
        if self.is_of_this_round(stamp) {
            (self.is_stopped, self.probe) = (true, Probe::None);
            self.learner.refused(stamp, outcome.weight() as usize, outcome.started, now);
        }
        // Calls may take longer than the patience, and those under way are no outage.
        if !was_paused && self.learner.has_seen_acceptance(now) {
            self.failing_since = None;
        }
        self.failing_since.get_or_insert(now);

        let asked = wait.unwrap_or(0);
        let is_longer = asked > self.demand.wait || now >= self.demand.until;
        let is_news =
            !was_paused || asked / 2 > self.demand.wait || asked > nanos(outcome.patience());
        if is_longer {
            let until = now.saturating_add(asked);
            self.demand = Demand { wait: asked, made_at: outcome.started, until };
        }
        let doublings = if self.learner.was_shut_out() { self.strikes + 1 } else { 0 };
        let backoff = FIRST_PAUSE << doublings.min(MAX_DOUBLINGS);
        let pause = match wait {
            None | Some(0) => backoff,
            // Nobody waits for this, and it may be absurd, so later runs get to ask again.
            Some(wait) if wait > nanos(outcome.patience()) => {
                (nanos(outcome.patience()) / 2).max(backoff)
            }
            Some(wait) if doublings > 0 => wait.max(backoff.min(SECOND)),
            Some(wait) => wait,
        };
        let spare = nanos(outcome.patience()).saturating_sub(pause) / 2;
        let pause = pause.saturating_add(((pause as f64 * self.jitter) as Nanos).min(spare));
        self.paused_until = self.paused_until.max(now.saturating_add(pause));
        !was_paused || (is_longer && is_news)
    }

    /// When `caller` runs out of patience, if that is within the present pause.
    pub(crate) fn gives_up_at(&self, caller: &Caller, now: Nanos) -> Nanos {
        self.failing_since
            .map(|since| since.max(caller.began).saturating_add(caller.patience))
            .filter(|&at| at.max(now) < self.paused_until)
            .unwrap_or(NEVER)
    }

    pub(crate) fn objection(&self, caller: &Caller, now: Nanos) -> Option<Objection> {
        if !self.is_paused(now) {
            let is_probing = now < self.probe_ends();
            return (is_probing && caller.avoids_throttling).then_some(Objection::Avoided);
        }
        let Demand { wait, made_at, until } = self.demand;
        if wait > caller.patience && caller.began <= made_at && now < until {
            Some(Objection::LongWait(wait))
        } else if self.paused_until - now > caller.patience && wait > caller.patience {
            Some(Objection::LongWait(self.paused_until - now))
        } else if self.gives_up_at(caller, now) <= now {
            Some(Objection::Outage)
        } else if caller.avoids_throttling {
            Some(Objection::Avoided)
        } else {
            (caller.deadline != NEVER && self.paused_until >= caller.deadline)
                .then_some(Objection::Deadline)
        }
    }
}

impl Objection {
    pub(crate) fn explain(self, name: &str, caller: &Caller) -> Refusal {
        let patience = Duration::from_nanos(caller.patience);
        let (kind, what) = match self {
            Self::Avoided => (FailureKind::Throttled, "is throttling calls".into()),
            Self::LongWait(wait) => {
                let wait = Duration::from_nanos(wait);
                let what = format!("asks for a wait of {wait:?}, and the patience is {patience:?}");
                (FailureKind::Throttled, what)
            }
            Self::Outage => {
                (FailureKind::Throttled, format!("has refused every call for {patience:?}"))
            }
            Self::Deadline => (FailureKind::Deadline, "is paused until after the deadline".into()),
        };
        Refusal::new(kind, format!("the service behind `{name}` {what}"))
    }
}
