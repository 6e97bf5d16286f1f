//! One task in a lane.
//!
//! Most tasks pass a calm gate and succeed at once, with nobody watching, so there is nothing to
//! decide and nothing to book. A task therefore starts its first attempt without a ledger if it
//! can. At the first thing that is out of the ordinary it gets one, and the attempt loop takes over.

use alloc::boxed::Box;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::{fmt, mem};

use super::attempts::Attempts;
use super::flight::{Flight, Role, accept, lacks_clock};
use super::ledger::Ledger;
use super::trace::Span;
use super::{Lane, Record, Settled};
use crate::clock::Nanos;
use crate::gate::Pass;
use crate::seldom::Seldom;
use crate::task::Spec;
use crate::work::{Attempted, Work};
use crate::{Failure, Task};

pin_project_lite::pin_project! {
    /// `E` is `W::Error`: as a projection in a field it would keep callers' futures from being
    /// `Send`.
    #[project = Parts]
    pub struct TaskJob<W, E> {
        // Before `ledger`, so that a call is dropped before its permits go back.
        #[pin]
        work: W,
        state: State,
        // These three are the ledger's once there is one.
        spec: Spec,
        flight: Flight,
        pass: u64,
        ledger: Seldom<Box<Ledger>>,
        last: Seldom<Failure<E>>,
    }
}

/// How far a task got without a ledger.
enum Plain<T, E> {
    Succeeded {
        value: T,
        ran: Nanos,
    },
    /// With its attempt's result, if that has just ended.
    NeedsLedger {
        ended: Option<Attempted<T, E>>,
    },
}

enum State {
    New,
    /// Its first attempt runs with no ledger.
    Running,
    Booked,
}

impl<W: Work<Error = E>, E> TaskJob<W, E> {
    #[inline(always)]
    pub(crate) fn new(Task { spec, work }: Task<W>) -> Self {
        let state = if spec.is_plain() { State::New } else { State::Booked };
        let (flight, ledger, last) = Default::default();
        Self { work, state, spec, flight, pass: 0, ledger, last }
    }

    /// A job for [`poll_stage`](Self::poll_stage). `record` takes the task's name at once, which is
    /// cheaper than copying it there later.
    #[inline(always)]
    pub(crate) fn stage(mut task: Task<W>, record: &mut Record) -> Self {
        record.name = mem::take(&mut task.spec.name);
        Self::new(task)
    }

    pub(crate) fn work(&self) -> &W {
        &self.work
    }

    /// Drives the task. It must not be polled again after `Ready`.
    #[inline(always)]
    pub(crate) fn poll(
        mut self: Pin<&mut Self>,
        lane: &mut Lane<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Settled<W::Output, E>> {
        match ready!(self.as_mut().project().poll_plain::<false>(lane, cx)) {
            Plain::Succeeded { value, ran } => {
                let index = lane.place.index;
                Span::end_plain_task(&self.spec.name, self.spec.kind, index, ran);
                let name = mem::take(&mut self.project().spec.name);
                let record = Record { name, index, attempts: 1, ran, queued: 0, notes: None };
                Poll::Ready(Settled { record, result: Ok(value) })
            }
            Plain::NeedsLedger { ended } => self.poll_booked(ended, &mut lane.detour(), cx),
        }
    }

    /// Like [`poll`](Self::poll), for one of the tasks that add up to `record`. After `Ready`, the
    /// caller polls the next one at once, or [closes](Record::close) the record.
    #[inline(always)]
    pub(crate) fn poll_stage(
        mut self: Pin<&mut Self>,
        record: &mut Record,
        lane: &mut Lane<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<W::Output, E>> {
        match ready!(self.as_mut().project().poll_plain::<true>(lane, cx)) {
            Plain::Succeeded { value, ran } => {
                Span::end_plain_task(&record.name, self.spec.kind, lane.place.index, ran);
                record.attempts += 1;
                record.ran = record.ran.saturating_add(ran);
                Poll::Ready(Ok(value))
            }
            Plain::NeedsLedger { ended } => {
                if self.ledger.is_none() {
                    mem::swap(&mut self.as_mut().project().spec.name, &mut record.name);
                }
                self.poll_booked(ended, &mut lane.detour(), cx).map(|stage| record.add(stage))
            }
        }
    }

    #[inline(never)]
    fn poll_booked(
        self: Pin<&mut Self>,
        ended: Option<Attempted<W::Output, E>>,
        lane: &mut Lane<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Settled<W::Output, E>> {
        let Parts { work, state, spec, flight, pass, ledger: books, last } = self.project();
        *state = State::Booked;
        let ledger = books.get_or_insert_with(|| {
            let (spec, flight) = (mem::take(spec), mem::take(flight));
            Ledger::open(spec, flight, Pass(*pass), cx.waker().data().addr(), lane)
        });
        let settled = ready!(Attempts { work, ledger, last }.poll(ended, lane, cx));
        lane.run.spare_ledgers.extend(books.take());
        Poll::Ready(settled)
    }
}

impl<W: Work<Error = E>, E> Parts<'_, W, E> {
    #[inline(always)]
    fn poll_plain<const IS_STAGE: bool>(
        mut self,
        lane: &mut Lane<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Plain<W::Output, E>> {
        let is_running = match self.state {
            State::Running => lane.halt().is_none(),
            State::New => self.start(lane),
            State::Booked => false,
        };
        if !is_running {
            return Poll::Ready(Plain::NeedsLedger { ended: None });
        }
        let polled = self.flight.poll(self.work.as_mut(), self.spec, || Role::Plain, lane, cx);
        Poll::Ready(match ready!(polled) {
            Ok(value) if self.flight.notes.is_none() && lane.run.lease.leave() => {
                let now = if IS_STAGE { lane.end_lap() } else { lane.now() };
                lane.run.meter.running -= 1;
                accept(self.work.as_mut(), now);
                Plain::Succeeded { value, ran: now - self.flight.started }
            }
            result => Plain::NeedsLedger { ended: Some(result) },
        })
    }

    #[inline(always)]
    fn start(&mut self, lane: &mut Lane<'_>) -> bool {
        if !lane.run.is_plain || Span::is_wanted() || lacks_clock(self.spec, &lane.run.policy) {
            return false;
        }
        if lane.is_halted_by_now() || !lane.run.has_lease_for(self.spec.gate.as_ref()) {
            return false;
        }
        let Some(Pass(pass)) = lane.run.lease.enter() else { return false };
        (*self.state, *self.pass) = (State::Running, pass);
        self.flight.begin(1, lane.start_lap());
        lane.run.meter.running += 1;
        true
    }
}

impl<W, E> fmt::Debug for TaskJob<W, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spec = self.ledger.as_ref().map_or(&self.spec, |ledger| &ledger.spec);
        f.debug_struct("TaskJob").field("task", &spec.name).finish_non_exhaustive()
    }
}
