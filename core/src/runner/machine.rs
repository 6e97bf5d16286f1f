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

use core::ops::ControlFlow;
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
use crate::seldom::cold_path;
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
        cold_path();
        let Self { run, task, lane, clock, halt, work, waker } = self;
        Machine { run, task, lane: *lane, clock: *clock, halt: *halt, work: &mut **work, waker }
    }

    /// Takes the task as far as it can go now. `index` is its position in the input.
    #[inline(always)]
    pub(super) fn poll(&mut self, index: usize, attempts: &mut Attempts) -> Poll<Erased> {
        let polled = self.poll_phases(index, attempts);
        if self.run.parent().is_some() {
            self.cold().count_if_stalled(polled.is_pending() && attempts.are_stalled());
        }
        Poll::Ready(self.settle(ready!(polled)))
    }

    #[inline(always)]
    fn poll_phases(&mut self, index: usize, attempts: &mut Attempts) -> Poll<Erased> {
        let is_running = if self.task.phase == Phase::New {
            self.open(index);
            match self.start_at_once(attempts) {
                Ok(has_started) => has_started,
                Err(refusal) => return self.cold().after_refusal(refusal, attempts).map(Err),
            }
        } else {
            self.task.phase == Phase::Running && self.halt().is_none()
        };
        if !is_running {
            if let ControlFlow::Break(polled) = self.cold().advance_to_running(attempts) {
                return polled;
            }
        }
        let result = ready!(self.poll_running(attempts));
        self.conclude(result, attempts)
    }

    /// Starts a new task's attempt if it has nothing to wait for, and says whether it has.
    #[inline(always)]
    fn start_at_once(&mut self, attempts: &mut Attempts) -> Result<bool, Failure<()>> {
        let may_wait = self.task.is_laneless || self.run.journal.is_some();
        if self.task.phase != Phase::Gates || may_wait || self.is_halted() {
            return Ok(false);
        }
        self.check_route()?;
        match self.ask_gates(&mut attempts.main) {
            Ok(true) => self.begin_running(attempts),
            Ok(false) => return Ok(false),
            Err(refusal) => return Err(self.cold().turned_away(refusal)),
        }
        Ok(true)
    }

    /// Goes through the other phases. `Continue` says that an attempt is running and may be polled.
    #[inline(never)]
    fn advance_to_running(&mut self, attempts: &mut Attempts) -> ControlFlow<Poll<Erased>> {
        use ControlFlow::{Break, Continue};
        loop {
            if self.is_halted() {
                if let Some(failure) = self.obey_halt(attempts) {
                    return Break(Poll::Ready(Err(failure)));
                }
            }
            match self.task.phase {
                Phase::Running => return Continue(()),
                Phase::Gates => match self.poll_gates(attempts) {
                    Poll::Ready(Ok(Admission::Proceed)) => {
                        self.begin_running(attempts);
                        return Continue(());
                    }
                    Poll::Ready(Ok(Admission::LookAgain)) => self.task.phase = Phase::Lookup,
                    Poll::Ready(Err(refusal)) => {
                        return Break(self.after_refusal(refusal, attempts).map(Err));
                    }
                    Poll::Pending => return Break(Poll::Pending),
                },
                Phase::Lookup => match self.poll_lookup(&mut attempts.main) {
                    Poll::Ready(Some(Ok(()))) => return Break(self.conclude(Ok(()), attempts)),
                    Poll::Ready(Some(failure)) => return Break(Poll::Ready(failure)),
                    Poll::Ready(None) => self.prepare_attempt(),
                    Poll::Pending => return Break(Poll::Pending),
                },
                Phase::Commit => {
                    let result = self.take_uncommitted();
                    return Break(self.conclude(result, attempts));
                }
                Phase::Backoff => {
                    if !self.has_backed_off() {
                        return Break(Poll::Pending);
                    }
                    self.prepare_attempt();
                }
                Phase::Vacant | Phase::New => unreachable!("only an open task is advanced"),
            }
        }
    }

    /// Commits a result, and then accepts it or sees what follows the failure.
    #[inline(always)]
    fn conclude(&mut self, mut result: Erased, attempts: &mut Attempts) -> Poll<Erased> {
        if self.task.spec.has_lookup {
            result = ready!(self.cold().poll_commit(&mut attempts.main, result));
        }
        match result {
            Ok(()) => {
                self.signal(&mut Signal::Accepted { now: Duration::from_nanos(self.run.latest) });
                Poll::Ready(Ok(()))
            }
            Err(failure) => self.cold().after_failure(failure, attempts).map(Err),
        }
    }

    /// Whether the task has been told to stop. No attempt starts before the deadline is checked.
    #[inline(always)]
    fn is_halted(&mut self) -> bool {
        if self.task.phase != Phase::Running && self.run.terms.deadline != NEVER {
            cold_path();
            self.recent();
            self.run.check_deadline();
        }
        self.halt().is_some()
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
        let spec = &mut self.task.spec;
        if spec.is_prepared {
            cold_path();
            let (bound, work) = (spec.estimate.as_mut().filter(|_| spec.is_bound), &mut *self.work);
            ignoring_panic(move || work.signal(&mut Signal::Preparing(Preparation { bound })));
        }
    }

    fn poll_gates(&mut self, attempts: &mut Attempts) -> Poll<Result<Admission, Failure<()>>> {
        self.check_route()?;
        self.poll_start(&mut attempts.main)
    }

    /// Starts the attempt that every gate has admitted.
    #[inline(always)]
    fn begin_running(&mut self, attempts: &mut Attempts) {
        self.task.phase = Phase::Running;
        self.begin_attempt(&mut attempts.main);
        self.plan_hedge(attempts);
    }

    /// Refuses a route that cannot work, before it costs a call.
    #[inline(always)]
    fn check_route(&mut self) -> Result<(), Failure<()>> {
        let spec = &self.task.spec;
        let needs_clock = !self.run.policy.timed && self.timeout() != NEVER;
        if needs_clock || spec.rare.is_some() || spec.once {
            self.cold().check_unusual_route()?;
        }
        Ok(())
    }

    #[inline(never)]
    fn check_unusual_route(&self) -> Result<(), Failure<()>> {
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
                self.task.phase = Phase::Backoff;
                self.task.extras().retries_at = self.run.latest.saturating_add(wait);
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
            journal.leave_route(self.lane, cause);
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
