//! What tokens cost.

use fanlane::{Money, Usage};

/// A model's prices for a million tokens. None are built in: give them with
/// [`Complete::priced`](crate::Complete::priced).
///
/// ```
/// use fanlane::{Money, Usage};
/// use fanlane_llm::Prices;
///
/// let prices = Prices::per_million(Money::cents(300), Money::cents(1_500));
/// assert_eq!(prices.cost(&Usage::model_call(1_000, 200)), Money::micros(6_000));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prices {
    input: Money,
    output: Money,
    cache_read: Money,
    cache_write: Money,
}

impl Prices {
    /// The prices of input and output tokens.
    ///
    /// Until [`cached`](Self::cached) says otherwise, prompt caching is priced on the high side:
    /// reads as plain input, and writes at twice that.
    pub const fn per_million(input: Money, output: Money) -> Self {
        let cache_write = Money::nanos(input.as_nanos().saturating_mul(2));
        Self { input, output, cache_read: input, cache_write }
    }

    /// The prices of input tokens that are read from and written to the provider's prompt cache.
    ///
    /// A write that is kept for an hour is priced at twice the input, or at `write` if that is more.
    #[must_use]
    pub const fn cached(self, read: Money, write: Money) -> Self {
        Self { cache_read: read, cache_write: write, ..self }
    }

    /// What these tokens cost, rounded up.
    pub fn cost(&self, usage: &Usage) -> Money {
        self.cost_with_long_writes(usage, 0)
    }

    /// The same, where `long_writes` of the cache writes are kept for an hour.
    pub(crate) fn cost_with_long_writes(&self, usage: &Usage, long_writes: u64) -> Money {
        let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
        total(&[
            (usage.input_tokens.saturating_sub(cached), self.input),
            (usage.cache_read_tokens, self.cache_read),
            (usage.cache_write_tokens.saturating_sub(long_writes), self.cache_write),
            (long_writes, self.long_cache_write()),
            (usage.output_tokens, self.output),
        ])
    }

    /// The most that these tokens can cost, however the provider caches them.
    pub(crate) fn highest_cost(&self, usage: &Usage, may_cache_long: bool) -> Money {
        let write = if may_cache_long { self.long_cache_write() } else { self.cache_write };
        let input = self.input.max(self.cache_read).max(write);
        total(&[(usage.input_tokens, input), (usage.output_tokens, self.output)])
    }

    fn long_cache_write(&self) -> Money {
        self.cache_write.max(self.input + self.input)
    }
}

fn total(items: &[(u64, Money)]) -> Money {
    let millionfold = items
        .iter()
        .map(|&(tokens, price)| u128::from(tokens) * u128::from(price.as_nanos()))
        .fold(0, u128::saturating_add);
    Money::nanos(millionfold.div_ceil(1_000_000).try_into().unwrap_or(u64::MAX))
}
