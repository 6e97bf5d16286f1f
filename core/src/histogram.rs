//! Percentiles of durations in bounded memory.

use alloc::{boxed::Box, vec::Vec};

use crate::clock::Nanos;

/// Each doubling has `2^PRECISION` buckets, so a percentile is at most 1.6% too high.
const PRECISION: u32 = 6;
const BUCKETS: usize = 1 << PRECISION;

#[derive(Clone, Debug, Default)]
pub(crate) struct Histogram {
    /// Row 0 counts the values below `BUCKETS`, and each later row those of one doubling. There are
    /// at most 59, and only those in use take memory.
    rows: Vec<Option<Box<[u64; BUCKETS]>>>,
    count: u64,
    highest: Nanos,
}

impl Histogram {
    #[inline]
    pub(crate) fn record(&mut self, value: Nanos) {
        let row = (Nanos::BITS - (value >> PRECISION).leading_zeros()) as usize;
        self.row(row)[(value >> row.saturating_sub(1)) as usize % BUCKETS] += 1;
        self.count += 1;
        self.highest = self.highest.max(value);
    }

    #[inline]
    fn row(&mut self, row: usize) -> &mut [u64; BUCKETS] {
        if self.rows.len() <= row {
            self.rows.resize(row + 1, None);
        }
        self.rows[row].get_or_insert_with(|| Box::new([0; BUCKETS]))
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        for (row, counts) in other.rows.iter().enumerate() {
            if let Some(counts) = counts {
                self.row(row).iter_mut().zip(counts.iter()).for_each(|(own, more)| *own += more);
            }
        }
        self.count += other.count;
        self.highest = self.highest.max(other.highest);
    }

    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    /// The least value that `percent` of the values do not exceed, or 0 if there are none.
    pub(crate) fn percentile(&self, percent: f64) -> Nanos {
        let rank = self.count as f64 * percent / 100.0;
        let mut seen = 0;
        for (row, counts) in self.rows.iter().enumerate() {
            for (bucket, &count) in counts.iter().flat_map(|counts| counts.iter().enumerate()) {
                seen += count;
                if count > 0 && seen as f64 >= rank {
                    return highest_in(row, bucket).min(self.highest);
                }
            }
        }
        0
    }
}

fn highest_in(row: usize, bucket: usize) -> Nanos {
    let Some(dropped_bits) = row.checked_sub(1) else { return bucket as Nanos };
    ((BUCKETS + bucket) as Nanos) << dropped_bits | ((1 << dropped_bits) - 1)
}
