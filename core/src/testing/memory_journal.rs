//! A journal for tests.

use alloc::collections::{BTreeMap, BTreeSet};

use crate::journal::{Answer, Command, Entry, Error, Key, Reply, RunId, Slot, Store, Take, Totals};
use crate::sync::{Arc, Mutex};
use crate::{Journal, Name};

/// A [`Journal`] in memory. It answers at once, so it works in virtual time, where a store with
/// a thread or a socket does not. It has no clock, so its entries never age.
#[derive(Clone, Debug)]
pub struct MemoryJournal {
    journal: Journal,
    memory: Arc<Mutex<Memory>>,
}

impl MemoryJournal {
    /// An empty journal.
    pub fn new() -> Self {
        let memory = Arc::new(Mutex::new(Memory::default()));
        Self { journal: Journal::new(MemoryStore(memory.clone())), memory }
    }

    /// How many entries it has.
    pub fn entries(&self) -> usize {
        self.memory.lock().entries.len()
    }

    /// Makes it act as a full disk does, once it has this many entries.
    pub fn set_capacity(&self, entries: usize) {
        self.memory.lock().capacity = Some(entries);
    }
}

impl Default for MemoryJournal {
    fn default() -> Self {
        Self::new()
    }
}

impl core::ops::Deref for MemoryJournal {
    type Target = Journal;

    fn deref(&self) -> &Journal {
        &self.journal
    }
}

impl AsRef<Journal> for MemoryJournal {
    fn as_ref(&self) -> &Journal {
        &self.journal
    }
}

struct MemoryStore(Arc<Mutex<Memory>>);

impl Store for MemoryStore {
    fn submit(&self, command: Command, reply: Reply) {
        let answer = self.0.lock().apply(command);
        reply.send(answer);
    }
}

#[derive(Debug, Default)]
struct Memory {
    entries: BTreeMap<Slot, (Name, Entry)>,
    taken: BTreeMap<RunId, BTreeMap<Key, BTreeSet<u32>>>,
    totals: Totals,
    capacity: Option<usize>,
}

impl Memory {
    fn apply(&mut self, command: Command) -> Result<Answer, Error> {
        let before = self.entries.len();
        match command {
            Command::Take(take) => return Ok(self.take(take)),
            Command::Put(put) => match self.entries.get(&put.slot) {
                Some((_, entry)) if !put.replaces => {
                    return Ok(Answer::Slot(put.slot.sample, Some(entry.clone())));
                }
                None if self.capacity.is_some_and(|capacity| before >= capacity) => {
                    return Err(Error::new("the journal in memory is full"));
                }
                _ => drop(self.entries.insert(put.slot, (put.name, put.entry))),
            },
            Command::Remove(slot) => drop(self.entries.remove(&slot)),
            Command::End(run) => drop(self.taken.remove(&run)),
            Command::Add(totals) => self.totals += &totals,
            Command::ReadTotals => return Ok(Answer::Totals(self.totals.clone())),
            Command::ForgetNamed(unwanted) => {
                self.entries.retain(|_, (name, _)| *name != unwanted);
                return Ok(Answer::Count((before - self.entries.len()) as u64));
            }
            Command::ForgetOlderThan(age) => {
                self.entries.retain(|_, _| !age.is_zero());
                return Ok(Answer::Count((before - self.entries.len()) as u64));
            }
        }
        Ok(Answer::Done)
    }

    fn take(&mut self, Take { run, key, origin, .. }: Take) -> Answer {
        let taken = self.taken.entry(run).or_default().entry(key).or_default();
        let first = (0..).find(|sample| !taken.contains(sample)).unwrap_or_default();
        let mut kept =
            self.entries.range(Slot { key, sample: first }..Slot { key, sample: u32::MAX });
        let own = kept.find(|(slot, (_, entry))| {
            origin.is_some() && entry.origin == origin && !taken.contains(&slot.sample)
        });
        let sample = own.map_or(first, |(slot, _)| slot.sample);
        taken.insert(sample);
        Answer::Slot(
            sample,
            self.entries.get(&Slot { key, sample }).map(|(_, entry)| entry.clone()),
        )
    }
}
