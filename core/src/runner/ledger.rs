//! One task's books: what it holds and what it has used. They balance even if it is dropped.

use alloc::boxed::Box;
use core::mem;
use core::time::Duration;

use super::admission::Admission;
use super::settled::Record;
use super::state::Meter;
use super::trace::Span;
use super::{Event, Lane, Policy, Settled, Step};
use crate::clock::{NEVER, Nanos};
use crate::gate::Ending;
use crate::sync::Arc;
use crate::task::Spec;
use crate::work::{Attempted, Call, Notes};
use crate::{FailureKind, Usage};

/// One attempt, from the first gate to its end.
#[derive(Default)]
pub(super) struct Slot {
    pub(super) admission: Admission,
    pub(super) notes: Option<Box<Notes>>,
    /// The attempt's number while it runs, and otherwise 0.
    pub(super) number: u32,
    pub(super) started: Nanos,
    pub(super) expiry: Expiry,
    pub(super) span: Span,
}

/// When an attempt times out.
///
/// `started` is the last time read before the attempt, so a slow input iterator may lie between
/// the two. The timeout therefore counts from the first time read after the attempt began.
#[derive(Clone, Copy, Default)]
pub(super) enum Expiry {
    /// The attempt has not had to wait yet.
    #[default]
    Unset,
    /// That reading is the lane's stamp, which is looked up only if this time comes.
    NotBefore(Nanos),
    At(Nanos),
}

/// The state of a task that has a hedging policy.
#[derive(Default)]
pub(super) struct Hedging {
    pub(super) slot: Slot,
    pub(super) starts_at: Nanos,
    pub(super) is_entering: bool,
}

pub(super) struct Ledger {
    pub(super) spec: Spec,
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
    #[inline(always)]
    pub(super) fn new(spec: Spec) -> Self {
        Self {
            spec,
            record: Record::default(),
            main: Slot::default(),
            hedging: None,
            owed_to: None,
            holder: 0,
            route: 0,
            opened: 0,
            may_have_happened: false,
            has_inner_effects: false,
            span: Span::default(),
        }
    }

    #[inline(always)]
    pub(super) fn open(&mut self, holder: usize, lane: &mut Lane<'_>) {
        (self.holder, self.record.index, self.opened) = (holder, lane.place.index, lane.recent());
        self.span = lane.run.span.task(&self.spec, lane.place.index);
        if self.span.is_enabled() || !lane.run.policy.observers.is_empty() {
            self.owed_to = Some(lane.run.share_policy());
            self.emit(&lane.run.policy, || Step::Queued);
        }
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
            self.hedging.as_ref().is_some_and(|hedging| hedging.slot.number > 0)
        } else {
            self.main.number > 0
        }
    }

    #[inline]
    pub(super) fn timeout(&self, policy: &Policy) -> Nanos {
        if self.spec.nested { NEVER } else { self.spec.timeout.unwrap_or(policy.timeout) }
    }

    #[inline(always)]
    pub(super) fn call<'a>(&'a mut self, is_hedge: bool, lane: &'a Lane<'_>) -> Call<'a> {
        let timeout = self.timeout(&lane.run.policy);
        let (spec, slot) = self.parts(is_hedge);
        Call {
            spec,
            notes: &mut slot.notes,
            number: slot.number,
            index: lane.place.index,
            is_hedge,
            timeout,
            now: lane.run.policy.timed.then_some(slot.started),
            deadline: lane.run.terms.deadline,
            halt: lane.halt(),
            policy: &lane.run.policy,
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
        (slot.number, slot.started, slot.expiry) = (attempt, lane.recent(), Expiry::Unset);
        self.emit(&lane.run.policy, || Step::Started { attempt, is_hedge });
    }

    /// Whether a waiting attempt's time is up. If not, it is polled again by then.
    #[inline(always)]
    pub(super) fn has_timed_out(
        &mut self,
        is_hedge: bool,
        timeout: Nanos,
        lane: &mut Lane<'_>,
    ) -> bool {
        // A lane has one stamp, which two attempts cannot share.
        let is_alone = self.hedging.is_none();
        let (_, slot) = self.parts(is_hedge);
        loop {
            slot.expiry = match slot.expiry {
                Expiry::Unset if is_alone && lane.run.timers.await_stamp(lane.place.lane) => {
                    Expiry::NotBefore(slot.started.saturating_add(timeout))
                }
                Expiry::Unset => Expiry::At(lane.now().saturating_add(timeout)),
                Expiry::NotBefore(at) | Expiry::At(at) if !lane.has_reached(at) => return false,
                Expiry::NotBefore(_) => {
                    lane.now();
                    Expiry::At(lane.run.timers.stamp_of(lane.place.lane).saturating_add(timeout))
                }
                Expiry::At(_) => return true,
            };
        }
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
        let now = self.main.notes.as_ref().is_some_and(|notes| notes.has_inner_effects);
        let before = mem::replace(&mut self.has_inner_effects, now);
        meter.effects = meter.effects + u64::from(now) - u64::from(before);
    }

    /// Tells the gates and the observers how an attempt ended, and books what it used.
    #[inline(always)]
    pub(super) fn end_attempt(
        &mut self,
        is_hedge: bool,
        ending: Ending,
        now: Nanos,
        jitter: f32,
        policy: &Policy,
        meter: &mut Meter,
    ) {
        if ending == Ending::CutShort && !self.spec.nested {
            self.may_have_happened |= self.spec.has_side_effect();
            self.parts(is_hedge)
                .1
                .notes
                .get_or_insert_default()
                .usage
                .get_or_insert_default()
                .unknown_calls += 1;
        }
        self.leave_gates(is_hedge, ending, now, jitter, policy);
        let (_, slot) = self.parts(is_hedge);
        slot.span.end_attempt(ending);
        let (attempt, notes, time) =
            (mem::take(&mut slot.number), slot.notes.take(), now.saturating_sub(slot.started));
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
        Settled { record: self.record.take(mem::take(&mut self.spec.name)), result }
    }

    #[inline]
    fn emit_settled(&mut self, failure: Option<FailureKind>, now: Nanos, policy: &Policy) {
        self.span.end_task(&self.spec, &self.record, failure);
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
                let started = self.parts(is_hedge).1.started;
                let meter = &mut Meter { running: 1, ..Meter::default() };
                self.end_attempt(is_hedge, Ending::CutShort, started, 0.0, policy, meter);
            } else if !is_hedge || self.hedging.is_some() {
                self.leave_gates(is_hedge, Ending::NotStarted, self.opened, 0.0, policy);
            }
        }
        self.emit_settled(Some(FailureKind::Cancelled), self.main.started, policy);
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
