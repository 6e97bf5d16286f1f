//! How a simulated provider behaves.

use alloc::vec::Vec;
use core::ops::Range;
use core::time::Duration;

use fastrand::Rng;

use super::SimError;
use super::limits::{Limit, Refill};
use crate::Usage;

/// The latency, limits and faults of a [`SimProvider`](super::SimProvider).
///
/// By default every call succeeds after a second, and uses 100 input and 20 output tokens.
#[derive(Clone, Debug)]
#[must_use = "a profile's settings return a new profile"]
pub struct SimProfile {
    median: Duration,
    sigma: f64,
    slow_tail: (f64, Duration),
    pub(super) round_trip: Duration,
    pub(super) requests: Option<Limit>,
    pub(super) tokens: Option<Limit>,
    pub(super) retry_after: Option<Duration>,
    pub(super) tells_true_wait: bool,
    pub(super) reports_quota: bool,
    pub(super) refusals: f64,
    pub(super) refuse_above: usize,
    pub(super) queue_above: Option<usize>,
    pub(super) slow_above: usize,
    pub(super) server_errors: f64,
    pub(super) stalls: f64,
    pub(super) outages: Vec<(Range<Duration>, SimError)>,
    pub(super) usage: Usage,
}

impl Default for SimProfile {
    fn default() -> Self {
        Self {
            median: Duration::from_secs(1),
            sigma: 0.0,
            slow_tail: (0.0, Duration::ZERO),
            round_trip: Duration::from_millis(20),
            requests: None,
            tokens: None,
            retry_after: None,
            tells_true_wait: false,
            reports_quota: false,
            refusals: 0.0,
            refuse_above: usize::MAX,
            queue_above: None,
            slow_above: usize::MAX,
            server_errors: 0.0,
            stalls: 0.0,
            outages: Vec::new(),
            usage: Usage::model_call(100, 20),
        }
    }
}

impl SimProfile {
    /// The default profile.
    pub fn new() -> Self {
        Self::default()
    }

    /// Log-normal latency. With `sigma` 0 it is constant; with 0.5, p95 is 2.3 times the median.
    ///
    /// # Panics
    /// If `sigma` is negative or not finite.
    #[track_caller]
    pub fn latency(self, median: Duration, sigma: f64) -> Self {
        assert!(sigma.is_finite() && sigma >= 0.0, "sigma must be at least 0, not {sigma}");
        Self { median, sigma, ..self }
    }

    /// Makes this share of the calls take `extra` longer.
    ///
    /// # Panics
    /// If `share` is not between 0 and 1.
    #[track_caller]
    pub fn slow_tail(self, share: f64, extra: Duration) -> Self {
        Self { slow_tail: (checked_share(share), extra), ..self }
    }

    /// How long a refusal or a server error takes to come back; the default is 20 ms.
    pub fn round_trip(self, round_trip: Duration) -> Self {
        Self { round_trip, ..self }
    }

    /// Refuses calls beyond a token bucket, which holds `burst` calls and starts full.
    ///
    /// # Panics
    /// If `per_second` is negative or not finite.
    #[track_caller]
    pub fn rate(self, per_second: f64, burst: u32) -> Self {
        let limit = Limit { size: burst.into(), refill: checked_rate(per_second), cost: |_| 1 };
        Self { requests: Some(limit), ..self }
    }

    /// Refuses calls beyond `calls` in each fixed `period`, in place of a [`rate`](Self::rate).
    /// The first period begins when the provider is made.
    ///
    /// # Panics
    /// If `period` is zero.
    #[track_caller]
    pub fn window(self, calls: u32, period: Duration) -> Self {
        assert!(!period.is_zero(), "a window must be longer than zero");
        let limit = Limit { size: calls.into(), refill: Refill::Every(period), cost: |_| 1 };
        Self { requests: Some(limit), ..self }
    }

    /// Refuses a call whose tokens are not in a bucket that holds a minute's worth and starts
    /// full. `count` says which tokens count, such as [`Usage::total_tokens`].
    pub fn tokens_per_minute(self, tokens: u64, count: fn(&Usage) -> u64) -> Self {
        let (size, refill) = (tokens as f64, Refill::PerSecond(tokens as f64 / 60.0));
        Self { tokens: Some(Limit { size, refill, cost: count }), ..self }
    }

    /// Refuses this share of the calls, whatever the load.
    ///
    /// # Panics
    /// If `share` is not between 0 and 1.
    #[track_caller]
    pub fn refusals(self, share: f64) -> Self {
        Self { refusals: checked_share(share), ..self }
    }

    /// The wait that refusals ask for. By default they name none.
    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    /// Makes a refusal by a rate, a window or a limit on tokens ask for the time until the call
    /// would fit, in place of [`retry_after`](Self::retry_after).
    pub fn true_retry_after(self) -> Self {
        Self { tells_true_wait: true, ..self }
    }

    /// Makes [tasks](super::SimProvider::task) report what is left of the limits on calls and
    /// tokens, as a provider's headers do.
    pub fn report_quota(self) -> Self {
        Self { reports_quota: true, ..self }
    }

    /// Refuses a call that arrives while `calls` others are being served.
    pub fn refuse_above(self, calls: usize) -> Self {
        Self { refuse_above: calls, ..self }
    }

    /// Serves `calls` at a time, and queues the rest in order. A dropped call keeps its turn.
    ///
    /// # Panics
    /// If `calls` is 0.
    #[track_caller]
    pub fn queue_above(self, calls: usize) -> Self {
        assert!(calls > 0, "a provider's capacity must be at least 1");
        Self { queue_above: Some(calls), ..self }
    }

    /// Slows down under load: a call that arrives as one of three times `calls` takes three
    /// times as long.
    ///
    /// # Panics
    /// If `calls` is 0.
    #[track_caller]
    pub fn slow_above(self, calls: usize) -> Self {
        assert!(calls > 0, "a provider's capacity must be at least 1");
        Self { slow_above: calls, ..self }
    }

    /// Answers this share of the admitted calls with [`SimError::Server`].
    ///
    /// # Panics
    /// If `share` is not between 0 and 1.
    #[track_caller]
    pub fn server_errors(self, share: f64) -> Self {
        Self { server_errors: checked_share(share), ..self }
    }

    /// Never answers this share of the admitted calls, so only a timeout or a drop ends them.
    ///
    /// # Panics
    /// If `share` is not between 0 and 1.
    #[track_caller]
    pub fn stalls(self, share: f64) -> Self {
        Self { stalls: checked_share(share), ..self }
    }

    /// Gives `error` to every call that arrives in `span`, counted from when the provider was
    /// made. Each use adds an outage.
    pub fn outage(mut self, span: Range<Duration>, error: SimError) -> Self {
        self.outages.push((span, error));
        self
    }

    /// What an answered call uses.
    pub fn usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    pub(super) fn draw_latency(&self, random: &mut Rng) -> Duration {
        let extra = if random.f64() < self.slow_tail.0 { self.slow_tail.1 } else { Duration::ZERO };
        // `core` has no `exp` or `ln`. Twelve uniform numbers add up to a near-normal one, and
        // e^x is close to (1 + x/n)^n for a large n.
        let normal = (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
        let root = 1.0 + self.sigma * normal / f64::from(1 << 20);
        scaled(self.median, (0..20).fold(root, |x, _| x * x)).saturating_add(extra)
    }
}

pub(super) fn scaled(time: Duration, factor: f64) -> Duration {
    Duration::try_from_secs_f64(time.as_secs_f64() * factor).unwrap_or(Duration::MAX)
}

#[track_caller]
fn checked_rate(per_second: f64) -> Refill {
    assert!(
        per_second.is_finite() && per_second >= 0.0,
        "a rate must be at least 0, not {per_second}"
    );
    Refill::PerSecond(per_second)
}

#[track_caller]
fn checked_share(share: f64) -> f64 {
    assert!((0.0..=1.0).contains(&share), "a share must be between 0 and 1, not {share}");
    share
}
