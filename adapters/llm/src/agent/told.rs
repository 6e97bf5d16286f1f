//! What the model is told of a call.

use alloc::{format, string::String};
use core::fmt::Display;

use fanlane::FailureKind;
use serde::{Deserialize, Serialize};

/// Journals keep it as JSON.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Told {
    pub(super) text: String,
    pub(super) is_error: bool,
}

impl Told {
    pub(super) fn value(text: String, most_bytes: usize) -> Self {
        Self { text: cut(text, most_bytes), is_error: false }
    }

    pub(super) fn error(text: String, most_bytes: usize) -> Self {
        Self { is_error: true, ..Self::value(text, most_bytes) }
    }

    pub(super) fn not_run(reason: &str, most_bytes: usize) -> Self {
        Self::error(format!("Not run: {reason}"), most_bytes)
    }

    pub(super) fn failure(
        kind: FailureKind,
        reason: Option<&str>,
        may_have_happened: bool,
        most_bytes: usize,
    ) -> Self {
        let what = match kind {
            FailureKind::Error => "The tool failed",
            FailureKind::Timeout => "The tool timed out",
            FailureKind::Panic => "The tool crashed",
            _ => "The call did not finish",
        };
        let doubt = "\nIt may have taken effect all the same, so check before you repeat it.";
        let doubt = if may_have_happened { doubt } else { "" };
        let text = match reason {
            Some(reason) => format!("{what}: {reason}{doubt}"),
            None => format!("{what}: {kind}{doubt}"),
        };
        Self::error(text, most_bytes)
    }
}

pub(super) fn bad_arguments(problem: impl Display) -> String {
    format!("the arguments do not fit: {problem}. Correct them and call again.")
}

/// Keeps the first `most_bytes` of `text`, and says so if there were more.
pub(super) fn cut(text: String, most_bytes: usize) -> String {
    if text.len() <= most_bytes {
        return text;
    }
    let end = (0..=most_bytes).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
    format!("{}\n[Cut after {end} of {} bytes.]", &text[..end], text.len())
}
