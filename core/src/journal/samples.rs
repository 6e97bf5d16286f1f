//! Gives each task of a run a slot that no other has had.

use alloc::boxed::Box;
use alloc::collections::btree_map::{BTreeMap, Entry, OccupiedEntry};
use core::task::{Context, Poll, ready};

use super::history::History;
use super::line::{Line, Request, Taken, Turn};
use super::{Error, Journal, Key, RowId, Slot};

#[derive(Default)]
pub(super) struct Samples {
    lines: BTreeMap<Key, Box<Line>>,
    pub(super) history: History,
    asked: Turn,
}

impl Samples {
    /// Puts a task in the line for `key`. It must [`poll`](Self::poll) to the end, or leave.
    pub(super) fn ask(&mut self, journal: &Journal, key: Key, request: Request) -> Turn {
        let new_line = || Box::new(Line::new(journal, key, request.patience));
        self.asked += 1;
        self.lines.entry(key).or_insert_with(new_line).join(self.asked, request);
        self.asked
    }

    pub(super) fn poll(
        &mut self,
        journal: &Journal,
        (key, turn): (Key, Turn),
        cx: &Context<'_>,
    ) -> Poll<Result<Taken, Error>> {
        let Entry::Occupied(mut line) = self.lines.entry(key) else {
            unreachable!("a line lasts as long as its tasks")
        };
        let taken = ready!(line.get_mut().poll(journal, turn, &mut self.history, cx));
        leave(line, turn, &mut self.history);
        Poll::Ready(taken)
    }

    pub(super) fn leave(&mut self, key: Key, turn: Turn) {
        if let Entry::Occupied(line) = self.lines.entry(key) {
            leave(line, turn, &mut self.history);
        }
    }

    /// Notes that a slot which was taken without a row now has the row `id`.
    pub(super) fn note_made(&mut self, slot: Slot, id: RowId) {
        match self.lines.get_mut(&slot.key) {
            Some(line) => line.note_made(slot, id, &mut self.history),
            None => self.history.note_made(slot, id),
        }
    }
}

fn leave(mut line: OccupiedEntry<'_, Key, Box<Line>>, turn: Turn, history: &mut History) {
    line.get_mut().leave(turn);
    if line.get().is_spent() {
        line.remove().pass_on_made(history);
    }
}
