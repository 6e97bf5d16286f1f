//! The token counts of both OpenAI protocols, under all the names that other servers give them.

use fanlane::{Money, Usage};
use serde::Deserialize;
use serde_json::Value;

use crate::json::count;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Counts {
    #[serde(deserialize_with = "count")]
    prompt_tokens: Option<u64>,
    #[serde(deserialize_with = "count")]
    input_tokens: Option<u64>,
    #[serde(deserialize_with = "count")]
    completion_tokens: Option<u64>,
    #[serde(deserialize_with = "count")]
    output_tokens: Option<u64>,
    #[serde(deserialize_with = "count")]
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<Cached>,
    input_tokens_details: Option<Cached>,

    /// Together and Moonshot.
    #[serde(deserialize_with = "count")]
    cached_tokens: Option<u64>,
    /// Mistral.
    #[serde(deserialize_with = "count")]
    num_cached_tokens: Option<u64>,
    /// DeepSeek.
    #[serde(deserialize_with = "count")]
    prompt_cache_hit_tokens: Option<u64>,
    /// Gateways in front of Anthropic. Some count these in the input, and some on top of it.
    #[serde(deserialize_with = "count")]
    cache_read_input_tokens: Option<u64>,
    #[serde(deserialize_with = "count")]
    cache_creation_input_tokens: Option<u64>,

    /// A number at OpenRouter, and an object at Perplexity.
    cost: Value,
    /// With the caller's own key, OpenRouter's `cost` is only its fee.
    is_byok: Value,
    cost_details: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cached {
    #[serde(deserialize_with = "count")]
    cached_tokens: Option<u64>,
    #[serde(deserialize_with = "count")]
    cache_write_tokens: Option<u64>,
    #[serde(deserialize_with = "count")]
    cache_creation_input_tokens: Option<u64>,
}

impl Counts {
    pub(super) fn usage(&self) -> Option<Usage> {
        let details = self.prompt_tokens_details.as_ref().or(self.input_tokens_details.as_ref());
        let most = |counts: &[Option<u64>]| {
            counts.iter().fold(0, |most, count| count.unwrap_or(0).max(most))
        };
        let read = most(&[
            details.and_then(|details| details.cached_tokens),
            self.cached_tokens,
            self.num_cached_tokens,
            self.prompt_cache_hit_tokens,
            self.cache_read_input_tokens,
        ]);
        let written = most(&[
            details.and_then(|details| details.cache_write_tokens),
            details.and_then(|details| details.cache_creation_input_tokens),
            self.cache_creation_input_tokens,
        ]);

        let stated_output = self.completion_tokens.or(self.output_tokens);
        let mut input = self.prompt_tokens.or(self.input_tokens)?;
        let passed_on = most(&[self.cache_read_input_tokens])
            .saturating_add(most(&[self.cache_creation_input_tokens]));
        let all_apart = input.saturating_add(passed_on).saturating_add(stated_output.unwrap_or(0));
        if passed_on > input || self.total_tokens == Some(all_apart) {
            input = input.saturating_add(passed_on);
        }
        // Some servers count reasoning, or all output, only in the total.
        let rest = self.total_tokens.map(|total| total.saturating_sub(input));
        let mut usage = Usage::model_call(input, stated_output.max(rest)?);
        usage.cache_read_tokens = read.min(input);
        // OpenRouter may count the same tokens as read and as written.
        usage.cache_write_tokens = written.min(input - usage.cache_read_tokens);
        usage.cost = self.cost();
        // Gateways that do not count send zeros.
        (usage.total_tokens() > 0).then_some(usage)
    }

    fn cost(&self) -> Money {
        let own = self.cost.as_f64().or(self.cost["total_cost"].as_f64());
        let upstream = self.cost_details["upstream_inference_cost"].as_f64();
        let upstream = upstream.filter(|_| self.is_byok == true);
        Money::nanos(((own.unwrap_or(0.0) + upstream.unwrap_or(0.0)) * 1e9).round() as u64)
    }
}
