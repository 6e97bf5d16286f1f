//! What a journal adds to a task's lookup.

use super::Step;
use super::attempt::{AttemptState, End};
use super::machine::Machine;
use crate::journal::LookupState;
use crate::work::Lookup;
use crate::{Failure, FailureKind, Usage};

/// A task has a few places to look at most. Work of the caller's own may offer one value for ever.
const MOST_REJECTIONS: u32 = 4;

impl Machine<'_> {
    pub(super) fn begin_journal_lookup(&self) -> Option<LookupState> {
        let journal = self.run.journal.as_ref().filter(|_| self.task.spec.is_journaled)?;
        Some(journal.begin_lookup(self.lane, &self.task.spec.name, self.run.terms.patience))
    }

    /// Gives what the lookup comes to, or `None` if the task has to look again.
    pub(super) fn end_journal_lookup(
        &mut self,
        visit: &LookupState,
        found: Lookup<(), ()>,
        rejections: &mut u32,
    ) -> Option<Lookup<(), ()>> {
        let Some(journal) = &*self.run.journal else { return Some(found) };
        journal.end_lookup(self.lane, visit, !matches!(found, Lookup::Found(_)));
        let is_replayed = journal.is_replay && visit.slots.is_some();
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
