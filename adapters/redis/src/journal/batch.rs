//! A journal's commands as one call of its script, and that call's reply as answers.

use std::time::Duration;

use fanlane::journal::{
    Answer, Assignment, Claim, ClaimKind, Command, Entry, NewRow, Owners, Row, Slot, State, Totals,
};
use redis::ToRedisArgs;

use crate::link::{Call, JOURNAL, key, micros};

/// The state of a row that has no entry.
const ASKED: &str = "asked";

/// The number and the texts that the script gives for one command.
pub(super) type Line = (i64, Vec<Vec<u8>>);

/// Who sends a batch.
pub(super) struct Sender<'a> {
    pub(super) name: &'a str,
    pub(super) id: &'a str,
    pub(super) serial: u64,
    /// The name under which its claims stand, and how long they outlive its last sign of life.
    pub(super) claimant: &'a str,
    pub(super) lease: Duration,
}

/// `cursor` says where a command that forgets has got to. No `commands` only renew the lease.
pub(super) fn call(sender: &Sender<'_>, commands: &[Command], cursor: &str) -> Call {
    let Sender { name, id, serial, claimant, lease } = *sender;
    let mut call = JOURNAL.prepare_invoke();
    for suffix in ["", ":entries", ":samples", ":claims", ":leases", &format!(":progress:{id}")] {
        call.key(key("journal", name, suffix));
    }
    call.arg(serial).arg(claimant).arg(micros(lease));
    for command in commands {
        let words = words(command, cursor);
        call.arg(words.len()).arg(words);
    }
    call
}

fn words(command: &Command, cursor: &str) -> Vec<Vec<u8>> {
    match command {
        Command::Read { from, most } => ("read", slot(*from), most).to_redis_args(),
        Command::Assign(assignments) => {
            let each = assignments.iter().map(|Assignment { row, expected }| {
                (new_row(row), expected.as_ref().map(Owners::to_string).unwrap_or_default())
            });
            ("assign", Vec::from_iter(each)).to_redis_args()
        }
        Command::Claim(Claim { run, row, expected, entry: record, kind, lasts }) => {
            let entries = (entry(expected.as_ref()), entry(record.as_ref()));
            ("claim", new_row(row), run, entries, kind.as_str(), micros(*lasts)).to_redis_args()
        }
        Command::Put { run, row, entry: kept } => {
            ("put", new_row(row), run, entry(Some(kept))).to_redis_args()
        }
        Command::Release { run, slot: at, clears } => {
            ("release", slot(*at), run, clears).to_redis_args()
        }
        Command::Watch { .. } => unreachable!("a watch is a timer, and is not sent"),
        Command::Add(totals) => ("add", Vec::from_iter(totals.counters())).to_redis_args(),
        Command::ReadTotals => "totals".to_redis_args(),
        Command::ForgetNamed(name) => ("forget_named", cursor, &**name).to_redis_args(),
        Command::ForgetOlderThan(age) => ("forget_older", cursor, micros(*age)).to_redis_args(),
    }
}

fn slot(Slot { key, sample }: Slot) -> (String, u32) {
    (key.to_string(), sample)
}

fn new_row(row: &NewRow) -> ((String, u32), &str, String) {
    (slot(row.slot), &row.name, row.owners.to_string())
}

fn entry(entry: Option<&Entry>) -> (&str, &str) {
    entry.map_or((ASKED, ""), |entry| (entry.state.as_str(), &entry.value))
}

pub(super) fn forgets(command: &Command) -> bool {
    matches!(command, Command::ForgetNamed(_) | Command::ForgetOlderThan(_))
}

/// Gives nothing if the line is not as the script writes it.
pub(super) fn answer(command: &Command, (number, texts): Line) -> Option<Answer> {
    let texts: Vec<String> =
        texts.into_iter().map(String::from_utf8).collect::<Result<_, _>>().ok()?;
    Some(match command {
        Command::Read { .. } => Answer::Rows(texts.chunks(6).map(row).collect::<Option<_>>()?),
        Command::Assign(_) | Command::Claim(_) if number == 0 => Answer::Refused,
        // A row that was forgotten before a lost reply was asked for again has no id. None is 0.
        Command::Assign(_) | Command::Claim(_) | Command::Put { .. } => {
            Answer::Written(texts.iter().map(|id| id.parse().unwrap_or(0)).collect())
        }
        Command::ReadTotals => {
            let mut totals = Totals::default();
            for counter in texts.chunks_exact(2) {
                totals.set(&counter[0], counter[1].parse().ok()?);
            }
            Answer::Totals(totals)
        }
        command if forgets(command) => Answer::Count(number.try_into().ok()?),
        _ => Answer::Done,
    })
}

fn row(texts: &[String]) -> Option<Row> {
    let [sample, id, owners, state, value, claim] = texts else { return None };
    let entry = match state.as_str() {
        ASKED => None,
        word => Some(Entry { state: State::from_word(word)?, value: value.clone() }),
    };
    Some(Row {
        id: id.parse().ok(),
        sample: sample.parse().ok()?,
        owners: Owners::from_word(owners)?,
        entry,
        claim: ClaimKind::from_word(claim),
    })
}
