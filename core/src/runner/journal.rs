//! What a journal adds to a task's lookup, and to the start and end of its attempts.

use core::task::{Context, Poll, ready};
use core::time::Duration;

use super::Step;
use super::admission::Admission;
use super::attempt::{AttemptState, End};
use super::machine::Machine;
use crate::clock::NEVER;
use crate::gate::control::LONG_PATIENCE;
use crate::journal::LookupState;
use crate::work::Lookup;
use crate::{Failure, FailureKind, Usage};

/// A task has a few places to look at most. Work of the caller's own may offer one value for ever.
const MOST_REJECTIONS: u32 = 4;

impl Machine<'_> {
    pub(super) fn begin_journal_lookup(&self) -> Option<LookupState> {
        let journal = self.run.journal.as_ref().filter(|_| self.task.spec.is_journaled)?;
        let (name, patience) = (&self.task.spec.name, self.run.terms.patience);
        Some(journal.begin_lookup(self.lane, name, patience, self.run.is_inside_holder))
    }

    /// A task that waits for another run's call does so without a lane, so that the two runs share
    /// the work. A single lane stays in order.
    pub(super) fn make_way(&mut self, visit: &LookupState) {
        if visit.is_waiting && self.run.policy.concurrency > 1 {
            self.give_up_lane();
        }
    }

    /// Gets a pass from every gate, and then has the journal write what it must before the attempt
    /// starts. After a failure the caller must [`withdraw`](Self::withdraw) the attempt.
    pub(super) fn poll_start(
        &mut self,
        attempt: &mut AttemptState,
    ) -> Poll<Result<Admission, Failure<()>>> {
        if !self.run.journal.as_ref().is_some_and(|journal| journal.is_starting(self.lane)) {
            match ready!(self.poll_admission(attempt)) {
                Ok(Admission::Proceed) => self.begin_start(attempt),
                Ok(look_again) => return Poll::Ready(Ok(look_again)),
                // That a hedge is refused says nothing about its task.
                Err(refusal) if attempt.is_hedge => {
                    return Poll::Ready(Err(refusal.into_failure()));
                }
                Err(refusal) => return Poll::Ready(Err(self.turned_away(refusal))),
            }
        }
        let Some(journal) = &*self.run.journal else { return Poll::Ready(Ok(Admission::Proceed)) };
        let may_start =
            ready!(journal.poll_start(self.lane, &mut Context::from_waker(self.waker)))?;
        self.run.time_passed();
        if may_start {
            return Poll::Ready(Ok(Admission::Proceed));
        }
        self.withdraw(attempt);
        self.release_shared_reads();
        Poll::Ready(Ok(Admission::LookAgain))
    }

    fn begin_start(&self, attempt: &AttemptState) {
        let Some(journal) = self.run.journal.as_ref().filter(|it| !it.is_replay) else { return };
        let (spec, patience) = (&self.task.spec, self.run.terms.patience);
        // A claim lasts as long as a run that is polled can keep it. A hedge may start at the end.
        let claims_last = match self.timeout() {
            NEVER if self.run.terms.is_default_patience => Duration::from_nanos(LONG_PATIENCE),
            NEVER => patience,
            timeout => Duration::from_nanos(timeout) * if spec.hedge().is_some() { 2 } else { 1 },
        };
        let id = (self.task.id, self.task.record.attempts() + 1);
        let claims_last = Some(claims_last).filter(|_| !attempt.is_hedge);
        journal.begin_start(self.lane, (id, spec), claims_last, patience);
    }

    /// Gives what the lookup comes to, or `None` if the task has to look again.
    pub(super) fn end_journal_lookup(
        &mut self,
        visit: &LookupState,
        found: Lookup<(), ()>,
        rejections: &mut u32,
    ) -> Option<Lookup<(), ()>> {
        let Some(journal) = &*self.run.journal else { return Some(found) };
        journal.end_lookup(self.lane, visit);
        let is_replayed = journal.is_replay && visit.slot.is_some();
        if visit.may_have_happened {
            self.task.extras().may_have_happened = true;
        }
        match found {
            Lookup::Found(Ok(())) => {
                if is_replayed {
                    self.emit(|| Step::Replayed);
                }
                Some(found)
            }
            Lookup::Found(Err(ref failure))
                if failure.kind() == FailureKind::Invalid && *rejections < MOST_REJECTIONS =>
            {
                *rejections += 1;
                // The work hears of it as of an attempt's, so a model is asked to mend its reply.
                self.tell_failure(failure, &mut None);
                None
            }
            // A kept error leads where it did when it came.
            Lookup::Found(Err(ref failure)) if failure.kind() == FailureKind::Error => {
                let Some(position) = self.task.spec.fallback_for(FailureKind::Error) else {
                    return Some(found);
                };
                self.turn_to_fallback(position, FailureKind::Error);
                None
            }
            Lookup::Found(_) => Some(found),
            Lookup::Missed | Lookup::Skipped => {
                let spec = &self.task.spec;
                if let Some((position, cause)) =
                    visit.fell_back.and_then(|cause| Some((spec.fallback_for(cause)?, cause)))
                {
                    self.turn_to_fallback(position, cause);
                    return None;
                }
                // A nested run goes on, to replay the tasks inside it.
                Some(if is_replayed && !spec.nested {
                    Lookup::Found(Err(self.rehearse()))
                } else {
                    found
                })
            }
        }
    }

    /// Reports the call that a replay does not make.
    fn rehearse(&self) -> Failure<()> {
        let spec = &self.task.spec;
        let bound = spec.estimate().unwrap_or(&Usage::ZERO);
        let journal = self.run.journal.as_ref().filter(|_| spec.is_bound);
        let expected = journal.map_or(*bound, |journal| journal.expected_use(bound));
        self.emit(|| Step::Rehearsed { expected: &expected, bound });
        Failure::new(FailureKind::NotKept).with_reason("a replay makes no call")
    }

    /// Tells the journal what the gates have been told of an attempt's usage.
    #[cold]
    pub(super) fn end_journaled_attempt(&self, attempt: &AttemptState, end: &End) {
        // The tasks of a nested run are counted one by one.
        let Some(journal) = self.run.journal.as_ref().filter(|_| !self.task.spec.nested) else {
            return;
        };
        let outcome = self.outcome(attempt, end);
        journal.end_attempt((self.task.id, attempt.number), &outcome, attempt.assumed);
    }

    pub(super) fn refuse_effect_in_replay(&self) -> Result<(), Failure<()>> {
        let is_replay = self.run.journal.as_ref().is_some_and(|journal| journal.is_replay);
        if is_replay && self.task.spec.has_side_effect() {
            return Err(self
                .rehearse()
                .with_reason("a replay has no side effect; see `Task::journaled`"));
        }
        Ok(())
    }
}
