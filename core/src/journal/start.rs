//! What is written between an attempt's gates and its start: its bound, and the claims on its slots.
//!
//! So a kill leaves every call that began counted, a side effect is on record before it happens,
//! and of two runs that have missed the same request, one makes the call.

use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use super::meter::AttemptId;
use super::{Command, Pending, RunJournal};
use crate::Failure;
use crate::task::Spec;

pub(super) struct Start {
    attempt: AttemptId,
    /// The write of its bound, until that is answered.
    bound: Option<Pending>,
    /// Whether it has asked for claims. A hedge has those of the attempt beside it.
    has_claims: bool,
}

impl RunJournal {
    pub(crate) fn is_starting(&self, lane: usize) -> bool {
        self.lanes.lock()[lane].start.is_some()
    }

    /// Sends the writes for an attempt that its gates have admitted, with claims if they `last`.
    pub(crate) fn begin_start(
        &self,
        lane: usize,
        (attempt, spec): (AttemptId, &Spec),
        last: Option<Duration>,
        patience: Duration,
    ) {
        let (lane, journal) = (&mut self.lanes.lock()[lane], &self.session.journal);
        // The tasks of a nested run are counted one by one.
        let bound = spec.estimate().filter(|_| !spec.nested).map(|bound| {
            let change = journal.shared.meter.lock().start(attempt, bound);
            journal.ask(Command::Add(change), patience)
        });
        if let Some(last) = last {
            lane.missed.iter().for_each(|holder| holder.lock().claim(spec, last));
        }
        lane.start = Some(Start { attempt, bound, has_claims: last.is_some() });
    }

    /// Says whether the attempt may start. If not, or if it fails, [cancel](Self::cancel_start) it.
    pub(crate) fn poll_start(
        &self,
        lane: usize,
        cx: &mut Context<'_>,
    ) -> Poll<Result<bool, Failure<()>>> {
        let lane = &mut self.lanes.lock()[lane];
        let Some(start) = &mut lane.start else { return Poll::Ready(Ok(true)) };
        if let Some(bound) = &mut start.bound {
            let answer = ready!(Pin::new(bound).poll(cx));
            start.bound = None;
            answer.map_err(|error| self.session.fail(&error))?;
        }
        for holder in lane.missed.iter().filter(|_| start.has_claims) {
            if !ready!(holder.lock().poll_claim(cx))? {
                return Poll::Ready(Ok(false));
            }
        }
        lane.start = None;
        Poll::Ready(Ok(true))
    }

    /// Takes back what was written for an attempt that does not start, if anything.
    pub(crate) fn cancel_start(&self, lane: usize) {
        let lane = &mut self.lanes.lock()[lane];
        let Some(start) = lane.start.take() else { return };
        let change = self.session.journal.shared.meter.lock().cancel(start.attempt);
        change.into_iter().for_each(|change| self.session.tell(Command::Add(change)));
        if start.has_claims {
            lane.missed.iter().for_each(|holder| holder.lock().release(false));
        }
    }

    /// Notes that the lane's attempt awaits an inner run.
    pub(crate) fn enclose(&self, lane: usize) {
        self.lanes.lock()[lane].missed.iter().for_each(|holder| holder.lock().enclose());
    }
}
