//! Finds the one JSON value that a model's reply means.
//!
//! [`scan`] walks the prose and lists the candidates, which [`rewrite`] has turned into strict
//! JSON. [`choose`] offers each to the wanted type, through serde_json under the checks of
//! [`strict`].

mod choose;
mod error;
mod fence;
mod keys;
mod lex;
pub(crate) mod reasoning;
mod rewrite;
mod scan;
mod strict;
mod tree;

use core::marker::PhantomData;

use serde::de::DeserializeOwned;

pub use error::ExtractError;
pub(crate) use reasoning::without_reasoning;

/// The longest reply, far above any model's output cap.
const MAX_BYTES: usize = 16 << 20;

/// The deepest nesting, which is also the deepest that serde_json reads.
const MAX_DEPTH: u32 = 127;

/// Reads the one value of type `T` in a model's reply, and never guesses.
///
/// - Text in `<think>` or `<thinking>` is never the answer, also when only the closing tag came
///   back.
/// - A candidate is a top-level object or array. One that does not fit `T` is skipped, and a value
///   inside another, be that whole, broken or cut off, is no candidate.
/// - A candidate in a code fence beats one in prose.
/// - Slips with one meaning are accepted: trailing commas, comments, single quotes, bare keys,
///   `True`, `False` and `None`, and raw line breaks and tabs in a string.
/// - Nothing is coerced or completed, and an array is not a struct. The exception is in the fields
///   that serde buffers before it knows their type (`untagged`, `tag` and `flatten`), where serde
///   alone decides what fits.
///
/// ```
/// use fanlane_llm::{ExtractError, extract};
///
/// #[derive(Debug, serde::Deserialize)]
/// struct Review {
///     stars: u8,
/// }
///
/// let review: Review = extract("<think>{stars: 1}?</think> Going by [2]: {stars: 4,}")?;
/// assert_eq!(review.stars, 4);
///
/// let undecided = extract::<Review>("Either {stars: 3} or {stars: 4}.");
/// assert_eq!(undecided.unwrap_err(), ExtractError::Ambiguous);
/// # Ok::<(), ExtractError>(())
/// ```
///
/// # Errors
///
/// Fails unless exactly one value fits, and for a reply over 16 MiB or nested more than 127 deep.
/// The [`ExtractError`] displays as a sentence that a model can act on.
pub fn extract<T: DeserializeOwned>(reply: &str) -> Result<T, ExtractError> {
    // A reply that is all strict JSON is its own only candidate, so it needs no scan.
    let is_bracketed = matches!(reply.as_bytes().trim_ascii(), [b'{', .., b'}'] | [b'[', .., b']']);
    if is_bracketed && reply.len() <= MAX_BYTES {
        let watch = strict::Watch::default();
        if let Ok(value) = strict::read(reply, &watch) {
            if !watch.suspects_repeated_key() {
                return Ok(value);
            }
        }
    }
    choose::choose(reply, &choose::Typed(PhantomData))
}

/// Like [`extract`], where a candidate fits if `read` accepts it. With `is_object`, it accepts no
/// array.
pub(crate) fn extract_with<T>(
    reply: &str,
    is_object: bool,
    read: impl Fn(serde_json::Value) -> Result<T, ExtractError>,
) -> Result<T, ExtractError> {
    choose::choose(reply, &choose::Checked { read, is_object })
}
