//! Tells from a reply's count of tokens that Ollama has read only a part of a prompt, where it was
//! not asked or could not say.
//!
//! It drops the oldest messages, which shows as a count that is too low. Then it drops the start of
//! what is left, and counts exactly its context.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fanlane_llm::{MediaSource, Part, Request, Role};

/// Prose has about 4.5 bytes a token, and code fewer.
const USUAL_BYTES_PER_TOKEN: usize = 5;

/// No real text averages this many.
const MAX_BYTES_PER_TOKEN: usize = 16;

/// A prompt shorter than this fits any context that is in use.
const MIN_CONTEXT: u64 = 256;

/// The size of the caller's text in a request. The model's own turns are left out, since chat
/// templates drop their reasoning.
#[derive(Clone, Copy, Default)]
pub(crate) struct PromptSize {
    pub(crate) bytes: usize,
    /// Each is at least one token. They are counted only where a message could be dropped.
    words: usize,
}

impl PromptSize {
    pub(crate) fn of(request: &Request, may_be_ollama: bool) -> Self {
        let has_history = may_be_ollama && request.messages.len() > 1;
        let mut size = Self::default();
        let mut add = |text: &[u8]| {
            size.bytes += text.len();
            size.words += if has_history { count_words(text) } else { 0 };
        };
        add(request.system.as_deref().unwrap_or_default().as_bytes());
        for message in request.messages.iter().filter(|message| message.role == Role::User) {
            add(message.text.as_bytes());
            message.parts().iter().filter_map(text_of).for_each(&mut add);
        }
        size
    }
}

fn text_of(part: &Part) -> Option<&[u8]> {
    match part {
        Part::Text(text) => Some(text.as_bytes()),
        Part::ToolResult(result) => Some(result.text.as_bytes()),
        Part::Document(document) => match document.source() {
            MediaSource::Bytes { media_type, data } if media_type.starts_with("text/") => {
                Some(data)
            }
            _ => None,
        },
        _ => None,
    }
}

fn count_words(text: &[u8]) -> usize {
    let pairs = text.iter().zip(text.get(1..).unwrap_or_default());
    pairs
        .map(|(&before, &byte)| u32::from((before <= b' ') & (byte > b' ')))
        .fold(0, u32::wrapping_add) as usize
}

/// The longest prompt that a server has read, which its context is at least as long as.
#[derive(Default)]
pub(crate) struct LongestPrompt(AtomicU64);

impl LongestPrompt {
    /// Whether a prompt that the server counted as `tokens` was cut to fit. A proxy can hide that
    /// the server is Ollama, and then it takes more evidence.
    pub(crate) fn was_cut(&self, prompt: PromptSize, tokens: u64, is_ollama: bool) -> bool {
        let is_longest = self.0.fetch_max(tokens, Relaxed) <= tokens;
        let is_usual_context = is_longest && tokens >= 2_048 && tokens.is_power_of_two();
        let is_low = (prompt.bytes / USUAL_BYTES_PER_TOKEN) as u64 > tokens;
        if !is_ollama {
            return is_usual_context && is_low;
        }
        let is_round = tokens.is_multiple_of(MIN_CONTEXT) || tokens.is_multiple_of(500);
        let fewest = prompt.words.max(prompt.bytes / MAX_BYTES_PER_TOKEN) as u64;
        is_usual_context || (is_longest && is_round && is_low) || fewest > tokens.max(MIN_CONTEXT)
    }
}
