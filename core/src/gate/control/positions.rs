//! Numbers a service's calls in the order in which they started, with no gaps.

use alloc::collections::VecDeque;

use super::visit::Stamp;

/// How many calls that never started are remembered one by one.
const RECENT: usize = 256;

pub(super) struct Positions {
    /// The serial of the latest call when counting began, and the permits that were in use then.
    first_serial: u64,
    first_level: usize,
    /// Calls that had a serial, but were held up by another gate.
    skipped: u64,
    recently_skipped: VecDeque<u64>,
}

impl Positions {
    pub(super) fn new(serial: u64, level: usize) -> Self {
        Self {
            first_serial: serial,
            first_level: level,
            skipped: 0,
            recently_skipped: VecDeque::new(),
        }
    }

    pub(super) fn of_serial(&self, serial: u64) -> i64 {
        let recent = &self.recently_skipped;
        let later = recent.len() - recent.partition_point(|&skipped| skipped < serial);
        serial as i64 - self.skipped as i64 + later as i64
    }

    /// A call from the fast path has no serial. Where many start together, their levels order them.
    pub(super) fn of(&self, stamp: Stamp, weight: usize) -> i64 {
        match stamp.serial {
            Some(serial) => self.of_serial(serial),
            None => {
                let later = self.first_level.saturating_sub(stamp.level) / weight.max(1);
                self.first_serial as i64 - later as i64
            }
        }
    }

    pub(super) fn skip(&mut self, serial: u64) {
        let recent = &mut self.recently_skipped;
        recent.insert(recent.partition_point(|&skipped| skipped < serial), serial);
        if recent.len() > RECENT {
            recent.pop_front();
        }
        self.skipped += 1;
    }
}

#[cfg(test)]
mod tests;
