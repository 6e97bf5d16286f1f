//! Tells from a reply that Ollama has answered only a part of a request, which it does not say.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fanlane_llm::{Completion, Message, Part, Request};

/// Prose has about 4.5 bytes a token, and code fewer.
const USUAL_BYTES_PER_TOKEN: u64 = 5;

/// No real text averages this many.
const MAX_BYTES_PER_TOKEN: u64 = 12;

/// A prompt shorter than this fits any context that is in use.
const MIN_CONTEXT: u64 = 256;

/// Whether the reply's identifier has the form that Ollama gives it in one of the protocols.
pub(crate) fn wrote(reply: &Completion) -> bool {
    let id = reply.id.as_deref().unwrap_or_default();
    let is_short_number = |rest: &str| rest.len() <= 6 && rest.parse::<u32>().is_ok();
    let is_hex = |rest: &str| rest.len() == 24 && rest.bytes().all(|byte| byte.is_ascii_hexdigit());
    id.strip_prefix("chatcmpl-").or(id.strip_prefix("resp_")).is_some_and(is_short_number)
        || id.strip_prefix("msg_").is_some_and(is_hex)
}

/// The bytes of text that a model is sure to be shown, unless some are dropped.
pub(crate) fn prompt_bytes(request: &Request) -> u64 {
    let parts = request.messages.iter().flat_map(Message::parts).map(|part| match part {
        Part::Text(text) => text.len(),
        Part::ToolResult(result) => result.text.len(),
        _ => 0,
    });
    let texts = request.messages.iter().map(|message| &message.text).chain(&request.system);
    texts.map(String::len).chain(parts).sum::<usize>() as u64
}

/// The longest prompt that a server has read, which its context is at least as long as.
#[derive(Default)]
pub(crate) struct LongestPrompt(AtomicU64);

impl LongestPrompt {
    /// Whether a prompt of `bytes`, which the server counted as `tokens`, was cut to fit.
    ///
    /// Ollama first drops whole messages, which shows only in a count that is far too low. Then it
    /// drops the start of what is left, and counts exactly its context.
    pub(crate) fn was_cut(&self, bytes: u64, tokens: u64, is_ollama: bool) -> bool {
        let is_longest = self.0.fetch_max(tokens, Relaxed) <= tokens;
        let is_round = tokens.is_multiple_of(MIN_CONTEXT) || tokens.is_multiple_of(500);
        let has_too_few = bytes / USUAL_BYTES_PER_TOKEN > tokens;
        let is_usual_context = tokens >= 2_048 && tokens.is_power_of_two();
        let fills_context = is_longest
            && tokens >= MIN_CONTEXT
            && ((is_round && has_too_few) || (is_ollama && is_usual_context));
        fills_context || (is_ollama && bytes / MAX_BYTES_PER_TOKEN > tokens.max(MIN_CONTEXT))
    }
}
