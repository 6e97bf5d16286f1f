//! The background task that speaks for one connection, while tasks that hold something wait at its gates.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use fanlane::gate::Stall;

use super::board::{Circle, GateId, Held, Statement};
use super::registry::{self, Gate};
use super::servers::Servers;
use crate::link::{Link, lock};

/// Rounds keep the first pace while a circle is seen, and otherwise slow to the second.
const PACE: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(400)];

/// Most stalls are over sooner than this, and are never stated.
const FIRST_ROUND: Duration = Duration::from_millis(100);

/// The ids of the links whose speakers are at work.
static SPEAKING: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

/// Makes numbers that stay the same in this process, and differ from those of any other.
static NUMBERS: LazyLock<RandomState> = LazyLock::new(RandomState::new);

static STATEMENTS_MADE: AtomicU64 = AtomicU64::new(0);

/// Sees to it that circles are looked for. A gate calls this whenever it is found full.
pub(crate) fn watch(link: &Link) {
    let is_new = lock(&SPEAKING).insert(link.id);
    if is_new {
        link.runtime.spawn(Speaker { link: link.clone() }.run());
    }
}

struct Speaker {
    link: Link,
}

impl Speaker {
    async fn run(self) {
        let (speaker, mut servers) = (self.link.id, Servers::default());
        let (mut pace, mut sees) = (FIRST_ROUND, None);
        loop {
            self.link.runtime.sleep_until(Instant::now() + pace).await;
            let gates = registry::gates();
            let stalls = self.stalls(&gates);
            let concerned = stalls.iter().flat_map(|it| it.waits.keys().chain([&it.gate]));
            let links = Vec::from_iter(concerned.map(|&at| &gates[at].link));
            servers.concern(&links).await;

            let (stated, held): (Vec<_>, Vec<_>) = (stalls.iter())
                .filter_map(|stall| Some((stall, self.describe(stall, &gates, &servers)?)))
                .unzip();
            let ids = Vec::from_iter(held.iter().map(|held| held.id));
            let serial = STATEMENTS_MADE.fetch_add(1, Ordering::Relaxed);
            let board = servers.exchange(Statement { speaker, serial, held, sees }).await;
            if stalls.is_empty() {
                return;
            }

            let circle = Circle::find(&board, speaker);
            if let Some(circle) = circle.as_ref().filter(|circle| circle.is_confirmed)
                && let Some(index) = ids.iter().position(|&id| id == circle.victim)
            {
                stated[index].end(&circle.gates);
            }
            sees = circle.map(|circle| circle.id);
            pace = if sees.is_some() { PACE[0] } else { (pace * 2).min(PACE[1]) };
        }
    }

    /// A stall must be counted once, so one that waits at the gates of several connections is left
    /// to the speaker of the first.
    fn stalls(&self, gates: &[Arc<Gate>]) -> Vec<Stall> {
        let capacities = Vec::from_iter(gates.iter().map(|gate| gate.capacity.clone()));
        let mut stalls = Stall::find(&capacities);
        let is_own = |&at: &usize| gates[at].link.id == self.link.id;
        stalls.retain(|stall| stall.waits.keys().next().is_some_and(is_own));
        stalls
    }

    /// The stall as the others are told it, if all its servers have said who they are. To leave a
    /// stall out can hide a circle, but never make one.
    fn describe(&self, stall: &Stall, gates: &[Arc<Gate>], servers: &Servers) -> Option<Held> {
        let id_of = |at: usize| {
            let Gate { link, kind, name, .. } = &*gates[at];
            Some(GateId { name: name.clone(), kind: (*kind).into(), server: servers.id_of(link)? })
        };
        let (gate, amount) = (id_of(stall.gate)?, stall.amount);
        let waits = stall.waits.iter().map(|(&at, &most)| Some((id_of(at)?, most)));
        let waits = waits.collect::<Option<Vec<_>>>()?;
        let id = NUMBERS.hash_one((self.link.id, stall.newest, &gate, amount, &waits));
        Some(Held { id, gate, amount, waits, would_refuse: stall.would_refuse() })
    }
}

impl Drop for Speaker {
    fn drop(&mut self) {
        lock(&SPEAKING).remove(&self.link.id);
    }
}
