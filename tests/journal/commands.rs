//! A store answers random commands as the journal in memory does.

use std::time::Duration;

use fanlane::Journal;
use fanlane::journal::{
    Answer, Assignment, Claim, ClaimKind, Command, Entry, Key, NewRow, Owners, Slot, State, Totals,
};
use fanlane::testing::MemoryJournal;

const NAMES: [&str; 4] = ["", "a", "a 1 \r\n'\"]]", "é\0"];
const OWNERS: [&str; 4] = ["-", "-@0000002a", "0000000100000002", "ffffffff00000000@00000001,-"];

async fn both(journals: [&Journal; 2], command: Command) -> Answer {
    let [answer, expected] = journals.map(|journal| journal.submit(command.clone()));
    let (answer, expected) = (answer.await.unwrap(), expected.await.unwrap());
    assert_eq!(answer, expected, "{command:?}");
    answer
}

fn owners(random: &mut fastrand::Rng) -> Owners {
    let word = OWNERS[random.usize(..4)];
    Owners::from_word(word).filter(|owners| owners.to_string() == word).unwrap()
}

fn row(random: &mut fastrand::Rng, slot: Slot) -> NewRow {
    NewRow { slot, name: NAMES[random.usize(..4)].into(), owners: owners(random) }
}

fn entry(random: &mut fastrand::Rng) -> Entry {
    let state = random.choice([State::Done, State::Begun, State::FellBack]).unwrap();
    Entry { state, value: NAMES[random.usize(..4)].repeat(random.usize(..3)) }
}

pub(crate) async fn commands_are_answered_as_in_memory(journal: &Journal) {
    let (memory, random) = (MemoryJournal::new(), &mut fastrand::Rng::with_seed(7));
    let (journals, mut refusals) = ([journal, &memory], 0);
    for step in 0..900 {
        let slot = Slot { key: Key([random.u8(..3); 16]), sample: random.u32(..6) };
        let read = Command::Read { from: slot, most: random.usize(1..5) };
        let Answer::Rows(rows) = both(journals, read).await else { panic!() };
        let there = rows.into_iter().find(|row| row.sample == slot.sample);
        // Most commands expect what is there.
        let (there, run) = (there.filter(|_| random.u8(..5) > 0), random.u64(1..3));
        let command = match random.u8(..8) {
            0 => Command::Put { run, row: row(random, slot), entry: entry(random) },
            1 | 2 => Command::Release { run, slot, clears: random.bool() },
            3 | 4 => {
                let next = Slot { sample: slot.sample + 1, ..slot };
                let both = [(slot, there.map(|row| row.owners)), (next, None)];
                let some = both.into_iter().take(random.usize(1..3));
                let assign = |(slot, expected)| Assignment { row: row(random, slot), expected };
                Command::Assign(some.map(assign).collect())
            }
            _ => Command::Claim(Claim {
                run,
                row: row(random, slot),
                expected: there.and_then(|row| row.entry),
                entry: random.bool().then(|| entry(random)),
                kind: random.choice([ClaimKind::Call, ClaimKind::Nested]).unwrap(),
                lasts: random.choice([Duration::from_secs(3_600), Duration::MAX]).unwrap(),
            }),
        };
        refusals += usize::from(both(journals, command).await == Answer::Refused);

        if step % 31 == 0 {
            let mut totals = Totals::default();
            totals.set("used.input_tokens", random.i64(..1 << 48).max(1));
            totals.set("assumed.cost", random.i64(-9..9));
            both(journals, Command::Add(totals)).await;
            both(journals, Command::ReadTotals).await;
            both(journals, Command::ForgetNamed(NAMES[step % 4].into())).await;
        }
    }
    assert!((100..400).contains(&refusals), "{refusals}");
    both(journals, Command::ForgetOlderThan(Duration::from_secs(3_600))).await;
    both(journals, Command::ForgetOlderThan(Duration::MAX)).await;
    assert_ne!(both(journals, Command::ForgetOlderThan(Duration::ZERO)).await, Answer::Count(0));
}
