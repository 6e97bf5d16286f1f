//! One task's books: what it holds and what it has used. They balance even if it is dropped.

use alloc::boxed::Box;
use core::mem;
use core::time::Duration;

use super::admission::Admission;
use super::flight::Flight;
use super::retry::Tally;
use super::settled::Record;
use super::state::Meter;
use super::trace::Span;
use super::{Event, Lane, Policy, Settled, Step};
use crate::clock::Nanos;
use crate::gate::{Ending, Pass};
use crate::sync::Arc;
use crate::task::Spec;
use crate::work::Attempted;
use crate::{FailureKind, Usage};

/// One attempt, from the first gate to its end.
#[derive(Default)]
pub(super) struct Slot {
    pub(super) admission: Admission,
    pub(super) flight: Flight,
    pub(super) span: Span,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    /// Looking for a cached or shared result.
    Lookup,
    #[default]
    Gates,
    Running,
    Backoff {
        until: Nanos,
    },
}

/// How and when an attempt ended.
#[derive(Clone, Copy)]
pub(super) struct End {
    pub(super) ending: Ending,
    pub(super) now: Nanos,
    pub(super) jitter: f32,
}

impl End {
    #[inline]
    pub(super) fn new(ending: Ending, now: Nanos) -> Self {
        Self { ending, now, jitter: 0.0 }
    }
}

/// The state of a task that has a hedging policy.
#[derive(Default)]
pub(super) struct Hedging {
    pub(super) slot: Slot,
    pub(super) starts_at: Nanos,
    pub(super) is_entering: bool,
}

#[derive(Default)]
pub(super) struct Ledger {
    pub(super) spec: Spec,
    pub(super) phase: Phase,
    pub(super) tally: Tally,
    /// Its name is in `spec` until the end.
    pub(super) record: Record,
    pub(super) main: Slot,
    pub(super) hedging: Option<Box<Hedging>>,
    /// Present while `Drop` has passes to return or observers to tell. Tasks with neither skip
    /// the reference count.
    pub(super) owed_to: Option<Arc<Policy>>,
    pub(super) holder: usize,
    /// 0, or the number of the fallback in use.
    pub(super) route: usize,
    pub(super) opened: Nanos,
    may_have_happened: bool,
    /// Whether the nested run that is this task has side effects in its meter.
    has_inner_effects: bool,
    span: Span,
}

impl Ledger {
    /// Opens the books of a task. If `flight` is running, it has `pass` from the run's lease.
    pub(super) fn open(
        spec: Spec,
        flight: Flight,
        pass: Pass,
        holder: usize,
        lane: &mut Lane<'_>,
    ) -> Box<Self> {
        lane.run.lease.return_spare();
        let mut this = lane.run.spare_ledgers.pop().unwrap_or_default();
        (this.spec, this.holder, this.record.index) = (spec, holder, lane.place.index);
        if flight.number > 0 {
            (this.phase, this.opened, this.record.attempts) = (Phase::Running, flight.started, 1);
            this.main.flight = flight;
            this.main.admission.adopt(lane.run.lease.hand_over(pass));
            this.owed_to = Some(lane.run.share_policy());
            return this;
        }
        this.record.ran = lane.close_lap();
        this.opened = lane.recent();
        this.start_route();
        this.span = lane.run.span.task(&this.spec, lane.place.index);
        if this.span.is_enabled() || !lane.run.policy.observers.is_empty() {
            this.owed_to = Some(lane.run.share_policy());
            this.emit(&lane.run.policy, || Step::Queued);
        }
        this
    }

    #[inline]
    pub(super) fn start_route(&mut self) {
        self.phase = if self.spec.shared { Phase::Lookup } else { Phase::Gates };
    }

    #[inline]
    pub(super) fn emit<'a>(&self, policy: &Policy, step: impl FnOnce() -> Step<'a>) {
        if !policy.observers.is_empty() {
            self.tell_observers(policy, step());
        }
    }

    fn tell_observers(&self, policy: &Policy, step: Step<'_>) {
        let Spec { name, kind, nested, .. } = &self.spec;
        let event =
            Event { task: name, kind, index: self.record.index, is_nested_run: *nested, step };
        policy.observers.iter().for_each(|observer| observer(&event));
    }

    /// The spec beside the main attempt's slot or the hedge's.
    #[inline(always)]
    pub(super) fn parts(&mut self, is_hedge: bool) -> (&Spec, &mut Slot) {
        match &mut self.hedging {
            Some(hedging) if is_hedge => (&self.spec, &mut hedging.slot),
            _ => (&self.spec, &mut self.main),
        }
    }

    #[inline]
    pub(super) fn is_running(&self, is_hedge: bool) -> bool {
        if is_hedge {
            self.hedging.as_ref().is_some_and(|hedging| hedging.slot.flight.number > 0)
        } else {
            self.main.flight.number > 0
        }
    }

    /// Starts an attempt that every gate has admitted.
    #[inline(always)]
    pub(super) fn begin_attempt(&mut self, is_hedge: bool, lane: &mut Lane<'_>) {
        self.record.attempts += 1;
        let attempt = self.record.attempts();
        lane.run.meter.running += 1;
        lane.run.meter.effects += u64::from(self.spec.has_side_effect());
        let span = self.span.attempt(attempt, is_hedge);
        let (_, slot) = self.parts(is_hedge);
        slot.span = span;
        slot.flight.begin(attempt, lane.recent());
        self.emit(&lane.run.policy, || Step::Started { attempt, is_hedge });
    }

    /// Books what a failed attempt means for a side effect: only an error rules it out.
    pub(super) fn weigh_effect(&mut self, ending: Ending, meter: &mut Meter) {
        match ending {
            _ if !self.spec.has_side_effect() => {}
            Ending::Failed | Ending::Throttled(_) => meter.effects -= 1,
            _ => self.may_have_happened = true,
        }
    }

    /// Passes on what a nested run has just said of its side effects. It may be dropped next.
    #[cold]
    pub(super) fn follow_inner_effects(&mut self, meter: &mut Meter) {
        let now = self.main.flight.notes.as_ref().is_some_and(|notes| notes.has_inner_effects);
        let before = mem::replace(&mut self.has_inner_effects, now);
        meter.effects = meter.effects + u64::from(now) - u64::from(before);
    }

    #[inline(always)]
    pub(super) fn end_running(&mut self, is_hedge: bool, end: End, lane: &mut Lane<'_>) {
        self.end_attempt(is_hedge, end, &lane.run.policy, &mut lane.run.meter);
    }

    /// Tells the gates and the observers how an attempt ended, and books what it used.
    #[inline(always)]
    fn end_attempt(&mut self, is_hedge: bool, end: End, policy: &Policy, meter: &mut Meter) {
        let End { ending, now, .. } = end;
        if ending == Ending::CutShort && !self.spec.nested {
            self.may_have_happened |= self.spec.has_side_effect();
            let notes = self.parts(is_hedge).1.flight.notes.get_or_insert_default();
            notes.usage.get_or_insert_default().unknown_calls += 1;
        }
        self.leave_gates(is_hedge, end, policy);
        let (_, slot) = self.parts(is_hedge);
        slot.span.end_attempt(ending);
        let (attempt, notes, time) = (
            mem::take(&mut slot.flight.number),
            slot.flight.notes.take(),
            now.saturating_sub(slot.flight.started),
        );
        self.emit(policy, || Step::Ended {
            attempt,
            is_hedge,
            ending,
            time: Duration::from_nanos(time),
            usage: notes.as_ref().and_then(|notes| notes.usage.as_ref()).unwrap_or(&Usage::ZERO),
            server_error: notes.as_ref().is_some_and(|notes| notes.server_error),
            rejected: notes.as_ref().is_some_and(|notes| notes.rejected),
        });
        meter.running -= 1;
        if let Some(usage) = notes.as_ref().and_then(|notes| notes.usage) {
            meter.ended += usage;
        }
        self.record.ran = self.record.ran.saturating_add(time);
        self.record.add_notes(notes);
    }

    /// Closes the books, and leaves them blank for another task.
    #[inline(always)]
    pub(super) fn settle<T, E>(
        &mut self,
        result: Attempted<T, E>,
        lane: &mut Lane<'_>,
    ) -> Settled<T, E> {
        let result = result.map_err(|failure| {
            failure.of_task(&self.spec.name, self.may_have_happened || self.has_inner_effects)
        });
        if self.owed_to.is_some() {
            lane.run.spare_policy = self.owed_to.take();
        }
        self.emit_settled(
            result.as_ref().err().map(|failure| failure.kind()),
            lane.run.latest,
            &lane.run.policy,
        );
        let record = self.record.take(mem::take(&mut self.spec.name));
        *self = Self::default();
        Settled { record, result }
    }

    #[inline]
    fn emit_settled(&mut self, failure: Option<FailureKind>, now: Nanos, policy: &Policy) {
        self.span.end_task(&self.spec.name, self.spec.kind, &self.record, failure);
        self.emit(policy, || Step::Settled {
            failure,
            attempts: self.record.attempts(),
            latency: Duration::from_nanos(now.saturating_sub(self.opened)),
            usage: self.record.usage(),
        });
    }

    #[cold]
    fn abandon(&mut self, policy: &Policy) {
        for is_hedge in [true, false] {
            if self.is_running(is_hedge) {
                // There is no clock here, and no run.
                let started = self.parts(is_hedge).1.flight.started;
                let meter = &mut Meter { running: 1, ..Meter::default() };
                self.end_attempt(is_hedge, End::new(Ending::CutShort, started), policy, meter);
            } else if !is_hedge || self.hedging.is_some() {
                self.leave_gates(is_hedge, End::new(Ending::NotStarted, self.opened), policy);
            }
        }
        self.emit_settled(Some(FailureKind::Cancelled), self.main.flight.started, policy);
    }
}

impl Drop for Ledger {
    #[inline]
    fn drop(&mut self) {
        if let Some(policy) = self.owed_to.take() {
            self.abandon(&policy);
        }
    }
}
