//! What a journal keeps of a call, so that a resumed agent repeats no side effect.
//!
//! A turn is found by all that came before it. If a later run tells the model something else of one
//! call, every turn and call after that is new. So what a function returns is kept at once.
//!
//! Any other result is *provisional*, since a later run may do better: that of a call which was
//! refused or interrupted, and that of a subagent, which may have failed or been cut short. It is
//! kept only when a side effect is about to follow it.

use alloc::{format, string::String};
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use fanlane::journal::{Content, Ticket};
use fanlane::work::{Attempted, Call, Commit, Committed, Lookup, Signal};
use fanlane::{Clock, Failure, FailureKind, Runner, Task, Usage, Work};
use serde::{Deserialize, Serialize};

use super::told::Told;
use crate::sync::Mutex;
use crate::{ModelError, ModelInfo, Request};

/// The call at `position` in the reply of `model` that ends `request`. The same call later in the
/// conversation, or in another one, is not the same call.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) model: &'a ModelInfo,
    pub(super) request: &'a Request,
    /// That of the reply, which tells conversations apart that have been identical so far.
    pub(super) sample: u32,
    pub(super) position: usize,
}

impl Place<'_> {
    /// Journals keep the hash of this content, so it must stay as it is.
    fn describe(&self, content: &mut Content) {
        content.part("tool").part(&*self.model.name).part(&*self.model.address);
        content.part(self.sample.to_le_bytes()).part((self.position as u64).to_le_bytes());
        self.request.write_identity(|bytes| _ = content.raw(bytes));
    }
}

/// A record's value. Journals keep it as JSON.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry<T = Told> {
    /// What the model was told of a function, or of a subagent that never started.
    Result(T),
    /// A subagent has started, so no hook or limit can stop it in a later run.
    Started,
    /// What the model was told of a subagent that had started.
    Answer(T),
}

/// One call's slot in the journal. Without a journal it only holds the call's refusal.
pub(super) struct Record(Mutex<State>);

struct State {
    ticket: Ticket,
    /// Why the call may not run. It no longer counts if an earlier run has started the call.
    refusal: Option<String>,
    /// What the slot has, apart from a result that the call's task gives as its value.
    entry: Option<Entry>,
}

impl Record {
    pub(super) fn new(refusal: Option<String>) -> Self {
        Self(Mutex::new(State { ticket: Ticket::default(), refusal, entry: None }))
    }

    /// Makes `task` the one of the call at `place`. It gives a result that is kept, and otherwise
    /// fails before its gates if the call is refused.
    pub(super) fn attach<'a, W>(
        &'a self,
        task: Task<W>,
        place: Place<'a>,
    ) -> Task<Recorded<'a, W>> {
        let task = task.wrap(|work| Recorded { work, record: self, place }).with_journal();
        if self.0.lock().refusal.is_some() { task.with_lookup() } else { task }
    }

    /// Notes what a function has returned, for its task's commit.
    pub(super) fn propose_result(&self, told: &Told) {
        self.propose(&Entry::Result(told));
    }

    /// The same for the words for a failed attempt, on which the turns that follow build too.
    pub(super) fn propose_failure(&self, told: Told) {
        self.propose_result(&told);
        self.0.lock().entry = Some(Entry::Result(told));
    }

    fn propose(&self, entry: &Entry<impl Serialize>) {
        let encode = || serde_json::to_string(entry).map_err(|error| format!("{error}"));
        self.0.lock().ticket.propose(encode);
    }

    /// What the model must be told, however the call's task ends.
    pub(super) fn kept(&self) -> Option<Told> {
        match &self.0.lock().entry {
            Some(Entry::Result(told) | Entry::Answer(told)) => Some(told.clone()),
            Some(Entry::Started) | None => None,
        }
    }

    pub(super) fn refusal(&self) -> Option<String> {
        self.0.lock().refusal.clone()
    }

    /// Whether the call is a subagent that has started, in this run or an earlier one.
    pub(super) fn has_started(&self) -> bool {
        matches!(self.0.lock().entry, Some(Entry::Started | Entry::Answer(_)))
    }

    /// Notes that the subagent `name` starts, unless another run has got further with the call.
    pub(super) async fn note_start<C: Clock>(
        &self,
        runner: &Runner<C>,
        name: &str,
    ) -> Attempted<(), ModelError> {
        if !self.has_started() {
            let entry = self.write(runner, name, &Entry::Started).await?;
            self.0.lock().entry = Some(entry.unwrap_or(Entry::Started));
        }
        Ok(())
    }

    /// Writes `entry` in a task of its own, unless another run has written something first. Gives
    /// what the slot has then, or `None` if there is no journal to write to.
    async fn write<C: Clock>(
        &self,
        runner: &Runner<C>,
        name: &str,
        entry: &Entry,
    ) -> Attempted<Option<Entry>, ModelError> {
        if !self.0.lock().ticket.reopen() {
            return Ok(None);
        }
        let task = Task::new(name, Write { record: self, entry }).kind("record");
        runner.run(task.estimate(Usage::ZERO).with_journal()).await.into_result().map(Some)
    }

    /// Holds on to `told`, to keep it later. That is needless without a journal.
    pub(super) fn into_provisional(self, tool: &str, told: &Told) -> Option<Provisional> {
        self.0.lock().ticket.sample()?;
        let told = told.clone();
        let entry = if self.has_started() { Entry::Answer(told) } else { Entry::Result(told) };
        Some(Provisional { tool: tool.into(), record: self, entry })
    }
}

/// A result that is not kept yet.
pub(super) struct Provisional {
    tool: String,
    record: Record,
    entry: Entry,
}

impl Provisional {
    /// Makes later runs tell the model the same. It fails if a run that overlaps this one has kept
    /// something else, since each would then have side effects of its own.
    pub(super) async fn keep<C: Clock>(self, runner: &Runner<C>) -> Attempted<(), ModelError> {
        let Self { tool, record, entry } = self;
        if record.write(runner, &tool, &entry).await?.is_none_or(|kept| kept == entry) {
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
        let found = ready!(state.ticket.poll_lookup::<Entry, _>(call, cx, describe));
        Poll::Ready(match (found, &state.refusal) {
            (Lookup::Found(Ok(Entry::Result(told))), _) => Lookup::Found(Ok(told)),
            // A subagent that has started is replayed turn by turn.
            (Lookup::Found(Ok(entry)), _) => {
                (state.entry, state.refusal) = (Some(entry), None);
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
    entry: &'a Entry,
}

impl Work for Write<'_> {
    type Output = Entry;
    type Error = ModelError;

    fn poll(
        self: Pin<&mut Self>,
        _: &mut Call<'_>,
        _: &mut Context<'_>,
    ) -> Poll<Attempted<Entry, ModelError>> {
        self.record.propose(self.entry);
        Poll::Ready(Ok(self.entry.clone()))
    }

    fn poll_lookup(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Lookup<Entry, ModelError>> {
        let ticket = &mut self.record.0.lock().ticket;
        loop {
            // The call's own task has described it.
            match ready!(ticket.poll_lookup(call, cx, |_| Ok(()))) {
                // An answer replaces the note that its subagent has started. The ticket offers
                // each value once, so asking again gives a miss.
                Lookup::Found(Ok(Entry::Started)) if matches!(self.entry, Entry::Answer(_)) => {}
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
