//! What is left of one of the service's own limits, going by its latest reply.

use super::pace::{MILLISECOND, seconds, span};
use crate::clock::{Nanos, nanos};
use crate::gate::Allowance;

/// Two readings that are this close agree on when the limit is full again. Headers often give
/// whole seconds.
const SAME_RESET: Nanos = 1_500 * MILLISECOND;

/// A copy of one of the service's limits. It refills evenly if its size is known, unless readings
/// have shown a fixed window, and else all at once.
pub(crate) struct Headroom {
    /// The call whose reply this comes from.
    pub(crate) serial: Option<u64>,
    /// What was left at `read_at`, less all that has started since.
    left: f64,
    read_at: Nanos,
    refill_per_second: f64,
    /// The first of the readings in a row that agree on the reset.
    first: Reset,
    /// When the reading has nothing more to say.
    pub(crate) expires: Nanos,
}

#[derive(Clone, Copy)]
struct Reset {
    at: Nanos,
    remaining: u64,
}

/// The call that brought a reading.
#[derive(Clone, Copy)]
pub(crate) struct Reply {
    pub(crate) serial: Option<u64>,
    pub(crate) started: Nanos,
    pub(crate) ended: Nanos,
    /// No header may hold calls back for longer than this.
    pub(crate) patience: Nanos,
}

impl Headroom {
    /// `unseen` is the amount that has started after the replying call.
    pub(crate) fn read(allowance: &Allowance, reply: Reply, unseen: f64) -> Option<Self> {
        let (remaining, reset) = (allowance.remaining?, nanos(allowance.reset?));
        let used = allowance.limit.map_or(0, |limit| limit.saturating_sub(remaining));
        (reset > 0).then(|| Self {
            serial: reply.serial,
            left: remaining as f64 - unseen,
            read_at: reply.started,
            refill_per_second: used as f64 / seconds(reset),
            first: Reset { at: reply.started.saturating_add(reset), remaining },
            expires: reply.ended.saturating_add(reset.min(reply.patience)),
        })
    }

    /// Compares this reading with the one before. Whatever is taken from a bucket puts off the time
    /// at which it is full, so a reset that stays where it was is the end of a fixed window.
    pub(crate) fn follow(&mut self, earlier: &Self) {
        if self.first.at.abs_diff(earlier.first.at) > SAME_RESET {
            return;
        }
        let taken = earlier.first.remaining.saturating_sub(self.first.remaining);
        let delay_in_a_bucket = span(taken as f64 / self.refill_per_second);
        if earlier.refill_per_second == 0.0 && taken > 0 || delay_in_a_bucket > 2 * SAME_RESET {
            self.refill_per_second = 0.0;
        }
        self.first = earlier.first;
    }

    pub(crate) fn ready_at(&self, amount: u64) -> Nanos {
        let lacking = amount as f64 - self.left;
        if lacking <= 0.0 {
            return 0;
        }
        self.read_at.saturating_add(span(lacking / self.refill_per_second)).min(self.expires)
    }

    pub(crate) fn charge(&mut self, amount: f64) {
        self.left -= amount;
    }
}
