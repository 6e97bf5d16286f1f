//! `Rate`: how many requests and tokens may start in a period.

use core::time::Duration;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

/// A limit on requests, on tokens, or on both, for [`Resource::rate`](crate::Resource::rate).
///
/// No rolling period holds more than the limit, and starts are spread evenly over it unless
/// [`burst`](Self::burst) says otherwise. A call is charged its task's estimate of tokens when it
/// starts, and the difference when its real usage is known.
///
/// ```
/// use core::time::Duration;
/// use fanlane::{Clock, Rate, Resource, task, testing::VirtualClock};
///
/// let rate = Rate::requests_per_minute(60).and(Rate::tokens_per_minute(100_000));
/// let clock = VirtualClock::new();
/// let runner = clock.runner().using(Resource::new("model", 8).rate(rate));
/// clock.block_on(runner.parallel((0..11).map(|_| task("ping", |_| async { Ok::<_, ()>(()) }))));
/// assert_eq!(clock.now(), Duration::from_secs(10));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a rate does nothing until a resource has it"]
pub struct Rate {
    requests: Option<(u64, Duration)>,
    tokens: Option<(u64, Duration)>,
    burst: Duration,
}

impl Rate {
    /// No limit, to lift one with [`Resource::set_rate`](crate::Resource::set_rate).
    pub const UNLIMITED: Self = Self { requests: None, tokens: None, burst: Duration::ZERO };

    /// At most `count` requests in any `period`.
    ///
    /// # Panics
    /// If either is zero, as in every other constructor.
    #[track_caller]
    pub const fn requests(count: u64, period: Duration) -> Self {
        Self { requests: Some(checked(count, period)), ..Self::UNLIMITED }
    }

    /// At most `count` requests in any second.
    #[track_caller]
    pub const fn requests_per_second(count: u64) -> Self {
        Self::requests(count, SECOND)
    }

    /// At most `count` requests in any minute.
    #[track_caller]
    pub const fn requests_per_minute(count: u64) -> Self {
        Self::requests(count, MINUTE)
    }

    /// At most `count` tokens, input and output together, in any `period`.
    #[track_caller]
    pub const fn tokens(count: u64, period: Duration) -> Self {
        Self { tokens: Some(checked(count, period)), ..Self::UNLIMITED }
    }

    /// At most `count` tokens in any minute.
    #[track_caller]
    pub const fn tokens_per_minute(count: u64) -> Self {
        Self::tokens(count, MINUTE)
    }

    /// Both limits together, with the longer burst.
    ///
    /// # Panics
    /// If both limit requests, or both limit tokens. For two periods, use two resources.
    #[track_caller]
    pub fn and(self, other: Self) -> Self {
        assert!(
            self.requests.and(other.requests).or(self.tokens.and(other.tokens)).is_none(),
            "a rate has one limit on requests and one on tokens; use a second resource for another"
        );
        Self {
            requests: self.requests.or(other.requests),
            tokens: self.tokens.or(other.tokens),
            burst: self.burst.max(other.burst),
        }
    }

    /// Lets up to `span`'s worth of unused allowance start at once. The rolling limit still holds.
    pub const fn burst(self, span: Duration) -> Self {
        Self { burst: span, ..self }
    }

    /// The limit on requests, and its period.
    pub const fn request_limit(&self) -> Option<(u64, Duration)> {
        self.requests
    }

    /// The limit on tokens, and its period.
    pub const fn token_limit(&self) -> Option<(u64, Duration)> {
        self.tokens
    }

    /// What [`burst`](Self::burst) set; zero by default.
    pub const fn burst_span(&self) -> Duration {
        self.burst
    }
}

#[track_caller]
const fn checked(count: u64, period: Duration) -> (u64, Duration) {
    assert!(count > 0, "a rate must be at least 1");
    assert!(!period.is_zero(), "a rate's period must be longer than zero");
    (count, period)
}
