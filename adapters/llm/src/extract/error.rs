//! Why a reply gave no value, in words that can go back to the model.

use alloc::{format, string::String};
use core::fmt;

use super::{MAX_BYTES, MAX_DEPTH};

/// Why [`extract`](crate::extract()) returned no value.
///
/// It displays as one line of at most 400 characters, fit to show to the model for a retry. The
/// line may quote a few words of the reply.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExtractError {
    /// There is no object or array outside the model's reasoning.
    NoJson,
    /// The reply stops inside its reasoning, or inside what may have been the answer.
    Truncated,
    /// An object or array has a syntax error with no single meaning.
    #[non_exhaustive]
    Malformed {
        /// Where the error is, in bytes from the start of the reply.
        offset: usize,
        /// What was expected, and what stands there.
        message: String,
    },
    /// There is JSON, but none of it fits the wanted type.
    #[non_exhaustive]
    WrongShape {
        /// The field at fault, such as `items[2].priority`. Empty for the value as a whole.
        path: String,
        /// What is wrong with that field.
        message: String,
    },
    /// An object gives one key twice, with different values.
    #[non_exhaustive]
    DuplicateKey {
        /// The key, such as `items[2].priority`.
        path: String,
    },
    /// Two different values fit.
    Ambiguous,
    /// The reply is longer than 16 MiB.
    TooLong,
    /// Objects and arrays nest more than 127 deep.
    TooDeep,
    /// The [`Schema`](crate::Schema) is invalid or cannot be checked, so no reply would do.
    #[non_exhaustive]
    BadSchema {
        /// What is wrong with it.
        message: String,
    },
}

impl ExtractError {
    pub(crate) fn bad_schema(message: &str) -> Self {
        Self::BadSchema { message: abridge(message, MESSAGE_CHARS) }
    }

    pub(crate) fn wrong_shape(path: &str, message: &str) -> Self {
        Self::WrongShape {
            path: abridge(path, PATH_CHARS),
            message: abridge(message, MESSAGE_CHARS),
        }
    }
}

impl fmt::Display for ExtractError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoJson => f.write_str("the reply has no JSON object or array"),
            Self::Truncated => f.write_str("the reply stops before its JSON is complete"),
            Self::Malformed { message, .. } => write!(f, "the JSON is malformed: {message}"),
            Self::WrongShape { path, message } if path.is_empty() => {
                write!(f, "the JSON has the wrong shape: {message}")
            }
            Self::WrongShape { path, message } => {
                write!(f, "the JSON has the wrong shape at `{path}`: {message}")
            }
            Self::DuplicateKey { path } => {
                write!(f, "the JSON gives `{path}` twice, with different values")
            }
            Self::Ambiguous => f.write_str("the reply has several different JSON answers, not one"),
            Self::TooLong => write!(f, "the reply is longer than {} MiB", MAX_BYTES >> 20),
            Self::TooDeep => write!(f, "the JSON nests more than {MAX_DEPTH} levels deep"),
            Self::BadSchema { message } => write!(f, "the schema cannot be used: {message}"),
        }
    }
}

impl core::error::Error for ExtractError {}

/// The complaint about an object that has keys, but none of `wanted`.
#[cold]
pub(crate) fn no_key_used(wanted: &[&str]) -> String {
    match wanted {
        [] => "expected an object with no keys".into(),
        _ => format!("expected an object with keys among `{}`", wanted.join("`, `")),
    }
}

/// Characters kept of a path.
pub(super) const PATH_CHARS: usize = 100;

/// Characters kept of a message.
pub(super) const MESSAGE_CHARS: usize = 240;

/// Puts `text` on one line of at most `limit` characters.
///
/// The middle goes, because serde says what it found first and what it expected last.
pub(super) fn abridge(text: &str, limit: usize) -> String {
    let length = text.chars().count();
    let cut =
        if length > limit { limit / 3..=length - (limit - limit / 3) } else { length..=length };
    let shown = text.chars().enumerate().filter_map(|(index, c)| match c {
        _ if cut.contains(&index) => (index == *cut.start()).then_some('…'),
        c if c.is_control() => Some(' '),
        c => Some(c),
    });
    shown.collect()
}
