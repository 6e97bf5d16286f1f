//! The calls in flight: for each key one leader, and the tasks that wait for its result.

use alloc::collections::{BTreeMap, btree_map::Entry};
use alloc::vec::Vec;
use core::task::Waker;

use super::CacheKey;
use crate::gate::GateHandle;
use crate::pool::enclosing_lanes;
use crate::sync::Arc;

/// Tells one cached task from the others, and orders them by arrival.
pub(super) type Ticket = u64;

pub(super) enum Role {
    Leader,
    Follower(Option<Obstacle>),
    /// It makes its own call, because the leader may be waiting for it.
    Loner,
}

/// What a leader waits for besides its own call.
#[derive(Clone)]
pub(super) enum Obstacle {
    Gate(GateHandle),
    /// It is a whole run, whose tasks may wait at any gate.
    Unknown,
}

impl Obstacle {
    /// Whether it may last until the follower with this waker has settled.
    pub(super) fn may_wait_for(&self, follower: &Waker) -> bool {
        enclosing_lanes(follower).skip(1).any(|lane| match self {
            Self::Gate(gate) => gate.gate().waits_for(lane),
            Self::Unknown => true,
        })
    }
}

struct Flight {
    obstacle: Option<Obstacle>,
    leader: Ticket,
    leader_lane: usize,
    followers: BTreeMap<Ticket, Waker>,
}

/// Methods put the wakers that they let go of in `woken`, to be woken outside the lock.
#[derive(Default)]
pub(super) struct Flights {
    by_key: BTreeMap<Arc<CacheKey>, Flight>,
    /// How many followers wait inside each lane.
    waiting_within: BTreeMap<usize, usize>,
}

impl Flights {
    pub(super) fn len(&self) -> usize {
        self.by_key.len()
    }

    /// Finds a task's role. It may be asked again, and a follower may then have become leader.
    pub(super) fn join(&mut self, key: &Arc<CacheKey>, ticket: Ticket, waker: &Waker) -> Role {
        let flight = self.by_key.entry(key.clone()).or_insert_with(|| Flight {
            obstacle: None,
            leader: ticket,
            leader_lane: waker.data().addr(),
            followers: BTreeMap::new(),
        });
        if flight.leader == ticket {
            return Role::Leader;
        }
        // A lane keeps one waker, whose clone runs no foreign code.
        let Entry::Vacant(place) = flight.followers.entry(ticket) else {
            return Role::Follower(flight.obstacle.clone());
        };
        let is_inside_leader = enclosing_lanes(waker).any(|lane| lane == flight.leader_lane);
        let may_close_cycle = enclosing_lanes(waker).nth(1).is_some()
            && self.waiting_within.contains_key(&flight.leader_lane);
        if is_inside_leader || may_close_cycle {
            return Role::Loner;
        }
        for lane in enclosing_lanes(place.insert(waker.clone())).skip(1) {
            *self.waiting_within.entry(lane).or_default() += 1;
        }
        Role::Follower(flight.obstacle.clone())
    }

    /// Sets a leader's obstacle and returns the old one. Followers inside other tasks look again.
    pub(super) fn set_obstacle(
        &mut self,
        (key, ticket): (&CacheKey, Ticket),
        obstacle: Option<Obstacle>,
        woken: &mut Vec<Waker>,
    ) -> Option<Obstacle> {
        let flight = self.by_key.get_mut(key).filter(|flight| flight.leader == ticket)?;
        if obstacle.is_some() && !self.waiting_within.is_empty() {
            let is_inner = |waker: &&Waker| enclosing_lanes(waker).nth(1).is_some();
            woken.extend(flight.followers.values().filter(is_inner).cloned());
        }
        core::mem::replace(&mut flight.obstacle, obstacle)
    }

    pub(super) fn is_led_by(&self, key: &CacheKey, ticket: Ticket) -> bool {
        self.by_key.get(key).is_some_and(|flight| flight.leader == ticket)
    }

    /// Takes a task out. The follower that has waited longest takes a leader's place.
    pub(super) fn leave(&mut self, key: &CacheKey, ticket: Ticket, woken: &mut Vec<Waker>) {
        let Some(flight) = self.by_key.get_mut(key) else { return };
        let waker = if flight.leader != ticket {
            flight.followers.remove(&ticket)
        } else if let Some((heir, waker)) = flight.followers.pop_first() {
            (flight.leader, flight.leader_lane) = (heir, waker.data().addr());
            Some(waker)
        } else {
            self.by_key.remove(key);
            None
        };
        waker.into_iter().for_each(|waker| self.release(waker, woken));
    }

    /// Ends a flight, and gives the tickets of its followers.
    pub(super) fn end(&mut self, key: &CacheKey, woken: &mut Vec<Waker>) -> Vec<Ticket> {
        let followers = self.by_key.remove(key).into_iter().flat_map(|flight| flight.followers);
        let (tickets, wakers): (_, Vec<_>) = followers.unzip();
        wakers.into_iter().for_each(|waker| self.release(waker, woken));
        tickets
    }

    pub(super) fn end_all(&mut self, woken: &mut Vec<Waker>) {
        let flights = core::mem::take(self).by_key.into_values();
        woken.extend(flights.flat_map(|flight| flight.followers.into_values()));
    }

    fn release(&mut self, follower: Waker, woken: &mut Vec<Waker>) {
        for lane in enclosing_lanes(&follower).skip(1) {
            match self.waiting_within.get_mut(&lane) {
                Some(count @ 2..) => *count -= 1,
                _ => _ = self.waiting_within.remove(&lane),
            }
        }
        woken.push(follower);
    }
}
