//! One attempt: its start, its polls under its timeout, and its end.

use alloc::{boxed::Box, format, string::String, vec::Vec};
use core::mem;
use core::task::{Context, Poll};
use core::time::Duration;

use smallvec::SmallVec;

use super::hedging::Hedging;
use super::job::Erased;
use super::machine::Machine;
use super::panics::{catching, ignoring_panic};
use super::trace::Span;
use super::waiting::Waiting;
use super::{RunState, Step};
use crate::cancel::Halt;
use crate::clock::{NEVER, Nanos};
use crate::gate::control::Trouble;
use crate::gate::{Ending, Pass};
use crate::report::Assumed;
use crate::seldom::Seldom;
use crate::task::Spec;
use crate::tree::{self, Holding, Loan, Node};
use crate::work::{Call, Feedback, Notes, Signal};
use crate::{Failure, FailureKind, Usage, Verdict};

/// A task's attempt, and the hedge that may run beside it.
#[derive(Default)]
pub(super) struct Attempts {
    pub(super) main: AttemptState,
    pub(super) hedging: Seldom<Box<Hedging>>,
}

/// One attempt, from the first gate that it asks to its end.
#[derive(Default)]
pub(super) struct AttemptState {
    /// What its budgets have charged beyond what it reported, until observers have heard of it.
    pub(super) assumed: Assumed,
    /// The attempt's number while it runs, and otherwise 0.
    pub(super) number: u32,
    pub(super) is_hedge: bool,
    pub(super) started: Nanos,
    expiry: Expiry,
    expires: Nanos,
    pub(super) notes: Option<Box<Notes>>,
    /// Each with the position of its gate; see [`Gates`](super::gates::Gates).
    pub(super) passes: SmallVec<[(usize, Pass); 3]>,
    pub(super) loans: Vec<Loan>,
    /// Present from the first gate that it has to wait at until it starts.
    pub(super) waiting: Option<Box<Waiting>>,
    /// Its place in the tree, while it has an inner run or others may be waiting for it.
    pub(super) node: Option<Node>,
    pub(super) is_node_open: bool,
    span: Span,
}

/// What is known of the time at which an attempt times out.
///
/// `started` is the last time read before the attempt, and a slow input iterator may have run since.
/// So the timeout counts from the first time that the run reads after the attempt began. Any task's
/// reading will do, which saves this one a reading of its own.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Expiry {
    /// The attempt has not had to wait yet.
    #[default]
    Unset,
    /// `expires` counts from `started`. If it comes, the true start is looked up in the timers.
    NotBefore,
    Exact,
}

/// How and when an attempt ended. It is passed by reference, since a copy of small fields that were
/// just written stalls the processor.
pub(super) struct End {
    pub(super) ending: Ending,
    pub(super) now: Nanos,
    pub(super) jitter: f32,
    pub(super) trouble: Option<Trouble>,
}

impl End {
    #[inline]
    pub(super) fn new(ending: Ending, now: Nanos) -> Self {
        Self { ending, now, jitter: 0.0, trouble: None }
    }
}

impl Attempts {
    /// Whether the task can go on only when another does: one that has a node, or one of its run.
    pub(super) fn are_stalled(&self) -> bool {
        let hedge = self.hedging.as_ref().map(|hedging| &hedging.attempt);
        match hedge.filter(|hedge| hedge.is_running()) {
            Some(hedge) => {
                hedge.is_node_open && (self.main.is_node_open || !self.main.is_running())
            }
            None => {
                self.main.is_node_open
                    || self.main.waiting.as_ref().is_some_and(|it| it.is_behind_own_run())
            }
        }
    }
}

impl AttemptState {
    #[inline]
    pub(super) fn is_running(&self) -> bool {
        self.number > 0
    }

    #[inline(always)]
    fn last_step(&self, ending: Ending, time: Nanos) -> Step<'_> {
        let notes = self.notes.as_deref();
        Step::Ended {
            attempt: self.number,
            is_hedge: self.is_hedge,
            ending,
            time: Duration::from_nanos(time),
            usage: notes.and_then(|notes| notes.usage.as_ref()).unwrap_or(&Usage::ZERO),
            assumed: self.assumed,
            server_error: notes.is_some_and(|notes| notes.server_error),
            rejected: notes.is_some_and(|notes| notes.rejected),
        }
    }
}

#[inline(always)]
fn timeout_of(spec: &Spec, run: &RunState) -> Nanos {
    if spec.nested { NEVER } else { spec.timeout.unwrap_or(run.policy.timeout) }
}

/// What the work is told of an attempt that `started` with this `number`.
#[inline(always)]
pub(super) fn call<'a>(
    (spec, index): (&'a Spec, usize),
    (run, halt): (&'a RunState, Option<&'a Halt>),
    (number, started): (u32, Nanos),
    notes: &'a mut Option<Box<Notes>>,
) -> Call<'a> {
    Call {
        spec,
        notes,
        number,
        index,
        is_hedge: false,
        timeout: timeout_of(spec, run),
        now: run.policy.timed.then_some(started),
        deadline: run.terms.deadline,
        halt: Halt::stronger(halt, run.halt.as_ref()),
        policy: &run.policy,
        sharing: None,
    }
}

impl Machine<'_> {
    #[inline(always)]
    pub(super) fn timeout(&self) -> Nanos {
        timeout_of(&self.task.spec, self.run)
    }

    /// Starts an attempt that every gate has admitted.
    #[inline(always)]
    pub(super) fn begin_attempt(&mut self, attempt: &mut AttemptState) {
        self.task.record.attempts += 1;
        let (number, is_hedge) = (self.task.record.attempts(), attempt.is_hedge);
        self.run.totals.effects += i64::from(self.task.spec.has_side_effect());
        attempt.span = self.task.span.attempt(number, is_hedge);
        (attempt.number, attempt.started, attempt.expiry) = (number, self.recent(), Expiry::Unset);
        self.emit(move || Step::Started { attempt: number, is_hedge });
    }

    /// Polls a running attempt, and ends it if it has a result, has panicked or has timed out.
    #[inline(always)]
    pub(super) fn poll_attempt(
        &mut self,
        attempt: &mut AttemptState,
        has_twin: bool,
    ) -> Poll<Erased> {
        let polled = {
            let _entered = attempt.span.enter();
            let (task, run) = ((&self.task.spec, self.task.record.index), (&*self.run, self.halt));
            let call = call(task, run, (attempt.number, attempt.started), &mut attempt.notes);
            let mut call = Call { is_hedge: attempt.is_hedge, ..call };
            tree::poll_as(
                self.task.id,
                &mut attempt.node,
                self.waker,
                #[inline(always)]
                || {
                    catching(
                        #[inline(always)]
                        || self.work.poll(&mut call, &mut Context::from_waker(self.waker)),
                    )
                },
            )
        };
        self.run.time_passed();
        if self.task.spec.nested {
            self.cold().follow_inner_effects(attempt);
        }
        let failure = match polled {
            Ok(Poll::Ready(Ok(()))) => {
                let now = self.now();
                self.end_attempt(attempt, &End::new(Ending::Answered, now));
                self.note_success(attempt.started);
                return Poll::Ready(Ok(()));
            }
            Ok(Poll::Ready(Err(failure))) | Err(failure) => failure,
            Ok(Poll::Pending) => {
                self.await_inner_run(attempt);
                let timeout = self.timeout();
                if timeout == NEVER || !self.has_timed_out(attempt, timeout, has_twin) {
                    return Poll::Pending;
                }
                timed_out(timeout)
            }
        };
        Poll::Ready(Err(self.cold().fail_attempt(attempt, failure)))
    }

    /// Takes the attempt out of the tree, and returns what it has still lent out.
    pub(super) fn close_node(&mut self, attempt: &mut AttemptState) -> Vec<Holding> {
        let Some(node) = attempt.node.take() else { return Vec::new() };
        attempt.is_node_open = false;
        self.run.note_progress();
        node.close()
    }

    /// Follows a poll that has left the work pending, and may have begun a run.
    #[inline(always)]
    pub(super) fn await_inner_run(&mut self, attempt: &mut AttemptState) {
        if attempt.node.is_some() && !attempt.is_node_open {
            self.cold().become_parent(attempt);
        }
    }

    /// Tells the tree what an attempt holds, now that a run has begun inside it.
    #[cold]
    fn become_parent(&mut self, attempt: &mut AttemptState) {
        let holdings = self.holdings(attempt);
        attempt.is_node_open = true;
        if let Some(journal) = &*self.run.journal {
            journal.enclose(self.lane);
        }
        if let Some(node) = &attempt.node {
            self.run.inherit_patience();
            node.set_patience(self.run.terms.patience());
            node.open(&self.task.spec.name, self.run.parent(), holdings, None);
        }
    }

    /// Whether a waiting attempt's time is up. If not, it is polled again by then.
    #[inline(always)]
    fn has_timed_out(
        &mut self,
        attempt: &mut AttemptState,
        timeout: Nanos,
        has_twin: bool,
    ) -> bool {
        if attempt.expiry == Expiry::Unset {
            // The timers keep one reading for each lane, which two attempts cannot share.
            let (expiry, from) = if !has_twin && self.run.timers.keep_next_reading(self.lane) {
                (Expiry::NotBefore, attempt.started)
            } else {
                (Expiry::Exact, self.now())
            };
            (attempt.expiry, attempt.expires) = (expiry, from.saturating_add(timeout));
        }
        self.has_reached(attempt.expires) && self.cold().is_overdue(attempt, timeout)
    }

    #[cold]
    fn is_overdue(&mut self, attempt: &mut AttemptState, timeout: Nanos) -> bool {
        if attempt.expiry == Expiry::NotBefore {
            self.now();
            let from = self.run.timers.reading_for(self.lane);
            (attempt.expiry, attempt.expires) = (Expiry::Exact, from.saturating_add(timeout));
        }
        self.has_reached(attempt.expires)
    }

    /// Passes on what a nested run has just said of its side effects. It may be dropped next.
    #[cold]
    fn follow_inner_effects(&mut self, attempt: &AttemptState) {
        let now = attempt.notes.as_ref().is_some_and(|notes| notes.has_inner_effects);
        if now || self.task.extras_if_any().is_some() {
            let before = mem::replace(&mut self.task.extras().has_inner_effects, now);
            self.run.totals.effects += i64::from(now) - i64::from(before);
        }
    }

    /// Ends an attempt that has failed, and tells the work why.
    #[cold]
    fn fail_attempt(&mut self, attempt: &mut AttemptState, failure: Failure<()>) -> Failure<()> {
        let ending = match (failure.kind(), failure.verdict()) {
            (FailureKind::Timeout | FailureKind::Panic, _) => Ending::CutShort,
            (_, Verdict::Throttled(wait)) => Ending::Throttled(wait),
            (FailureKind::Invalid, _) => {
                attempt.notes.get_or_insert_default().rejected = true;
                Ending::Answered
            }
            (_, verdict) => {
                // An error reply costs nothing. Any other error may have followed a paid call.
                let is_reply = !matches!(verdict, Verdict::Retry | Verdict::Fail | Verdict::Stop);
                if is_reply || attempt.notes.as_ref().is_some_and(|notes| notes.server_error) {
                    attempt.notes.get_or_insert_default().usage.get_or_insert_default();
                }
                Ending::Failed
            }
        };
        if self.task.spec.has_side_effect() {
            if failure.rules_out_effect() {
                self.run.totals.effects -= 1;
            } else {
                self.task.extras().may_have_happened = true;
            }
        }
        if ending == Ending::CutShort {
            self.cut_short(attempt);
        }
        let (now, jitter) = (self.now(), self.random() as f32);
        // A runner with no clock cannot wait for a service, and so does not judge one.
        let trouble =
            Trouble::of(failure.kind(), failure.verdict()).filter(|_| self.run.policy.timed);
        self.end_attempt(attempt, &End { ending, now, jitter, trouble });
        if let Ending::Throttled(wait) = ending {
            self.emit(|| Step::Throttled { wait });
            if let Some(hedge) = self.task.spec.hedge() {
                hedge.on_throttled(now);
            }
        }
        let mut output: Option<String> = None;
        self.tell_failure(&failure, &mut output);
        let failure = match output {
            Some(output) => failure.with_output(output),
            None => failure,
        };
        failure.after(self.task.take_last_failure(), false)
    }

    /// Tells the work of a failure. It may leave the attempt's raw output in `output`.
    pub(super) fn tell_failure(&mut self, failure: &Failure<()>, output: &mut Option<String>) {
        let (kind, reason) = (failure.kind(), failure.reason());
        let may_have_happened = self.task.may_have_happened();
        let feedback =
            Feedback { kind, reason, may_have_happened, spec: &mut self.task.spec, output };
        ignoring_panic(|| self.work.signal(&mut Signal::Failed(feedback)));
    }

    /// Drops the future of a running attempt, whose usage is then unknown.
    fn cut_short(&mut self, attempt: &mut AttemptState) {
        self.signal(&mut Signal::Abort { is_hedge: attempt.is_hedge });
        if self.task.spec.has_side_effect() && !self.task.spec.nested {
            self.task.extras().may_have_happened = true;
        }
        // A nested run reports its own tasks' usage, unless it is dropped before it can.
        if !self.task.spec.nested || self.run.is_dropped {
            attempt.notes.get_or_insert_default().usage.get_or_insert_default().unknown_calls += 1;
        }
    }

    /// Drops the running attempts, and leaves every queue.
    pub(super) fn abort_all(&mut self, attempts: &mut Attempts) {
        self.abort(&mut attempts.main);
        if let Some(mut hedging) = attempts.hedging.take() {
            self.abort(&mut hedging.attempt);
        }
    }

    fn abort(&mut self, attempt: &mut AttemptState) {
        if !attempt.is_running() {
            return self.withdraw(attempt);
        }
        self.cut_short(attempt);
        let now = if self.run.is_dropped { attempt.started } else { self.now() };
        self.end_attempt(attempt, &End::new(Ending::CutShort, now));
    }

    /// Tells the gates and the observers how an attempt ended, and adds up what it used.
    #[inline(always)]
    fn end_attempt(&mut self, attempt: &mut AttemptState, end: &End) {
        let End { ending, now, .. } = *end;
        let time = now.saturating_sub(attempt.started);
        self.task.record.ran = self.task.record.ran.saturating_add(time);
        self.leave_gates(attempt, end);
        if self.run.journal.is_some() {
            self.cold().end_journaled_attempt(attempt, end);
        }
        attempt.span.end_attempt(ending);
        let ended = &*attempt;
        self.emit(move || ended.last_step(ending, time));
        (attempt.number, attempt.assumed) = (0, Assumed::default());
        if let Some(notes) = attempt.notes.take() {
            self.cold().keep_notes(notes);
        }
    }

    #[inline(never)]
    fn keep_notes(&mut self, notes: Box<Notes>) {
        if let Some(usage) = &notes.usage {
            self.run.totals.usage += *usage;
        }
        self.task.record.add_notes(Some(notes));
    }
}

#[cold]
fn timed_out(timeout: Nanos) -> Failure<()> {
    let reason = format!("no result in {:?}", Duration::from_nanos(timeout));
    Failure::new(FailureKind::Timeout).with_reason(reason)
}
