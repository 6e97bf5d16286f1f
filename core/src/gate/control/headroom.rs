//! What is left of one of the service's own limits, going by its latest reply.

use super::pace::{seconds, span};
use crate::clock::{Nanos, nanos};
use crate::gate::Allowance;

/// A copy of the service's bucket. It refills evenly if its size is known, and else all at once.
pub(crate) struct Headroom {
    /// The call whose reply this comes from.
    pub(crate) serial: Option<u64>,
    /// What was left at `read_at`, less all that has started since.
    left: f64,
    read_at: Nanos,
    refill_per_second: f64,
    /// When the reading has nothing more to say.
    pub(crate) expires: Nanos,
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
            expires: reply.ended.saturating_add(reset.min(reply.patience)),
        })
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
