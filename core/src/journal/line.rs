//! The tasks that ask for one key, which are served in order from its [`Shelf`].
//!
//! Any of them that is polled serves the whole line, so none depends on another's being polled.

use alloc::{collections::VecDeque, vec::Vec};
use core::task::{Context, Poll, ready};
use core::time::Duration;

use super::history::History;
use super::owners::Owner;
use super::shelf::{Asker, Head, Shelf};
use super::{Answer, Assignment, Command, Error, Journal, Key, NewRow, Owners, Pending};
use super::{Row, RowId, Slot, wrong_answer};
use crate::Name;

/// From this many samples on, a key's shelf is kept while no task asks for it.
const MANY_SAMPLES: u32 = 16;
/// The first read is for two rows, which tells whether the key has only one.
const FIRST_PAGE: usize = 2;
const LARGEST_PAGE: usize = 256;

/// Finds a task in its line. It is higher for one that asked later.
pub(super) type Turn = u64;

pub(super) struct Request {
    pub(super) asker: Asker,
    pub(super) name: Name,
    pub(super) is_replay: bool,
    pub(super) patience: Duration,
}

/// The slot that a task has been given.
pub(super) struct Taken {
    pub(super) sample: u32,
    pub(super) owners: Owners,
    pub(super) found: Found,
}

pub(super) enum Found {
    NoRow,
    /// The row has just been made for the task.
    NewRow,
    Row(Row),
    /// There is a row, whose entry is not at hand.
    Unread,
}

pub(super) struct Line {
    shelf: Shelf,
    tasks: VecDeque<Waiter>,
    /// The one command that is under way for the key.
    pending: Option<(Pending, Sent)>,
    /// Rows that were made during a read, which may not have them. Their slots stay taken by name.
    made: Vec<(Slot, RowId)>,
}

struct Waiter {
    turn: Turn,
    request: Request,
    outcome: Option<Result<Taken, Error>>,
}

enum Sent {
    Read { most: usize },
    Assign(Vec<(Turn, Option<Head>, Taken)>),
}

impl Line {
    pub(super) fn new(journal: &Journal, key: Key, patience: Duration) -> Self {
        let (shelf, tasks) = (Shelf::new(key), VecDeque::with_capacity(1));
        let mut line = Self { shelf, tasks, pending: None, made: Vec::new() };
        line.read(journal, FIRST_PAGE, patience);
        line
    }

    pub(super) fn join(&mut self, turn: Turn, request: Request) {
        self.tasks.push_back(Waiter { turn, request, outcome: None });
    }

    pub(super) fn poll(
        &mut self,
        journal: &Journal,
        turn: Turn,
        history: &mut History,
        cx: &Context<'_>,
    ) -> Poll<Result<Taken, Error>> {
        let position = self.position(turn).expect("a task is in its line until it leaves");
        ready!(self.poll_served(journal, position, history, cx));
        Poll::Ready(self.tasks[position].outcome.take().expect("it has been served"))
    }

    /// Whether the task at its front makes an item's first request.
    pub(super) fn begins_item(&self) -> bool {
        self.tasks.front().is_some_and(|task| task.request.asker.place.item.is_none())
    }

    /// Goes on until the task at `position` has its outcome.
    pub(super) fn poll_served(
        &mut self,
        journal: &Journal,
        position: usize,
        history: &mut History,
        cx: &Context<'_>,
    ) -> Poll<()> {
        while self.tasks[position].outcome.is_none() {
            if let Err(error) = ready!(self.advance(journal, history, cx)) {
                for task in &mut self.tasks {
                    task.outcome.get_or_insert_with(|| Err(error.clone()));
                }
            }
        }
        Poll::Ready(())
    }

    pub(super) fn leave(&mut self, turn: Turn) {
        if let Some(position) = self.position(turn) {
            self.tasks.remove(position);
        }
    }

    /// Whether it has no task, and would cost little to read again.
    pub(super) fn is_spent(&self) -> bool {
        self.tasks.is_empty() && self.shelf.samples() < MANY_SAMPLES
    }

    pub(super) fn note_made(&mut self, slot: Slot, id: RowId, history: &mut History) {
        self.made.push((slot, id));
        if !matches!(self.pending, Some((_, Sent::Read { .. }))) {
            self.pass_on_made(history);
        }
    }

    fn position(&self, turn: Turn) -> Option<usize> {
        self.tasks.binary_search_by_key(&turn, |task| task.turn).ok()
    }

    pub(super) fn pass_on_made(&mut self, history: &mut History) {
        self.made.drain(..).for_each(|(slot, id)| history.note_made(slot, id));
    }

    fn read(&mut self, journal: &Journal, most: usize, patience: Duration) {
        self.pending = self
            .shelf
            .unread()
            .map(|from| (journal.ask(Command::Read { from, most }, patience), Sent::Read { most }));
    }

    /// Takes in the answer that is due, and serves as many tasks as it can.
    fn advance(
        &mut self,
        journal: &Journal,
        history: &mut History,
        cx: &Context<'_>,
    ) -> Poll<Result<(), Error>> {
        let mut page = Vec::new();
        if let Some((pending, _)) = &self.pending {
            let answer = ready!(pending.poll_shared(cx));
            match (answer, self.pending.take().map(|(_, sent)| sent)) {
                (Ok(Answer::Rows(rows)), Some(Sent::Read { most })) => {
                    self.shelf.stock(&rows, rows.len() < most, history);
                    self.pass_on_made(history);
                    page = rows;
                }
                (Ok(Answer::Written(ids)), Some(Sent::Assign(chosen))) => {
                    self.confirm(chosen, ids, history);
                }
                (Ok(Answer::Refused), Some(Sent::Assign(chosen))) => {
                    for (_, head, taken) in chosen {
                        self.shelf.put_back(taken.sample, head);
                    }
                }
                (answer, _) => return Poll::Ready(Err(answer.err().unwrap_or_else(wrong_answer))),
            }
        }
        self.serve(journal, page, history);
        Poll::Ready(Ok(()))
    }

    /// A task with an origin has its sample only once the store says so, since a run that overlaps
    /// this one must give that task the same sample.
    fn serve(&mut self, journal: &Journal, mut page: Vec<Row>, history: &mut History) {
        let (mut assignments, mut chosen) = (Vec::new(), Vec::new());
        let mut patience = None;
        for Waiter { turn, request, outcome } in &mut self.tasks {
            if outcome.is_some() {
                continue;
            }
            let samples = self.shelf.samples();
            let Some((sample, head)) = self.shelf.choose(request.asker, history) else {
                patience = Some(request.patience);
                break;
            };
            let (slot, place) = (self.shelf.slot(sample), request.asker.place);
            let (origin, known) = (place.origin(slot.key), head.as_ref().map(|it| &it.owners));
            let own = known.and_then(|owners| owners.iter().find(|it| it.origin == origin));
            // A task inside an item may have its own sample although the item has been edited.
            if let Some(own) = own.filter(|_| place.item.is_none()) {
                history.meet(own.job, head.as_ref().and_then(|head| head.id));
            }
            let owner = Owner { origin, job: history.job(slot.key) };
            // An only sample needs no owner for each position, so moving the input writes nothing.
            let is_shared = samples == 1
                && known.is_some_and(|owners| request.asker.item_unlike(owners).is_none());
            if origin.is_some() && own.is_none() && !is_shared && !request.is_replay {
                let owners = known.map_or(Owners::only(owner), |owners| owners.after(owner));
                let row = NewRow { slot, name: request.name.clone(), owners: owners.clone() };
                assignments.push(Assignment { row, expected: known.cloned() });
                let found = if known.is_some() { Found::Unread } else { Found::NewRow };
                chosen.push((*turn, head, Taken { sample, owners, found }));
                patience = Some(request.patience);
                continue;
            }
            // For a replay, every later slot is as empty as this one, so it need not remember.
            if sample < samples || !request.is_replay {
                history.take(slot, head.as_ref().and_then(|head| head.id));
            }
            let (owners, found) = match (head, page.iter().position(|row| row.sample == sample)) {
                (None, _) => (Owners::only(owner), Found::NoRow),
                (Some(head), Some(index)) => (head.owners, Found::Row(page.swap_remove(index))),
                (Some(head), None) => (head.owners, Found::Unread),
            };
            *outcome = Some(Ok(Taken { sample, owners, found }));
        }
        let Some(patience) = patience else { return };
        if assignments.is_empty() {
            let most = (self.shelf.samples().max(MANY_SAMPLES) as usize).min(LARGEST_PAGE);
            self.read(journal, most, patience);
        } else {
            let pending = journal.ask(Command::Assign(assignments), patience);
            self.pending = Some((pending, Sent::Assign(chosen)));
        }
    }

    fn confirm(
        &mut self,
        chosen: Vec<(Turn, Option<Head>, Taken)>,
        ids: Vec<RowId>,
        history: &mut History,
    ) {
        for ((turn, head, taken), id) in chosen.into_iter().zip(ids) {
            let slot = self.shelf.slot(taken.sample);
            match head {
                Some(_) => history.take(slot, Some(id)),
                None => history.note_made(slot, id),
            }
            if let Some(position) = self.position(turn) {
                self.tasks[position].outcome = Some(Ok(taken));
            }
        }
    }
}
