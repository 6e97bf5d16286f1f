//! What a run keeps of a task from its first poll to its outcome, and what it tells observers.

use alloc::{boxed::Box, vec::Vec};
use core::time::Duration;

use super::job::Erased;
use super::machine::Machine;
use super::panics::ignoring_panic;
use super::retry::FailureCounts;
use super::trace::Span;
use super::{Event, Record, RunState, Step};
use crate::Failure;
use crate::clock::Nanos;
use crate::seldom::{Seldom, cold_path};
use crate::task::Spec;
use crate::tree::{Capacity, TaskId};

/// Where a task is in the [machine](super::machine).
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    /// The lane has no task.
    #[default]
    Vacant,
    /// The task has not been polled.
    New,
    /// Looking for a result that takes no attempt.
    Lookup,
    /// Getting a pass from every gate.
    Gates,
    Running,
    /// Waiting until the last result is kept.
    Commit,
    /// Waiting until the next attempt may be made.
    Backoff,
}

pub(super) struct TaskState {
    pub(super) spec: Spec,
    pub(super) id: TaskId,
    pub(super) phase: Phase,
    /// Its name is in `spec` until the end.
    pub(super) record: Record,
    pub(super) opened: Nanos,
    /// 0, or the number of the fallback in use.
    pub(super) route: usize,
    /// Whether it has given up its lane; see [`Concurrency`](super::concurrency::Concurrency). This
    /// alone carries over from one stage of a pipeline to the next.
    pub(super) is_laneless: bool,
    /// Whether it counts among the run's `stalled_jobs`.
    pub(super) is_stalled: bool,
    pub(super) span: Span,
    extras: Seldom<Box<Extras>>,
}

/// The state that a task which simply succeeds does without.
#[derive(Default)]
pub(super) struct Extras {
    pub(super) failures: FailureCounts,
    /// When the phase `Backoff` ends.
    pub(super) retries_at: Nanos,
    /// How the last attempt failed.
    pub(super) last_failure: Option<Failure<()>>,
    /// The result that is being committed.
    pub(super) uncommitted: Option<Erased>,
    /// The shared reads that it leads.
    pub(super) leads: Vec<Capacity>,
    /// Whether it has given those up, and must look again before it makes a call.
    pub(super) has_released_reads: bool,
    /// Whether observers have heard that this route's lookup found nothing.
    pub(super) has_missed: bool,
    pub(super) may_have_happened: bool,
    /// Whether the nested run that is this task has side effects.
    pub(super) has_inner_effects: bool,
}

impl Default for TaskState {
    fn default() -> Self {
        let (spec, phase, record, opened, route, span, extras) = Default::default();
        let (id, is_laneless, is_stalled) = (TaskId::NONE, false, false);
        Self { spec, id, phase, record, opened, route, is_laneless, is_stalled, span, extras }
    }
}

impl TaskState {
    pub(super) fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    pub(super) fn extras_if_any(&mut self) -> Option<&mut Extras> {
        self.extras.as_deref_mut()
    }

    /// How this route has failed so far, if it has.
    #[inline]
    pub(super) fn failures(&self) -> Option<&FailureCounts> {
        self.extras.as_ref().map(|extras| &extras.failures)
    }

    #[inline]
    pub(super) fn leads(&self) -> &[Capacity] {
        self.extras.as_ref().map_or(&[], |extras| &extras.leads)
    }

    pub(super) fn may_have_happened(&self) -> bool {
        self.extras.as_ref().is_some_and(|it| it.may_have_happened || it.has_inner_effects)
    }

    #[cold]
    fn name_failure(&self, failure: Failure<()>) -> Failure<()> {
        failure.of_task(&self.spec.name, self.may_have_happened())
    }

    pub(super) fn take_last_failure(&mut self) -> Option<Failure<()>> {
        self.extras_if_any()?.last_failure.take()
    }
}

impl Machine<'_> {
    /// Begins the task whose spec has just been put in this lane.
    #[inline(always)]
    pub(super) fn open(&mut self, index: usize) {
        self.run.note_progress();
        let (id, opened) = (self.run.ids.next(), self.recent());
        let task = &mut *self.task;
        (task.id, task.opened, task.route) = (id, opened, 0);
        task.record.reset(index);
        task.span = self.run.span.task(&task.spec, index);
        // From here on, dropping the run settles the task.
        task.phase = Phase::Lookup;
        self.emit(|| Step::Queued);
        self.start_route();
    }

    /// Gives the task its outcome, and leaves the lane vacant but for the task's name and record.
    #[inline(always)]
    pub(super) fn settle(&mut self, result: Erased) -> Erased {
        let result = result.map_err(|failure| self.task.name_failure(failure));
        let failure = result.as_ref().err().map(Failure::kind);
        let task = &mut *self.task;
        task.phase = Phase::Vacant;
        task.span.end_task(&task.spec.name, task.spec.kind, &task.record, failure);
        let (task, run) = (&*self.task, &*self.run);
        self.emit(move || Step::Settled {
            failure,
            attempts: task.record.attempts(),
            latency: Duration::from_nanos(run.latest.saturating_sub(task.opened)),
            usage: task.record.usage(),
        });
        self.task.spec.release();
        self.task.extras.clear();
        result
    }

    #[inline(always)]
    pub(super) fn emit<'a>(&self, step: impl Fn() -> Step<'a>) {
        if self.run.is_observed {
            cold_path();
            self.run.tell_observers(self.task, self.lane, step);
        }
    }
}

impl RunState {
    #[inline(never)]
    fn tell_observers<'a>(&self, task: &TaskState, lane: usize, step: impl Fn() -> Step<'a>) {
        let event = || self.event(task, step());
        for report in &self.policy.reports {
            report.record(&event);
        }
        if self.journal.is_some() || !self.policy.observers.is_empty() {
            self.pass_on(lane, &event());
        }
    }

    #[inline(always)]
    fn event<'a>(&self, task: &'a TaskState, step: Step<'a>) -> Event<'a> {
        let Spec { name, kind, nested, .. } = &task.spec;
        Event {
            task: name,
            id: task.id,
            parent: self.parent().map(|parent| parent.task),
            kind,
            index: task.record.index,
            is_nested_run: *nested,
            step,
        }
    }

    #[inline]
    fn pass_on(&self, lane: usize, event: &Event<'_>) {
        if let Some(journal) = &*self.journal {
            journal.observe(lane, event);
        }
        for observer in &self.policy.observers {
            ignoring_panic(|| observer(event));
        }
    }
}
