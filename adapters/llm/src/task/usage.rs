//! What a call may use, and what it did use.

use alloc::string::{String, ToString};

use fanlane::{Money, Usage};

use crate::{Prices, Request};

/// Tokens that a chat template adds to a request, with room for a short default system prompt.
const REQUEST_OVERHEAD: usize = 128;

/// Tokens that mark one message's role, start and end.
const MESSAGE_OVERHEAD: usize = 8;

/// Tokens of the instructions that a provider adds for a schema or for tools.
const INSTRUCTION_OVERHEAD: usize = 640;

/// Rewriting a schema adds keywords, and a provider may print it with spaces.
const JSON_GROWTH: usize = 2;

/// An upper bound for one call. No tokenizer makes more than a token of a byte, and the reply
/// cannot pass its cap.
pub(super) fn estimate(request: &Request, prices: Option<&Prices>) -> Usage {
    let texts = request.system.iter().chain(request.messages.iter().map(|message| &message.text));
    let text_tokens: usize = texts.map(|text: &String| text.len() + MESSAGE_OVERHEAD).sum();
    let json = request.schema.iter().map(|schema| schema.as_value()).chain(request.extra.values());
    let json_tokens: usize = json.map(|value| value.to_string().len() * JSON_GROWTH).sum();
    let is_instructed = request.schema.is_some() || request.extra.contains_key("tools");
    let overhead = REQUEST_OVERHEAD + if is_instructed { INSTRUCTION_OVERHEAD } else { 0 };

    let input = (text_tokens + json_tokens + overhead) as u64;
    let usage = Usage::model_call(input, request.output_cap().into());
    with_cost(usage, prices.map(|prices| prices.highest_cost(&usage)))
}

/// What a call used, apart from the call itself, which is counted when it starts. `None` is a
/// call that may be billed for an amount that nobody reported.
pub(super) fn spent(reported: Option<Usage>, prices: Option<&Prices>) -> Usage {
    let Some(mut usage) = reported else {
        let mut unknown = Usage::ZERO;
        (unknown.unknown_calls, unknown.unpriced_calls) = (1, prices.is_none().into());
        return unknown;
    };
    usage.model_calls = usage.model_calls.saturating_sub(1);
    let own_cost = (usage.cost > Money::ZERO).then_some(usage.cost);
    with_cost(usage, own_cost.or(prices.map(|prices| prices.cost(&usage))))
}

fn with_cost(mut usage: Usage, cost: Option<Money>) -> Usage {
    (usage.cost, usage.unpriced_calls) = (cost.unwrap_or_default(), cost.is_none().into());
    usage
}
