//! Which tasks count against a run's concurrency.
//!
//! A task that waits at a keyed gate steps aside, so that tasks with other keys can start. It
//! needs a seat again before it goes on, and gets one ahead of new input.

use alloc::collections::{BTreeMap, VecDeque};

/// The most tasks that one run holds beyond its seats.
pub(crate) const LOOK_AHEAD: usize = 1024;

#[derive(Debug)]
pub(super) struct Seats {
    count: usize,
    /// Seated or aside.
    jobs: usize,
    /// The lanes that stand aside, and whether each is in `returning`.
    aside: BTreeMap<usize, bool>,
    returning: VecDeque<usize>,
}

impl Seats {
    #[inline]
    pub(super) fn new(count: usize) -> Self {
        Self { count, jobs: 0, aside: BTreeMap::new(), returning: VecDeque::new() }
    }

    /// How many jobs the pool may hold now.
    #[inline]
    pub(super) fn limit(&self) -> usize {
        match self.aside.len() {
            0 => self.count,
            aside => self.count.saturating_add(aside.min(LOOK_AHEAD)),
        }
    }

    /// How many it may come to hold.
    pub(super) fn reach(&self) -> usize {
        self.count.saturating_add(if self.aside.is_empty() { 0 } else { LOOK_AHEAD })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.jobs == 0
    }

    #[inline]
    pub(super) fn add_job(&mut self) {
        self.jobs += 1;
    }

    #[inline]
    pub(super) fn remove_job(&mut self) {
        self.jobs -= 1;
    }

    /// Even with the look-ahead full: the seat may be needed by the job that it waits behind.
    pub(super) fn step_aside(&mut self, lane: usize) {
        self.aside.insert(lane, false);
    }

    /// For a job that waits for another, which may be standing aside and in need of a seat.
    pub(super) fn make_way(&mut self, lane: usize) {
        if !self.aside.is_empty() {
            self.step_aside(lane);
        }
    }

    #[inline]
    fn has_free_seat(&self) -> bool {
        self.jobs - self.aside.len() < self.count
    }

    /// Whether the job in `lane` has a seat or gets one now. If not, it queues for one.
    #[inline]
    pub(super) fn take(&mut self, lane: usize) -> bool {
        self.aside.is_empty() || self.come_back(lane)
    }

    fn come_back(&mut self, lane: usize) -> bool {
        let is_free = self.has_free_seat();
        let Some(queued) = self.aside.get_mut(&lane) else { return true };
        if is_free {
            self.aside.remove(&lane);
        } else if !core::mem::replace(queued, true) {
            self.returning.push_back(lane);
        }
        is_free
    }

    /// Gives a free seat to the lane that has queued longest.
    #[inline]
    pub(super) fn seat_next(&mut self) -> Option<usize> {
        if self.returning.is_empty() || !self.has_free_seat() {
            return None;
        }
        let lane = self.returning.pop_front()?;
        self.aside.remove(&lane);
        Some(lane)
    }

    /// Seats everyone, for a run that is stopping and so starts no attempt.
    pub(super) fn recall(&mut self) {
        self.aside.clear();
        self.returning.clear();
    }
}
