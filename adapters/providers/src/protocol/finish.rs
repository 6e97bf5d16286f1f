//! What a finish reason means. All protocols share one table, since gateways pass on the words of
//! the vendor behind them.

use fanlane_llm::{Completion, StopReason};

use super::{Context, Fault};

const REASONS: [(StopReason, &[&str]); 4] = [
    (
        StopReason::Finished,
        &["stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed"],
    ),
    (StopReason::ToolCalls, &["tool_calls", "tool_call", "tool_use", "function_call"]),
    (
        StopReason::CutOff,
        &[
            "length",
            "max_tokens",
            "max_output_tokens",
            "model_length",
            "model_context_window_exceeded",
        ],
    ),
    (
        StopReason::Declined,
        &[
            "content_filter",
            "content_filtered",
            "refusal",
            "safety",
            "sensitive",
            "recitation",
            "blocklist",
            "prohibited_content",
            "spii",
            "guardrail_intervened",
        ],
    ),
];

/// Reasons with which the server, and not the model, has failed.
const FAILURES: [&str; 4] = ["error", "failed", "network_error", "insufficient_system_resource"];

/// The longest reason that a failure quotes.
const MAX_CHARS: usize = 80;

pub(super) fn meaning(reason: &str) -> Option<StopReason> {
    let find = |word: &str| {
        let has =
            |words: &[&str]| words.iter().any(|known| known.eq_ignore_ascii_case(word.trim()));
        REASONS.iter().find(|(_, words)| has(words)).map(|(stop, _)| *stop)
    };
    // Details may follow, as in `content_filter: RECITATION`. They cannot vouch for a reply.
    find(reason).or_else(|| find(reason.split_once(':')?.0).filter(|stop| is_bad(*stop)))
}

pub(super) fn is_bad(stop: StopReason) -> bool {
    !matches!(stop, StopReason::Finished | StopReason::ToolCalls)
}

/// Sets why a reply ends, once it has its tool calls. An empty `reason` is none.
pub(super) fn set(
    reply: &mut Completion,
    reason: &str,
    context: &Context<'_>,
) -> Result<(), Fault> {
    let reason = reason.trim();
    let is_reason = |word: &str| word.eq_ignore_ascii_case(reason);
    let stop = if reason.is_empty() || context.accepted.iter().any(|word| is_reason(word)) {
        Some(StopReason::Finished)
    } else {
        meaning(reason)
    };
    reply.stop = match (stop, reply.tool_calls.is_empty()) {
        (Some(StopReason::Finished), false) => StopReason::ToolCalls,
        (None, _) if FAILURES.into_iter().any(is_reason) => {
            return Err(Fault::Reported(format!("the reply ends with `{reason}`").into()));
        }
        (None, _) | (Some(StopReason::ToolCalls), true) => {
            reply.finish_reason = Some(reason.chars().take(MAX_CHARS).collect());
            StopReason::Unfinished
        }
        (Some(stop), _) => stop,
    };
    Ok(())
}
