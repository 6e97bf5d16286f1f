//! The one attempt machine. It takes a task through these phases:
//!
//! ```text
//! Lookup ──► Gates ──► Running ──► Commit ──► settled
//!   │  ▲       ▲                    ▲  │
//!   │  │       └───── Backoff ◄─────┼──┤ retry
//!   │  └────────────────────────────┼──┘ fallback
//!   └───────────── found ───────────┘
//! ```
//!
//! Only a task [with a lookup](crate::Task::with_lookup) has the phases `Lookup` and `Commit`. A task
//! that finds its gates free and succeeds at once goes from `Gates` to its outcome in one poll, and
//! allocates nothing.

use core::task::{Poll, Waker, ready};
use core::time::Duration;

use super::admission::Admission;
use super::attempt::Attempts;
use super::job::{AnyWork, Erased};
use super::panics::ignoring_panic;
use super::retry::{Decision, FailureCounts};
use super::task_state::{Phase, TaskState};
use super::{RunState, Step};
use crate::cancel::{Force, Halt};
use crate::clock::{NEVER, Nanos, ReadClock};
use crate::work::{Preparation, Signal};
use crate::{Failure, FailureKind};

/// One task with its run and its work, for one poll.
pub(super) struct Machine<'a> {
    pub(super) run: &'a mut RunState,
    pub(super) task: &'a mut TaskState,
    /// Where the job lies in the pool. It stays there even while it does not count against the
    /// run's concurrency.
    pub(super) lane: usize,
    pub(super) clock: &'a dyn ReadClock,
    /// An order to stop this task alone.
    pub(super) halt: Option<&'a Halt>,
    pub(super) work: &'a mut dyn AnyWork,
    pub(super) waker: &'a Waker,
}

impl Machine<'_> {
    /// The same machine, for a call that is not inlined. The inlined phases thus never take the
    /// address of `self`, so the compiler keeps it in registers and calls the work directly.
    #[inline(always)]
    pub(super) fn cold(&mut self) -> Machine<'_> {
        let Self { run, task, lane, clock, halt, work, waker } = self;
        Machine { run, task, lane: *lane, clock: *clock, halt: *halt, work: &mut **work, waker }
    }

    /// Takes the task as far as it can go now.
    #[inline(always)]
    pub(super) fn poll(&mut self, attempts: &mut Attempts) -> Poll<Erased> {
        let polled = self.poll_phases(attempts);
        if self.run.parent().is_some() {
            self.cold().count_if_stalled(polled.is_pending() && attempts.are_stalled());
        }
        Poll::Ready(self.settle(ready!(polled)))
    }

    #[inline(always)]
    fn poll_phases(&mut self, attempts: &mut Attempts) -> Poll<Erased> {
        loop {
            if self.task.phase != Phase::Running && self.run.terms.deadline != NEVER {
                self.recent();
                self.run.check_deadline();
            }
            if self.halt().is_some() {
                if let Some(failure) = self.cold().obey_halt(attempts) {
                    return Poll::Ready(Err(failure));
                }
            }
            let result = match self.task.phase {
                Phase::Gates => match ready!(self.poll_gates(attempts)) {
                    Ok(Admission::Proceed) => ready!(self.poll_running(attempts)),
                    Ok(Admission::LookAgain) => continue,
                    Err(refusal) => return self.cold().after_refusal(refusal, attempts).map(Err),
                },
                Phase::Running => ready!(self.poll_running(attempts)),
                Phase::Lookup => match ready!(self.cold().poll_lookup(&mut attempts.main)) {
                    Some(Ok(())) => Ok(()),
                    Some(failure) => return Poll::Ready(failure),
                    None => {
                        self.prepare_attempt();
                        continue;
                    }
                },
                Phase::Commit => self.cold().take_uncommitted(),
                Phase::Backoff { until } => {
                    if !self.cold().has_backed_off(until) {
                        return Poll::Pending;
                    }
                    self.prepare_attempt();
                    continue;
                }
                Phase::Vacant => unreachable!("a task was polled after it had settled"),
            };
            let result = if self.task.spec.has_lookup {
                ready!(self.cold().poll_commit(&mut attempts.main, result))
            } else {
                result
            };
            return match result {
                Ok(()) => {
                    self.signal(&mut Signal::Accepted {
                        now: Duration::from_nanos(self.run.latest),
                    });
                    Poll::Ready(Ok(()))
                }
                Err(failure) => self.cold().after_failure(failure, attempts).map(Err),
            };
        }
    }

    /// Enters the first phase of the task, or of its fallback.
    #[inline(always)]
    pub(super) fn start_route(&mut self) {
        if self.task.spec.service().is_some() {
            self.cold().find_service();
        }
        if self.task.spec.is_journaled {
            self.task.spec.has_lookup |= self.run.journal.is_some();
        }
        if self.task.spec.has_lookup {
            self.task.phase = Phase::Lookup;
        } else {
            self.prepare_attempt();
        }
    }

    #[inline(always)]
    fn prepare_attempt(&mut self) {
        self.task.phase = Phase::Gates;
        if let Some(rare) = self.task.spec.rare.as_mut().filter(|rare| rare.is_prepared) {
            let (bound, work) = (rare.estimate.as_mut().filter(|_| rare.is_bound), &mut *self.work);
            ignoring_panic(move || work.signal(&mut Signal::Preparing(Preparation { bound })));
        }
    }

    /// Starts the attempt once every gate has admitted it.
    #[inline(always)]
    fn poll_gates(&mut self, attempts: &mut Attempts) -> Poll<Result<Admission, Failure<()>>> {
        if !self.run.policy.timed || self.task.spec.rare.is_some() || self.task.spec.once {
            self.cold().check_route()?;
        }
        let admission = match ready!(self.poll_admission(&mut attempts.main)) {
            Ok(admission) => admission,
            Err(refusal) => return Poll::Ready(Err(self.cold().turned_away(refusal))),
        };
        if let Admission::LookAgain = admission {
            self.task.phase = Phase::Lookup;
        } else {
            self.task.phase = Phase::Running;
            self.begin_attempt(&mut attempts.main);
            self.plan_hedge(attempts);
        }
        Poll::Ready(Ok(admission))
    }

    /// Refuses a route that cannot work, before it costs a call.
    fn check_route(&self) -> Result<(), Failure<()>> {
        let spec = &self.task.spec;
        if !self.run.policy.timed && (self.timeout() != NEVER || spec.hedge().is_some()) {
            return Err(Failure::new(FailureKind::NoClock)
                .with_reason("an untimed runner cannot time out or hedge a task"));
        }
        self.refuse_effect_in_replay()?;
        let is_dead = |service| self.run.services.dead.contains(service);
        if spec.service().is_some_and(is_dead) && spec.fallback_for(FailureKind::Fatal).is_some() {
            return Err(Failure::new(FailureKind::Fatal)
                .with_reason("its service failed fatally earlier in this run"));
        }
        Ok(())
    }

    #[inline(always)]
    fn poll_running(&mut self, attempts: &mut Attempts) -> Poll<Erased> {
        if attempts.hedging.is_some() {
            self.cold().poll_hedged(attempts)
        } else {
            self.poll_attempt(&mut attempts.main, false)
        }
    }

    /// The failure that the halt ends this task with, unless it may finish what it is doing.
    #[cold]
    fn obey_halt(&mut self, attempts: &mut Attempts) -> Option<Failure<()>> {
        let (force, failure) = self.halt().map(|halt| (halt.force, halt.failure()))?;
        match self.task.phase {
            Phase::Running | Phase::Commit if force == Force::Drain => return None,
            // A nested run is told of the halt, and settles its own tasks.
            Phase::Running if self.task.spec.nested => return None,
            _ => {}
        }
        let was_running = self.task.phase == Phase::Running;
        self.abort_all(attempts);
        if self.task.phase == Phase::Commit {
            match self.take_uncommitted() {
                Ok(()) => self.task.extras().may_have_happened |= self.task.spec.has_side_effect(),
                Err(last) => self.task.extras().last_failure = Some(last),
            }
        }
        let failure = failure.after(self.task.take_last_failure(), true);
        if was_running && self.task.spec.has_lookup {
            // What the aborted attempt used is handed over, but there is no time to wait for it.
            _ = self.poll_commit(&mut attempts.main, Err(failure.clone()));
            self.close_node(&mut attempts.main);
        }
        Some(failure)
    }

    #[cold]
    fn after_refusal(
        &mut self,
        refusal: Failure<()>,
        attempts: &mut Attempts,
    ) -> Poll<Failure<()>> {
        self.abort_all(attempts);
        let failure = refusal.after(self.task.take_last_failure(), true);
        self.after_failure(failure, attempts)
    }

    /// Retries, turns to a fallback, or gives the failure as final.
    #[cold]
    fn after_failure(
        &mut self,
        failure: Failure<()>,
        attempts: &mut Attempts,
    ) -> Poll<Failure<()>> {
        let cause = failure.kind();
        let (failure, wait) = match self.decide(failure, attempts.main.started) {
            Decision::Settle(failure) => return Poll::Ready(failure),
            Decision::Retry(failure, wait) => {
                self.task.phase = Phase::Backoff { until: self.run.latest.saturating_add(wait) };
                (failure, wait)
            }
            Decision::FallBack(failure, position) => {
                *attempts.hedging = None;
                self.turn_to_fallback(position, cause);
                self.start_route();
                (failure, 0)
            }
        };
        self.task.extras().last_failure = Some(failure);
        if self.halt().is_none() {
            self.emit(|| Step::Retrying { cause, wait: Duration::from_nanos(wait) });
        }
        // Even with no wait, other lanes and the executor get their turn first.
        self.waker.wake_by_ref();
        Poll::Pending
    }

    pub(super) fn turn_to_fallback(&mut self, position: usize, cause: FailureKind) {
        if let Some(journal) = &*self.run.journal {
            journal.leave_route(self.lane, &self.task.spec.name, cause);
        }
        self.task.spec.fall_back(position);
        self.task.route += position + 1;
        let extras = self.task.extras();
        (extras.failures, extras.has_missed) = (FailureCounts::default(), false);
        self.signal(&mut Signal::FallBack(self.task.route));
    }

    /// Settles a task whose work has been dropped with its run.
    #[cold]
    pub(super) fn abandon(&mut self, attempts: &mut Attempts) {
        self.run.is_dropped = true;
        self.abort_all(attempts);
        self.count_if_stalled(false);
        _ = self.settle(Err(Failure::new(FailureKind::Cancelled)));
    }

    fn count_if_stalled(&mut self, is_stalled: bool) {
        let was_stalled = core::mem::replace(&mut self.task.is_stalled, is_stalled);
        self.run.stalled_jobs += usize::from(is_stalled);
        self.run.stalled_jobs -= usize::from(was_stalled);
    }

    /// The task's outcome does not depend on what its work does with a signal.
    #[inline(always)]
    pub(super) fn signal(&mut self, signal: &mut Signal<'_>) {
        ignoring_panic(
            #[inline(always)]
            || self.work.signal(signal),
        );
    }

    #[inline(always)]
    pub(super) fn halt(&self) -> Option<&Halt> {
        Halt::stronger(self.halt, self.run.halt.as_ref())
    }

    /// Reads the clock. On an untimed runner the time is always 0.
    #[inline(always)]
    pub(super) fn now(&mut self) -> Nanos {
        self.run.now(self.clock)
    }

    /// The time without another read, if no task or consumer has run since the last one. A read
    /// costs as much as all the rest of an attempt.
    #[inline(always)]
    pub(super) fn recent(&mut self) -> Nanos {
        if self.run.is_time_fresh { self.run.latest } else { self.now() }
    }

    /// Whether the time `at` is known to have come. If not, the task is polled again by then.
    #[inline(always)]
    pub(super) fn has_reached(&mut self, at: Nanos) -> bool {
        let reached = self.run.latest >= at;
        if !reached {
            self.run.timers.wake_at(self.lane, at);
        }
        reached
    }

    /// A number in `0.0..1.0`.
    pub(super) fn random(&mut self) -> f64 {
        let seeded = || fastrand::Rng::with_seed(self.clock.random_seed());
        self.run.random.get_or_insert_with(seeded).f64()
    }
}
