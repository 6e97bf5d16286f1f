//! Picks the answer among a reply's candidates, or the error that says most.

use alloc::format;
use alloc::string::{String, ToString};
use core::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::MAX_BYTES;
use super::error::{ExtractError, MESSAGE_CHARS, PATH_CHARS, abridge};
use super::scan::{Form, Found, Scan, scan};
use super::strict::{self, Watch};
use super::tree::Tree;

/// What a candidate has to fit.
pub(super) trait Wanted<T> {
    /// Reads a candidate. One that fits but contradicts itself is an error, and not skipped.
    fn fit(&self, json: &str) -> Result<Option<T>, ExtractError>;

    /// Whether nothing is wrong with the start of a value.
    fn could_fit(&self, start: &str) -> bool;

    /// What is wrong with a candidate that does not fit.
    fn misfit(&self, json: &str) -> ExtractError;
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
}

/// Whatever `read` accepts. It needs a whole value, so only the first bracket rules a start out.
pub(super) struct Checked<F> {
    pub(super) read: F,
    pub(super) is_object: bool,
}

impl<T, F: Fn(Value) -> Result<T, ExtractError>> Wanted<T> for Checked<F> {
    fn fit(&self, json: &str) -> Result<Option<T>, ExtractError> {
        let read = |value: Option<Value>| value.and_then(|value| (self.read)(value).ok());
        fit(json).map(read).or_else(|conflict| {
            let first_values = fit(&Tree::new(json).without_repeats())?;
            read(first_values).map_or(Ok(None), |_| Err(conflict))
        })
    }

    fn could_fit(&self, start: &str) -> bool {
        !(self.is_object && start.starts_with('['))
    }

    fn misfit(&self, json: &str) -> ExtractError {
        let complaint = fit(json).ok().flatten().and_then(|value| (self.read)(value).err());
        complaint.unwrap_or_else(|| wrong_shape::<Value>(json))
    }
}

pub(super) fn choose<T>(reply: &str, wanted: &impl Wanted<T>) -> Result<T, ExtractError> {
    if reply.len() > MAX_BYTES {
        return Err(ExtractError::TooLong);
    }
    let scan = scan(reply)?;
    for fenced in [true, false] {
        if let Some(value) = only_fit(&scan, fenced, wanted)? {
            return Ok(value);
        }
    }
    Err(explain(reply, &scan, wanted))
}

/// The one value of this rank that fits.
fn only_fit<T>(
    scan: &Scan,
    fenced: bool,
    wanted: &impl Wanted<T>,
) -> Result<Option<T>, ExtractError> {
    let mut answer: Option<(T, &str)> = None;
    let mut answer_tree = None;
    let mut cut_off = false;
    for found in scan.found.iter().filter(|found| found.fenced == fenced) {
        let json = &scan.json[found.json.clone()];
        match (found.form, &answer) {
            (Form::Unfinished, _) => cut_off |= wanted.could_fit(json),
            (Form::Whole, Some((_, first))) if json == *first => cut_off = false,
            (Form::Whole, _) => {
                let Some(value) = wanted.fit(json)? else { continue };
                match &answer {
                    None => answer = Some((value, json)),
                    Some((_, first)) => {
                        let first = answer_tree.get_or_insert_with(|| Tree::new(first));
                        if !first.same_value(&Tree::new(json)) {
                            return Err(ExtractError::Ambiguous);
                        }
                    }
                }
                // The model started again, and this time it finished.
                cut_off = false;
            }
            _ => {}
        }
    }
    if cut_off {
        return Err(ExtractError::Truncated);
    }
    Ok(answer.map(|(value, _)| value))
}

fn fit<T: DeserializeOwned>(json: &str) -> Result<Option<T>, ExtractError> {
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

/// Says what is wrong with the likeliest attempt at an answer: the one that the reply stops in,
/// or else the longest of the highest rank.
fn explain<T>(reply: &str, scan: &Scan, wanted: &impl Wanted<T>) -> ExtractError {
    let is_cut = |found: &&Found| matches!(found.form, Form::Unfinished | Form::BrokenOff);
    let longest = || scan.found.iter().max_by_key(|found| (found.fenced, found.json.len()));
    let Some(found) = scan.found.last().filter(is_cut).or_else(longest) else {
        return ExtractError::NoJson;
    };
    match found.form {
        Form::Whole => wanted.misfit(&scan.json[found.json.clone()]),
        Form::Unfinished | Form::BrokenOff => ExtractError::Truncated,
        Form::Broken(at, expected) => malformed(reply, at, expected.describe()),
        Form::Stray(at) => malformed(reply, at, "a valid object or array around the text"),
    }
}

fn malformed(reply: &str, offset: usize, expected: &str) -> ExtractError {
    let excerpt: String = reply[offset..].chars().take(40).collect();
    let message = abridge(&format!("expected {expected} at `{excerpt}`"), MESSAGE_CHARS);
    ExtractError::Malformed { offset, message }
}

fn wrong_shape<T: DeserializeOwned>(json: &str) -> ExtractError {
    let tree = Tree::new(json);
    if let Some(conflict) = tree.conflict() {
        return conflict;
    }
    let Err(error) = strict::read_with_path::<T>(&tree.without_repeats()) else {
        // Only a `Deserialize` that changes its mind gets here.
        return ExtractError::NoJson;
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
