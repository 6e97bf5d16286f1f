//! Tells a wrong address from an outage.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use fanlane_llm::ErrorKind;

/// As many as one task makes by default, so that a passing fault does not stop a run.
const MAX_FAILED_CONNECTIONS: usize = 3;

/// More, since something listens, and it may be the right server in trouble.
const MAX_ODD_RESPONSES: usize = 12;

/// Whether a client's address has ever answered as a model's server does.
#[derive(Debug, Default)]
pub(crate) struct Reach {
    is_confirmed: AtomicBool,
    failed_connections: AtomicUsize,
    odd_responses: AtomicUsize,
}

impl Reach {
    pub(crate) fn confirm(&self) {
        self.is_confirmed.store(true, Relaxed);
    }

    pub(crate) fn is_confirmed(&self) -> bool {
        self.is_confirmed.load(Relaxed)
    }

    /// Counts a call that missed, and says whether the address now counts as wrong.
    pub(crate) fn gives_up_after(&self, kind: ErrorKind) -> bool {
        let (misses, most) = match kind {
            ErrorKind::Connect => (&self.failed_connections, MAX_FAILED_CONNECTIONS),
            _ => (&self.odd_responses, MAX_ODD_RESPONSES),
        };
        !self.is_confirmed() && misses.fetch_add(1, Relaxed) >= most - 1
    }
}
