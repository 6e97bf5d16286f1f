//! What follows a failure: another attempt, the fallback, or the end.

use alloc::format;
use core::time::Duration;

use super::machine::Machine;
use crate::cancel::{Force, Halt};
use crate::clock::{Nanos, nanos};
use crate::{Failure, FailureKind, Verdict};

/// The gate gives up on a service that throttles everyone. A task that is refused this often in
/// a row, for longer than the runner's patience, is one that the service will never take.
const HOPELESS_THROTTLES: u32 = 10;

pub(super) enum Decision {
    Retry(Failure<()>, Nanos),
    /// With the fallback's position among those that remain.
    FallBack(Failure<()>, usize),
    Settle(Failure<()>),
}

/// How one route of a task has failed so far.
#[derive(Default)]
pub(super) struct Tally {
    retries_used: u32,
    throttles_in_a_row: u32,
    throttled_since: Nanos,
}

impl Machine<'_> {
    pub(super) fn decide(&mut self, failure: Failure<()>) -> Decision {
        let spec = &self.task.spec;
        let retries = spec.retries_after(failure.kind(), self.run.policy.retries);
        let fallback = spec.fallback_for(failure.kind());
        let (now, timed, patience) =
            (self.run.latest, self.run.policy.timed, self.run.policy.patience);

        let backoff =
            spec.rare.as_ref().and_then(|rare| rare.backoff).unwrap_or(self.run.policy.backoff);
        let tally = &mut self.task.extras().tally;

        // The task itself sleeps for a backoff, and a gate holds it back after throttling.
        let (own_wait, whole_wait) = match failure.verdict() {
            Verdict::Retry
            | Verdict::RetryAfter(_)
            | Verdict::Unavailable
            | Verdict::Unreachable
            | Verdict::MaybeFatal
                if tally.retries_used < retries =>
            {
                (tally.retries_used, tally.throttles_in_a_row) = (tally.retries_used + 1, 0);
                let (retry, waits) =
                    (tally.retries_used, timed && failure.kind() != FailureKind::Invalid);
                let wait = if waits { nanos(backoff.wait(retry, self.random())) } else { 0 };
                let wait = match failure.verdict() {
                    Verdict::RetryAfter(asked) => wait.max(nanos(asked)),
                    _ => wait,
                };
                (wait, wait)
            }
            Verdict::Throttled(wait) if timed && retries > 0 && fallback.is_none() => {
                let wait = wait.unwrap_or_default();
                if wait > patience {
                    return give_up(
                        FailureKind::Throttled,
                        format!(
                            "the service asks for a wait of {wait:?}, and the patience is {patience:?}"
                        ),
                        failure,
                    );
                }
                if tally.is_hopeless(now, patience) {
                    return give_up(
                        FailureKind::Throttled,
                        format!("the service has refused this task for {patience:?}"),
                        failure,
                    );
                }
                (0, nanos(wait))
            }
            _ => return self.end_route(failure, fallback),
        };
        let deadline = self.run.terms.deadline;
        if deadline == Nanos::MAX || now.saturating_add(whole_wait) < deadline {
            Decision::Retry(failure, own_wait)
        } else if let Some(position) = fallback {
            Decision::FallBack(failure, position)
        } else {
            give_up(
                FailureKind::Deadline,
                "the next attempt could not start in time".into(),
                failure,
            )
        }
    }

    fn end_route(&mut self, failure: Failure<()>, fallback: Option<usize>) -> Decision {
        let (spec, run) = (&self.task.spec, &mut *self.run);
        if failure.verdict() == Verdict::Stop {
            if fallback.is_none() {
                let cause = failure.reason().unwrap_or("an error that no call can get past");
                let reason = format!("task `{}` stopped the run: {cause}", spec.name);
                run.stop(Halt::new(Force::Drain, FailureKind::Stopped, reason));
            } else if let Some(service) =
                spec.service().filter(|it| !run.dead_services.contains(it))
            {
                run.dead_services.push(service.clone());
            }
        }
        match fallback {
            Some(position) => Decision::FallBack(failure, position),
            None => Decision::Settle(failure),
        }
    }
}

impl Tally {
    fn is_hopeless(&mut self, now: Nanos, patience: Duration) -> bool {
        if self.throttles_in_a_row == 0 {
            self.throttled_since = now;
        }
        self.throttles_in_a_row = self.throttles_in_a_row.saturating_add(1);
        self.throttles_in_a_row >= HOPELESS_THROTTLES
            && now - self.throttled_since >= nanos(patience)
    }
}

fn give_up(kind: FailureKind, reason: alloc::string::String, last: Failure<()>) -> Decision {
    Decision::Settle(Failure::new(kind).with_reason(reason).after(Some(last), true))
}
