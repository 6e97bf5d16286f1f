//! The calls in flight: for each key one leader, and the tasks that wait for its result.

use alloc::collections::{BTreeMap, btree_map::Entry};
use alloc::vec::Vec;
use core::task::Waker;

use super::CacheKey;
use crate::gate::GateHandle;
use crate::pool::{enclosing_lanes, enclosing_pools};
use crate::sync::Arc;

/// Tells one cached task from the others, and orders them by arrival.
pub(super) type Ticket = u64;

pub(super) enum Role {
    Leader,
    Follower(Obstacle),
    /// It makes its own call, because the leader may be waiting for it.
    Loner,
}

/// What a leader waits for besides its own call.
#[derive(Clone, Default)]
pub(super) struct Obstacle {
    pub(super) gate: Option<GateHandle>,
    /// It may have given up its lane, and need one that a follower's ancestor has.
    pub(super) needs_lane: bool,
    /// It is a whole run, whose tasks may wait for anything.
    pub(super) is_run: bool,
}

impl Obstacle {
    pub(super) fn is(&self, other: &Self) -> bool {
        let is_same_gate = match (&self.gate, &other.gate) {
            (Some(own), Some(other)) => own.is(other),
            (own, other) => own.is_none() && other.is_none(),
        };
        is_same_gate && (self.needs_lane, self.is_run) == (other.needs_lane, other.is_run)
    }

    /// Whether it may last until the follower with this waker has settled.
    pub(super) fn may_wait_for(&self, follower: &Waker) -> bool {
        let is_awaited = |lane| self.gate.as_ref().is_some_and(|it| it.gate().waits_for(lane));
        let mut ancestors = enclosing_lanes(follower).skip(1);
        ancestors.any(|lane| self.needs_lane || self.is_run || is_awaited(lane))
    }
}

/// The lanes and pools that a task waits inside, apart from its own.
fn surroundings(waker: &Waker) -> impl Iterator<Item = usize> {
    enclosing_lanes(waker).skip(1).chain(enclosing_pools(waker).skip(1))
}

struct Flight {
    obstacle: Obstacle,
    leader: Ticket,
    leader_lane: usize,
    leader_pool: Option<usize>,
    followers: BTreeMap<Ticket, Waker>,
}

impl Flight {
    /// Has the followers that are inside other tasks look at the obstacle again.
    fn wake_inner_followers(&self, woken: &mut Vec<Waker>) {
        let is_inner = |waker: &&Waker| enclosing_lanes(waker).nth(1).is_some();
        woken.extend(self.followers.values().filter(is_inner).cloned());
    }
}

/// Methods put the wakers that they let go of in `woken`, to be woken outside the lock.
#[derive(Default)]
pub(super) struct Flights {
    by_key: BTreeMap<Arc<CacheKey>, Flight>,
    /// How many followers wait inside each lane and each pool.
    waiting_within: BTreeMap<usize, usize>,
}

impl Flights {
    pub(super) fn len(&self) -> usize {
        self.by_key.len()
    }

    /// Finds a task's role. It may be asked again, and a follower may then have become leader.
    pub(super) fn join(&mut self, key: &Arc<CacheKey>, ticket: Ticket, waker: &Waker) -> Role {
        let flight = self.by_key.entry(key.clone()).or_insert_with(|| Flight {
            obstacle: Obstacle::default(),
            leader: ticket,
            leader_lane: waker.data().addr(),
            leader_pool: enclosing_pools(waker).next(),
            followers: BTreeMap::new(),
        });
        if flight.leader == ticket {
            flight.obstacle.needs_lane = false;
            return Role::Leader;
        }
        // A lane keeps one waker, whose clone runs no foreign code.
        if let Entry::Vacant(place) = flight.followers.entry(ticket) {
            let is_inside_leader = enclosing_lanes(waker).any(|lane| lane == flight.leader_lane);
            let may_close_cycle = enclosing_lanes(waker).nth(1).is_some()
                && self.waiting_within.contains_key(&flight.leader_lane);
            if is_inside_leader || may_close_cycle {
                return Role::Loner;
            }
            for outer in surroundings(place.insert(waker.clone())) {
                *self.waiting_within.entry(outer).or_default() += 1;
            }
        }
        let mut obstacle = flight.obstacle.clone();
        // The leader's run frees a lane by itself unless some follower waits inside it.
        obstacle.needs_lane &=
            flight.leader_pool.is_some_and(|pool| self.waiting_within.contains_key(&pool));
        Role::Follower(obstacle)
    }

    /// Sets a leader's obstacle, and returns one to drop outside the lock.
    pub(super) fn set_obstacle(
        &mut self,
        (key, ticket): (&CacheKey, Ticket),
        obstacle: Obstacle,
        woken: &mut Vec<Waker>,
    ) -> Obstacle {
        let flight = self.by_key.get_mut(key).filter(|flight| flight.leader == ticket);
        let Some(flight) = flight else { return obstacle };
        let old = core::mem::replace(&mut flight.obstacle, obstacle);
        let may_block = flight.obstacle.gate.is_some() || flight.obstacle.is_run;
        if may_block && !self.waiting_within.is_empty() {
            flight.wake_inner_followers(woken);
        }
        old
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
            flight.leader_pool = enclosing_pools(&waker).next();
            // Until it is polled, since a follower too can give up its lane.
            flight.obstacle.needs_lane = true;
            if flight.leader_pool.is_some_and(|pool| self.waiting_within.contains_key(&pool)) {
                flight.wake_inner_followers(woken);
            }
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
        for lane in surroundings(&follower) {
            match self.waiting_within.get_mut(&lane) {
                Some(count @ 2..) => *count -= 1,
                _ => _ = self.waiting_within.remove(&lane),
            }
        }
        woken.push(follower);
    }
}
