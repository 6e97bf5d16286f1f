//! What a candidate has to fit: a type, or a check such as a schema.

use alloc::format;
use alloc::string::{String, ToString};
use core::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::{ExtractError, MESSAGE_CHARS, PATH_CHARS, abridge};
use super::probe;
use super::scalar::Kind;
use super::strict::{self, Watch};
use super::tree::Tree;

pub(super) trait Wanted<T> {
    /// Reads a candidate. One that fits but contradicts itself is an error, and not skipped.
    fn fit(&self, json: &str) -> Result<Option<T>, ExtractError>;

    /// Whether nothing is wrong with the start of a value.
    fn could_fit(&self, start: &str) -> bool;

    /// What is wrong with a candidate that does not fit.
    fn misfit(&self, json: &str) -> ExtractError;

    /// Whether `word` is one of a fixed set of names, which need no quotes.
    fn has_variant(&self, word: &str) -> bool;

    /// What is wrong with a reply that has no object or array, and is perhaps this `literal`.
    fn no_json(&self, literal: Option<&str>) -> ExtractError;
}

/// Whatever deserializes as a `T`.
pub(super) struct Typed<T>(pub(super) PhantomData<T>);

impl<T: DeserializeOwned> Wanted<T> for Typed<T> {
    fn fit(&self, json: &str) -> Result<Option<T>, ExtractError> {
        fit(json)
    }

    fn could_fit(&self, start: &str) -> bool {
        let watch = Watch::default();
        let ran_out = strict::read::<T>(start, &watch).is_err_and(|error| error.is_eof());
        ran_out || watch.suspects_repeated_key()
    }

    fn misfit(&self, json: &str) -> ExtractError {
        wrong_shape::<T>(json)
    }

    fn has_variant(&self, word: &str) -> bool {
        matches!(Kind::of::<T>(), Kind::Enum(names) if names.contains(&word))
    }

    fn no_json(&self, literal: Option<&str>) -> ExtractError {
        match (Kind::of::<T>(), literal) {
            (Kind::Other, _) => ExtractError::NoJson,
            (_, Some(json)) => self.misfit(json),
            (kind, None) => ExtractError::wrong_shape("", &format!("expected nothing but {kind}")),
        }
    }
}

/// A test of whole values, such as a schema.
pub(crate) trait Check<T> {
    fn fit(&self, value: Value) -> Option<T>;

    /// What is wrong with a value that does not fit. It is asked once for a reply, and may be slow.
    fn misfit(&self, value: Value) -> Option<ExtractError>;

    fn wants_object(&self) -> bool;

    /// Whether `word` is one of a fixed set of names, which need no quotes.
    fn has_variant(&self, word: &str) -> bool;
}

/// Whatever passes a [`Check`]. That needs a whole value, so only its first bracket rules a start out.
pub(super) struct Checked<C>(pub(super) C);

impl<T, C: Check<T>> Wanted<T> for Checked<C> {
    fn fit(&self, json: &str) -> Result<Option<T>, ExtractError> {
        let read = |value: Option<Value>| value.and_then(|value| self.0.fit(value));
        fit(json).map(read).or_else(|conflict| {
            let first_values = fit(&Tree::new(json).without_repeats())?;
            read(first_values).map_or(Ok(None), |_| Err(conflict))
        })
    }

    fn could_fit(&self, start: &str) -> bool {
        !(self.0.wants_object() && start.starts_with('['))
    }

    fn misfit(&self, json: &str) -> ExtractError {
        let complaint = fit(json).ok().flatten().and_then(|value| self.0.misfit(value));
        complaint.unwrap_or_else(|| wrong_shape::<Value>(json))
    }

    fn has_variant(&self, word: &str) -> bool {
        self.0.has_variant(word)
    }

    fn no_json(&self, literal: Option<&str>) -> ExtractError {
        match literal {
            Some(json) if !self.0.wants_object() => self.misfit(json),
            _ => ExtractError::NoJson,
        }
    }
}

pub(super) fn fit<T: DeserializeOwned>(json: &str) -> Result<Option<T>, ExtractError> {
    let watch = Watch::default();
    let value = strict::read(json, &watch);
    // To serde_json, a second key in an enum's object is a syntax error.
    if !watch.suspects_repeated_key() && !value.as_ref().is_err_and(serde_json::Error::is_syntax) {
        return Ok(value.ok());
    }
    let tree = Tree::new(json);
    match (strict::read(&tree.without_repeats(), &watch), tree.conflict()) {
        (Ok(_), Some(conflict)) => Err(conflict),
        (value, _) => Ok(value.ok()),
    }
}

pub(super) fn wrong_shape<T: DeserializeOwned>(json: &str) -> ExtractError {
    let tree = Tree::new(json);
    if let Some(conflict) = tree.conflict() {
        return conflict;
    }
    let json = tree.without_repeats();
    let Err(error) = strict::read_with_path::<T>(&json) else {
        // Only a `Deserialize` that changes its mind leaves the probes nothing to find.
        return probe::misfit::<T>(&json).unwrap_or(ExtractError::NoJson);
    };
    let path = match error.path().iter().next() {
        Some(_) => abridge(&error.path().to_string(), PATH_CHARS),
        None => String::new(),
    };
    // The position is in the rewritten text, which the model never saw.
    let error = error.inner();
    let position = format!(" at line {} column {}", error.line(), error.column());
    let message = error.to_string();
    let message = match message.trim_end_matches(&position) {
        // Of valid JSON, serde_json says this only where an enum is wanted.
        "expected value" => "expected one of the allowed names, as a string".into(),
        message => abridge(message, MESSAGE_CHARS),
    };
    ExtractError::WrongShape { path, message }
}
