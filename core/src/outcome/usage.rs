use core::fmt;
use core::iter::Sum;
use core::ops::{Add, AddAssign};

/// An exact amount in one currency of your choice, counted in billionths of its unit.
///
/// ```
/// use fanlane::Money;
/// assert_eq!(Money::cents(250) + Money::micros(1), Money::nanos(2_500_001_000));
/// assert_eq!(Money::cents(250).to_string(), "2.50");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
pub struct Money(u64);

impl Money {
    /// Nothing.
    pub const ZERO: Self = Self(0);

    /// Hundredths of the unit.
    pub const fn cents(cents: u64) -> Self {
        Self(cents.saturating_mul(10_000_000))
    }

    /// Millionths of the unit.
    pub const fn micros(micros: u64) -> Self {
        Self(micros.saturating_mul(1_000))
    }

    /// Billionths of the unit.
    pub const fn nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// The amount in billionths of the unit, which is also how it serializes.
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// The cost of each of `count` things, if there are any.
    pub(crate) fn per(self, count: u64) -> Option<Self> {
        self.0.checked_div(count).map(Self)
    }
}

impl Add for Money {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut fraction, mut digits) = (self.0 % 1_000_000_000, 9);
        while digits > 2 && fraction % 10 == 0 {
            (fraction, digits) = (fraction / 10, digits - 1);
        }
        f.pad(&alloc::format!("{}.{fraction:0digits$}", self.0 / 1_000_000_000))
    }
}

/// What work used, or is expected to use. Sums saturate.
///
/// ```
/// use fanlane::{Money, Usage};
/// let both = Usage::model_call(900, 100).with_cost(Money::cents(1)) + Usage::tool_call();
/// assert_eq!((both.total_tokens(), both.calls()), (1_000, 2));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(default))]
#[non_exhaustive]
pub struct Usage {
    /// Requests to a model, refused ones included.
    pub model_calls: u64,
    /// Requests to anything else.
    pub tool_calls: u64,
    /// All input tokens, cached or not.
    pub input_tokens: u64,
    /// All output tokens, reasoning included.
    pub output_tokens: u64,
    /// The part of `input_tokens` that was read from a provider's prompt cache.
    pub cache_read_tokens: u64,
    /// The part of `input_tokens` that was written to a provider's prompt cache.
    pub cache_write_tokens: u64,
    /// The cost of the calls that have a price.
    pub cost: Money,
    /// Calls to a model that has no price, which `cost` leaves out. A cost budget refuses a task
    /// whose estimate has any.
    pub unpriced_calls: u64,
    /// Calls whose tokens and cost are not known and not counted here, as when one was cut
    /// short. Budgets and rate limits charge them their estimate.
    pub unknown_calls: u64,
}

impl Usage {
    /// Nothing used.
    pub const ZERO: Self = Self {
        model_calls: 0,
        tool_calls: 0,
        input_tokens: 0,
        output_tokens: 0,
        cache_read_tokens: 0,
        cache_write_tokens: 0,
        cost: Money::ZERO,
        unpriced_calls: 0,
        unknown_calls: 0,
    };

    /// Tokens alone, counted as input: the usual estimate.
    pub const fn tokens(tokens: u64) -> Self {
        Self { input_tokens: tokens, ..Self::ZERO }
    }

    /// One request to a model.
    pub const fn model_call(input_tokens: u64, output_tokens: u64) -> Self {
        Self { model_calls: 1, input_tokens, output_tokens, ..Self::ZERO }
    }

    /// One request to anything else.
    pub const fn tool_call() -> Self {
        Self { tool_calls: 1, ..Self::ZERO }
    }

    /// The same with this cost.
    #[must_use]
    pub const fn with_cost(self, cost: Money) -> Self {
        Self { cost, unpriced_calls: 0, ..self }
    }

    /// Input and output tokens.
    pub const fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// Model and tool calls.
    pub const fn calls(&self) -> u64 {
        self.model_calls.saturating_add(self.tool_calls)
    }
}

impl Add for Usage {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self {
            model_calls: self.model_calls.saturating_add(other.model_calls),
            tool_calls: self.tool_calls.saturating_add(other.tool_calls),
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cache_read_tokens: self.cache_read_tokens.saturating_add(other.cache_read_tokens),
            cache_write_tokens: self.cache_write_tokens.saturating_add(other.cache_write_tokens),
            cost: self.cost + other.cost,
            unpriced_calls: self.unpriced_calls.saturating_add(other.unpriced_calls),
            unknown_calls: self.unknown_calls.saturating_add(other.unknown_calls),
        }
    }
}

impl AddAssign for Usage {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        usages.fold(Self::ZERO, Add::add)
    }
}
