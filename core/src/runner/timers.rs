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
    /// An entry is live if it matches `armed`.
    heap: BinaryHeap<Reverse<(Nanos, usize)>>,
    armed: Vec<Nanos>,
    /// For each lane, the first time read after it asked for a stamp.
    stamps: Vec<Nanos>,
    unstamped: Option<usize>,
}

impl Timers {
    #[inline]
    pub(super) fn wake_at(&mut self, lane: usize, at: Nanos) {
        if at < self.armed.get(lane).copied().unwrap_or(NEVER) {
            self.arm(lane, at);
        }
    }

    fn arm(&mut self, lane: usize, at: Nanos) {
        if self.armed.len() <= lane {
            self.armed.resize(lane + 16, NEVER);
        }
        self.armed[lane] = at;
        self.heap.push(Reverse((at, lane)));
        if self.heap.len() > 2 * self.armed.len() {
            let live = self.armed.iter().zip(0..).filter(|&(&at, _)| at != NEVER);
            self.heap.clear();
            self.heap.extend(live.map(|(&at, lane)| Reverse((at, lane))));
        }
    }

    /// Has the run's next reading of the clock kept for `lane`, which saves a reading of its
    /// own. One lane can wait for that at a time.
    #[inline]
    pub(super) fn await_stamp(&mut self, lane: usize) -> bool {
        if self.stamps.len() <= lane {
            self.stamps.resize(lane + 16, 0);
        }
        *self.unstamped.get_or_insert(lane) == lane
    }

    #[inline]
    pub(super) fn awaits_stamp(&self) -> bool {
        self.unstamped.is_some()
    }

    #[inline]
    pub(super) fn stamp(&mut self, now: Nanos) {
        if let Some(lane) = self.unstamped.take() {
            self.stamps[lane] = now;
        }
    }

    pub(super) fn stamp_of(&self, lane: usize) -> Nanos {
        self.stamps[lane]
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
            if self.armed[lane] == at {
                self.armed[lane] = NEVER;
                due.push_back(lane);
            }
        }
    }
}
