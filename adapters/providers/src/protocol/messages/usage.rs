//! A message's token counts. Cached tokens come on top of `input_tokens` here.

use fanlane::Usage;
use serde::Deserialize;

use crate::json::{count, or_empty};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Counts {
    #[serde(deserialize_with = "count")]
    input_tokens: Option<u64>,
    #[serde(deserialize_with = "count")]
    output_tokens: Option<u64>,
    #[serde(deserialize_with = "count")]
    cache_read_input_tokens: Option<u64>,
    #[serde(deserialize_with = "count")]
    cache_creation_input_tokens: Option<u64>,
    cache_creation: Option<Writes>,
    /// Each round that the server ran. The counts above leave out some kinds, such as compaction.
    #[serde(deserialize_with = "or_empty")]
    iterations: Vec<Counts>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Writes {
    #[serde(deserialize_with = "count")]
    ephemeral_1h_input_tokens: Option<u64>,
}

impl Counts {
    /// Takes a stream's later counts, which are running totals, and may leave some out.
    pub(super) fn update(&mut self, later: Self) {
        for (own, later) in [
            (&mut self.input_tokens, later.input_tokens),
            (&mut self.output_tokens, later.output_tokens),
            (&mut self.cache_read_input_tokens, later.cache_read_input_tokens),
            (&mut self.cache_creation_input_tokens, later.cache_creation_input_tokens),
        ] {
            *own = later.filter(|&count| count > 0).or(*own).or(later);
        }
        self.cache_creation = later.cache_creation.or(self.cache_creation.take());
        if !later.iterations.is_empty() {
            self.iterations = later.iterations;
        }
    }

    pub(super) fn usage(&self) -> Option<Usage> {
        let mut rounds: Usage = self.iterations.iter().filter_map(Self::own_usage).sum();
        rounds.model_calls = 1;
        let usage = self.own_usage().into_iter().chain([rounds]).max_by_key(Usage::total_tokens);
        // Gateways that do not count send zeros.
        usage.filter(|usage| usage.total_tokens() > 0)
    }

    /// The tokens that were written to the cache for an hour.
    pub(super) fn long_writes(&self) -> u64 {
        let own = self.cache_creation.as_ref().and_then(|writes| writes.ephemeral_1h_input_tokens);
        let rounds = self.iterations.iter().map(Self::long_writes).fold(0, u64::saturating_add);
        rounds.max(own.unwrap_or(0))
    }

    fn own_usage(&self) -> Option<Usage> {
        let read = self.cache_read_input_tokens.unwrap_or(0);
        let written = self.cache_creation_input_tokens.unwrap_or(0);
        let input = self.input_tokens?.saturating_add(read).saturating_add(written);
        let mut usage = Usage::model_call(input, self.output_tokens?);
        (usage.cache_read_tokens, usage.cache_write_tokens) = (read, written);
        Some(usage)
    }
}
