//! Finds the one JSON value that a model's reply means.
//!
//! [`scan`] walks the prose and lists the candidates, which [`rewrite`] has turned into strict
//! JSON. [`choose`] offers each to the [`wanted`] type, through serde_json under the checks of
//! [`strict`] and [`probe`].

mod choose;
mod error;
mod fence;
mod keys;
mod latex;
mod lex;
mod marker;
mod probe;
mod prose;
pub(crate) mod reasoning;
mod rewrite;
mod scalar;
mod scan;
mod strict;
mod tree;
mod wanted;

use alloc::string::ToString;
use core::marker::PhantomData;

use serde::de::DeserializeOwned;

pub use error::ExtractError;
pub(crate) use error::no_key_used;
pub(crate) use reasoning::without_reasoning;
pub(crate) use wanted::Check;

/// The longest reply, far above any model's output cap.
const MAX_BYTES: usize = 16 << 20;

/// The deepest nesting, which is also the deepest that serde_json reads.
pub(crate) const MAX_DEPTH: u32 = 127;

/// Reads the one value of type `T` in a model's reply, and never guesses.
///
/// - Reasoning, as in `<think>` or `[THINK]`, is never the answer, also when only its closing
///   marker came back.
/// - A candidate is a top-level object or array. One that does not fit `T` is skipped, and a value
///   inside another, be that whole, broken or cut off, is no candidate. Nor is `[]`, `{}` or `[1]`
///   inside a line of prose.
/// - An object with keys, none of which `T` uses, does not fit.
/// - Two different values that fit are ambiguous, whether or not one is in a code fence.
/// - A reply that is nothing but a number, a truth value, a quoted string or an enum's variant is
///   that value.
/// - Slips with one meaning are accepted: trailing commas, comments, single quotes, bare keys,
///   `True`, `False` and `None`, and raw line breaks and tabs in a string.
/// - Nothing is coerced or completed, and an array is not a struct.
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
/// # Close calls
///
/// - A bracket of prose that never closes, as in `[0, 10)`, hides nothing.
/// - Two candidates are the same value whatever their white space, key order and quoting. `1` and
///   `1.0` differ.
/// - Punctuation that looks as much like the answer makes a reply ambiguous, as in `[4] or [4, 5]`.
/// - A cut-off value whose start fits `T` refuses the reply, since it may have been a correction,
///   unless the answer follows it.
/// - A key with two different values is refused, also in a field that `T` ignores. The inside of a
///   `RawValue` is not checked.
/// - Unescaped LaTeX is refused: `\b` or `\f` before any letter, and `\t`, `\n` or `\r` where it
///   starts a common command, such as `\times`, `\nabla` or `\right`. A command that could as well
///   be a tab or a line break before a word, such as `\nu` or `\to`, counts only where the text
///   around it is a formula, as in `$h\nu$` or `x \to 0`.
/// - A type with `tag`, `untagged` or `flatten` in it is deserialized several times, with parts of
///   the value replaced, to learn where it has structs. That misses a struct with its own
///   `expecting`, and stops after reading a million values and 16 more for each byte. Where an
///   untagged enum has a struct and also a list or a map in one place, the order of its variants
///   decides, as it does in serde.
///
/// # Reasoning
///
/// These forms are known, in any letter case:
///
/// | Opens with | Closes with |
/// |---|---|
/// | `<think>`, `<thinking>`, `<thought>`, `<thoughts>`, `<thought_process>`, `<reasoning>`, `<reflection>`, `<scratchpad>`, with or without attributes | its closing tag |
/// | `<seed:think>`, `<mm:think>` | its closing tag |
/// | `[THINK]` | `[/THINK]` |
/// | `◁think▷` | `◁/think▷` |
/// | `<\|START_THINKING\|>` | `<\|END_THINKING\|>` |
/// | `<\|begin_of_thought\|>` | `<\|end_of_thought\|>` |
/// | `<\|inner_prefix\|>` | `<\|inner_suffix\|>` |
/// | `<\|channel>thought` | `<channel\|>` |
/// | `<\|channel\|>analysis` | `<\|channel\|>final` |
///
/// Time and memory are linear in the reply, apart from sorting the keys of each object.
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
            let may_have_latex = watch.saw_escape() && latex::may_be_in(reply);
            if !watch.suspects_repeated_key() && !may_have_latex {
                return Ok(value);
            }
        }
    }
    choose::choose(reply, &wanted::Typed(PhantomData))
}

/// Like [`extract`], where a candidate fits if it passes `check`.
pub(crate) fn extract_with<T>(reply: &str, check: impl Check<T>) -> Result<T, ExtractError> {
    choose::choose(reply, &wanted::Checked(check))
}

/// Reads a `T` from a value that [`extract_with`] found, by the rules of [`extract`].
pub(crate) fn convert<T: DeserializeOwned>(value: &serde_json::Value) -> Result<T, ExtractError> {
    let json = value.to_string();
    wanted::fit(&json)?.ok_or_else(|| wanted::wrong_shape::<T>(&json))
}
