//! Which slots one run has taken.
//!
//! A count for each key would take tens of megabytes for a million entries. Rows are numbered
//! densely, so a full slot takes one bit here, and only an empty one is remembered by its key.

use std::collections::{HashMap, HashSet};

use fanlane::journal::{Answer, Key, Slot, Take};

use crate::entries::{Row, RowId, Tables};
use crate::error::Fault;

/// From this many samples of a key on, the search for a free one goes on where the last ended.
const MANY_SAMPLES: u32 = 16;

#[derive(Default)]
pub(crate) struct Claims {
    /// A bit for each row, in words of 64.
    rows: HashMap<RowId, u64>,
    /// The slots of tasks that are running, or have failed.
    empty: HashSet<Slot>,
    /// For a key with many samples, a number below which all are taken.
    cursors: HashMap<Key, u32>,
}

impl Claims {
    pub(crate) fn take(&mut self, take: &Take, tables: &mut Tables<'_>) -> Result<Answer, Fault> {
        let (slot, next_row) = self.first_free(take.key, tables)?;
        let Some(next_row) = next_row else {
            // For a replay, every later slot is as empty as this one, so it need not remember.
            if !take.is_replay {
                self.empty.insert(slot);
            }
            return Ok(Answer::Slot(slot.sample, None));
        };
        let mut row = Some(next_row).filter(|row| row.sample == slot.sample);
        if let Some(origin) = take.origin
            && row.as_ref().is_none_or(|row| row.entry.origin != take.origin)
        {
            row = self.free_of_origin(slot, origin, tables)?.or(row);
        }
        let Some(Row { id, sample, entry }) = row else {
            self.empty.insert(slot);
            return Ok(Answer::Slot(slot.sample, None));
        };
        self.claim(id);
        Ok(Answer::Slot(sample, Some(entry)))
    }

    /// The run's entry for `slot` is safely in the row `id`.
    pub(crate) fn fill(&mut self, slot: Slot, id: RowId) {
        self.empty.remove(&slot);
        self.claim(id);
    }

    /// The row `id` is removed. Its slot stays taken, if it was.
    pub(crate) fn vacate(&mut self, slot: Slot, id: RowId) {
        if self.has(id) {
            self.empty.insert(slot);
        }
    }

    /// The first slot of `key` that is not taken, and the first row from there on.
    fn first_free(
        &mut self,
        key: Key,
        tables: &mut Tables<'_>,
    ) -> Result<(Slot, Option<Row>), Fault> {
        let mut slot = Slot { key, sample: self.cursors.get(&key).copied().unwrap_or(0) };
        loop {
            if !self.empty.contains(&slot) {
                let row = tables.first_from(slot)?;
                if !row.as_ref().is_some_and(|row| row.sample == slot.sample && self.has(row.id)) {
                    if slot.sample >= MANY_SAMPLES {
                        self.cursors.insert(key, slot.sample);
                    }
                    return Ok((slot, row));
                }
            }
            slot.sample += 1;
        }
    }

    /// The first row after `slot` that has this `origin`, and is not taken.
    fn free_of_origin(
        &self,
        mut slot: Slot,
        origin: u32,
        tables: &mut Tables<'_>,
    ) -> Result<Option<Row>, Fault> {
        while let Some(sample) = tables.next_of_origin(slot, origin)? {
            slot.sample = sample;
            let row = tables.get(slot)?.filter(|row| !self.has(row.id));
            if row.is_some() && !self.empty.contains(&slot) {
                return Ok(row);
            }
        }
        Ok(None)
    }

    fn claim(&mut self, id: RowId) {
        *self.rows.entry(id >> 6).or_default() |= 1 << (id & 63);
    }

    fn has(&self, id: RowId) -> bool {
        self.rows.get(&(id >> 6)).is_some_and(|word| word & (1 << (id & 63)) != 0)
    }
}
