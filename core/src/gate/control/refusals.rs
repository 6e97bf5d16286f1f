//! What becomes of a suspect that is refused.
//!
//! A task that is refused while others succeed is one of two things. A *bad item* is refused whatever
//! happens, and should fail. A *large* task is refused because smaller ones use up a limit on tokens
//! before it has refilled, and succeeds if the others are held back for it, which is called a
//! [turn](super::turns). Both get the same reply, and a turn can idle the service for a minute. So
//! each refusal is put to three questions, in this order:
//!
//! 1. [Could its size be the cause?](Refused::may_be_too_large)
//! 2. If so, [is that worth a turn now?](Refused::deserves_turn)
//! 3. If it gets none, [has it been refused often enough to judge?](Refused::has_had_enough_tries)
//!
//! A task that may still be large then waits for the service to fall idle by itself, and any other fails.

use alloc::format;

use super::blame::{Case, FaultRuling, own_wait};
use super::fault::History;
use super::pace::SECOND;
use super::record::Record;
use super::turns::{LONGEST_HOLD, Turns};
use crate::clock::Nanos;

/// A task is not given up for fewer refusals than this, or within this time.
pub(super) const REFUSALS: u32 = 5;
const REFUSED_FOR: Nanos = 30 * SECOND;
/// A task that does not look large gets a turn when it has been refused for this long. A hold of a
/// minute then costs the job a fifth at most, and a shorter job is quiet at its end anyway.
const STARVED_FOR: Nanos = 300 * SECOND;
/// After a turn has shown a bad item, the tasks behind it get this long to show that they are not.
const TIME_TO_RECOVER: Nanos = 30 * SECOND;
/// Where bad items and a limit have both been seen, a task of unknown size is in doubt for this long.
const BENEFIT_OF_DOUBT: Nanos = 2 * STARVED_FOR;

/// One refusal of a suspect, and what is known of its service.
pub(super) struct Refused<'a> {
    pub(super) task: &'a History,
    pub(super) case: &'a Case,
    pub(super) turns: &'a Turns,
    pub(super) record: &'a Record,
}

/// What a refused task is taken for.
enum Diagnosis {
    /// It may be large, and the others are to be held back to find out.
    DueForTurn,
    /// It may be large, but gets no turn now.
    InDoubt,
    BadItem,
}

impl Refused<'_> {
    /// The service is called `name`.
    pub(super) fn ruling(&self, name: &str) -> FaultRuling {
        let fails_at = self.task.since + REFUSED_FOR;
        match self.diagnose() {
            Diagnosis::DueForTurn => FaultRuling::Turn,
            _ if !self.has_had_enough_tries() => FaultRuling::Wait(own_wait(self.task, self.now())),
            Diagnosis::InDoubt => self.wait_until(self.idle_long_enough_at()),
            Diagnosis::BadItem if self.now() < fails_at => self.wait_until(fails_at),
            Diagnosis::BadItem => {
                FaultRuling::Fail(Some(format!("`{name}` refuses this task and takes others")))
            }
        }
    }

    fn diagnose(&self) -> Diagnosis {
        if !self.may_be_too_large() {
            Diagnosis::BadItem
        } else if !self.turns.are_given(self.task.turns, self.now()) {
            Diagnosis::InDoubt
        } else if self.deserves_turn() {
            Diagnosis::DueForTurn
        } else if self.is_starved() {
            // It has waited as long as any does, and is still not worth a hold.
            Diagnosis::BadItem
        } else {
            Diagnosis::InDoubt
        }
    }

    /// Whether the task may be refused only because others take the capacity first. The first rule
    /// that applies decides.
    fn may_be_too_large(&self) -> bool {
        // It was refused although the service had saved up for a call of any size.
        if self.task.has_had_room {
            return false;
        }
        // Nobody can find out in time.
        if self.has_run_out_of_patience() {
            return false;
        }
        // This service is known to refuse healthy tasks again and again.
        if self.turns.have_helped() || self.record.has_starved {
            return true;
        }
        // It has had a turn, and no turn has helped any task.
        if self.task.turns > 0 {
            return false;
        }
        // It is most likely one more bad item, unless the service has a limit as well.
        if self.has_turn_shown_bad_item() {
            let has_benefit = self.is_of_unknown_size() && self.refused_for() < BENEFIT_OF_DOUBT;
            return self.has_shown_limit() && (self.is_large() || has_benefit);
        }
        // Nothing is known yet. Only a task of ordinary size at a service with no limit is ruled out.
        self.is_large() || self.is_of_unknown_size() || self.has_shown_limit()
    }

    /// Whether to hold the others back for a task that may be too large.
    fn deserves_turn(&self) -> bool {
        // Where turns have helped they begin short, so they cost little even if the guess is wrong.
        let is_like_those_helped = self.is_of_unknown_size() && self.turns.have_helped();
        self.is_large() || is_like_those_helped || (self.is_starved() && self.is_worth_a_hold())
    }

    /// Others do not wait for one odd request to a service that has been taking everything. They do
    /// if it has a limit, or in a long job where other tasks have begun to fail since.
    fn is_worth_a_hold(&self) -> bool {
        let has_company = self.record.last_newcomer > self.task.since;
        self.has_shown_limit() || (has_company && self.case.patience.is_long(self.task.since))
    }

    /// Whether it has been refused more often than chance does that to a healthy task.
    fn has_had_enough_tries(&self) -> bool {
        self.task.failures >= REFUSALS && !self.record.could_be_bad_luck(self.task)
    }

    /// When the service will have saved up for a call of any size, if no other call succeeds.
    fn idle_long_enough_at(&self) -> Nanos {
        self.record.succeeded_before.saturating_add(LONGEST_HOLD)
    }

    /// An attempt before `time` would tell nothing new. If that has passed, calls are still out that
    /// may yet succeed, and the task waits as long again as it is overdue.
    fn wait_until(&self, time: Nanos) -> FaultRuling {
        let wait = time.abs_diff(self.now()).clamp(SECOND, LONGEST_HOLD);
        // The quarter more makes up for the jitter, which shortens a wait.
        FaultRuling::Wait(wait + wait / 4)
    }

    /// Whether a recent turn was refused too, and helped none of the tasks that waited behind it.
    fn has_turn_shown_bad_item(&self) -> bool {
        self.turns.resting_since(self.now()).is_some_and(|at| at + TIME_TO_RECOVER <= self.now())
    }

    /// Whether a task that had failed has succeeded, which no bad item does.
    fn has_shown_limit(&self) -> bool {
        self.record.recovered_at.is_some()
    }

    /// Whether the run's patience is too short for a full hold, and has passed.
    fn has_run_out_of_patience(&self) -> bool {
        self.patience() < LONGEST_HOLD && self.refused_for() >= self.patience()
    }

    fn is_starved(&self) -> bool {
        self.refused_for() >= STARVED_FOR.min(self.patience())
    }

    fn is_large(&self) -> bool {
        self.turns.sizes.is_large(self.case.size)
    }

    fn is_of_unknown_size(&self) -> bool {
        !self.case.size.is_stated
    }

    fn patience(&self) -> Nanos {
        self.case.patience.at(self.task.since)
    }

    fn refused_for(&self) -> Nanos {
        self.now() - self.task.since
    }

    fn now(&self) -> Nanos {
        self.case.ended
    }
}
