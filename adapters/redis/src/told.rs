//! How much of a process's spending a server has counted, if it has no note of that process.
//!
//! The note is missing for one of two reasons. It has expired, and then the server has counted all
//! that it acknowledged. Or the server is a replica that never saw this process, and has counted
//! none of it. Only the time since the last call tells which.

use std::time::{Duration, SystemTime};

/// An hour less than the note's lifetime in `budget.lua`, to allow for the clocks.
const MAY_HAVE_EXPIRED: Duration = Duration::from_secs(23 * 3_600);

/// Times are the wall clock's, which goes on while a machine sleeps, as the server's does.
#[derive(Default)]
pub(crate) struct Told {
    /// The spending that was acknowledged before the note last may have expired.
    baseline: u64,
    /// The spending and the time of the last call, and of the last that is known to have arrived.
    sent: Option<(u64, SystemTime)>,
    acknowledged: Option<(u64, SystemTime)>,
}

impl Told {
    /// Notes a call that states `spent`, and gives the part that a server with no note has counted.
    pub(crate) fn send(&mut self, spent: u64, now: SystemTime) -> u64 {
        if let Some((acknowledged, at)) = self.acknowledged
            && now.duration_since(at).is_ok_and(|idle| idle >= MAY_HAVE_EXPIRED)
        {
            self.baseline = acknowledged;
        }
        self.sent = Some((spent, now));
        self.baseline
    }

    pub(crate) fn acknowledge(&mut self) {
        self.acknowledged = self.sent;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_came_before_a_day_of_silence_is_taken_as_counted() {
        let mut told = Told::default();
        let baselines =
            [(100, 0), (200, 20), (300, 40), (310, 65), (320, 66)].map(|(spent, hour)| {
                let baseline =
                    told.send(spent, SystemTime::UNIX_EPOCH + Duration::from_secs(hour * 3_600));
                told.acknowledge();
                baseline
            });
        assert_eq!(baselines, [0, 0, 0, 300, 300]);
    }
}
