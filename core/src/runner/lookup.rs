//! The phases before and after a task's attempts: looking for a kept result, and keeping one.

use alloc::boxed::Box;
use core::mem;
use core::task::{Context, Poll};
use core::time::Duration;

use super::Step;
use super::attempt::{AttemptState, call};
use super::job::Erased;
use super::machine::Machine;
use super::panics::catching;
use super::task_state::Phase;
use crate::tree::{self, Capacity, Order, Remedy, Wait};
use crate::work::{Call, Commit, Lookup, Notes, Sharing, Signal};
use crate::{FailureKind, Name};

impl Machine<'_> {
    /// Gives a result that takes no attempt, or `None` if the task has to make one.
    pub(super) fn poll_lookup(&mut self, attempt: &mut AttemptState) -> Poll<Option<Erased>> {
        let (mut must_call_alone, mut rejections) = (false, 0);
        let (found, notes) = loop {
            let (mut sharing, mut notes) = (
                Sharing {
                    must_call_alone,
                    journal: self.begin_journal_lookup(),
                    ..Sharing::default()
                },
                None,
            );
            let now = self.recent();
            let (task, run) = ((&self.task.spec, self.task.record.index), (&*self.run, self.halt));
            let mut call =
                Call { sharing: Some(&mut sharing), ..call(task, run, (0, now), &mut notes) };
            // The node of a wait for a shared read is no parent for a run that the lookup begins.
            let mut parent = attempt.node.take_if(|node| !node.is_waiting());
            let polled = tree::poll_as(self.task.id, &mut parent, self.waker, || {
                catching(|| self.work.poll_lookup(&mut call, &mut Context::from_waker(self.waker)))
            });
            let polled = polled.unwrap_or_else(|panic| Poll::Ready(Lookup::Found(Err(panic))));
            let has_inner_run = parent.is_some();
            if has_inner_run {
                self.close_node(attempt);
                attempt.node = parent;
            }
            if !matches!(polled, Poll::Ready(Lookup::Skipped)) {
                self.run.time_passed();
            }
            if !sharing.leads.iter().map(Capacity::address).eq(self
                .task
                .leads()
                .iter()
                .map(Capacity::address))
            {
                // Its node says what it holds, and is made anew if it still waits.
                if attempt.is_node_open {
                    self.close_node(attempt);
                }
                self.task.extras().leads = sharing.leads;
            }
            if let Poll::Ready(found) = polled {
                self.close_node(attempt);
                let Some(visit) = &sharing.journal else { break (found, notes) };
                match self.end_journal_lookup(visit, found, &mut rejections) {
                    Some(found) => break (found, notes),
                    None => continue,
                }
            }
            // It may have come back here from a convoy, which must not wait for it now.
            attempt.waiting = None;
            if has_inner_run && sharing.follows.is_none() {
                self.await_inner_run(attempt);
                return Poll::Pending;
            }
            // Its leader may have given up its lane at a slow gate, and so should its followers.
            if sharing.follows.is_some() && self.run.concurrency.has_laneless() {
                self.give_up_lane();
            }
            if let Some(visit) = &sharing.journal {
                self.make_way(visit);
            }
            must_call_alone = self.is_in_circle(attempt, sharing.follows);
            if !must_call_alone {
                return Poll::Pending;
            }
        };
        match found {
            Lookup::Found(Ok(())) => {
                self.now();
                // Only who answered counts: the task that made the call has been charged for it.
                let served_by = notes.and_then(|notes| notes.served_by);
                let notes = Notes { served_by, cache_hit: true, ..Notes::default() };
                self.task.record.add_notes(Some(Box::new(notes)));
                self.emit(|| Step::CacheHit);
                attempt.waiting = None;
                Poll::Ready(Some(Ok(())))
            }
            Lookup::Found(Err(failure)) if failure.kind() != FailureKind::Invalid => {
                attempt.waiting = None;
                Poll::Ready(Some(Err(failure)))
            }
            Lookup::Skipped => Poll::Ready(None),
            // A value that this task's validator rejects is no hit.
            Lookup::Found(Err(_)) | Lookup::Missed => {
                if !mem::replace(&mut self.task.extras().has_missed, true) {
                    self.emit(|| Step::CacheMiss);
                }
                Poll::Ready(None)
            }
        }
    }

    /// Puts the wait for a shared read in the tree, and says whether the leader waits for this task.
    fn is_in_circle(&mut self, attempt: &mut AttemptState, read: Option<(Capacity, Name)>) -> bool {
        let read = read.filter(|_| self.is_awaited());
        let is_recorded = |(lead, _): &(Capacity, Name)| {
            attempt.node.as_ref().is_some_and(|node| node.waits_for(lead))
        };
        if !read.as_ref().is_some_and(is_recorded) {
            self.close_node(attempt);
            let Some((capacity, name)) = read else { return false };
            let (run, waker) = (self.run.terms.run, self.waker.clone());
            let (need, is_lendable, wants_loan, remedy) = (1, false, false, Remedy::CallAlone);
            let wait = Wait { capacity, need, name, is_lendable, wants_loan, remedy, run, waker };
            self.record_wait(attempt, wait);
        }
        let order = attempt.node.as_ref().and_then(|node| node.take_order());
        let is_in_circle = matches!(order, Some(Order::EndCircle(_)));
        if is_in_circle {
            self.close_node(attempt);
        }
        is_in_circle
    }

    /// Gives up the lead of shared reads. Their followers must not wait for a task that waits for a
    /// lane or behind a convoy, since they may hold that lane, or be needed to end that wait.
    pub(super) fn release_shared_reads(&mut self) {
        if !self.task.leads().is_empty() {
            let extras = self.task.extras();
            extras.leads.clear();
            extras.has_released_reads = true;
            self.signal(&mut Signal::Deferred);
        }
    }

    /// Has the work keep what it wants of `result`, and then gives that back. If it cannot be kept,
    /// that failure takes its place.
    pub(super) fn poll_commit(
        &mut self,
        attempt: &mut AttemptState,
        result: Erased,
    ) -> Poll<Erased> {
        if let Some(journal) = self.run.journal.as_ref().filter(|_| result.is_ok()) {
            journal.accept(self.lane);
        }
        let record = &self.task.record;
        let commit = Commit {
            failure: result.as_ref().err(),
            usage: record.usage(),
            now: Duration::from_nanos(self.run.latest),
        };
        let cx = &mut Context::from_waker(self.waker);
        let committed = tree::poll_as(self.task.id, &mut attempt.node, self.waker, || {
            catching(|| self.work.poll_commit(&commit, cx))
        });
        let committed = committed.unwrap_or_else(|panic| Poll::Ready(Err(panic)));
        if committed.is_ready() {
            self.close_node(attempt);
        }
        match committed {
            Poll::Ready(Ok(())) => Poll::Ready(result),
            Poll::Ready(Err(failure)) => {
                let has_happened = result.is_ok() && self.task.spec.has_side_effect();
                self.task.extras().may_have_happened |= has_happened;
                Poll::Ready(Err(failure.map_err(|never| match never {})))
            }
            Poll::Pending => {
                self.await_inner_run(attempt);
                (self.task.phase, self.task.extras().uncommitted) = (Phase::Commit, Some(result));
                Poll::Pending
            }
        }
    }

    pub(super) fn take_uncommitted(&mut self) -> Erased {
        // The commit may have taken any time.
        self.now();
        self.task.extras().uncommitted.take().expect("the phase `Commit` has a result")
    }
}
