//! What a call may use, and what it did use.

use fanlane::work::Call;
use fanlane::{Money, Usage};

use super::dialogue::Dialogue;
use crate::{Completion, ErrorKind, ModelError, ModelInfo, Request};

/// Statuses with which a gateway gives up on a model that may still be working.
const GATEWAY_TIMEOUTS: [u16; 3] = [408, 504, 524];

/// An upper bound for the dialogue's next call.
pub(super) fn bound(dialogue: &Dialogue<'_>, model: &ModelInfo) -> Usage {
    bound_of(dialogue.input_bound(model), dialogue.output_cap(), dialogue.request(), model)
}

/// An upper bound for a call like `request`, of at most these input and output tokens.
pub(crate) fn bound_of(input: u64, output: u32, request: &Request, model: &ModelInfo) -> Usage {
    let usage = Usage::model_call(input, output.into());
    // Only an extra field can ask for the dearer cache that lasts an hour.
    let may_cache_long = !request.extra.is_empty();
    with_cost(usage, model.prices.map(|prices| prices.highest_cost(&usage, may_cache_long)))
}

/// Reports what a reply used, and who gave it.
pub(super) fn report_reply(reply: &Completion, model: &ModelInfo, call: &mut Call<'_>) {
    call.report(spent(reply.usage, reply.long_cache_write_tokens, model));
    if let Some(quota) = reply.quota {
        call.report_quota(quota);
    }
    let name = reply.model.as_deref().unwrap_or(&model.name);
    if !name.is_empty() {
        call.served_by(name);
    }
}

/// Reports what a failed call used. An error reply costs nothing, unless it says otherwise.
pub(super) fn report_error(error: &ModelError, model: &ModelInfo, call: &mut Call<'_>) {
    let status = error.status().unwrap_or_default();
    if error.usage().is_some() {
        call.report(spent(error.usage(), 0, model));
    } else if error.kind() == ErrorKind::Other || GATEWAY_TIMEOUTS.contains(&status) {
        call.report(spent(None, 0, model));
    } else if error.kind() == ErrorKind::Network {
        let mut unpriced = Usage::ZERO;
        unpriced.unpriced_calls = model.prices.is_none().into();
        call.report(unpriced);
        call.report_lost_connection();
    }
    if let Some(quota) = error.quota() {
        call.report_quota(quota);
    }
    if error.kind() == ErrorKind::Server || status >= 500 {
        call.report_server_error();
    }
}

/// What a call used, apart from the call itself, which is counted when it starts. `None` is a
/// call that may be billed for an amount that nobody reported.
fn spent(reported: Option<Usage>, long_cache_writes: u64, model: &ModelInfo) -> Usage {
    let Some(mut usage) = reported else {
        let mut unknown = Usage::ZERO;
        (unknown.unknown_calls, unknown.unpriced_calls) = (1, model.prices.is_none().into());
        return unknown;
    };
    usage.model_calls = usage.model_calls.saturating_sub(1);
    let own_cost = (usage.cost > Money::ZERO).then_some(usage.cost);
    let priced = model.prices.map(|prices| prices.cost_with_long_writes(&usage, long_cache_writes));
    with_cost(usage, own_cost.or(priced))
}

fn with_cost(mut usage: Usage, cost: Option<Money>) -> Usage {
    (usage.cost, usage.unpriced_calls) = (cost.unwrap_or_default(), cost.is_none().into());
    usage
}
