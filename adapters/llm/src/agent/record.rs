//! What a journal keeps of a call, so that a resumed agent repeats no side effect.
//!
//! A turn is found by all that came before it. If a later run tells the model something else of one
//! call, every turn and call after that is new. So what a function returns is kept at once.
//!
//! A *setback* is a result that a later run may improve on: a call that a hook, a limit or a gate
//! refused, or a subagent that failed, was cut short, or built on a setback of its own. It is kept
//! only when a side effect is about to follow it. Until then, a later run tries the call again.
//!
//! Any other subagent is replayed turn by turn. Its record says only that it was let start.

use alloc::{format, string::String};
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use fanlane::journal::{Content, Ticket};
use fanlane::work::{Attempted, Call, Commit, Committed, Lookup, Signal};
use fanlane::{Clock, Failure, FailureKind, Runner, Task, Usage, Work};

use super::told::Told;
use crate::sync::Mutex;
use crate::{ModelError, ModelInfo, Request};

/// The call at `position` in the reply of `model` that ends `request`. The same call later in the
/// conversation, or in another one, is not the same call.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) model: &'a ModelInfo,
    pub(super) request: &'a Request,
    pub(super) position: usize,
}

impl Place<'_> {
    /// Journals keep the hash of this content, so it must stay as it is.
    fn describe(&self, content: &mut Content) {
        content.part("tool").part(&*self.model.name).part(&*self.model.address);
        content.part((self.position as u64).to_le_bytes());
        self.request.write_identity(|bytes| _ = content.raw(bytes));
    }
}

/// A record's value: what the model was told, or `None` for a subagent that has started.
type Kept = Option<Told>;

/// One call's slot in the journal. Without a journal it only holds the call's refusal.
pub(super) struct Record(Mutex<State>);

struct State {
    ticket: Ticket,
    /// Why the call may not run. It no longer counts if an earlier run has started the call.
    refusal: Option<String>,
    has_started: bool,
    /// The words for the latest failure that was kept.
    failure: Option<Told>,
}

impl Record {
    pub(super) fn new(refusal: Option<String>) -> Self {
        let ticket = Ticket::default();
        Self(Mutex::new(State { ticket, refusal, has_started: false, failure: None }))
    }

    /// Makes `task` the one of the call at `place`. It gives what is kept, if anything is, and
    /// otherwise fails before its gates if the call is refused.
    pub(super) fn attach<'a, W>(
        &'a self,
        task: Task<W>,
        place: Place<'a>,
    ) -> Task<Recorded<'a, W>> {
        let task = task.wrap(|work| Recorded { work, record: self, place }).with_journal();
        if self.0.lock().refusal.is_some() { task.with_lookup() } else { task }
    }

    /// Keeps what the attempt that has just ended has returned.
    pub(super) fn keep_value(&self, told: &Told) {
        self.propose(Some(told));
    }

    /// Keeps the words for the attempt that has just failed. The turns that follow build on them.
    pub(super) fn keep_failure(&self, told: Told) {
        self.propose(Some(&told));
        self.0.lock().failure = Some(told);
    }

    /// The words for a call that has failed, if they are kept or are those of its refusal.
    pub(super) fn explain(&self, kind: FailureKind, most_bytes: usize) -> Option<Told> {
        let state = self.0.lock();
        match &state.refusal {
            Some(reason) if kind == FailureKind::Refused => {
                Some(Told::not_run(reason, most_bytes).into_setback())
            }
            _ => state.failure.clone(),
        }
    }

    /// Notes that the subagent `name` starts. Gives its result if another run has just kept that.
    pub(super) async fn note_start<C: Clock>(
        &self,
        runner: &Runner<C>,
        name: &str,
    ) -> Attempted<Kept, ModelError> {
        if self.0.lock().has_started {
            return Ok(None);
        }
        self.write(runner, name, None).await
    }

    /// Writes `value` in a task of its own, unless the slot has a result. Gives what it has then.
    async fn write<C: Clock>(
        &self,
        runner: &Runner<C>,
        name: &str,
        value: Option<&Told>,
    ) -> Attempted<Kept, ModelError> {
        if !self.0.lock().ticket.reopen() {
            return Ok(value.cloned());
        }
        let task = Task::new(name, Write { record: self, value }).kind("record");
        runner.run(task.estimate(Usage::ZERO).with_journal()).await.into_result()
    }

    fn propose(&self, value: Option<&Told>) {
        let encode = || serde_json::to_string(&value).map_err(|error| format!("{error}"));
        self.0.lock().ticket.propose(encode);
    }
}

/// A setback that is not kept yet.
pub(super) struct Setback {
    pub(super) tool: String,
    pub(super) record: Record,
    pub(super) told: Told,
}

impl Setback {
    /// Makes later runs tell the model the same. It fails if another run has got further with
    /// another result, since both would then have the side effects that follow.
    pub(super) async fn keep<C: Clock>(self, runner: &Runner<C>) -> Attempted<(), ModelError> {
        let Self { tool, record, told } = self;
        let kept = record.write(runner, &tool, Some(&told)).await?;
        if kept.is_some_and(|kept| kept.text == told.text) {
            return Ok(());
        }
        let reason = format!("another run of this agent has had another result from `{tool}`");
        Err(Failure::new(FailureKind::Fatal)
            .with_reason(reason + "; run it again to go on from that"))
    }
}

pin_project_lite::pin_project! {
    /// The work of [`Record::attach`].
    pub(super) struct Recorded<'a, W> {
        #[pin]
        work: W,
        record: &'a Record,
        place: Place<'a>,
    }
}

impl<W: Work<Output = Told>> Work for Recorded<'_, W> {
    type Output = Told;
    type Error = W::Error;

    fn poll(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<Told, W::Error>> {
        self.project().work.poll(call, cx)
    }

    fn signal(self: Pin<&mut Self>, signal: &mut Signal<'_>) {
        self.project().work.signal(signal);
    }

    fn poll_lookup(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Lookup<Told, W::Error>> {
        let state = &mut *self.record.0.lock();
        let describe = |content: &mut Content| {
            self.place.describe(content);
            Ok(())
        };
        let found = ready!(state.ticket.poll_lookup::<Kept, _>(call, cx, describe));
        Poll::Ready(match (found, &state.refusal) {
            (Lookup::Found(Ok(Some(told))), _) => Lookup::Found(Ok(told)),
            (Lookup::Found(Ok(None)), _) => {
                (state.has_started, state.refusal) = (true, None);
                Lookup::Skipped
            }
            (Lookup::Found(Err(failure)), _) => Lookup::Found(Err(failure)),
            (_, Some(reason)) => {
                Lookup::Found(Err(Failure::new(FailureKind::Refused).with_reason(reason.clone())))
            }
            (Lookup::Missed, None) => Lookup::Missed,
            (Lookup::Skipped, None) => Lookup::Skipped,
        })
    }

    fn poll_commit(
        self: Pin<&mut Self>,
        commit: &Commit<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Committed> {
        self.record.0.lock().ticket.poll_commit(commit, cx)
    }
}

/// The work of [`Record::write`].
struct Write<'a> {
    record: &'a Record,
    value: Option<&'a Told>,
}

impl Work for Write<'_> {
    type Output = Kept;
    type Error = ModelError;

    fn poll(
        self: Pin<&mut Self>,
        _: &mut Call<'_>,
        _: &mut Context<'_>,
    ) -> Poll<Attempted<Kept, ModelError>> {
        self.record.propose(self.value);
        Poll::Ready(Ok(self.value.cloned()))
    }

    fn poll_lookup(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Lookup<Kept, ModelError>> {
        let ticket = &mut self.record.0.lock().ticket;
        loop {
            // The call's own task has described it.
            match ready!(ticket.poll_lookup(call, cx, |_| Ok(()))) {
                // A subagent's result takes the place of the note that it has started.
                Lookup::Found(Ok(None)) if self.value.is_some() => {}
                other => return Poll::Ready(other),
            }
        }
    }

    fn poll_commit(
        self: Pin<&mut Self>,
        commit: &Commit<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Committed> {
        self.record.0.lock().ticket.poll_commit(commit, cx)
    }
}
