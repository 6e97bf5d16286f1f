//! A run and the services that its tasks call: finding their gates, bearing with them, giving up.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use super::machine::Machine;
use super::{RunState, Step};
use crate::cancel::{Force, Halt};
use crate::clock::Nanos;
use crate::gate::control::{Case, Fault, FaultRuling, Judgement, LONG_PATIENCE, Size};
use crate::gate::{GateHandle, Refusal, Services};
use crate::pool::Dry;
use crate::{Failure, FailureKind, Name};

/// A job with more tasks than this is long.
const MANY_TASKS: usize = 100;
/// How many named services' gates a run keeps at hand.
const AT_HAND: usize = 8;

/// What a run knows of its services, and of the size of its job.
#[derive(Default)]
pub(super) struct RunServices {
    /// Gates of named services, each with where it was found, so that tasks need no lock for them.
    at_hand: Vec<(Services, GateHandle)>,
    /// Those that observers have been told are down.
    down: Vec<Services>,
    /// The services that have given a `Verdict::Stop`.
    pub(super) dead: Vec<Name>,
    /// The reason that the latest fault gave, to say why the run has given up.
    pub(super) cause: Option<String>,
    /// When a task gave up its lane at a paused service, if no later call has succeeded.
    paused_at: Option<Nanos>,
    /// One more than the latest start of an attempt that succeeded.
    succeeded_before: Nanos,
    /// The jobs that have been pulled, and the least and the most that the input has said it holds.
    pulled: usize,
    announced: (usize, Option<usize>),
    /// Whether an inner run has taken over the patience of the run around it.
    has_inherited: bool,
    has_asked_again: bool,
}

impl RunState {
    /// Takes the input's `size_hint`, before any of it is pulled.
    pub(super) fn announce(&mut self, size_hint: (usize, Option<usize>)) {
        self.services.announced = size_hint;
        if size_hint.0 > MANY_TASKS {
            self.terms.lengthen();
        }
    }

    #[inline]
    pub(super) fn count_pulled(&mut self) {
        self.services.pulled += 1;
        if self.services.pulled == MANY_TASKS + 1 {
            self.terms.lengthen();
        }
    }

    /// Whether more tasks may come. Those of the run around this one count.
    fn has_more_input(&self) -> bool {
        let RunServices { pulled, announced: (_, most), .. } = self.services;
        self.parent().is_some()
            || (self.input != Some(Dry::Done) && most.is_none_or(|most| pulled < most))
    }

    /// The longest that a task waits because it was asked to.
    pub(super) fn longest_wait(&self) -> Nanos {
        // A job may yet prove to be long.
        let may_be_long = self.input != Some(Dry::Done)
            && self.services.announced.1.is_none_or(|most| most > MANY_TASKS);
        match self.terms.patience() {
            patience if patience.is_default && may_be_long => LONG_PATIENCE,
            patience => patience.at(self.latest),
        }
    }

    /// Gives an inner run the patience of the run around it. That is known only once the task
    /// between them has been polled, and until then this returns `false`.
    pub(super) fn inherit_patience(&mut self) -> bool {
        let Some(parent) = self.parent().filter(|_| !self.services.has_inherited) else {
            return true;
        };
        let Some(outer) = parent.patience() else { return false };
        self.terms.inherit(outer);
        self.services.has_inherited = true;
        true
    }

    /// The same for a task that is about to sleep at a gate, which looks a second time if need be.
    pub(super) fn must_ask_again_for_patience(&mut self) -> bool {
        !self.inherit_patience() && !core::mem::replace(&mut self.services.has_asked_again, true)
    }

    pub(super) fn note_pause(&mut self) {
        self.services.paused_at.get_or_insert(self.latest);
    }
}

impl Machine<'_> {
    /// Puts the gate of the task's named service first among its gates.
    #[inline(never)]
    pub(super) fn find_service(&mut self) {
        let (spec, policy) = (&mut self.task.spec, &*self.run.policy);
        let Some(name) = spec.service().filter(|_| policy.timed && !spec.nested) else { return };
        // A service is the same for all keys, where the task has a resource that they share.
        let resources =
            spec.gates.iter().chain(&policy.gates).filter(|gate| gate.services().is_some());
        let resource = resources.min_by_key(|gate| gate.description().is_keyed);
        let Some(home) = resource.or(policy.pacers.first()).and_then(GateHandle::services) else {
            return;
        };
        let at_hand = &mut self.run.services.at_hand;
        let known = at_hand.iter().find(|(at, gate)| at.is(home) && gate.gate().name() == &**name);
        let gate = match known {
            Some((_, gate)) => gate.clone(),
            None => {
                let gate = home.named(name, self.run.latest);
                at_hand.truncate(AT_HAND - 1);
                at_hand.insert(0, (home.clone(), gate.clone()));
                gate
            }
        };
        spec.gates.add_first(gate);
    }

    /// Whether the task has the gate of a named service, so that its other gates do not judge it.
    #[inline(always)]
    pub(super) fn names_service(&self) -> bool {
        self.task.spec.service().is_some() && self.run.policy.timed
    }

    /// Asks the task's services what follows a fault. It may use `retries` more if that is its own.
    pub(super) fn judge(
        &mut self,
        fault: Fault,
        started: Nanos,
        retries: u32,
    ) -> Option<FaultRuling> {
        self.run.inherit_patience();
        let (history, run) = (self.task.extras().failures.history, &*self.run);
        let (patience, estimate) = (run.terms.patience(), self.task.spec.estimate());
        let first_failed = if history.last.is_some() { history.first } else { started };
        let is_overtaken = first_failed < run.services.succeeded_before;
        let awaits_evidence =
            patience.is_long(run.latest) && (run.has_more_input() || !is_overtaken);
        let tasks_in_run = run.concurrency.jobs();
        let judgements = self.gates().all().filter_map(|gate| {
            let service = gate.services().filter(|it| it.is_named() == self.names_service())?;
            let (ended, size) = (run.latest, Size::of(estimate, gate.weight() as usize));
            let case = Case {
                fault,
                started,
                ended,
                size,
                retries,
                patience,
                awaits_evidence,
                tasks_in_run,
            };
            Some((service.judge(history, &case)?, service.clone()))
        });
        let (Judgement { ruling, history, down_for }, service) =
            judgements.max_by_key(|(judgement, _)| judgement.ruling.leniency())?;
        self.task.extras().failures.history = history;
        if let Some(time) = down_for.map(Duration::from_nanos) {
            self.emit(|| Step::ServiceDown { service: service.name(), time });
            if self.run.is_observed && !self.run.services.down.iter().any(|it| it.is(&service)) {
                self.run.services.down.push(service);
            }
        }
        Some(ruling)
    }

    /// Takes note that an attempt which began at `started` has succeeded.
    #[inline(always)]
    pub(super) fn note_success(&mut self, started: Nanos) {
        let services = &mut self.run.services;
        services.succeeded_before = services.succeeded_before.max(started.wrapping_add(1));
        if services.paused_at.is_some() || !services.down.is_empty() {
            self.cold().note_success_in_trouble(started);
        }
    }

    #[cold]
    fn note_success_in_trouble(&mut self, started: Nanos) {
        // Tasks for a working service may lie further on in the input.
        let is_later = self.run.services.paused_at.take_if(|at| *at < started).is_some();
        if is_later && self.run.policy.look_ahead.is_none() {
            self.run.concurrency.look_further();
        }
        let mut down = core::mem::take(&mut self.run.services.down);
        down.retain(|service| {
            let is_failing = service.is_failing();
            if !is_failing {
                self.emit(|| Step::ServiceUp { service: service.name() });
            }
            is_failing
        });
        self.run.services.down = down;
    }

    /// The failure of a task that a gate has turned away.
    #[cold]
    pub(super) fn turned_away(&mut self, refusal: Refusal) -> Failure<()> {
        let has_fallback = self.task.spec.fallback_for(refusal.kind()).is_some();
        if let Some(since) = refusal.failing_since().filter(|_| !has_fallback) {
            self.give_up_on_service(refusal.kind(), refusal.reason(), since);
        }
        refusal.into_failure()
    }

    /// Stops the run, unless a call has succeeded `since` the service began to fail. That one was
    /// to another service, whose tasks go on.
    pub(super) fn give_up_on_service(&mut self, kind: FailureKind, reason: &str, since: Nanos) {
        if self.run.services.succeeded_before <= since {
            let kind = if kind == FailureKind::Throttled { kind } else { FailureKind::Stopped };
            let reason = match &self.run.services.cause {
                Some(cause) => format!("{reason}: {cause}"),
                None => reason.into(),
            };
            self.run.stop(Halt::new(Force::Drain, kind, reason));
        }
    }
}
