//! One task in a lane.
//!
//! Most tasks pass a calm gate and succeed at once, with nobody watching, so there is nothing to
//! decide and nothing to book. A task therefore starts its first attempt without a ledger if it
//! can. At the first thing that is out of the ordinary it gets one, and the attempt loop takes over.

use alloc::boxed::Box;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;
use core::{fmt, mem};

use super::attempts::Attempts;
use super::flight::{Flight, Role, catching, timeout_of};
use super::ledger::Ledger;
use super::trace::Span;
use super::{Lane, Record, Settled};
use crate::clock::NEVER;
use crate::gate::Pass;
use crate::task::Spec;
use crate::work::{Attempted, Signal, Work};
use crate::{Failure, Task};

pin_project_lite::pin_project! {
    /// `E` is `W::Error`: as a projection in a field it would keep callers' futures from being
    /// `Send`.
    #[project = Parts]
    pub struct TaskJob<W, E> {
        // Before `ledger`, so that a call is dropped before its permits go back.
        #[pin]
        work: W,
        // These three are the ledger's once there is one.
        spec: Spec,
        flight: Flight,
        pass: u64,
        ledger: Option<Box<Ledger>>,
        last: Option<Failure<E>>,
    }
}

impl<W: Work<Error = E>, E> TaskJob<W, E> {
    #[inline(always)]
    pub(crate) fn new(Task { spec, work }: Task<W>) -> Self {
        Self { work, spec, flight: Flight::default(), pass: 0, ledger: None, last: None }
    }

    pub(crate) fn work(&self) -> &W {
        &self.work
    }

    /// Drives the task. It must not be polled again after `Ready`.
    #[inline(always)]
    pub(crate) fn poll(
        self: Pin<&mut Self>,
        lane: &mut Lane<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Settled<W::Output, E>> {
        let mut record = Record::default();
        let result = ready!(self.poll_stage(&mut record, lane, cx));
        record.close(lane);
        Poll::Ready(Settled { record, result })
    }

    /// Like [`poll`](Self::poll), for one of the tasks that add up to `record`. After `Ready`, the
    /// caller polls the next one at once, or [closes](Record::close) the record.
    #[inline(always)]
    pub(crate) fn poll_stage(
        self: Pin<&mut Self>,
        record: &mut Record,
        lane: &mut Lane<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<W::Output, E>> {
        let mut job = self.project();
        let mut ended = None;
        if job.is_plain(lane) {
            match ready!(job.flight.poll(job.work.as_mut(), job.spec, Role::Alone, lane, cx)) {
                Ok(value) if job.flight.notes.is_none() && lane.run.lease.leave() => {
                    job.accept(record, lane);
                    return Poll::Ready(Ok(value));
                }
                result => ended = Some(result),
            }
        }
        job.poll_booked(ended, lane, cx).map(|settled| {
            record.add(settled.record);
            settled.result
        })
    }
}

impl<W: Work<Error = E>, E> Parts<'_, W, E> {
    /// Whether the first attempt runs with no ledger, or can start so now.
    #[inline(always)]
    fn is_plain(&mut self, lane: &mut Lane<'_>) -> bool {
        if self.flight.number > 0 {
            return lane.halt().is_none();
        }
        let (run, spec) = (&*lane.run, &*self.spec);
        let is_plain = self.ledger.is_none()
            && run.is_plain
            && spec.is_plain()
            && !Span::is_wanted()
            && (run.policy.timed || timeout_of(spec, &run.policy) == NEVER);
        if !is_plain || lane.is_halted_by_now() {
            return false;
        }
        let Some(Pass(pass)) = lane.run.lease.enter() else { return false };
        *self.pass = pass;
        self.flight.begin(1, lane.start_lap());
        lane.run.meter.running += 1;
        true
    }

    #[inline(always)]
    fn accept(&mut self, record: &mut Record, lane: &mut Lane<'_>) {
        let now = lane.end_lap();
        lane.run.meter.running -= 1;
        let accepted = &mut Signal::Accepted { now: Duration::from_nanos(now) };
        _ = catching::<_, E>(|| self.work.as_mut().signal(accepted));
        let (index, ran) = (lane.place.index, now - self.flight.started);
        let own = Record { index, attempts: 1, ran, ..Record::default() };
        Span::default().end_task(self.spec, &own, None);
        record.add(Record { name: mem::take(&mut self.spec.name), ..own });
    }

    /// `ended` is the result of an attempt that ran with no ledger, if it has just ended.
    #[inline(never)]
    fn poll_booked(
        mut self,
        ended: Option<Attempted<W::Output, E>>,
        lane: &mut Lane<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Settled<W::Output, E>> {
        let ledger = self.ledger.get_or_insert_with(|| {
            let (spec, flight) = (mem::take(self.spec), mem::take(self.flight));
            Ledger::open(spec, flight, Pass(*self.pass), cx.waker().data().addr(), lane)
        });
        let mut attempts = Attempts { work: self.work.as_mut(), ledger, last: self.last };
        let settled = ready!(attempts.poll(ended, lane, cx));
        lane.run.spare_ledgers.extend(self.ledger.take());
        Poll::Ready(settled)
    }
}

impl<W, E> fmt::Debug for TaskJob<W, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spec = self.ledger.as_ref().map_or(&self.spec, |ledger| &ledger.spec);
        f.debug_struct("TaskJob").field("task", &spec.name).finish_non_exhaustive()
    }
}
