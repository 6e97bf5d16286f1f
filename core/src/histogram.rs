//! Percentiles of durations in bounded memory.

use alloc::collections::BTreeMap;

use crate::clock::Nanos;

/// Each doubling has `2^PRECISION` buckets, so a percentile is at most 1.6% too high.
const PRECISION: u32 = 6;

/// At most 3,776 buckets, and in practice a few hundred.
#[derive(Clone, Debug, Default)]
pub(crate) struct Histogram {
    /// Counts by the bucket's highest value.
    buckets: BTreeMap<Nanos, u64>,
    count: u64,
    highest: Nanos,
}

impl Histogram {
    pub(crate) fn record(&mut self, value: Nanos) {
        let dropped_bits = value.checked_ilog2().unwrap_or(0).saturating_sub(PRECISION);
        *self.buckets.entry(value | ((1 << dropped_bits) - 1)).or_default() += 1;
        self.count += 1;
        self.highest = self.highest.max(value);
    }

    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    /// The least value that `percent` of the values do not exceed, or 0 if there are none.
    pub(crate) fn percentile(&self, percent: f64) -> Nanos {
        let rank = self.count as f64 * percent / 100.0;
        let mut seen = 0;
        let bucket = self.buckets.iter().find(|&(_, &count)| {
            seen += count;
            seen as f64 >= rank
        });
        bucket.map_or(0, |(&value, _)| value.min(self.highest))
    }
}
