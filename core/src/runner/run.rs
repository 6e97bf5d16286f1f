//! A run: one shape's tasks on the pool, with the clock, the deadline and cancellation.

use alloc::{boxed::Box, vec::Vec};
use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use super::lane::TaskTable;
use super::{Lane, Record, RunState, Runner};
use crate::cancel::{Force, Halt};
use crate::clock::{NEVER, Nanos};
use crate::pool::{Dry, FailFast, Next, Place, Schedule, Streamable, Turn};
use crate::{Clock, Failure, Settled, Stopped};

/// How a shape arranges tasks. Its jobs hold [`TaskJob`](super::TaskJob), which do the rest.
pub trait Plan {
    /// What lies in a lane.
    type Job;
    /// What a job gives.
    type Output;
    /// What becomes of the input when the run is stopped.
    type Rest: Rest;

    /// As [`Iterator::size_hint`], for the jobs to come.
    #[doc(hidden)]
    fn size_hint(&self) -> (usize, Option<usize>);
    #[doc(hidden)]
    fn next(&mut self, cx: &mut Context<'_>) -> Next<Self::Job>;
    #[doc(hidden)]
    fn poll_job(
        &mut self,
        job: Pin<&mut Self::Job>,
        lane: &mut Lane<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Self::Output>;
}

/// What becomes of the input that a stopped run has not pulled, when its results are collected.
pub trait Rest {
    /// Whether it is pulled all the same, to be settled as not started.
    #[doc(hidden)]
    const IS_SETTLED: bool;
    /// What awaiting the batch gives, where `V` holds the outcomes.
    type Collected<V>;

    #[doc(hidden)]
    fn collected<V>(end: Result<V, Stopped<V>>) -> Self::Collected<V>;
}

/// The input is at hand, so every item gets an outcome.
#[derive(Debug)]
pub struct Listed;

/// The input may never end, so the run says that it stopped.
#[derive(Debug)]
pub struct Open;

impl Rest for Listed {
    const IS_SETTLED: bool = true;
    type Collected<V> = V;

    fn collected<V>(end: Result<V, Stopped<V>>) -> V {
        end.unwrap_or_else(Stopped::into_inner)
    }
}

impl Rest for Open {
    const IS_SETTLED: bool = false;
    type Collected<V> = Result<V, Stopped<V>>;

    fn collected<V>(end: Result<V, Stopped<V>>) -> Result<V, Stopped<V>> {
        end
    }
}

/// The pool's schedule for the plan `P`. `Z` is the clock's sleep: as a projection in a field it
/// would keep callers' futures from being `Send`.
pub struct Run<C, Z, P> {
    pub(crate) plan: P,
    pub(crate) table: TaskTable,
    clock: C,
    /// The box is kept for the next sleep.
    sleep: Option<Pin<Box<Z>>>,
    sleeps_until: Nanos,
    settles_rest: bool,
}

impl<C: Clock, P> Run<C, C::Sleep, P> {
    #[inline]
    pub(crate) fn new(runner: &Runner<C>, plan: P) -> Self {
        let table = TaskTable::new(RunState::new(runner.policy.clone()));
        Self {
            plan,
            table,
            clock: runner.clock.clone(),
            sleep: None,
            sleeps_until: NEVER,
            settles_rest: false,
        }
    }
}

impl<C, Z, P> Run<C, Z, P> {
    pub(crate) fn replan<P2>(self, change: impl FnOnce(P) -> P2) -> Run<C, Z, P2> {
        let Self { plan, table, clock, sleep, sleeps_until, settles_rest } = self;
        Run { plan: change(plan), table, clock, sleep, sleeps_until, settles_rest }
    }

    /// For a run that has not been polled, and so has no sleep.
    pub(crate) fn reclock<C2: Clock>(self, change: impl FnOnce(C) -> C2) -> Run<C2, C2::Sleep, P> {
        let Self { plan, table, clock, sleeps_until, settles_rest, .. } = self;
        Run { plan, table, clock: change(clock), sleep: None, sleeps_until, settles_rest }
    }

    pub(crate) fn stopped(&self) -> Option<Stopped> {
        self.table.run.halt.clone().map(|halt| Stopped { halt, state: () })
    }
}

impl<C: Clock<Sleep = Z>, Z: Future<Output = ()>, P> Run<C, Z, P> {
    /// Whether the sleep has just ended.
    #[inline]
    fn poll_sleep(&mut self, cx: &mut Context<'_>) -> bool {
        let sleep = self.sleep.as_mut().filter(|_| self.sleeps_until != NEVER);
        let ended = sleep.is_some_and(|sleep| sleep.as_mut().poll(cx).is_ready());
        if ended {
            self.sleeps_until = NEVER;
            let now = self.table.run.now(&self.clock);
            self.table.run.timers.expire(now, &mut self.table.run.due);
            self.table.run.check_deadline();
        }
        ended
    }
}

impl<C: Clock<Sleep = Z>, Z: Future<Output = ()>, P: Plan> Schedule for Run<C, Z, P> {
    type Job = P::Job;
    type Output = P::Output;
    type End<B> = Result<B, Stopped<B>>;
    type Collected = <P::Rest as Rest>::Collected<Vec<P::Output>>;

    #[inline]
    fn limit(&self) -> usize {
        self.table.run.concurrency.limit()
    }

    fn likely_lanes(&self) -> usize {
        let most = self
            .plan
            .size_hint()
            .1
            .and_then(|rest| rest.checked_add(self.table.run.lanes_used + 1));
        self.table.run.concurrency.reach().min(most.unwrap_or(usize::MAX))
    }

    fn will_collect(&mut self) -> usize {
        self.settles_rest = P::Rest::IS_SETTLED;
        self.plan.size_hint().0
    }

    #[inline(always)]
    fn next(&mut self, cx: &mut Context<'_>) -> Next<P::Job> {
        self.table.run.check_tokens();
        if self.table.run.halt.is_some() && !self.settles_rest {
            return Err(Dry::Done);
        }
        // A turn holds hundreds of jobs, which is too long for a page if they do real work.
        if self.clock.poll_turn(cx).is_pending() {
            return Err(Dry::Pending);
        }
        let next = self.plan.next(cx);
        match next {
            Ok(_) => self.table.run.concurrency.add_job(),
            Err(dry) => self.table.run.input = Some(dry),
        }
        next
    }

    // Apart from the engine, so that it is compiled once and writes its outcome once.
    #[inline(never)]
    fn poll_job(
        &mut self,
        job: Pin<&mut P::Job>,
        place: Place,
        cx: &mut Context<'_>,
    ) -> Poll<P::Output> {
        self.table.run.check_tokens();
        let mut lane = self.table.lane(place, &self.clock);
        let polled = self.plan.poll_job(job, &mut lane, cx);
        if polled.is_ready() {
            lane.vacate();
        }
        polled
    }

    #[inline(always)]
    fn after_poll(&mut self) {
        let run = &mut self.table.run;
        if run.terms.is_automatic {
            run.concurrency.set_lanes(run.policy.lanes());
        }
        if let Some(lane) = self.table.run.concurrency.hand_over_lane() {
            self.table.run.due.push_back(lane);
        }
    }

    fn end<B>(&mut self, state: B) -> Result<B, Stopped<B>> {
        match self.table.run.halt.clone() {
            None => Ok(state),
            Some(halt) => Err(Stopped { halt, state }),
        }
    }

    fn collected(&mut self, results: Vec<P::Output>) -> Self::Collected {
        P::Rest::collected(self.end(results))
    }

    #[inline]
    fn begin_turn(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.clock.poll_turn(cx).is_pending() {
            self.table.run.end_turn(Turn::Yield);
            return Poll::Pending;
        }
        self.table.run.begin_turn(&self.clock, cx.waker());
        self.poll_sleep(cx);
        Poll::Ready(())
    }

    #[inline]
    fn end_turn(&mut self, turn: Turn, cx: &mut Context<'_>) {
        self.table.run.end_turn(turn);
        if !matches!(turn, Turn::Waiting | Turn::Yield) {
            return;
        }
        // A turn does not ask a pending input twice, so it takes another to see that it is over.
        if self.table.run.input.take_if(|dry| *dry == Dry::Pending).is_some()
            && self.table.run.halt.is_some()
        {
            cx.waker().wake_by_ref();
        }
        if self.table.run.timers.awaits_reading() {
            self.table.run.now(&self.clock);
        }
        let deadline = if self.table.run.force() == Some(Force::Abort) {
            NEVER
        } else {
            self.table.run.terms.deadline
        };
        let at = self.table.run.timers.earliest().min(deadline);
        if at >= self.sleeps_until {
            return;
        }
        let sleep = self.clock.sleep_until(Duration::from_nanos(at));
        match &mut self.sleep {
            Some(old) => old.set(sleep),
            None => self.sleep = Some(Box::pin(sleep)),
        }
        self.sleeps_until = at;
        if self.poll_sleep(cx) {
            cx.waker().wake_by_ref();
        }
    }

    #[inline]
    fn take_progress(&mut self) -> bool {
        core::mem::take(&mut self.table.run.has_advanced)
    }

    #[inline]
    fn due(&mut self) -> Option<usize> {
        self.table.run.due.pop_front()
    }

    #[inline]
    fn time_passed(&mut self) {
        self.table.run.time_passed();
    }

    #[inline]
    fn close(&mut self) {
        self.table.abandon_all();
    }
}

impl<C, Z, P, T, E> FailFast for Run<C, Z, P>
where
    C: Clock<Sleep = Z>,
    Z: Future<Output = ()>,
    P: Plan<Output = Settled<T, E>>,
{
    fn unfinished(&mut self) -> Option<Failure<E>> {
        self.table.run.halt.as_ref().filter(|_| !self.settles_rest).map(Halt::failure)
    }
}

impl<C, Z, P, T, E> Streamable for Run<C, Z, P>
where
    C: Clock<Sleep = Z>,
    Z: Future<Output = ()>,
    P: Plan<Output = Settled<T, E>>,
{
    fn cut_short(&self, index: usize) -> Option<Settled<T, E>> {
        let halt = self.table.run.halt.as_ref()?;
        if self.table.run.input == Some(Dry::Done) || self.plan.size_hint().1 == Some(0) {
            return None;
        }
        Some(Settled { record: Record { index, ..Record::default() }, result: Err(halt.failure()) })
    }
}

impl<C, Z, P> fmt::Debug for Run<C, Z, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("halt", &self.table.run.halt).finish_non_exhaustive()
    }
}
