//! Gives each task of a run a slot that no other has had.

use alloc::collections::btree_map::{BTreeMap, Entry, OccupiedEntry};
use alloc::{boxed::Box, vec::Vec};
use core::task::{Context, Poll, ready};

use super::history::History;
use super::line::{Line, Request, Taken, Turn};
use super::{Error, Journal, Key, RowId, Slot};

#[derive(Default)]
pub(super) struct Samples {
    lines: BTreeMap<Key, Box<Line>>,
    pub(super) history: History,
    asked: Turn,
    /// The keys that [`poll_first_items`](Self::poll_first_items) still waits for, once it is used.
    first_items: Option<Vec<Key>>,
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

    /// Waits until the items that are under way have had their first lookups, once in a run. Those
    /// tell which job the run is of, and so whose samples a new item must leave alone.
    pub(super) fn poll_first_items(&mut self, journal: &Journal, cx: &Context<'_>) -> Poll<()> {
        let Self { lines, history, first_items, .. } = self;
        let keys = first_items.get_or_insert_with(|| {
            lines.iter().filter(|(_, line)| line.begins_item()).map(|(key, _)| *key).collect()
        });
        while let Some(key) = keys.last() {
            if let Some(line) = lines.get_mut(key).filter(|line| line.begins_item()) {
                ready!(line.poll_served(journal, 0, history, cx));
            }
            keys.pop();
        }
        Poll::Ready(())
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
