//! A journal for tests.

use alloc::collections::BTreeMap;
use alloc::{vec, vec::Vec};

use crate::journal::{
    Answer, Assignment, Claim, ClaimKind, Command, Entry, Error, NewRow, Owners, Reply, Row, RowId,
    RunId, Slot, Store, Totals,
};
use crate::sync::{Arc, Mutex};
use crate::{Journal, Name};

/// A [`Journal`] in memory. It answers at once, so it works in virtual time, where a store with
/// a thread or a socket does not. It has no clock, so its entries never age, and the claim of
/// a run that is no longer polled lasts until that run is dropped.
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
        self.memory.lock().entries()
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
        let mut memory = self.0.lock();
        let answer = match command {
            Command::Watch { slot, kind, .. } if memory.claim_on(slot) == Some(kind) => {
                return memory.watchers.push((slot, kind, reply));
            }
            command => memory.apply(command),
        };
        let (waiting, woken): (_, Vec<_>) = core::mem::take(&mut memory.watchers)
            .into_iter()
            .partition(|(slot, kind, _)| memory.claim_on(*slot) == Some(*kind));
        memory.watchers = waiting;
        drop(memory);
        reply.send(answer);
        woken.into_iter().for_each(|(.., reply)| reply.send(Ok(Answer::Done)));
    }
}

#[derive(Debug, Default)]
struct Memory {
    rows: BTreeMap<Slot, Kept>,
    rows_made: RowId,
    watchers: Vec<(Slot, ClaimKind, Reply)>,
    totals: Totals,
    capacity: Option<usize>,
}

#[derive(Debug)]
struct Kept {
    id: RowId,
    name: Name,
    owners: Owners,
    entry: Option<Entry>,
    claim: Option<(RunId, ClaimKind)>,
}

impl Memory {
    fn apply(&mut self, command: Command) -> Result<Answer, Error> {
        Ok(match command {
            Command::Read { from, most } => Answer::Rows(self.read(from, most)),
            Command::Assign(assignments) => self.assign(assignments),
            Command::Claim(claim) => self.claim(claim)?,
            Command::Put { run, row, entry } => {
                self.row(&row).claim.take_if(|(holder, _)| *holder == run);
                Answer::Written(vec![self.put(row, entry)?])
            }
            Command::Release { run, slot, clears } => {
                if let Some(kept) = self.rows.get_mut(&slot) {
                    let was_own = kept.claim.take_if(|(holder, _)| *holder == run).is_some();
                    kept.entry.take_if(|_| was_own && clears);
                }
                Answer::Done
            }
            Command::Watch { .. } => Answer::Done,
            Command::Add(totals) => {
                self.totals += &totals;
                Answer::Done
            }
            Command::ReadTotals => Answer::Totals(self.totals.clone()),
            Command::ForgetNamed(name) => self.forget(|kept| kept.name == name),
            Command::ForgetOlderThan(age) => self.forget(|_| age.is_zero()),
        })
    }

    fn entries(&self) -> usize {
        self.rows.values().filter(|kept| kept.entry.is_some()).count()
    }

    fn claim_on(&self, slot: Slot) -> Option<ClaimKind> {
        self.rows.get(&slot)?.claim.map(|(_, kind)| kind)
    }

    /// The row in the slot, which is made if there is none.
    fn row(&mut self, NewRow { slot, name, owners }: &NewRow) -> &mut Kept {
        self.rows.entry(*slot).or_insert_with(|| {
            self.rows_made += 1;
            let (name, owners) = (name.clone(), owners.clone());
            Kept { id: self.rows_made, name, owners, entry: None, claim: None }
        })
    }

    fn read(&self, from: Slot, most: usize) -> Vec<Row> {
        let rows = self.rows.range(from..=Slot { sample: u32::MAX, ..from }).take(most);
        Vec::from_iter(rows.map(|(slot, kept)| Row {
            id: Some(kept.id),
            sample: slot.sample,
            owners: kept.owners.clone(),
            entry: kept.entry.clone(),
            claim: kept.claim.map(|(_, kind)| kind),
        }))
    }

    fn assign(&mut self, assignments: Vec<Assignment>) -> Answer {
        let owners = |slot| self.rows.get(&slot).map(|kept| &kept.owners);
        if assignments.iter().any(|it| owners(it.row.slot) != it.expected.as_ref()) {
            return Answer::Refused;
        }
        Answer::Written(Vec::from_iter(assignments.into_iter().map(
            |Assignment { row, .. }| {
                let kept = self.row(&row);
                kept.owners = row.owners;
                kept.id
            },
        )))
    }

    fn claim(&mut self, claim: Claim) -> Result<Answer, Error> {
        let Claim { run, row, expected, entry, kind, .. } = claim;
        let kept = self.rows.get(&row.slot);
        let has_rival = kept.and_then(|kept| kept.claim).is_some_and(|(holder, _)| holder != run);
        if has_rival || kept.and_then(|kept| kept.entry.as_ref()) != expected.as_ref() {
            return Ok(Answer::Refused);
        }
        if let Some(entry) = entry {
            self.put(row.clone(), entry)?;
        }
        let kept = self.row(&row);
        kept.claim = Some((run, kind));
        Ok(Answer::Written(vec![kept.id]))
    }

    fn put(&mut self, row: NewRow, entry: Entry) -> Result<RowId, Error> {
        let is_full = self.capacity.is_some_and(|capacity| self.entries() >= capacity);
        let kept = self.row(&row);
        if is_full && kept.entry.is_none() {
            return Err(Error::new("the journal in memory is full"));
        }
        (kept.name, kept.entry) = (row.name, Some(entry));
        Ok(kept.id)
    }

    fn forget(&mut self, is_unwanted: impl Fn(&Kept) -> bool) -> Answer {
        let before = self.entries();
        self.rows.retain(|_, kept| !is_unwanted(kept));
        Answer::Count((before - self.entries()) as u64)
    }
}
