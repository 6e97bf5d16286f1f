//! Keeps a crowd of tasks from being sent back and forth between two gates.
//!
//! A task that gets its turn at one gate and must wait at another gives the turn to the next in
//! the queue, which is then sent on too. With both gates near their limits, every call would move
//! the whole crowd. So tasks that have been sent on between the same gates form a *convoy*. Only its
//! leader waits at a gate. The others follow it, and lead in turn.

use alloc::collections::BTreeMap;
use core::task::Waker;

use smallvec::SmallVec;

use super::{GateHandle, Rank, Ticket};
use crate::sync::Mutex;
use crate::wait::Sleepers;

/// Equal for tasks that would get the same answers from the gates, and so can follow one another.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ConvoyKey {
    /// The sorted addresses of the gates at which they have had to wait.
    pub(crate) gates: SmallVec<[usize; 2]>,
    /// Whether they have had to wait for a lane too.
    pub(crate) has_lacked_lane: bool,
    pub(crate) priority: i32,
    pub(crate) avoids_throttling: bool,
    /// Present for a convoy that is only for the tasks of this run.
    pub(crate) run: Option<u64>,
}

/// The convoys whose key begins with one gate.
#[derive(Default)]
pub(super) struct Convoys(Mutex<BTreeMap<ConvoyKey, Convoy>>);

#[derive(Default)]
struct Convoy {
    has_leader: bool,
    /// How many leaders it has had.
    leaders: u64,
    followers: Sleepers,
}

/// A task's place in a convoy. Dropping it leaves the convoy.
pub(crate) struct Membership {
    home: GateHandle,
    key: ConvoyKey,
    /// Absent for the leader.
    ticket: Option<Ticket>,
    leaders_seen: u64,
}

impl Membership {
    /// Joins the convoy `key`. `home` is the first of its gates.
    pub(crate) fn join(home: &GateHandle, key: ConvoyKey, rank: Rank, waker: &Waker) -> Self {
        let mut convoys = home.convoys().0.lock();
        let convoy = convoys.entry(key.clone()).or_default();
        let mut ticket = None;
        if convoy.has_leader || !convoy.followers.is_empty() {
            // A lane's waker is cloned without running foreign code.
            ticket = Some(convoy.followers.push(rank, waker.clone()));
        } else {
            convoy.has_leader = true;
        }
        let leaders_seen = convoy.leaders;
        let next = convoy.followers.first().filter(|_| !convoy.has_leader);
        drop(convoys);
        // The newcomer may have gone ahead of the follower that was woken to lead.
        next.into_iter().for_each(Waker::wake);
        Self { home: home.clone(), key, ticket, leaders_seen }
    }

    pub(crate) fn key(&self) -> &ConvoyKey {
        &self.key
    }

    pub(crate) fn is_leader(&self) -> bool {
        self.ticket.is_none()
    }

    /// Takes the lead if it is free and this task is next, and says whether it leads now.
    pub(crate) fn try_lead(&mut self) -> bool {
        let Some(ticket) = self.ticket else { return true };
        let _own_waker = self.with(|convoy| {
            (!convoy.has_leader && convoy.followers.is_first(ticket)).then(|| {
                (convoy.has_leader, convoy.leaders) = (true, convoy.leaders + 1);
                convoy.followers.promote(ticket)
            })
        });
        if _own_waker.is_some() {
            self.ticket = None;
        }
        self.is_leader()
    }

    /// Whether the convoy has had a new leader since this was last asked. If it has not for long,
    /// its leader may be in a stream that nobody polls.
    pub(crate) fn has_moved(&mut self) -> bool {
        let leaders = self.with(|convoy| convoy.leaders);
        core::mem::replace(&mut self.leaders_seen, leaders) != leaders
    }

    fn with<R>(&self, change: impl FnOnce(&mut Convoy) -> R) -> R {
        let mut convoys = self.home.convoys().0.lock();
        change(convoys.get_mut(&self.key).expect("a convoy lasts as long as its members"))
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        let mut convoys = self.home.convoys().0.lock();
        let Some(convoy) = convoys.get_mut(&self.key) else { return };
        let _own_waker = self.ticket.map(|ticket| convoy.followers.remove(ticket));
        convoy.has_leader &= self.ticket.is_some();
        let next = convoy.followers.first().filter(|_| !convoy.has_leader);
        if !convoy.has_leader && next.is_none() {
            convoys.remove(&self.key);
        }
        drop(convoys);
        next.into_iter().for_each(Waker::wake);
    }
}
