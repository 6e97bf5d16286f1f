//! Keeps a crowd of tasks from being sent back and forth between two gates.
//!
//! A task that gets its turn at one gate and must wait at another gives the turn to the next in
//! the queue, which is then sent on too. With both gates near their limits, every call would move
//! the whole crowd. So tasks that have been sent on line up by the gates that they need, and only
//! the first of each line stays in a gate's queue.

use alloc::collections::BTreeMap;

use smallvec::SmallVec;

/// The same for tasks of one run that need the same gates in the same way.
pub(super) type Needs = SmallVec<[usize; 4]>;

/// Retries first, and then by arrival.
type Rank = (bool, u64);

#[derive(Debug, Default)]
pub(super) struct Convoys {
    /// The lanes behind each leader. A convoy is here for as long as it has a leader.
    followers: BTreeMap<Needs, BTreeMap<Rank, usize>>,
    /// Each member's convoy, and its rank unless it leads.
    members: BTreeMap<usize, (Needs, Option<Rank>)>,
    arrivals: u64,
}

impl Convoys {
    /// Adds the job in `lane`, unless it is a member already.
    pub(super) fn join(&mut self, lane: usize, needs: Needs, is_retry: bool) {
        self.members.entry(lane).or_insert_with(|| {
            self.arrivals += 1;
            let rank = self.followers.contains_key(&needs).then_some((!is_retry, self.arrivals));
            self.followers.entry(needs.clone()).or_default().extend(rank.map(|rank| (rank, lane)));
            (needs, rank)
        });
    }

    pub(super) fn is_following(&self, lane: usize) -> bool {
        self.members.get(&lane).is_some_and(|(_, rank)| rank.is_some())
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Removes the job in `lane`, and returns the lane that leads in its place.
    pub(super) fn leave(&mut self, lane: usize) -> Option<usize> {
        let (needs, rank) = self.members.remove(&lane)?;
        let followers = self.followers.get_mut(&needs)?;
        if let Some(rank) = rank {
            followers.remove(&rank);
            return None;
        }
        let Some((_, next)) = followers.pop_first() else {
            self.followers.remove(&needs);
            return None;
        };
        self.members.insert(next, (needs, None));
        Some(next)
    }
}
