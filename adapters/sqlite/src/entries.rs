//! The statements that read and write the tables.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, SystemTime};

use fanlane::journal::{
    Answer, Assignment, Claim, ClaimKind, Entry, Key, NewRow, Owners, Row, RowId, RunId, Slot,
    State, Totals,
};
use rusqlite::{CachedStatement, Connection, OptionalExtension, Params, ToSql};

use crate::error::{ErrorKind, Fault};
use crate::seat::Seat;

/// The state of a row that has no entry.
const ASKED: &str = "asked";

/// The tables, for the length of one transaction.
pub(crate) struct Tables<'a> {
    connection: &'a Connection,
    /// The statement that runs for each hit, which is not looked up each time.
    select: CachedStatement<'a>,
    /// Milliseconds since 1970.
    now: i64,
    /// The file's true path, and this journal's seat beside it, once it has made a claim.
    path: &'a Path,
    seat: &'a mut Option<Seat>,
    /// Whether each seat that has been looked at is taken.
    seats: HashMap<u32, bool>,
}

/// The seat and the run that have a claim.
type Claimant = (u32, i64);

impl<'a> Tables<'a> {
    pub(crate) fn new(
        connection: &'a Connection,
        path: &'a Path,
        seat: &'a mut Option<Seat>,
    ) -> Result<Self, Fault> {
        // SQLite would compile a statement with a `LIMIT ?` again for each use.
        let select = connection.prepare_cached(
            "SELECT id, sample, owners, state, checksum, value, seat, run, claim, until FROM entries
             WHERE key = ?1 AND sample >= ?2 ORDER BY sample",
        )?;
        let now = millis(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        Ok(Self { connection, select, now, path, seat, seats: HashMap::new() })
    }

    pub(crate) fn read(&mut self, from: Slot, most: usize) -> Result<Vec<Row>, Fault> {
        let mut found = Vec::with_capacity(1);
        self.scan(from, most, |row, _| found.push(row))?;
        Ok(found)
    }

    fn get(&mut self, slot: Slot) -> Result<Option<(Row, Option<Claimant>)>, Fault> {
        let mut found = None;
        self.scan(slot, 1, |row, claimant| found = Some((row, claimant)))?;
        Ok(found.filter(|(row, _)| row.sample == slot.sample))
    }

    /// Gives `visit` the rows from a slot on, each with whoever has a live claim on it.
    fn scan(
        &mut self,
        from: Slot,
        most: usize,
        mut visit: impl FnMut(Row, Option<Claimant>),
    ) -> Result<(), Fault> {
        let mut rows = self.select.query((from.key.0, from.sample))?;
        for _ in 0..most {
            let Some(stored) = rows.next()? else { break };
            let (mut row, mut claimant) = (decode(from.key, stored)?, None);
            if let Some(seat) = stored.get(6)?
                && stored.get::<_, i64>(9)? > self.now
                && is_taken(&mut self.seats, self.path, seat)?
            {
                row.claim = stored.get_ref(8)?.as_str().ok().and_then(ClaimKind::from_word);
                claimant = Some((seat, stored.get(7)?));
            }
            visit(row, claimant);
        }
        Ok(())
    }

    fn execute(&self, statement: &str, parameters: impl Params) -> Result<usize, Fault> {
        Ok(self.connection.prepare_cached(statement)?.execute(parameters)?)
    }

    /// The `id` of a row that is there, or else that of a new one.
    fn make(&self, row: &NewRow, id: Option<RowId>) -> Result<RowId, Fault> {
        if let Some(id) = id {
            return Ok(id);
        }
        let NewRow { slot: Slot { key, sample }, name, owners } = row;
        self.execute(
            "INSERT INTO entries (key, sample, owners, name, kept_at, state, checksum, value)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, '')",
            (key.0, sample, owners.to_string(), &**name, self.now, ASKED, checksum(*key, "")),
        )?;
        Ok(self.connection.last_insert_rowid() as RowId)
    }

    pub(crate) fn assign(&mut self, assignments: &[Assignment]) -> Result<Answer, Fault> {
        let mut known = Vec::new();
        for Assignment { row, expected } in assignments {
            let found = self.get(row.slot)?.map(|(row, _)| row);
            if found.as_ref().map(|row| &row.owners) != expected.as_ref() {
                return Ok(Answer::Refused);
            }
            known.push(found.and_then(|row| row.id));
        }
        let write = |(Assignment { row, .. }, id): (&Assignment, Option<RowId>)| {
            if let Some(id) = id {
                let update = "UPDATE entries SET owners = ?2 WHERE id = ?1";
                self.execute(update, (id as i64, row.owners.to_string()))?;
            }
            self.make(row, id)
        };
        assignments.iter().zip(known).map(write).collect::<Result<_, _>>().map(Answer::Written)
    }

    pub(crate) fn claim(&mut self, claim: &Claim) -> Result<Answer, Fault> {
        let own = (self.take_seat()?, claim.run as i64);
        let (found, claimant) = self.get(claim.row.slot)?.unzip();
        let (id, entry) = found.map_or((None, None), |row| (row.id, row.entry));
        if claimant.flatten().is_some_and(|claimant| claimant != own) || entry != claim.expected {
            return Ok(Answer::Refused);
        }
        let id = self.make(&claim.row, id)?;
        if let Some(entry) = &claim.entry {
            self.set_entry(id, &claim.row, entry)?;
        }
        let until = self.now.saturating_add(millis(claim.lasts));
        self.execute(
            "UPDATE entries SET seat = ?2, run = ?3, claim = ?4, until = ?5 WHERE id = ?1",
            (id as i64, own.0, own.1, claim.kind.as_str(), until),
        )?;
        Ok(Answer::Written(vec![id]))
    }

    /// The claims of whoever had the seat before must not come back to life.
    fn take_seat(&mut self) -> Result<u32, Fault> {
        if let Some(seat) = self.seat {
            return Ok(seat.number);
        }
        let number = self.seat.insert(Seat::take(self.path)?).number;
        self.seats.remove(&number);
        self.execute(
            "UPDATE entries SET seat = NULL, run = NULL, claim = NULL, until = NULL WHERE seat = ?1",
            [number],
        )?;
        Ok(number)
    }

    pub(crate) fn put(&mut self, run: RunId, row: &NewRow, entry: &Entry) -> Result<RowId, Fault> {
        self.release(run, row.slot, false)?;
        let id = self
            .connection
            .prepare_cached("SELECT id FROM entries WHERE key = ?1 AND sample = ?2")?
            .query_row((row.slot.key.0, row.slot.sample), |row| row.get::<_, i64>(0))
            .optional()?;
        let id = self.make(row, id.map(|id| id as RowId))?;
        self.set_entry(id, row, entry).map(|()| id)
    }

    fn set_entry(&self, id: RowId, row: &NewRow, entry: &Entry) -> Result<(), Fault> {
        let (state, checksum) = (entry.state.as_str(), checksum(row.slot.key, &entry.value));
        self.execute(
            "UPDATE entries SET name = ?2, kept_at = ?3, state = ?4, checksum = ?5, value = ?6
             WHERE id = ?1",
            (id as i64, &*row.name, self.now, state, checksum, &entry.value),
        )?;
        Ok(())
    }

    pub(crate) fn release(&self, run: RunId, slot: Slot, clears: bool) -> Result<(), Fault> {
        let Some(seat) = &self.seat else { return Ok(()) };
        let released = self.execute(
            "UPDATE entries INDEXED BY entries_by_slot
             SET seat = NULL, run = NULL, claim = NULL, until = NULL
             WHERE key = ?1 AND sample = ?2 AND seat = ?3 AND run = ?4",
            (slot.key.0, slot.sample, seat.number, run as i64),
        )?;
        if clears && released > 0 {
            self.execute(
                "UPDATE entries SET state = ?3, checksum = ?4, value = ''
                 WHERE key = ?1 AND sample = ?2",
                (slot.key.0, slot.sample, ASKED, checksum(slot.key, "")),
            )?;
        }
        Ok(())
    }

    pub(crate) fn forget_named(&self, name: &str) -> Result<u64, Fault> {
        self.forget("name = ?1", &name)
    }

    pub(crate) fn forget_older_than(&self, age: Duration) -> Result<u64, Fault> {
        self.forget("kept_at <= ?1", &(self.now - millis(age)))
    }

    /// Only the rows that have an entry are counted.
    fn forget(&self, condition: &str, value: &dyn ToSql) -> Result<u64, Fault> {
        let delete = format!("DELETE FROM entries WHERE {condition}");
        let count = self.execute(&format!("{delete} AND state != ?2"), (value, ASKED))?;
        self.execute(&delete, [value])?;
        Ok(count as u64)
    }

    pub(crate) fn add(&self, totals: &Totals) -> Result<(), Fault> {
        let mut add = self.connection.prepare_cached(
            "INSERT INTO totals VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET amount = amount + ?2",
        )?;
        Ok(totals.counters().try_for_each(|counter| add.execute(counter).map(drop))?)
    }

    pub(crate) fn totals(&self) -> Result<Totals, Fault> {
        let mut select =
            self.connection.prepare_cached("SELECT name, CAST(amount AS INTEGER) FROM totals")?;
        let (mut rows, mut totals) = (select.query([])?, Totals::default());
        while let Some(row) = rows.next()? {
            totals.set(&row.get::<_, String>(0)?, row.get(1)?);
        }
        Ok(totals)
    }
}

/// A row without its claim.
fn decode(key: Key, row: &rusqlite::Row<'_>) -> Result<Row, Fault> {
    let (id, value): (i64, String) = (row.get(0)?, row.get(5)?);
    let damaged = || Fault::new(ErrorKind::Damaged, format!("entry {id} is not as it was written"));
    if row.get::<_, u32>(4)? != checksum(key, &value) {
        return Err(damaged());
    }
    let owners = row.get_ref(2)?.as_str().ok().and_then(Owners::from_word).ok_or_else(damaged)?;
    let entry = match row.get_ref(3)?.as_str().unwrap_or_default() {
        ASKED => None,
        word => Some(Entry { state: State::from_word(word).ok_or_else(damaged)?, value }),
    };
    Ok(Row { id: Some(id as RowId), sample: row.get(1)?, owners, entry, claim: None })
}

fn is_taken(known: &mut HashMap<u32, bool>, path: &Path, seat: u32) -> Result<bool, Fault> {
    if let Some(is_taken) = known.get(&seat) {
        return Ok(*is_taken);
    }
    Ok(*known.entry(seat).or_insert(Seat::is_taken(path, seat)?))
}

fn millis(span: Duration) -> i64 {
    span.as_millis().try_into().unwrap_or(i64::MAX)
}

/// SQLite notices damage to its own structure, but not to the bytes of a value.
fn checksum(key: Key, value: &str) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&key.0);
    hasher.update(value.as_bytes());
    hasher.finalize()
}
