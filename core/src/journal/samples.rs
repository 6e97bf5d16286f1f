//! Gives each task of a run a slot that no other has had.
//!
//! The tasks that ask for one key stand in a line, and are served in order from its [`Shelf`]. Any
//! of them that is polled serves the whole line, so none depends on another's being polled.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::{boxed::Box, vec::Vec};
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

#[derive(Default)]
pub(super) struct Samples {
    lines: BTreeMap<Key, Box<Line>>,
    pub(super) history: History,
    asked: Turn,
}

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

struct Line {
    shelf: Shelf,
    tasks: VecDeque<(Turn, Request, Option<Result<Taken, Error>>)>,
    /// The one command that is under way for the key.
    pending: Option<(Pending, Sent)>,
    /// Rows that were made during a read, which may not have them. Their slots stay taken by name.
    made: Vec<(Slot, RowId)>,
}

enum Sent {
    Read { most: usize },
    Assign(Vec<(Turn, Option<Head>, Taken)>),
}

impl Samples {
    /// Puts a task in the line for `key`. It must [`poll`](Self::poll) to the end, or leave.
    pub(super) fn ask(&mut self, journal: &Journal, key: Key, request: Request) -> Turn {
        let line = self.lines.entry(key).or_insert_with(|| {
            let (shelf, (tasks, pending, made)) = (Shelf::new(key), Default::default());
            let mut line = Box::new(Line { shelf, tasks, pending, made });
            line.read(journal, FIRST_PAGE, request.patience);
            line
        });
        self.asked += 1;
        line.tasks.push_back((self.asked, request, None));
        self.asked
    }

    pub(super) fn poll(
        &mut self,
        journal: &Journal,
        (key, turn): (Key, Turn),
        cx: &Context<'_>,
    ) -> Poll<Result<Taken, Error>> {
        let line = self.lines.get_mut(&key).expect("a line lasts as long as its tasks");
        let position = line.position(turn).expect("a task is in its line until it leaves");
        loop {
            if let Some(taken) = line.tasks[position].2.take() {
                self.leave(key, turn);
                return Poll::Ready(taken);
            }
            if let Err(error) = ready!(line.advance(journal, &mut self.history, cx)) {
                for (.., outcome) in &mut line.tasks {
                    outcome.get_or_insert_with(|| Err(error.clone()));
                }
            }
        }
    }

    pub(super) fn leave(&mut self, key: Key, turn: Turn) {
        let Some(line) = self.lines.get_mut(&key) else { return };
        if let Some(position) = line.position(turn) {
            line.tasks.remove(position);
        }
        if line.tasks.is_empty() && line.shelf.samples() < MANY_SAMPLES {
            line.note_made(&mut self.history);
            self.lines.remove(&key);
        }
    }

    /// Notes that a slot which was taken without a row now has the row `id`.
    pub(super) fn note_made(&mut self, slot: Slot, id: RowId) {
        match self.lines.get_mut(&slot.key) {
            Some(line) if matches!(line.pending, Some((_, Sent::Read { .. }))) => {
                line.made.push((slot, id));
            }
            _ => self.history.note_made(slot, id),
        }
    }
}

impl Line {
    fn position(&self, turn: Turn) -> Option<usize> {
        self.tasks.binary_search_by_key(&turn, |(turn, ..)| *turn).ok()
    }

    fn note_made(&mut self, history: &mut History) {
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
                    self.note_made(history);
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
        for (turn, request, outcome) in self.tasks.iter_mut().filter(|task| task.2.is_none()) {
            let samples = self.shelf.samples();
            let Some((sample, head)) = self.shelf.choose(request.asker, history) else {
                patience = Some(request.patience);
                break;
            };
            let (slot, place) = (self.shelf.slot(sample), request.asker.place);
            let (origin, known) = (place.origin(slot.key), head.as_ref().map(|it| &it.owners));
            let own = known.and_then(|owners| owners.iter().find(|it| it.origin == origin));
            if let Some(own) = own {
                history.meet(own.job);
            }
            let owner = Owner { origin, job: history.job(slot.key) };
            // An only sample stays with whoever has it, so that moving the input writes nothing.
            let is_shared = known.is_some() && samples == 1 && place.item.is_none();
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
                self.tasks[position].2 = Some(Ok(taken));
            }
        }
    }
}
