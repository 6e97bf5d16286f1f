//! Which item a request comes from.
//!
//! Identical requests get their slots in the order in which they ask. That is the input's order
//! only for the first task of each item. Later ones ask when their earlier calls end, which differs
//! from run to run, so they say which item they are: by content if they can.

use super::{Key, RowId, Slot};

/// What is known of where a task stands in its job. With neither part, the order of asking decides.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub(super) item: Option<Item>,
    /// Where the task is within that item, or else within the whole run.
    pub(super) position: Option<u32>,
}

impl Place {
    pub(super) fn of(item: Item) -> Self {
        Self { item: Some(item), position: None }
    }

    pub(super) fn is_known(self) -> bool {
        self.item.is_some() || self.position.is_some()
    }

    /// The place at `position` in a run that is inside this place.
    pub(super) fn inner(self, position: u32) -> Self {
        Self { item: self.item, position: Some(mix(self.position.unwrap_or(0), position)) }
    }

    pub(super) fn origin(self, key: Key) -> Option<Origin> {
        match self.item {
            Some(item) => Some(Origin { item: item.id, position: self.position.unwrap_or(0) }),
            // After an edit another item has this position. The key keeps the two apart.
            None => Some(Origin { item: mix(!prefix(key), self.position?), position: 0 }),
        }
    }
}

/// A [`Place`] as it is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Origin {
    pub(super) item: u32,
    pub(super) position: u32,
}

/// An item of the job, which is known by the first slot that it took.
#[derive(Clone, Copy)]
pub(super) struct Item {
    pub(super) id: u32,
    /// Whether no other run had asked for that slot: the item was added, or has been edited.
    pub(super) is_new: bool,
    /// Whether that slot was one of a batch's, so that moving the batch's input changes the `id`.
    pub(super) is_vague: bool,
    /// The first of its rows that another run has left without a result.
    pub(super) unfinished_at: Option<RowId>,
}

impl Item {
    pub(super) fn starting_with(slot: Slot, is_new: bool) -> Self {
        Self {
            id: mix(prefix(slot.key), slot.sample),
            is_new,
            is_vague: false,
            unfinished_at: None,
        }
    }
}

/// A position for a task that is known by its name.
pub(super) fn position_of(name: &str) -> u32 {
    name.bytes().map(u32::from).fold(0, mix)
}

pub(super) fn prefix(Key([a, b, c, d, ..]): Key) -> u32 {
    u32::from_le_bytes([a, b, c, d])
}

/// Stores keep the result, so this must stay as it is.
fn mix(hash: u32, number: u32) -> u32 {
    (hash.rotate_left(15) ^ number).wrapping_add(1).wrapping_mul(0x9e37_79b1)
}
