//! What a run has done with the journal so far, as far as the choice of a sample depends on it.

use alloc::collections::{BTreeMap, BTreeSet};

use super::origin::prefix;
use super::owners::JobId;
use super::{Key, RowId, Slot};

#[derive(Default)]
pub(super) struct History {
    /// A bit for each row that the run has taken, in words of 64. A count for each key would take
    /// tens of megabytes for a million entries.
    taken_rows: BTreeMap<RowId, u64>,
    /// The slots that it has taken, and that had no numbered row when it last looked.
    taken_slots: BTreeSet<Slot>,
    /// The lowest id among the rows that were made for its slots.
    first_made: Option<RowId>,
    /// The jobs whose items it has met, and the one that it marks its rows with.
    jobs: BTreeSet<JobId>,
    job: Option<JobId>,
    /// The oldest row of an item that it has met.
    oldest_met: Option<RowId>,
}

impl History {
    pub(super) fn take(&mut self, slot: Slot, id: Option<RowId>) {
        match id {
            Some(id) => *self.taken_rows.entry(id >> 6).or_default() |= 1 << (id & 63),
            None => _ = self.taken_slots.insert(slot),
        }
    }

    pub(super) fn has_taken(&self, slot: Slot, id: Option<RowId>) -> bool {
        let has_bit =
            |id| self.taken_rows.get(&(id >> 6)).is_some_and(|it| it >> (id & 63) & 1 > 0);
        id.is_some_and(has_bit) || self.taken_slots.contains(&slot)
    }

    /// Notes that a slot of the run has been given the row `id`.
    pub(super) fn note_made(&mut self, slot: Slot, id: RowId) {
        self.taken_slots.remove(&slot);
        self.take(slot, Some(id));
        self.first_made = Some(self.first_made.map_or(id, |first| first.min(id)));
    }

    /// Whether a row is known to have been made while the run was under way.
    pub(super) fn is_recent(&self, id: Option<RowId>) -> bool {
        id.zip(self.first_made).is_some_and(|(id, first)| id >= first)
    }

    /// Notes that an item of `job`, with the row `id`, is in the run. That is thus likely to have the
    /// job's other items too.
    pub(super) fn meet(&mut self, job: JobId, id: Option<RowId>) {
        self.jobs.insert(job);
        // A new item that was looked up before any old one has a job of its own. Going by the oldest
        // row keeps that from spreading, in whatever order the items are met.
        let id = id.unwrap_or(0);
        if self.oldest_met.is_none_or(|oldest| id < oldest) {
            (self.job, self.oldest_met) = (Some(job), Some(id));
        }
    }

    pub(super) fn has_met_item(&self) -> bool {
        self.oldest_met.is_some()
    }

    pub(super) fn is_of_job(&self, job: JobId) -> bool {
        self.jobs.contains(&job)
    }

    /// The run's job. A new one is numbered by its first `key`, so runs that start together agree.
    pub(super) fn job(&mut self, key: Key) -> JobId {
        *self.job.get_or_insert_with(|| {
            self.jobs.insert(prefix(key));
            prefix(key)
        })
    }
}
