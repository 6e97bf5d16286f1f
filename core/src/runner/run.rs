//! A run: one shape's tasks on the pool, with the clock, the deadline and cancellation.

use alloc::vec::Vec;
use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll};

use super::alarm::Alarm;
use super::lane::TaskTable;
use super::{JobContext, Record, RunState, Runner, Vacancy};
use crate::cancel::Halt;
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
    fn next(&mut self, lane: Vacancy<'_>, cx: &mut Context<'_>) -> Next<Self::Job>;
    #[doc(hidden)]
    fn poll_job(
        &mut self,
        job: Pin<&mut Self::Job>,
        lane: &mut JobContext<'_>,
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
    fn collected<V>(outcomes: V, stopped: Option<Stopped>) -> Self::Collected<V>;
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

    fn collected<V>(outcomes: V, _: Option<Stopped>) -> V {
        outcomes
    }
}

impl Rest for Open {
    const IS_SETTLED: bool = false;
    type Collected<V> = Result<V, Stopped<V>>;

    fn collected<V>(state: V, stopped: Option<Stopped>) -> Result<V, Stopped<V>> {
        match stopped {
            None => Ok(state),
            Some(Stopped { halt, .. }) => Err(Stopped { halt, state }),
        }
    }
}

/// The pool's schedule for the plan `P`. `Z` is the clock's sleep: as a projection in a field it
/// would keep callers' futures from being `Send`.
pub struct Run<C, Z, P> {
    pub(crate) plan: P,
    pub(crate) table: TaskTable,
    alarm: Alarm<C, Z>,
    settles_rest: bool,
}

impl<C: Clock, P> Run<C, C::Sleep, P> {
    #[inline]
    pub(crate) fn new(runner: &Runner<C>, plan: P) -> Self {
        let table = TaskTable::new(RunState::new(runner.policy.clone()));
        Self { plan, table, alarm: Alarm::new(runner.clock.clone()), settles_rest: false }
    }
}

impl<C, Z, P> Run<C, Z, P> {
    /// Says that the input is in memory already, so that reading far ahead in it costs little.
    pub(crate) fn with_input_in_memory(mut self) -> Self {
        let run = &mut self.table.run;
        run.concurrency.looks_past_keys = run.policy.look_ahead.is_none();
        self
    }

    pub(crate) fn replan<P2>(self, change: impl FnOnce(P) -> P2) -> Run<C, Z, P2> {
        let Self { plan, table, alarm, settles_rest } = self;
        Run { plan: change(plan), table, alarm, settles_rest }
    }

    /// For a run that has not been polled, and so has no sleep.
    pub(crate) fn reclock<C2: Clock>(self, change: impl FnOnce(C) -> C2) -> Run<C2, C2::Sleep, P> {
        let Self { plan, table, alarm, settles_rest } = self;
        Run { plan, table, alarm: Alarm::new(change(alarm.clock)), settles_rest }
    }

    pub(crate) fn stopped(&self) -> Option<Stopped> {
        self.table.run.stopped()
    }
}

// These methods are compiled again for each kind of task, so they leave what they can to `Alarm` and
// `RunState`.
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
        self.table.run.likely_lanes(self.plan.size_hint().1)
    }

    fn will_collect(&mut self) -> usize {
        self.settles_rest = P::Rest::IS_SETTLED;
        self.plan.size_hint().0
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next(&mut self, lane: usize, cx: &mut Context<'_>) -> Next<P::Job> {
        self.table.run.check_tokens();
        if self.table.run.halt.is_some() && !self.settles_rest {
            return Err(Dry::Done);
        }
        // A turn holds hundreds of jobs, which is too long for a page if they do real work.
        if self.alarm.clock.poll_turn(cx).is_pending() {
            return Err(Dry::Pending);
        }
        match self.plan.next(self.table.vacancy(lane), cx) {
            Ok(job) => {
                self.table.run.concurrency.add_job();
                self.table.run.count_pulled();
                Ok(job)
            }
            Err(dry) => {
                self.table.run.input = Some(dry);
                Err(dry)
            }
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_job(
        &mut self,
        job: Pin<&mut P::Job>,
        place: Place,
        cx: &mut Context<'_>,
    ) -> Poll<P::Output> {
        self.table.run.check_tokens();
        let mut lane = self.table.lane(place, &self.alarm.clock);
        let polled = self.plan.poll_job(job, &mut lane, cx);
        if polled.is_ready() {
            lane.vacate();
        }
        polled
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn after_poll(&mut self) {
        self.table.run.hand_over_lane();
    }

    fn end<B>(&mut self, state: B) -> Result<B, Stopped<B>> {
        Open::collected(state, self.stopped())
    }

    fn collected(&mut self, results: Vec<P::Output>) -> Self::Collected {
        P::Rest::collected(results, self.stopped())
    }

    #[inline]
    fn begin_turn(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.alarm.clock.poll_turn(cx).is_pending() {
            self.table.run.end_turn(Turn::Yield);
            return Poll::Pending;
        }
        let is_first = !self.table.run.begun;
        self.table.run.begin_turn(&self.alarm.clock, cx.waker());
        if is_first {
            self.table.run.announce(self.plan.size_hint());
        }
        self.alarm.poll_sleep(&mut self.table.run, cx);
        Poll::Ready(())
    }

    #[inline]
    fn end_turn(&mut self, turn: Turn, cx: &mut Context<'_>) {
        self.alarm.end_turn(&mut self.table.run, turn, cx);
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

impl RunState {
    #[inline]
    fn stopped(&self) -> Option<Stopped> {
        self.halt.clone().map(|halt| Stopped { halt, state: () })
    }

    /// `rest` is the most jobs that are still to come.
    #[inline]
    fn likely_lanes(&self, rest: Option<usize>) -> usize {
        let most = rest.and_then(|rest| rest.checked_add(self.lanes_used + 1));
        self.concurrency.reach().min(most.unwrap_or(usize::MAX))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn hand_over_lane(&mut self) {
        if self.terms.is_automatic {
            self.concurrency.set_lanes(self.policy.lanes());
        }
        if let Some(lane) = self.concurrency.hand_over_lane() {
            self.due.push_back(lane);
        }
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
