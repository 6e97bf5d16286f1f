//! A task's view of its run: the time, its timers, and orders to stop.

use core::mem;

use super::RunState;
use super::state::Dial;
use crate::cancel::Halt;
use crate::clock::{NEVER, Nanos};
use crate::gate::{Host, Terms};
use crate::pool::Place;

/// A job's access to its run while it is polled.
pub struct Lane<'a> {
    pub(crate) run: &'a mut RunState,
    pub(crate) place: Place,
    pub(super) clock: &'a dyn Dial,
    /// An order to stop this job alone.
    pub(super) halt: Option<&'a Halt>,
    /// Whether a lap has ended in this poll, and nothing has followed it yet.
    pub(super) is_lapping: bool,
}

impl Lane<'_> {
    /// The same lane for code off the usual path. Lending it a copy keeps this one in registers.
    #[inline(always)]
    pub(super) fn detour(&mut self) -> Lane<'_> {
        let is_lapping = mem::take(&mut self.is_lapping);
        Lane { is_lapping, ..self.halted(None) }
    }

    /// The same lane, with an order to stop its task. The task's outcome gives that order's cause.
    #[inline]
    pub(crate) fn halted<'a>(&'a mut self, halt: Option<&'a Halt>) -> Lane<'a> {
        Lane {
            run: self.run,
            place: self.place,
            clock: self.clock,
            halt: halt.or(self.halt),
            is_lapping: false,
        }
    }

    #[inline(always)]
    pub(crate) fn halt(&self) -> Option<&Halt> {
        match (self.halt, &self.run.halt) {
            (Some(own), Some(run)) if run.force > own.force => Some(run),
            (own, run) => own.or(run.as_ref()),
        }
    }

    /// Reads the clock. On an untimed runner the time is always 0.
    #[inline(always)]
    pub(crate) fn now(&mut self) -> Nanos {
        self.run.now(self.clock)
    }

    /// The time without another read, if no task or consumer has run since the last one. A read
    /// costs more than all the rest of an attempt.
    #[inline(always)]
    pub(crate) fn recent(&mut self) -> Nanos {
        if self.run.is_fresh { self.run.latest } else { self.now() }
    }

    /// When a stage's plain attempt ends: roughly now. The clock is not read if it has been in this turn,
    /// and then the time since belongs to the next lap, or to [`close_lap`](Self::close_lap). So the
    /// stages of an item add up to its exact time at the cost of one reading.
    #[inline(always)]
    pub(super) fn end_lap(&mut self) -> Nanos {
        self.is_lapping = true;
        // A deadline is checked against the exact time.
        let is_close = self.run.is_of_this_turn && self.run.terms.deadline == NEVER;
        if is_close { self.run.latest } else { self.now() }
    }

    /// When a plain attempt starts.
    #[inline(always)]
    pub(super) fn start_lap(&mut self) -> Nanos {
        if mem::take(&mut self.is_lapping) { self.run.latest } else { self.recent() }
    }

    /// The time that the last lap left out.
    #[inline(always)]
    pub(super) fn close_lap(&mut self) -> Nanos {
        let ended = self.run.latest;
        if mem::take(&mut self.is_lapping) { self.recent() - ended } else { 0 }
    }

    /// Stops the run if its deadline has passed.
    #[inline(always)]
    pub(super) fn check_deadline(&mut self) {
        if self.run.terms.deadline != NEVER {
            self.recent();
            self.run.check_deadline();
        }
    }

    #[inline(always)]
    pub(super) fn is_halted_by_now(&mut self) -> bool {
        self.check_deadline();
        self.halt().is_some()
    }

    /// Whether the time `at` is known to have come. If not, the job is polled again by then.
    #[inline(always)]
    pub(super) fn has_reached(&mut self, at: Nanos) -> bool {
        let reached = self.run.latest >= at;
        if !reached {
            self.run.timers.wake_at(self.place.lane, at);
        }
        reached
    }

    /// Leaves this job's convoy, if it is in one.
    #[inline]
    pub(super) fn leave_convoy(&mut self) {
        if !self.run.convoys.is_empty() {
            self.run.due.extend(self.run.convoys.leave(self.place.lane));
        }
    }

    /// A number in `0.0..1.0`.
    pub(super) fn random(&mut self) -> f64 {
        self.run
            .random
            .get_or_insert_with(|| fastrand::Rng::with_seed(self.clock.random_seed()))
            .f64()
    }
}

impl Host for Lane<'_> {
    fn now(&mut self) -> Option<Nanos> {
        self.run.policy.timed.then(|| Lane::now(self))
    }

    fn wake_at(&mut self, at: Nanos) {
        self.run.timers.wake_at(self.place.lane, at);
    }

    fn terms(&self) -> &Terms {
        &self.run.terms
    }
}

impl core::fmt::Debug for Lane<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        self.place.fmt(f)
    }
}
