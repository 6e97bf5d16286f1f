//! Every timeout and backoff of a run, behind the one sleep that it takes from its clock.

use alloc::collections::{BinaryHeap, VecDeque};
use alloc::vec::Vec;
use core::cmp::Reverse;

use crate::clock::{NEVER, Nanos};

/// At most one live timer for each lane, and none is ever cancelled.
///
/// A lane that is already due to be polled earlier sets nothing: its job is polled then, finds
/// that its time has not come, and asks again. So a timeout on a short attempt costs a comparison.
#[derive(Debug, Default)]
pub(super) struct Timers {
    /// An entry is live if it matches its lane's `armed`.
    heap: BinaryHeap<Reverse<(Nanos, usize)>>,
    lanes: Vec<LaneTimes>,
    wants_reading: Option<usize>,
}

#[derive(Clone, Debug)]
struct LaneTimes {
    armed: Nanos,
    /// The first time read after the lane asked to have one kept.
    reading: Nanos,
}

impl Timers {
    #[inline]
    pub(super) fn wake_at(&mut self, lane: usize, at: Nanos) {
        if at < self.lanes.get(lane).map_or(NEVER, |times| times.armed) {
            self.arm(lane, at);
        }
    }

    fn arm(&mut self, lane: usize, at: Nanos) {
        if self.lanes.len() <= lane {
            self.make_room(lane);
        }
        self.lanes[lane].armed = at;
        self.heap.push(Reverse((at, lane)));
        if self.heap.len() > 2 * self.lanes.len() {
            let live = self.lanes.iter().zip(0..).filter(|(times, _)| times.armed != NEVER);
            self.heap.clear();
            self.heap.extend(live.map(|(times, lane)| Reverse((times.armed, lane))));
        }
    }

    /// Has the run's next reading of the clock kept for `lane`, which saves a reading of its
    /// own. One lane can wait for that at a time.
    #[inline(always)]
    pub(super) fn keep_next_reading(&mut self, lane: usize) -> bool {
        if self.lanes.len() <= lane {
            self.make_room(lane);
        }
        *self.wants_reading.get_or_insert(lane) == lane
    }

    #[cold]
    fn make_room(&mut self, lane: usize) {
        self.lanes.resize(lane + 16, LaneTimes { armed: NEVER, reading: 0 });
    }

    #[inline]
    pub(super) fn awaits_reading(&self) -> bool {
        self.wants_reading.is_some()
    }

    #[inline]
    pub(super) fn note_reading(&mut self, now: Nanos) {
        if let Some(lane) = self.wants_reading.take() {
            self.lanes[lane].reading = now;
        }
    }

    pub(super) fn reading_for(&self, lane: usize) -> Nanos {
        self.lanes[lane].reading
    }

    #[inline]
    pub(super) fn earliest(&self) -> Nanos {
        self.heap.peek().map_or(NEVER, |&Reverse((at, _))| at)
    }

    /// Moves the lanes whose time has come to `due`.
    pub(super) fn expire(&mut self, now: Nanos, due: &mut VecDeque<usize>) {
        while let Some(&Reverse((at, lane))) =
            self.heap.peek().filter(|&&Reverse((at, _))| at <= now)
        {
            self.heap.pop();
            if self.lanes[lane].armed == at {
                self.lanes[lane].armed = NEVER;
                due.push_back(lane);
            }
        }
    }
}
