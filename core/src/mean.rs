//! A moving average.

/// Zero before the first sample.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mean(pub(crate) f64);

impl Mean {
    pub(crate) fn add(&mut self, sample: f64) {
        self.0 = if self.0 == 0.0 { sample } else { self.0 + (sample - self.0) / 16.0 };
    }
}
