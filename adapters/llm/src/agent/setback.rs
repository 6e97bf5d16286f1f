//! What a journal keeps of a *setback*: a subagent that failed, that a budget cut short, or whose
//! answer rests on a setback of its own.
//!
//! A later run lets such a subagent go on, which changes all that its parent does next. That is
//! right until a side effect has followed, which would then happen twice. So there are two entries.
//! The subagent's task notes that it had a setback. Before the next side effect, a second task
//! *fixes* what the parent was told. A later run that finds the first entry asks for the second, and
//! if nothing was fixed, it makes a new *round* with entries of its own.

use alloc::{string::String, vec::Vec};
use core::future::ready;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use fanlane::journal::{Content, Ticket};
use fanlane::work::{Attempted, Call, Commit, Committed, Lookup, Signal};
use fanlane::{Clock, Runner, Task, Usage, Work};

use super::call::{Place, Told};
use crate::ModelError;
use crate::sync::Mutex;

/// A setback that is not fixed yet.
pub(super) struct Setback {
    pub(super) entry: Entry,
    pub(super) told: Told,
}

impl Setback {
    /// Makes later runs tell the parent the same.
    pub(super) async fn fix<C: Clock>(self, runner: &Runner<C>) -> Attempted<(), ModelError> {
        self.entry.keep(runner, Some(self.told)).await.map(drop)
    }
}

/// The second entry of one round.
pub(super) struct Entry {
    tool: String,
    key: (String, u32),
}

impl Entry {
    pub(super) fn new(tool: &str, place: Place<'_>, round: u32) -> Self {
        let mut identity = Vec::new();
        place.write_identity(|bytes| identity.extend_from_slice(bytes));
        Self { tool: tool.into(), key: (identity.into_iter().map(char::from).collect(), round) }
    }

    /// What an earlier run has fixed, if it has.
    pub(super) async fn recall<C: Clock>(self, runner: &Runner<C>) -> Option<Told> {
        self.keep(runner, None).await.ok().flatten()
    }

    /// Keeps `told` unless the entry has a value already, and gives its value.
    async fn keep<C: Clock>(
        self,
        runner: &Runner<C>,
        told: Option<Told>,
    ) -> Attempted<Option<Told>, ModelError> {
        let task = fanlane::task(self.tool, move |_| ready(Ok(told.clone())));
        let task = task.kind("setback").estimate(Usage::ZERO).journaled(self.key);
        runner.run(task).await.into_result()
    }
}

/// A subagent's answer.
pub(super) struct Findings {
    pub(super) text: String,
    /// Whether a later run may come to another.
    pub(super) is_setback: bool,
}

/// Has a subagent's `task` note its setback. It gives `None` if this round had one in an earlier
/// run, and sets `is_noted` if it has one now and there is a journal.
pub(super) fn noting<'a, W>(
    task: Task<W>,
    (place, round): (Place<'a>, u32),
    is_noted: &'a Mutex<bool>,
) -> Task<Noting<'a, W>> {
    task.wrap(|work| Noting { work, place, round, is_noted, ticket: Ticket::default() })
        .with_journal()
}

pin_project_lite::pin_project! {
    pub(super) struct Noting<'a, W> {
        #[pin]
        work: W,
        place: Place<'a>,
        round: u32,
        is_noted: &'a Mutex<bool>,
        ticket: Ticket,
    }
}

fn note(ticket: &mut Ticket, is_noted: &Mutex<bool>) {
    // Only a ticket that has a journal asks for the value.
    ticket.propose(|| {
        *is_noted.lock() = true;
        Ok("null".into())
    });
}

impl<W: Work<Output = Findings, Error = ModelError>> Work for Noting<'_, W> {
    type Output = Option<Findings>;
    type Error = ModelError;

    fn poll(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<Option<Findings>, ModelError>> {
        let this = self.project();
        let findings = ready!(this.work.poll(call, cx))?;
        if findings.is_setback {
            note(this.ticket, this.is_noted);
        }
        Poll::Ready(Ok(Some(findings)))
    }

    fn signal(self: Pin<&mut Self>, signal: &mut Signal<'_>) {
        let this = self.project();
        this.work.signal(signal);
        if let Signal::Failed(_) = signal {
            note(this.ticket, this.is_noted);
        }
    }

    fn poll_lookup(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Lookup<Option<Findings>, ModelError>> {
        let this = self.project();
        let describe = |content: &mut Content| {
            content.part("setback").part(this.round.to_le_bytes());
            this.place.write_identity(|bytes| _ = content.raw(bytes));
            Ok(())
        };
        Poll::Ready(match ready!(this.ticket.poll_lookup(call, cx, describe)) {
            Lookup::Found(found) => Lookup::Found(found.map(|()| None)),
            // The usual case is no miss for a report, since a subagent's own tasks may all be hits.
            Lookup::Missed | Lookup::Skipped => Lookup::Skipped,
        })
    }

    fn poll_commit(
        self: Pin<&mut Self>,
        commit: &Commit<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Committed> {
        self.project().ticket.poll_commit(commit, cx)
    }
}
