//! Taking an attempt through all its gates, or through none.

use alloc::boxed::Box;
use core::task::{Context, Poll};
use core::time::Duration;

use smallvec::SmallVec;

use super::convoys::Needs;
use super::ledger::{End, Ledger};
use super::{Lane, Policy, Step};
use crate::clock::Nanos;
use crate::gate::{Ending, Entry, GateHandle, Outcome, Pass, Refusal, Request, Waiter};
use crate::pool::tell_watchers;
use crate::task::Spec;
use crate::work::Signal;
use crate::{FailureKind, Usage};

/// What one attempt holds or waits for. Gates are known by their position: see [`gate_at`].
#[derive(Default)]
pub(super) struct Admission {
    passes: SmallVec<[(usize, Pass); 2]>,
    waiting: Option<Box<Waiting>>,
    has_waited: bool,
}

impl Admission {
    /// Takes over the pass of a task's only gate.
    pub(super) fn adopt(&mut self, pass: Option<Pass>) {
        self.passes.extend(pass.map(|pass| (0, pass)));
    }
}

struct Waiting {
    /// Absent while the task follows another in a convoy.
    waiter: Option<Box<dyn Waiter>>,
    position: usize,
    since: Nanos,
}

/// The gate at `position` among the task's, then the runner's, then its pacers.
#[inline(always)]
fn gate_at<'a>(spec: &'a Spec, policy: &'a Policy, position: usize) -> &'a GateHandle {
    let (own, more) = (spec.gate.as_slice(), spec.more_gates());
    let mut position = position;
    for gates in [own, more, &policy.gates] {
        match gates.get(position) {
            Some(gate) => return gate,
            None => position -= gates.len(),
        }
    }
    &policy.pacers[position]
}

/// The position of the first gate from `from` on that applies to the task.
#[inline(always)]
fn next_gate(spec: &Spec, policy: &Policy, route: usize, from: usize) -> Option<usize> {
    let own_count = usize::from(spec.gate.is_some()) + spec.more_gates().len();
    if from < own_count {
        return Some(from);
    }
    let mut shared = policy.gates.iter().zip(own_count..).skip(from - own_count);
    if let Some((_, position)) = shared.find(|(gate, _)| !spec.gates().any(|own| own.is(gate))) {
        return Some(position);
    }
    let pacer = own_count + policy.gates.len() + route.min(policy.pacers.len().checked_sub(1)?);
    (from <= pacer && !spec.gates().chain(&policy.gates).any(GateHandle::paces)).then_some(pacer)
}

impl Ledger {
    /// Gets a pass from every gate. While it waits at one, it holds no other's.
    #[inline(always)]
    pub(super) fn poll_admission(
        &mut self,
        is_hedge: bool,
        lane: &mut Lane<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Refusal>> {
        if self.spec.nested {
            return Poll::Ready(Ok(()));
        }
        let mut from = 0;
        loop {
            let (position, entry) = if self.parts(is_hedge).1.admission.waiting.is_some() {
                from = 0;
                let Some(answer) = core::task::ready!(self.poll_waiter(is_hedge, lane, cx)) else {
                    continue;
                };
                answer
            } else {
                let Some(position) = next_gate(&self.spec, &lane.run.policy, self.route, from)
                else {
                    self.parts(is_hedge).1.admission.has_waited = false;
                    return Poll::Ready(Ok(()));
                };
                from = position + 1;
                if self.parts(is_hedge).1.admission.passes.iter().any(|&(held, _)| held == position)
                {
                    continue;
                }
                let entry =
                    self.ask(is_hedge, position, lane, |gate, request| gate.gate().enter(request));
                (position, entry)
            };
            match entry {
                Entry::Admit(pass) => {
                    self.parts(is_hedge).1.admission.passes.push((position, pass))
                }
                other => self.hold_back(is_hedge, position, other, lane)?,
            }
        }
    }

    #[inline(always)]
    fn ask<R>(
        &mut self,
        is_hedge: bool,
        position: usize,
        lane: &mut Lane<'_>,
        ask: impl FnOnce(&GateHandle, &mut Request<'_>) -> R,
    ) -> R {
        let has_waited = self.parts(is_hedge).1.admission.has_waited;
        let policy = &**self.owed_to.get_or_insert_with(|| lane.run.share_policy());
        let gate = gate_at(&self.spec, policy, position);
        let mut request = Request {
            host: lane,
            estimate: self.spec.estimate(),
            holder: self.holder,
            weight: gate.weight(),
            is_retry: self.record.attempts > 0 && !is_hedge,
            has_waited,
            avoids_throttling: is_hedge || self.spec.avoids_throttling(),
        };
        ask(gate, &mut request)
    }

    /// Acts on an answer other than `Admit`.
    fn hold_back(
        &mut self,
        is_hedge: bool,
        position: usize,
        entry: Entry,
        lane: &mut Lane<'_>,
    ) -> Result<(), Refusal> {
        let since = lane.recent();
        let is_queue = matches!(entry, Entry::Wait(_));
        let was_sent_on = is_queue && self.main.admission.has_waited;
        if !matches!(entry, Entry::Ask(_)) {
            self.leave_gates(is_hedge, End::new(Ending::NotStarted, since), &lane.run.policy);
        }
        let waiter = match entry {
            Entry::Wait(_) if is_hedge => {
                return Err(Refusal::new(FailureKind::Refused, "a hedge does not queue"));
            }
            Entry::Wait(waiter) | Entry::Ask(waiter) => waiter,
            Entry::Refuse(refusal) => return Err(refusal),
            Entry::Admit(_) => unreachable!("the caller keeps passes"),
        };
        if is_queue && waiter.frees_lane() {
            // Its followers would keep their lanes from the other keys.
            lane.leave_convoy();
        } else if was_sent_on && !self.spec.shared {
            // A cache's leader stays out: it has to know which gate holds it up.
            lane.run.convoys.join(lane.place.lane, self.needs(), self.record.attempts > 0);
        }
        let waiter = Some(waiter).filter(|_| !lane.run.convoys.is_following(lane.place.lane));
        let admission = &mut self.parts(is_hedge).1.admission;
        admission.waiting = Some(Box::new(Waiting { waiter, position, since }));
        admission.has_waited |= is_queue;
        Ok(())
    }

    fn needs(&self) -> Needs {
        let addresses = self.spec.gates().map(|gate| core::ptr::from_ref(gate.gate()).addr());
        addresses.chain([self.route, self.spec.avoids_throttling().into()]).collect()
    }

    /// A gate's position and answer, or `None` for a follower whose turn to ask has come.
    fn poll_waiter(
        &mut self,
        is_hedge: bool,
        lane: &mut Lane<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<(usize, Entry)>> {
        let Some(mut waiting) = self.parts(is_hedge).1.admission.waiting.take() else {
            return Poll::Pending;
        };
        let position = waiting.position;
        let Some(waiter) = &mut waiting.waiter else {
            self.main.admission.waiting = Some(waiting);
            if lane.run.convoys.is_following(lane.place.lane) {
                return Poll::Pending;
            }
            self.stop_waiting(false, lane);
            // It has had no turn now, so it passes no queue.
            self.main.admission.has_waited = false;
            return Poll::Ready(None);
        };
        let polled = self.ask(is_hedge, position, lane, |_, request| waiter.poll(request, cx));
        let is_queued = polled.is_pending() && self.parts(is_hedge).1.admission.has_waited;
        if is_queued && gate_at(&self.spec, &lane.run.policy, position).reserves() {
            tell_watchers(cx.waker());
        }
        if polled.is_pending() && waiter.frees_lane() && !is_hedge {
            lane.run.seats.step_aside(lane.place.lane);
        }
        self.parts(is_hedge).1.admission.waiting = Some(waiting);
        polled.map(|entry| {
            self.stop_waiting(is_hedge, lane);
            // A rate slot or a pause may have aged during a round trip, so those gates are asked
            // again, ahead of their queues.
            let (now, policy) = (lane.recent(), &lane.run.policy);
            let renews = |gate: &GateHandle| gate.renews;
            if self.return_passes(is_hedge, End::new(Ending::NotStarted, now), policy, renews) {
                self.parts(is_hedge).1.admission.has_waited = true;
            }
            Some((position, entry))
        })
    }

    /// The gates at which an attempt holds a reservation.
    pub(super) fn lenders<'a>(
        &'a mut self,
        is_hedge: bool,
        policy: &'a Policy,
    ) -> impl Iterator<Item = &'a GateHandle> {
        let (spec, slot) = self.parts(is_hedge);
        let gates =
            slot.admission.passes.iter().map(|&(position, _)| gate_at(spec, policy, position));
        gates.filter(|gate| gate.reserves())
    }

    /// What to tell the work if the main attempt waits at a gate.
    pub(super) fn wait_signal<'a>(&'a self, policy: &'a Policy) -> Option<Signal<'a>> {
        let Waiting { waiter, position, .. } = &**self.main.admission.waiting.as_ref()?;
        let gate = gate_at(&self.spec, policy, *position);
        Some(Signal::Waiting {
            gate,
            frees_lane: waiter.as_ref().is_some_and(|it| it.frees_lane()),
        })
    }

    /// Leaves the queue that the attempt is in, if any, and books the time spent there.
    pub(super) fn stop_waiting(&mut self, is_hedge: bool, lane: &mut Lane<'_>) {
        let Some(waiting) = self.parts(is_hedge).1.admission.waiting.take() else { return };
        let time = lane.now().saturating_sub(waiting.since);
        self.record.queued = self.record.queued.saturating_add(time);
        let gate = gate_at(&self.spec, &lane.run.policy, waiting.position).gate();
        self.emit(&lane.run.policy, || Step::Waited {
            gate: gate.name(),
            time: Duration::from_nanos(time),
        });
    }

    /// Gives every pass back.
    #[inline(always)]
    pub(super) fn leave_gates(&mut self, is_hedge: bool, end: End, policy: &Policy) {
        self.parts(is_hedge).1.admission.has_waited = false;
        self.return_passes(is_hedge, end, policy, |_| true);
    }

    /// Gives back the passes of the chosen gates, and says whether there were any.
    #[inline(always)]
    fn return_passes(
        &mut self,
        is_hedge: bool,
        End { ending, now, jitter }: End,
        policy: &Policy,
        is_chosen: impl Fn(&GateHandle) -> bool,
    ) -> bool {
        let holder = self.holder;
        let (spec, slot) = self.parts(is_hedge);
        let (passes, mut kept) = (&mut slot.admission.passes, 0);
        let held = passes.len();
        let notes = slot.flight.notes.as_deref();
        let reported = notes.and_then(|notes| notes.usage.as_ref());
        let usage = match (ending, reported) {
            (Ending::NotStarted, _) | (Ending::Throttled(_), None) => Some(&Usage::ZERO),
            (_, reported) => reported.filter(|usage| usage.unknown_calls == 0),
        };
        while let Some((position, pass)) = (passes.len() > kept).then(|| passes.pop()).flatten() {
            let gate = gate_at(spec, policy, position);
            if !is_chosen(gate) {
                passes.insert(0, (position, pass));
                kept += 1;
                continue;
            }
            let outcome = Outcome {
                ending,
                usage,
                reported,
                estimate: spec.estimate(),
                quota: notes.and_then(|notes| notes.quota.as_ref()),
                tenant: policy.tenant.as_ref(),
                patience: &policy.patience,
                holder,
                weight: gate.weight(),
                started: if ending == Ending::NotStarted { now } else { slot.flight.started },
                ended: now,
                jitter,
            };
            gate.gate().leave(pass, &outcome);
        }
        kept < held
    }
}
