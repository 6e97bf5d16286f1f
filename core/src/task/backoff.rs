use core::time::Duration;

/// How long to wait before each retry after an error or a timeout.
///
/// The default waits 0.5 s, doubling up to 8 s. Jitter then takes a random part off each wait,
/// up to half, so that tasks that failed together come back apart.
///
/// ```
/// use core::time::Duration;
/// use fanlane::Backoff;
///
/// let secs = Duration::from_secs;
/// let backoff = Backoff::exponential(secs(1), secs(60)).factor(3.0);
/// assert_eq!([1, 2, 3, 100].map(|retry| backoff.longest_wait(retry)), [1, 3, 9, 60].map(secs));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    schedule: Schedule,
    jitter: f64,
}

#[derive(Clone, Copy, Debug)]
enum Schedule {
    Exponential { first: Duration, most: Duration, factor: f64 },
    Custom(fn(u32) -> Duration),
}

impl Backoff {
    /// Retries at once.
    pub const NONE: Self = Self::exponential(Duration::ZERO, Duration::ZERO);

    /// Waits `first`, doubling each time up to `most`.
    pub const fn exponential(first: Duration, most: Duration) -> Self {
        Self { schedule: Schedule::Exponential { first, most, factor: 2.0 }, jitter: 0.5 }
    }

    /// Waits `wait(retry)`, where the first retry is 1.
    pub const fn from_fn(wait: fn(u32) -> Duration) -> Self {
        Self { schedule: Schedule::Custom(wait), jitter: 0.5 }
    }

    /// Multiplies an exponential wait by `factor` each time, instead of 2.
    ///
    /// # Panics
    /// If `factor` is below 1 or not a number.
    #[must_use]
    #[track_caller]
    pub const fn factor(mut self, factor: f64) -> Self {
        assert!(factor >= 1.0, "a backoff's factor must be at least 1");
        if let Schedule::Exponential { factor: old, .. } = &mut self.schedule {
            *old = factor;
        }
        self
    }

    /// The largest share of a wait that jitter takes off: 0 for exact waits.
    ///
    /// # Panics
    /// If `share` is not between 0 and 1.
    #[must_use]
    #[track_caller]
    pub const fn jitter(mut self, share: f64) -> Self {
        assert!(share >= 0.0 && share <= 1.0, "a backoff's jitter must be between 0 and 1");
        self.jitter = share;
        self
    }

    /// The wait before retry number `retry`, counted from 1, without jitter.
    pub fn longest_wait(&self, retry: u32) -> Duration {
        match self.schedule {
            Schedule::Custom(wait) => wait(retry),
            Schedule::Exponential { first, .. } if first.is_zero() => first,
            Schedule::Exponential { first, most, factor } => {
                let wait = first.as_secs_f64() * power(factor, retry.saturating_sub(1));
                Duration::try_from_secs_f64(wait).map_or(most, |wait| wait.min(most))
            }
        }
    }

    /// `random` is in `0.0..1.0`.
    pub(crate) fn wait(&self, retry: u32, random: f64) -> Duration {
        let longest = self.longest_wait(retry);
        let cut = Duration::try_from_secs_f64(longest.as_secs_f64() * self.jitter * random);
        longest.saturating_sub(cut.unwrap_or_default())
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::exponential(Duration::from_millis(500), Duration::from_secs(8))
    }
}

/// `f64::powi`, which `core` lacks.
fn power(base: f64, exponent: u32) -> f64 {
    (0..u32::BITS).rev().fold(1.0, |result, bit| {
        result * result * if exponent >> bit & 1 == 1 { base } else { 1.0 }
    })
}
