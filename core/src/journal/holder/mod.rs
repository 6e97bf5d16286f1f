//! One task's slot in the journal, from its lookup to its last commit.
//!
//! A task claims its slot for each attempt, once its gates have admitted it. So a claim never waits
//! at a gate, and whoever waits for a [`ClaimKind::Call`] cannot be in a circle. The tasks inside a
//! [`ClaimKind::Nested`] may wait for anything, so only a task that holds up nobody waits for that.

mod lookup;
mod write;

use alloc::string::String;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use super::line::{Request, Turn};
use super::run::LookupState;
use super::session::Session;
use super::shelf::Asker;
use super::{Answer, ClaimKind, Command, Entry, Error, Key, NewRow, Owners, Pending};
use super::{RowId, Slot, State};
use crate::sync::Arc;
use crate::task::Spec;
use crate::{Failure, Name};

pub(super) struct Holder {
    session: Arc<Session>,
    patience: Duration,
    is_replay: bool,
    stage: Stage,
    /// Its sample and owners are known once it has left the line.
    slot: Slot,
    owners: Option<Owners>,
    name: Name,
    /// Whether the slot had no row when it was taken.
    is_new: bool,
    /// The row's id, if another run has left it without a result.
    unfinished_at: Option<RowId>,
    /// Whether the run has yet to learn the id of the slot's row.
    lacks_id: bool,
    /// The row's entry as it was last read or written.
    entry: Option<Entry>,
    /// The state of the last entry that another run wrote.
    found: Option<State>,
    /// Another run's claim, and how long to wait before looking at it again.
    rival: Option<ClaimKind>,
    next_watch: Duration,
    claim: Option<Held>,
    /// The latest attempt's value, until it is committed.
    candidate: Option<Result<String, Error>>,
    /// The answer that is being waited for.
    pending: Option<Pending>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// It lets the run's other tasks ask too.
    Entering(Turn),
    /// Its item is new, and it waits to learn whether the others are.
    Trailing(Turn),
    InLine(Turn),
    Reading,
    /// It has read an entry that the task has not been offered.
    Offering,
    /// It has nothing more to offer.
    Unserved,
    /// It may not wait for its rival, and lets its run look once more at what is held around it.
    Hesitating,
    Watching,
    /// It has missed, and asks for the totals. A replay needs them for its forecast. In a race the
    /// other entrants have asked before this, so any hit of theirs comes first.
    Lingering,
    Missed,
}

/// The task's own claim, from the time that it is asked for.
#[derive(Clone, Copy)]
struct Held {
    kind: ClaimKind,
    lasts: Duration,
    /// Whether it came with the record that a side effect begins.
    has_record: bool,
}

impl Holder {
    pub(super) fn new(key: Key, spec: &Spec, visit: &LookupState) -> Self {
        let &LookupState { ref session, patience, is_replay, .. } = visit;
        let mut holder = Self {
            session: session.clone(),
            patience,
            is_replay,
            stage: Stage::Unserved,
            slot: Slot { key, sample: 0 },
            owners: None,
            name: spec.name.clone(),
            is_new: false,
            unfinished_at: None,
            lacks_id: false,
            entry: None,
            found: None,
            rival: None,
            next_watch: Duration::ZERO,
            claim: None,
            candidate: None,
            pending: None,
        };
        // A side effect that failed may have happened, so it keeps its slot and its record.
        match visit.take_failed(key).filter(|_| !spec.has_side_effect()) {
            Some(NewRow { slot, owners, .. }) => {
                (holder.slot, holder.owners) = (slot, Some(owners));
                holder.read();
            }
            None => holder.join_line(spec, visit),
        }
        holder
    }

    fn join_line(&mut self, spec: &Spec, visit: &LookupState) {
        let &LookupState { ref session, place, patience, is_replay, .. } = visit;
        let asker = Asker { place, has_side_effect: spec.has_side_effect() };
        let request = Request { asker, name: spec.name.clone(), is_replay, patience };
        let mut samples = session.samples.lock();
        let turn = samples.ask(&session.journal, self.slot.key, request);
        // A new item leaves the samples of others alone, if the run's other items show their job.
        let is_new_item = place.item.is_some_and(|item| item.is_new);
        let yields = visit.is_race || (is_new_item && !samples.history.has_met_item());
        self.stage = if yields { Stage::Entering(turn) } else { Stage::InLine(turn) };
    }

    pub(super) fn sample(&self) -> Option<u32> {
        self.owners.is_some().then_some(self.slot.sample)
    }

    pub(super) fn row(&self) -> NewRow {
        let owners = self.owners.clone().expect("a task writes only after its lookup");
        NewRow { slot: self.slot, name: self.name.clone(), owners }
    }

    fn can_write(&self) -> bool {
        !self.is_replay && self.owners.is_some()
    }

    fn ask(&mut self, command: Command) {
        self.pending = Some(self.session.journal.ask(command, self.patience));
    }

    fn poll_answer<E>(&mut self, cx: &mut Context<'_>) -> Poll<Result<Answer, Failure<E>>> {
        let Some(pending) = &mut self.pending else { return Poll::Ready(Ok(Answer::Done)) };
        let answer = ready!(Pin::new(pending).poll(cx));
        self.pending = None;
        if let Ok(Answer::Written(ids)) = &answer {
            self.note_id(ids.first().copied());
        }
        Poll::Ready(answer.map_err(|error| self.session.fail(&error)))
    }

    fn note_id(&mut self, id: Option<RowId>) {
        if let Some(id) = id.filter(|_| self.lacks_id) {
            self.lacks_id = false;
            self.session.samples.lock().note_made(self.slot, id);
        }
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        if let Stage::Entering(turn) | Stage::Trailing(turn) | Stage::InLine(turn) = self.stage {
            self.session.samples.lock().leave(self.slot.key, turn);
        }
    }
}
