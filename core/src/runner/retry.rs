//! What follows a failure: another attempt, the fallback, or the end.

use alloc::format;
use alloc::string::String;
use core::time::Duration;

use super::Step;
use super::machine::Machine;
use crate::cancel::{Force, Halt};
use crate::clock::{NEVER, Nanos, nanos};
use crate::gate::control::{Fault, FaultRuling, History, SECOND};
use crate::{Failure, FailureKind, Verdict};

/// The part by which jitter changes a wait that is not a backoff.
const JITTER: f64 = 0.2;
/// It lengthens only this much of a wait that was asked for.
const MOST_JITTERED: Nanos = 10 * SECOND;

pub(super) enum Decision {
    Retry(Failure<()>, Nanos),
    /// With the fallback's position among those that remain.
    FallBack(Failure<()>, usize),
    Settle(Failure<()>),
}

/// How one route of a task has failed so far.
#[derive(Default)]
pub(super) struct FailureCounts {
    /// By failures that can only be the task's own.
    retries_used: u32,
    /// The failures that may be its service's.
    pub(super) history: History,
    /// Whether it backs off without a lane. It gives that up only at its next poll, so that the run
    /// hears of the calls that failed with this one before it starts more.
    frees_lane: bool,
    /// When it was throttled, until its own wait for that is over.
    throttled_at: Option<Nanos>,
}

impl Machine<'_> {
    /// `started` is when the failed attempt did.
    pub(super) fn decide(&mut self, failure: Failure<()>, started: Nanos) -> Decision {
        let (spec, policy) = (&self.task.spec, &self.run.policy);
        let retries = spec.retries_after(failure.kind(), policy.retries);
        let fallback = match (spec.fallback_for(failure.kind()), failure.verdict()) {
            (None, Verdict::MaybeFatal) => spec.fallback_for(FailureKind::Fatal),
            (fallback, _) => fallback,
        };
        // A task that has somewhere else to go does not wait for a service.
        let may_wait = policy.timed && retries > 0 && fallback.is_none();
        let failures = &mut self.task.extras().failures;
        let used = failures.retries_used;
        failures.history.has_timed_out |= failure.kind() == FailureKind::Timeout;

        let fault = Fault::of(failure.verdict()).filter(|_| may_wait);
        if fault.is_some() {
            self.run.services.cause = failure.reason().map(String::from);
        }
        let ruling =
            fault.and_then(|fault| self.judge(fault, started, retries.saturating_sub(used)));
        let wait = match (ruling, failure.verdict()) {
            (Some(FaultRuling::Retry), _) => {
                let failures = self.task.extras().failures.history.failures;
                self.backoff(used.saturating_add(failures))
            }
            (Some(FaultRuling::Wait(wait)), _) => wait - self.jitter(wait),
            (Some(FaultRuling::Requeue | FaultRuling::Turn), _) => 0,
            (Some(FaultRuling::Fail(None)), _) => return Decision::Settle(failure),
            (Some(FaultRuling::Fail(Some(reason))), _) => {
                return end_with(failure.kind(), reason, failure);
            }
            (Some(FaultRuling::GiveUp { kind, reason, since }), _) => {
                self.give_up_on_service(kind, &reason, since);
                return end_with(kind, reason, failure);
            }
            (None, Verdict::Throttled(_) | Verdict::Fail | Verdict::Stop) => {
                return self.end_route(failure, fallback);
            }
            (None, _) if used >= retries => return self.end_route(failure, fallback),
            (None, _) => {
                self.task.extras().failures.retries_used += 1;
                if failure.kind() == FailureKind::Invalid { 0 } else { self.backoff(used + 1) }
            }
        };
        self.retry_after(wait, failure, fallback)
    }

    /// Retries after `wait`, or as much later as the failure asks for, unless that is too late.
    fn retry_after(
        &mut self,
        wait: Nanos,
        failure: Failure<()>,
        fallback: Option<usize>,
    ) -> Decision {
        let asked = match failure.verdict() {
            Verdict::RetryAfter(asked) | Verdict::Throttled(Some(asked)) => asked,
            _ => Duration::ZERO,
        };
        let jitter = self.jitter(nanos(asked).min(MOST_JITTERED));
        let wait = wait.max(nanos(asked).saturating_add(jitter));
        let (patience, deadline) =
            (Duration::from_nanos(self.run.longest_wait()), self.run.terms.deadline);
        let (kind, reason) = if wait > 0 && !self.run.policy.timed {
            (FailureKind::NoClock, format!("an untimed runner cannot wait for {asked:?}"))
        } else if nanos(asked) > nanos(patience) {
            let reason = format!(
                "the service asks for a wait of {asked:?}, and the patience is {patience:?}"
            );
            (failure.kind(), reason)
        } else if deadline != NEVER && self.run.latest.saturating_add(wait) >= deadline {
            (FailureKind::Deadline, "the next attempt could not start in time".into())
        } else {
            let (frees_lane, now) = (self.waits_without_lane(&failure), self.run.latest);
            let failures = &mut self.task.extras().failures;
            failures.frees_lane = frees_lane;
            failures.throttled_at =
                (failure.kind() == FailureKind::Throttled && wait > 0).then_some(now);
            return Decision::Retry(failure, wait);
        };
        match fallback {
            Some(position) => Decision::FallBack(failure, position),
            None => end_with(kind, reason, failure),
        }
    }

    /// Whether the task's own wait is over. One for throttling counts as a wait at its service's gate.
    #[cold]
    pub(super) fn has_backed_off(&mut self) -> bool {
        let until = self.task.extras().retries_at;
        if !self.has_reached(until) {
            if self.task.extras().failures.frees_lane {
                self.give_up_lane();
            }
            return false;
        }
        let throttled_at = self.task.extras().failures.throttled_at.take();
        let service = self.gates().all().find(|gate| gate.services().is_some());
        if let (Some(at), Some(service)) = (throttled_at, service) {
            let (gate, time) = (service.gate().name(), self.run.latest.saturating_sub(at));
            self.emit(|| Step::Waited { gate, time: Duration::from_nanos(time) });
            self.task.record.queued = self.task.record.queued.saturating_add(time);
        }
        true
    }

    /// Whether later tasks may fare better: they call another host, or show whose fault it is.
    fn waits_without_lane(&self, failure: &Failure<()>) -> bool {
        let is_keyed = self.task.spec.gates.iter().any(|gate| gate.description().is_keyed);
        self.run.policy.concurrency > 1 && (is_keyed || Fault::of(failure.verdict()).is_some())
    }

    fn backoff(&mut self, retry: u32) -> Nanos {
        let (own, policy) =
            (self.task.spec.rare.as_ref().and_then(|rare| rare.backoff), &self.run.policy);
        let backoff = own.unwrap_or(policy.backoff);
        if policy.timed { nanos(backoff.wait(retry, self.random())) } else { 0 }
    }

    fn jitter(&mut self, wait: Nanos) -> Nanos {
        if wait == 0 { 0 } else { (wait as f64 * JITTER * self.random()) as Nanos }
    }

    fn end_route(&mut self, failure: Failure<()>, fallback: Option<usize>) -> Decision {
        let (spec, run) = (&self.task.spec, &mut *self.run);
        if failure.verdict() == Verdict::Stop {
            if fallback.is_none() {
                let cause = failure.reason().unwrap_or("an error that no call can get past");
                let reason = format!("task `{}` stopped the run: {cause}", spec.name);
                run.stop(Halt::new(Force::Drain, FailureKind::Stopped, reason));
            } else if let Some(service) =
                spec.service().filter(|it| !run.services.dead.contains(it))
            {
                run.services.dead.push(service.clone());
            }
        }
        match fallback {
            Some(position) => Decision::FallBack(failure, position),
            None => Decision::Settle(failure),
        }
    }
}

fn end_with(kind: FailureKind, reason: String, last: Failure<()>) -> Decision {
    Decision::Settle(Failure::new(kind).with_reason(reason).after(Some(last), true))
}
