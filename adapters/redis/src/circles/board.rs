//! What the statements of all speakers add up to. It does no I/O.
//!
//! Statements are made at different times, so they can show a circle that never was. Each
//! therefore names the circle that its speaker saw *before* it looked at its tasks. When all
//! speakers of a circle name it, each has found its part unchanged after all parts were there.
//! Then none of them could have been the first to move.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// What one speaker says.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Statement {
    pub(super) speaker: u64,
    /// Higher for a later statement.
    pub(super) serial: u64,
    pub(super) held: Vec<Held>,
    /// The id of the circle that it found itself in, in its last round.
    pub(super) sees: Option<u64>,
}

/// The same for one gate in every process, and over every connection.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct GateId {
    pub(super) name: String,
    pub(super) kind: String,
    pub(super) server: String,
}

/// A [`Stall`](fanlane::gate::Stall), with its gates by their ids.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Held {
    /// It changes whenever a holder or a wait is new.
    pub(super) id: u64,
    pub(super) gate: GateId,
    pub(super) amount: u64,
    pub(super) waits: Vec<(GateId, u64)>,
    pub(super) would_refuse: bool,
}

/// Gates whose stalls wait only for each other, and cannot end.
#[derive(Debug)]
pub(super) struct Circle<'a> {
    /// The same for every speaker that sees the same stalls in it.
    pub(super) id: u64,
    pub(super) gates: Vec<&'a str>,
    /// The id of the one stall that is to end it.
    pub(super) victim: u64,
    pub(super) is_confirmed: bool,
}

type Stated<'a> = (&'a Statement, &'a Held);

impl<'a> Circle<'a> {
    /// The first circle, by the names of the gates, in which `speaker` has a stall.
    pub(super) fn find(board: &'a [Statement], speaker: u64) -> Option<Self> {
        let stuck = stuck(board);
        let mut wanted = BTreeMap::<&GateId, BTreeSet<&GateId>>::new();
        for (_, held) in &stuck {
            wanted.entry(&held.gate).or_default().extend(held.waits.iter().map(|(gate, _)| gate));
        }
        let reach: BTreeMap<_, _> =
            wanted.keys().map(|&gate| (gate, reach(&wanted, gate))).collect();
        // A gate that leads to one which does not lead back is only behind a circle.
        let mut circles =
            reach.iter().filter(|(gate, all)| all.iter().all(|other| reach[other].contains(*gate)));
        circles.find_map(|(_, gates)| {
            let stalls = || stuck.iter().filter(|(_, held)| gates.contains(&held.gate));
            stalls().find(|(by, _)| by.speaker == speaker)?;
            let id = stalls().fold(0, |sum: u64, (_, held)| sum.wrapping_add(held.id));
            // While one run's tasks are refused in turn, the choice stays with its speaker.
            let (_, victim) =
                stalls().min_by_key(|(by, it)| (it.would_refuse, &it.gate, by.speaker, it.id))?;
            let is_confirmed = stalls().all(|(by, _)| by.sees == Some(id));
            Some(Self {
                id,
                gates: gates.iter().map(|gate| &*gate.name).collect(),
                victim: victim.id,
                is_confirmed,
            })
        })
    }
}

/// The stalls that are left when every one that can end has given back what it holds.
fn stuck(board: &[Statement]) -> Vec<Stated<'_>> {
    let stated = board.iter().flat_map(|by| by.held.iter().map(move |held| (by, held)));
    let mut stuck: Vec<Stated<'_>> = stated.filter(|(_, held)| !held.waits.is_empty()).collect();
    loop {
        let mut kept = BTreeMap::<&GateId, u128>::new();
        for (_, held) in &stuck {
            *kept.entry(&held.gate).or_default() += u128::from(held.amount);
        }
        let cannot_end =
            |(gate, most): &(GateId, u64)| kept.get(gate).is_some_and(|&it| it > (*most).into());
        let before = stuck.len();
        stuck.retain(|(_, held)| held.waits.iter().all(cannot_end));
        if stuck.len() == before {
            return stuck;
        }
    }
}

/// The gates that the holders of `start` wait for, those that their holders wait for, and so on.
fn reach<'a>(
    wanted: &BTreeMap<&'a GateId, BTreeSet<&'a GateId>>,
    start: &'a GateId,
) -> BTreeSet<&'a GateId> {
    let (mut reached, mut next) = (BTreeSet::new(), vec![start]);
    while let Some(gate) = next.pop() {
        next.extend(wanted[gate].iter().filter(|&&other| reached.insert(other)));
    }
    reached
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A speaker with one permit of `gate`, which has `id` for itself and for its stall.
    fn holds(id: u64, gate: &str, waits: &[(&str, u64)]) -> Statement {
        let named =
            |name: &str| GateId { name: name.into(), kind: "resource".into(), server: "s".into() };
        let waits = waits.iter().map(|&(gate, most)| (named(gate), most)).collect();
        let held = Held { id, gate: named(gate), amount: 1, waits, would_refuse: true };
        Statement { speaker: id, serial: 0, held: vec![held], sees: None }
    }

    #[test]
    fn a_circle_is_confirmed_only_when_all_in_it_have_seen_it_as_it_is() {
        let mut board = [holds(1, "a", &[("b", 0)]), holds(2, "b", &[("a", 0)])];
        for speaker in 0..2 {
            let circle = Circle::find(&board, 1).unwrap();
            assert!(!circle.is_confirmed);
            board[speaker].sees = Some(circle.id);
        }
        assert!(Circle::find(&board, 2).unwrap().is_confirmed);
        board[1].held[0].id = 9;
        assert!(!Circle::find(&board, 1).unwrap().is_confirmed);
    }

    #[test]
    fn one_wait_that_can_end_frees_all_behind_it() {
        let ring = || [holds(1, "a", &[("b", 1)]), holds(2, "b", &[("a", 0)])];
        for (waits, is_circle) in [(&[("a", 0)][..], true), (&[("a", 0), ("c", 0)], false)] {
            let board = Vec::from_iter(ring().into_iter().chain([holds(3, "b", waits)]));
            assert_eq!(Circle::find(&board, 1).is_some(), is_circle);
        }
    }

    #[test]
    fn the_victim_is_in_the_circle_and_is_not_refused_if_another_can_give_way() {
        let mut board =
            [holds(1, "a", &[("b", 0)]), holds(2, "b", &[("c", 0)]), holds(3, "c", &[("b", 0)])];
        assert!(Circle::find(&board, 1).is_none());
        let circle = Circle::find(&board, 3).unwrap();
        assert_eq!((circle.victim, circle.gates), (2, vec!["b", "c"]));
        board[2].held[0].would_refuse = false;
        assert_eq!(Circle::find(&board, 2).unwrap().victim, 3);
    }
}
