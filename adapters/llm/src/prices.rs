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
    #[must_use]
    pub const fn cached(self, read: Money, write: Money) -> Self {
        Self { cache_read: read, cache_write: write, ..self }
    }

    /// What these tokens cost, rounded up.
    pub fn cost(&self, usage: &Usage) -> Money {
        let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
        total(&[
            (usage.input_tokens.saturating_sub(cached), self.input),
            (usage.cache_read_tokens, self.cache_read),
            (usage.cache_write_tokens, self.cache_write),
            (usage.output_tokens, self.output),
        ])
    }

    /// The most that these tokens can cost, however the provider caches them.
    pub(crate) fn highest_cost(&self, usage: &Usage) -> Money {
        let input = self.input.max(self.cache_read).max(self.cache_write);
        total(&[(usage.input_tokens, input), (usage.output_tokens, self.output)])
    }
}

fn total(items: &[(u64, Money)]) -> Money {
    let millionfold = items
        .iter()
        .map(|&(tokens, price)| u128::from(tokens) * u128::from(price.as_nanos()))
        .fold(0, u128::saturating_add);
    Money::nanos(millionfold.div_ceil(1_000_000).try_into().unwrap_or(u64::MAX))
}
