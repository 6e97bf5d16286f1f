//! The samples of one key that a run has not taken, and the rule for which a task gets.
//!
//! A task gets its own sample if it has one. Otherwise it gets the first that it may take over
//! from another, or else an empty slot. [`Shelf::may_take_over`] says which it may.

use alloc::collections::{BTreeMap, BTreeSet};

use super::history::History;
use super::origin::{Item, Origin, Place};
use super::{Key, Owners, Row, RowId, Slot};

/// What is known of a task that asks for a sample.
#[derive(Clone, Copy)]
pub(super) struct Asker {
    pub(super) place: Place,
    pub(super) has_side_effect: bool,
}

impl Asker {
    /// Its item, if that would be the same after any edit of the others.
    fn item(self) -> Option<Item> {
        self.place.item.filter(|item| !item.is_vague)
    }

    /// Its item, if that tells it from all the `owners` of a row.
    pub(super) fn item_unlike(self, owners: &Owners) -> Option<Item> {
        let mut origins = owners.iter().filter_map(|owner| owner.origin);
        self.item().filter(|item| origins.all(|origin| origin.item != item.id))
    }
}

/// A row without its entry.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Head {
    pub(super) id: Option<RowId>,
    pub(super) owners: Owners,
    has_entry: bool,
}

pub(super) struct Shelf {
    key: Key,
    /// The samples below `end` that are not taken. Those without a head have no row.
    free: BTreeMap<u32, Option<Head>>,
    /// Their owners, each with its rank in its row and the row's sample.
    owned: BTreeSet<(Origin, usize, u32)>,
    end: u32,
    /// The sample from which the store has yet to be read, unless all is known.
    unread: Option<u32>,
    /// The highest sample that may be known wrongly.
    doubted: u32,
    /// For tasks without and with an item: a sample below which there is none for them to take over.
    passed: [u32; 2],
}

impl Shelf {
    pub(super) fn new(key: Key) -> Self {
        let (free, owned) = Default::default();
        Self { key, free, owned, end: 0, unread: Some(0), doubted: 0, passed: [0; 2] }
    }

    pub(super) fn slot(&self, sample: u32) -> Slot {
        Slot { key: self.key, sample }
    }

    /// How many samples the key is known to have.
    pub(super) fn samples(&self) -> u32 {
        self.end
    }

    pub(super) fn unread(&self) -> Option<Slot> {
        self.unread.map(|sample| self.slot(sample))
    }

    /// Takes in the `rows` that were read from [`unread`](Self::unread) on.
    pub(super) fn stock(&mut self, rows: &[Row], is_last_page: bool, history: &History) {
        let (mut next, mut has_news) = (self.unread.unwrap_or(0), false);
        for Row { id, sample, owners, entry, .. } in rows {
            for gap in next..*sample {
                has_news |= self.update(gap, None, history);
            }
            let head = Head { id: *id, owners: owners.clone(), has_entry: entry.is_some() };
            has_news |= self.update(*sample, Some(head), history);
            next = sample + 1;
        }
        // What another run has changed ends at a page that is as it was.
        let may_have_more = has_news || next > self.end || next <= self.doubted;
        self.unread = (may_have_more && !is_last_page).then_some(next);
        self.end = self.end.max(next);
    }

    /// Says whether the sample was known differently.
    fn update(&mut self, sample: u32, head: Option<Head>, history: &History) -> bool {
        let known = self.remove(sample);
        if history.has_taken(self.slot(sample), head.as_ref().and_then(|head| head.id)) {
            return false;
        }
        let is_news = known.as_ref() != Some(&head);
        self.insert(sample, head);
        is_news
    }

    /// Takes back a sample that another run may have changed, and has the store read again.
    pub(super) fn put_back(&mut self, sample: u32, head: Option<Head>) {
        self.insert(sample, head);
        self.unread = Some(self.unread.map_or(sample, |unread| unread.min(sample)));
        self.doubted = self.doubted.max(sample);
        self.passed = self.passed.map(|passed| passed.min(sample));
    }

    fn insert(&mut self, sample: u32, head: Option<Head>) {
        self.owned.extend(owners_of(sample, head.as_ref()));
        self.free.insert(sample, head);
    }

    fn remove(&mut self, sample: u32) -> Option<Option<Head>> {
        let head = self.free.remove(&sample)?;
        owners_of(sample, head.as_ref()).for_each(|owner| _ = self.owned.remove(&owner));
        Some(head)
    }

    /// Takes the task's sample off the shelf, unless the store must be read further to find it.
    pub(super) fn choose(
        &mut self,
        asker: Asker,
        history: &History,
    ) -> Option<(u32, Option<Head>)> {
        let is_complete = self.unread.is_none();
        let chosen = match asker.place.origin(self.key) {
            None => self.free.first_key_value().map(|(sample, _)| *sample),
            Some(origin) => {
                match self.owned.range((origin, 0, 0)..=(origin, usize::MAX, 0)).next() {
                    // A sample that it owns now comes before one that another has taken over.
                    Some(&(_, rank, sample)) if rank == 0 || is_complete => Some(sample),
                    _ if is_complete => self.sample_to_take_over(asker, history),
                    _ => None,
                }
            }
        };
        match chosen {
            Some(sample) => Some((sample, self.remove(sample)?)),
            None => is_complete.then(|| (self.new_sample(history), None)),
        }
    }

    fn sample_to_take_over(&mut self, asker: Asker, history: &History) -> Option<u32> {
        let suits = |sample: &u32| {
            self.free[sample].as_ref().is_none_or(|head| self.may_take_over(asker, head, history))
        };
        if let Some(item) = asker.place.item {
            let [first, last] = [0, u32::MAX].map(|position| Origin { item: item.id, position });
            let of_item = self.owned.range((first, 0, 0)..=(last, usize::MAX, 0));
            if let Some(sample) = of_item.map(|&(.., sample)| sample).find(suits) {
                return Some(sample);
            }
        }
        // Without this, each new item would look at the samples of all the others.
        let kind = usize::from(asker.item().is_some());
        let from = if asker.has_side_effect { 0 } else { self.passed[kind] };
        let found = self.free.range(from..).map(|(sample, _)| *sample).find(suits);
        self.passed[kind] = self.passed[kind].max(found.unwrap_or(self.end));
        found
    }

    /// Whether a task that has no sample of its own gets that of another.
    ///
    /// If it is the other after an edit, that saves a call. If the other comes too, it has to pay
    /// again for all that it built on the sample.
    fn may_take_over(&self, asker: Asker, head: &Head, history: &History) -> bool {
        // Identical side effects are only counted, so that no edit repeats one.
        if asker.has_side_effect || head.owners.iter().all(|owner| owner.origin.is_none()) {
            return true;
        }
        let is_only_sample = self.end == 1;
        // Another run may be at work on the owner right now.
        let is_in_use = !head.has_entry || history.is_recent(head.id);
        let is_owner_expected = head.owners.iter().any(|owner| history.is_of_job(owner.job));
        match asker.item_unlike(&head.owners) {
            // A request that only one item has sent is likely to be from that item after an edit,
            // unless the two were under way together.
            Some(item) if is_owner_expected => {
                let were_together = item.unfinished_at.is_some_and(|since| head.id > Some(since));
                is_only_sample && !is_in_use && !were_together
            }
            // The owner's job has no item in this run, as after an edit of the first prompt.
            Some(_) => !is_in_use,
            // Only a position or a name tells them apart, which any edit may have changed.
            None => is_only_sample || !is_in_use,
        }
    }

    fn new_sample(&mut self, history: &History) -> u32 {
        while history.has_taken(self.slot(self.end), None) {
            self.end += 1;
        }
        self.end += 1;
        self.end - 1
    }
}

fn owners_of(sample: u32, head: Option<&Head>) -> impl Iterator<Item = (Origin, usize, u32)> {
    let owners = head.into_iter().flat_map(|head| head.owners.iter().enumerate());
    owners.filter_map(move |(rank, owner)| Some((owner.origin?, rank, sample)))
}
