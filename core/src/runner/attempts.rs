//! The one attempt loop: it takes a task through its gates and attempts to a `Settled`.

use alloc::string::String;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use super::flight::{Role, accept, catching, lacks_clock};
use super::ledger::{End, Ledger, Phase};
use super::retry::{Decision, Tally};
use super::{Lane, Settled, Step};
use crate::cancel::Force;
use crate::clock::{NEVER, nanos};
use crate::gate::Ending;
use crate::pool::watching;
use crate::work::{Attempted, Feedback, Notes, Signal, Work};
use crate::{Failure, FailureKind, Verdict};

/// How long a task inside another waits for a shared result, unless its patience is longer. Then
/// it makes its own call.
const LONGEST_INNER_LOOKUP: Duration = Duration::from_secs(120);

/// A task with its ledger, for one poll.
pub(super) struct Attempts<'a, W, E> {
    pub(super) work: Pin<&'a mut W>,
    pub(super) ledger: &'a mut Ledger,
    pub(super) last: &'a mut Option<Failure<E>>,
}

impl<W: Work<Error = E>, E> Attempts<'_, W, E> {
    /// `ended` is the running attempt's result, if the caller has it already.
    #[inline(always)]
    pub(super) fn poll(
        &mut self,
        ended: Option<Attempted<W::Output, E>>,
        lane: &mut Lane<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Settled<W::Output, E>> {
        let result = ready!(match ended {
            Some(result) => {
                let result = self.end_attempt(false, result, lane);
                self.conclude(result, lane, cx)
            }
            None => self.poll_result(lane, cx),
        });
        if result.is_ok() {
            accept(self.work.as_mut(), lane.run.latest);
        }
        Poll::Ready(self.ledger.settle(result, lane))
    }

    #[inline]
    fn poll_result(
        &mut self,
        lane: &mut Lane<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<W::Output, E>> {
        loop {
            if self.ledger.phase != Phase::Running {
                lane.check_deadline();
            }
            if lane.halt().is_some() {
                if let Some(failure) = self.obey_halt(lane) {
                    return Poll::Ready(Err(failure));
                }
            }
            let result = match self.ledger.phase {
                Phase::Lookup => match ready!(self.poll_lookup(lane, cx)) {
                    Some(result) => return Poll::Ready(result),
                    None => continue,
                },
                Phase::Backoff { until } if !lane.has_reached(until) => return Poll::Pending,
                Phase::Backoff { .. } | Phase::Gates => match ready!(self.poll_gates(lane, cx)) {
                    Ok(()) => ready!(self.poll_running(lane, cx)),
                    Err(refusal) => Err(refusal.after(self.last.take(), true)),
                },
                Phase::Running => ready!(self.poll_running(lane, cx)),
            };
            return self.conclude(result, lane, cx);
        }
    }

    #[inline(always)]
    fn conclude(
        &mut self,
        result: Attempted<W::Output, E>,
        lane: &mut Lane<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<W::Output, E>> {
        match result {
            Ok(value) => Poll::Ready(Ok(value)),
            Err(failure) => self.after_failure(failure, lane, cx).map(Err),
        }
    }

    /// The failure that the run's halt ends this task with, unless its attempt may go on.
    #[cold]
    fn obey_halt(&mut self, lane: &mut Lane<'_>) -> Option<Failure<E>> {
        let halt = lane.halt()?;
        // A nested run is told of the halt, and settles its own tasks.
        if self.ledger.phase == Phase::Running
            && (halt.force == Force::Drain || self.ledger.spec.nested)
        {
            return None;
        }
        let failure = halt.failure().after(self.last.take(), true);
        self.abort_all(lane);
        Some(failure)
    }

    /// `None` moves on to the gates.
    fn poll_lookup(
        &mut self,
        lane: &mut Lane<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Attempted<W::Output, E>>> {
        self.ledger.main.flight.started = lane.recent();
        let mut call = self.ledger.main.flight.call(&self.ledger.spec, Role::Alone, lane);
        let found = catching(|| self.work.as_mut().poll_shared(&mut call, cx))
            .unwrap_or_else(|panic| Poll::Ready(Some(Err(panic))));
        // Only who answered counts: the task that made the call has been charged for it.
        let served_by = self.ledger.main.flight.notes.take().and_then(|notes| notes.served_by);
        lane.run.time_passed();
        if found.is_pending() {
            lane.run.seats.make_way(lane.place.lane);
        }
        // The leader may be waiting, by way of its own tasks and gates, for a task around this one.
        let may_close_cycle = lane.run.policy.timed && !lane.run.terms.ancestors.is_empty();
        let gives_up = self
            .ledger
            .opened
            .saturating_add(nanos(lane.run.terms.patience.max(LONGEST_INNER_LOOKUP)));
        let found = match found {
            Poll::Pending if may_close_cycle && lane.has_reached(gives_up) => None,
            found => ready!(found),
        };
        match found {
            Some(Ok(value)) => {
                lane.now();
                self.ledger.record.add_notes(Some(
                    Notes { served_by, cache_hit: true, ..Notes::default() }.into(),
                ));
                self.ledger.emit(&lane.run.policy, || Step::CacheHit);
                Poll::Ready(Some(Ok(value)))
            }
            Some(Err(failure)) if failure.kind() != FailureKind::Invalid => {
                Poll::Ready(Some(Err(failure)))
            }
            // A value that this task's validator rejects is no hit.
            _ => {
                self.ledger.emit(&lane.run.policy, || Step::CacheMiss);
                self.ledger.phase = Phase::Gates;
                Poll::Ready(None)
            }
        }
    }

    #[inline(always)]
    fn poll_gates(
        &mut self,
        lane: &mut Lane<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Failure<E>>> {
        let is_new = self.ledger.phase != Phase::Gates
            || self.ledger.wait_signal(&lane.run.policy).is_none();
        if let Some(rare) = self.ledger.spec.rare.as_mut().filter(|it| it.is_prepared && is_new) {
            let bound = rare.estimate.as_mut().filter(|_| rare.is_bound);
            let signal = &mut Signal::Preparing(crate::work::Preparation { bound });
            _ = catching::<_, E>(|| self.work.as_mut().signal(signal));
        }
        self.ledger.phase = Phase::Gates;
        if !lane.run.policy.timed || self.ledger.spec.rare.is_some() {
            self.check_route(lane)?;
        }
        let Poll::Ready(admitted) = self.ledger.poll_admission(false, lane, cx) else {
            if let Some(mut signal) = self.ledger.wait_signal(&lane.run.policy) {
                _ = catching::<_, E>(|| self.work.as_mut().signal(&mut signal));
            }
            return Poll::Pending;
        };
        lane.leave_convoy();
        admitted.map_err(|refusal| refusal.into_failure())?;
        self.ledger.begin_attempt(false, lane);
        self.ledger.phase = Phase::Running;
        if let Some(delay) = self.ledger.spec.hedge().map(|hedge| hedge.on_start()) {
            self.ledger.hedging.get_or_insert_default().starts_at =
                self.ledger.main.flight.started.saturating_add(delay);
        }
        Poll::Ready(Ok(()))
    }

    /// Refuses a route that cannot work, before it costs a call.
    #[inline]
    fn check_route(&mut self, lane: &mut Lane<'_>) -> Result<(), Failure<E>> {
        let (spec, policy) = (&self.ledger.spec, &lane.run.policy);
        if lacks_clock(spec, policy) || (!policy.timed && spec.hedge().is_some()) {
            return Err(Failure::new(FailureKind::NoClock)
                .with_reason("an untimed runner cannot time out or hedge a task"));
        }
        let is_dead = |service| lane.run.dead_services.contains(service);
        if spec.service().is_some_and(is_dead) && spec.fallback_for(FailureKind::Fatal).is_some() {
            self.abort_all(lane);
            return Err(Failure::new(FailureKind::Fatal)
                .with_reason("its service failed fatally earlier in this run"));
        }
        Ok(())
    }

    #[inline(always)]
    fn poll_running(
        &mut self,
        lane: &mut Lane<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<W::Output, E>> {
        if self.ledger.hedging.is_some() {
            self.poll_hedged(lane, cx)
        } else {
            self.poll_attempt(false, lane, cx)
        }
    }

    /// Polls the attempt and its hedge. The first success wins, and a failure that a retry could
    /// mend waits for the other.
    #[cold]
    fn poll_hedged(
        &mut self,
        lane: &mut Lane<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<W::Output, E>> {
        for is_hedge in [false, true] {
            if is_hedge {
                self.ledger.launch_hedge(lane, cx);
            }
            if !self.ledger.is_running(is_hedge) {
                continue;
            }
            match self.poll_attempt(is_hedge, lane, cx) {
                Poll::Pending => {}
                Poll::Ready(Err(failure))
                    if self.ledger.is_running(!is_hedge)
                        && matches!(failure.verdict(), Verdict::Retry | Verdict::Throttled(_)) =>
                {
                    *self.last = Some(failure);
                }
                Poll::Ready(result) => {
                    if let (Ok(_), Some(hedge)) = (&result, self.ledger.spec.hedge()) {
                        hedge.on_success(
                            lane.run.latest.saturating_sub(self.ledger.main.flight.started),
                        );
                    }
                    self.abort_all(lane);
                    return Poll::Ready(result);
                }
            }
        }
        Poll::Pending
    }

    /// Polls one running attempt, under its timeout.
    #[inline(always)]
    fn poll_attempt(
        &mut self,
        is_hedge: bool,
        lane: &mut Lane<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<W::Output, E>> {
        let role = match self.ledger.hedging {
            None => Role::Alone,
            Some(_) if is_hedge => Role::Hedge,
            Some(_) => Role::Hedged,
        };
        let is_holder = self.ledger.lenders(is_hedge, &lane.run.policy).next().is_some();
        let (waker, holder) = (cx.waker(), self.ledger.holder);
        let (spec, slot) = self.ledger.parts(is_hedge);
        let mut poll = || {
            let _entered = slot.span.enter();
            slot.flight.poll(self.work.as_mut(), spec, || role, lane, cx)
        };
        let (polled, inner_waits) = if is_holder { watching(waker, poll) } else { (poll(), false) };
        if inner_waits {
            self.ledger
                .lenders(is_hedge, &lane.run.policy)
                .for_each(|it| it.gate().enclose(holder));
        }
        if self.ledger.spec.nested {
            self.ledger.follow_inner_effects(&mut lane.run.meter);
        }
        polled.map(|result| self.end_attempt(is_hedge, result, lane))
    }

    #[inline(always)]
    fn end_attempt(
        &mut self,
        is_hedge: bool,
        result: Attempted<W::Output, E>,
        lane: &mut Lane<'_>,
    ) -> Attempted<W::Output, E> {
        let value = result.map_err(|failure| self.fail_attempt(is_hedge, failure, lane))?;
        self.ledger.end_running(is_hedge, End::new(Ending::Answered, lane.now()), lane);
        Ok(value)
    }

    /// Books a failed attempt, and tells the work why it failed.
    #[cold]
    fn fail_attempt(
        &mut self,
        is_hedge: bool,
        failure: Failure<E>,
        lane: &mut Lane<'_>,
    ) -> Failure<E> {
        let ending = match (failure.kind(), failure.verdict()) {
            (FailureKind::Timeout | FailureKind::Panic, _) => Ending::CutShort,
            (_, Verdict::Throttled(wait)) => Ending::Throttled(wait),
            (FailureKind::Invalid, _) => {
                self.ledger.parts(is_hedge).1.flight.notes.get_or_insert_default().rejected = true;
                Ending::Answered
            }
            _ => Ending::Failed,
        };
        self.ledger.weigh_effect(ending, &mut lane.run.meter);
        if ending == Ending::CutShort {
            self.signal(&mut Signal::Abort { is_hedge });
        }
        let (now, jitter) = (lane.now(), lane.random() as f32);
        self.ledger.end_running(is_hedge, End { ending, now, jitter }, lane);
        if let Ending::Throttled(wait) = ending {
            self.ledger.emit(&lane.run.policy, || Step::Throttled { wait });
            self.ledger.spec.hedge().inspect(|hedge| hedge.on_throttled(now));
        }
        let mut output: Option<String> = None;
        let feedback = Feedback {
            kind: failure.kind(),
            reason: failure.reason(),
            spec: &mut self.ledger.spec,
            output: &mut output,
        };
        _ = catching::<_, E>(|| self.work.as_mut().signal(&mut Signal::Failed(feedback)));
        output.into_iter().fold(failure, Failure::with_output).after(self.last.take(), false)
    }

    /// Retries, turns to a fallback, or gives the failure as final.
    #[cold]
    fn after_failure(
        &mut self,
        failure: Failure<E>,
        lane: &mut Lane<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Failure<E>> {
        let cause = failure.kind();
        let (failure, wait) = match self.ledger.tally.decide(failure, &self.ledger.spec, lane) {
            Decision::Settle(failure) => return Poll::Ready(failure),
            Decision::Retry(failure, wait) => {
                self.ledger.phase = Phase::Backoff { until: lane.run.latest.saturating_add(wait) };
                (failure, wait)
            }
            Decision::FallBack(failure, position) => {
                self.ledger.spec.fall_back(position);
                self.ledger.route += position + 1;
                self.ledger.hedging = None;
                self.ledger.tally = Tally::default();
                self.signal(&mut Signal::FallBack(self.ledger.route));
                self.ledger.start_route();
                (failure, 0)
            }
        };
        *self.last = Some(failure);
        if lane.halt().is_none() {
            self.ledger.emit(&lane.run.policy, || Step::Retrying {
                cause,
                wait: Duration::from_nanos(wait),
            });
        }
        // Even with no wait, other lanes and the executor get their turn first.
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Drops the running attempts, and leaves every queue.
    fn abort_all(&mut self, lane: &mut Lane<'_>) {
        lane.leave_convoy();
        for is_hedge in [false, true] {
            if self.ledger.is_running(is_hedge) {
                self.signal(&mut Signal::Abort { is_hedge });
                self.ledger.end_running(is_hedge, End::new(Ending::CutShort, lane.now()), lane);
            } else if !is_hedge || self.ledger.hedging.is_some() {
                self.ledger.stop_waiting(is_hedge, lane);
                let end = End::new(Ending::NotStarted, lane.recent());
                self.ledger.leave_gates(is_hedge, end, &lane.run.policy);
            }
        }
        self.ledger.hedging = None;
    }

    /// The task's outcome is already decided, so a panic here, as in a destructor, changes nothing.
    #[inline]
    fn signal(&mut self, signal: &mut Signal<'_>) {
        _ = catching::<_, E>(|| self.work.as_mut().signal(signal));
    }
}

impl Ledger {
    /// Starts the hedge if its time has come, there is credit for it, and no gate objects.
    fn launch_hedge(&mut self, lane: &mut Lane<'_>, cx: &mut Context<'_>) {
        let (Some(hedging), Some(policy)) = (&mut self.hedging, self.spec.hedge()) else { return };
        if lane.has_reached(hedging.starts_at) {
            hedging.starts_at = NEVER;
            hedging.is_entering = policy.try_spend(lane.run.latest);
        }
        lane.run.check_tokens();
        if !hedging.is_entering || lane.halt().is_some() {
            return;
        }
        let Poll::Ready(admitted) = self.poll_admission(true, lane, cx) else { return };
        self.hedging.iter_mut().for_each(|hedging| hedging.is_entering = false);
        if admitted.is_ok() {
            self.begin_attempt(true, lane);
        } else {
            self.spec.hedge().inspect(|hedge| hedge.refund());
        }
    }
}
