//! A run: one shape's tasks on the pool, with the clock, the deadline and cancellation.

use alloc::{boxed::Box, vec::Vec};
use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use super::{Lane, RunState, Runner};
use crate::cancel::{Force, Halt};
use crate::clock::{NEVER, Nanos};
use crate::gate::Lease;
use crate::pool::{Dry, FailFast, Next, Place, Schedule};
use crate::{Clock, Failure, Settled, Stopped};

/// How a shape arranges tasks. Its jobs hold [`TaskJob`](super::TaskJob), which do the rest.
pub trait Plan {
    type Job;
    type Output;
    type Rest: Rest;

    /// As [`Iterator::size_hint`], for the jobs to come.
    fn size_hint(&self) -> (usize, Option<usize>);
    fn next(&mut self, cx: &mut Context<'_>) -> Next<Self::Job>;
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
    const IS_SETTLED: bool;
    type Collected<V>;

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
    pub(crate) state: RunState,
    clock: C,
    /// The box is kept for the next sleep.
    sleep: Option<Pin<Box<Z>>>,
    sleeps_until: Nanos,
    settles_rest: bool,
}

impl<C: Clock, P> Run<C, C::Sleep, P> {
    #[inline]
    pub(crate) fn new(runner: &Runner<C>, plan: P) -> Self {
        let state = RunState::new(runner.policy.clone());
        Self {
            plan,
            state,
            clock: runner.clock.clone(),
            sleep: None,
            sleeps_until: NEVER,
            settles_rest: false,
        }
    }
}

impl<C, Z, P> Run<C, Z, P> {
    pub(crate) fn replan<P2>(self, change: impl FnOnce(P) -> P2) -> Run<C, Z, P2> {
        let Self { plan, state, clock, sleep, sleeps_until, settles_rest } = self;
        Run { plan: change(plan), state, clock, sleep, sleeps_until, settles_rest }
    }

    pub(crate) fn stopped(&self) -> Option<Stopped> {
        self.state.halt.clone().map(|halt| Stopped { halt, state: () })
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
            let now = self.state.now(&self.clock);
            self.state.timers.expire(now, &mut self.state.due);
            self.state.check_deadline();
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
        self.state.seats.limit()
    }

    fn likely_lanes(&self) -> usize {
        let most =
            self.plan.size_hint().1.and_then(|rest| rest.checked_add(self.state.lanes_used + 1));
        self.state.seats.reach().min(most.unwrap_or(usize::MAX))
    }

    fn will_collect(&mut self) -> usize {
        self.settles_rest = P::Rest::IS_SETTLED;
        self.plan.size_hint().0
    }

    #[inline(always)]
    fn next(&mut self, cx: &mut Context<'_>) -> Next<P::Job> {
        self.state.check_tokens();
        if self.state.halt.is_some() && !self.settles_rest {
            return Err(Dry::Done);
        }
        // A turn holds hundreds of jobs, which is too long for a page if they do real work.
        if self.clock.poll_turn(cx).is_pending() {
            return Err(Dry::Pending);
        }
        // An input that promises no more items may block, even on something that needs the permit.
        if self.state.lease.withholds() && self.plan.size_hint().0 == 0 {
            self.state.lease.return_spare();
        }
        let next = self.plan.next(cx);
        match next {
            Ok(_) => self.state.seats.add_job(),
            Err(dry) => self.state.input = Some(dry),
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
        let run = &mut self.state;
        run.check_tokens();
        if place.lane >= run.lanes_used {
            run.lanes_used = place.lane + 1;
        }
        if !run.seats.take(place.lane) {
            return Poll::Pending;
        }
        let mut lane = Lane { run, place, clock: &self.clock, halt: None, is_lapping: false };
        self.plan.poll_job(job, &mut lane, cx)
    }

    #[inline(always)]
    fn after_poll(&mut self, has_ended: bool) {
        if has_ended {
            self.state.seats.remove_job();
        }
        if let Some(lane) = self.state.seats.seat_next() {
            self.state.wake(lane);
        }
    }

    fn end<B>(&mut self, state: B) -> Result<B, Stopped<B>> {
        match self.state.halt.clone() {
            None => Ok(state),
            Some(halt) => Err(Stopped { halt, state }),
        }
    }

    fn collected(&mut self, results: Vec<P::Output>) -> Self::Collected {
        P::Rest::collected(self.end(results))
    }

    #[inline]
    fn begin_turn(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        core::task::ready!(self.clock.poll_turn(cx));
        self.state.forget_time();
        if !self.state.begun {
            self.state.begin(&self.clock, cx.waker());
        }
        self.state.watch_tokens(cx.waker());
        self.poll_sleep(cx);
        Poll::Ready(())
    }

    #[inline]
    fn end_turn(&mut self, will_wait: bool, cx: &mut Context<'_>) {
        self.state.lease.return_spare();
        if !will_wait {
            return;
        }
        // A turn does not ask a pending input twice, so it takes another to see that it is over.
        if self.state.input.take_if(|dry| *dry == Dry::Pending).is_some()
            && self.state.halt.is_some()
        {
            cx.waker().wake_by_ref();
        }
        if self.state.timers.awaits_stamp() {
            self.state.now(&self.clock);
        }
        let deadline = if self.state.force() == Some(Force::Abort) {
            NEVER
        } else {
            self.state.terms.deadline
        };
        let at = self.state.timers.earliest().min(deadline);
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
        core::mem::take(&mut self.state.has_advanced)
    }

    #[inline]
    fn due(&mut self) -> Option<usize> {
        self.state.release_spare();
        self.state.due.pop_front()
    }

    #[inline]
    fn time_passed(&mut self) {
        self.state.release_spare();
        self.state.forget_time();
    }

    #[inline]
    fn close(&mut self) {
        self.state.lease = Lease::default();
    }
}

impl<C, Z, P, T, E> FailFast for Run<C, Z, P>
where
    C: Clock<Sleep = Z>,
    Z: Future<Output = ()>,
    P: Plan<Output = Settled<T, E>>,
{
    fn unfinished(&mut self) -> Option<Failure<E>> {
        self.state.halt.as_ref().filter(|_| !self.settles_rest).map(Halt::failure)
    }
}

impl<C, Z, P> fmt::Debug for Run<C, Z, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("halt", &self.state.halt).finish_non_exhaustive()
    }
}
