//! A window that narrows while most calls are slow, and widens while they are not.

use crate::clock::Nanos;

/// The fewest calls to judge by, so that a few slow ones change nothing.
const MIN_SAMPLES: usize = 16;

/// A full window lets one more call through after this many targets with no start, since the calls
/// in flight may be waiting for it.
const STALL_TARGETS: u64 = 10;

pub(crate) struct LatencyWindow {
    target: Nanos,
    permits: usize,
    window: usize,
    /// Calls that started before this say nothing about the present window.
    changed_at: Nanos,
    last_start: Nanos,
    samples: usize,
    slow: usize,
    peak: usize,
}

impl LatencyWindow {
    pub(crate) fn new(target: Nanos, permits: usize) -> Self {
        let (changed_at, last_start, samples, slow, peak) = Default::default();
        Self { target, permits, window: permits, changed_at, last_start, samples, slow, peak }
    }

    pub(crate) fn ready_at(&self, in_use: usize, weight: usize) -> Nanos {
        if in_use == 0 || in_use + weight <= self.window { 0 } else { self.stalls_at() }
    }

    pub(crate) fn start(&mut self, now: Nanos) {
        self.last_start = now;
    }

    /// `level` is the number of permits that were in use when the call started.
    pub(crate) fn record(&mut self, started: Nanos, ended: Nanos, level: usize) {
        if started < self.changed_at {
            return;
        }
        self.samples += 1;
        self.slow += usize::from(ended.saturating_sub(started) > self.target);
        self.peak = self.peak.max(level);
        // Quick calls come back first, so a fair sample takes more than one round.
        if self.samples < MIN_SAMPLES.max(2 * self.peak) {
            return;
        }
        let before = self.window;
        self.window = if 2 * self.slow > self.samples {
            (before.min(self.peak) * 3 / 4).max(1)
        } else {
            (before + before.div_ceil(8)).min(self.permits)
        };
        if self.window != before {
            self.changed_at = ended;
        }
        (self.samples, self.slow, self.peak) = (0, 0, 0);
    }

    pub(crate) fn is_idle(&self, now: Nanos) -> bool {
        self.window == self.permits || self.stalls_at() <= now
    }

    fn stalls_at(&self) -> Nanos {
        self.last_start.saturating_add(self.target.saturating_mul(STALL_TARGETS))
    }
}
