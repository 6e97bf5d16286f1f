//! Picks the answer among a reply's candidates, or the error that says most.

use alloc::format;
use alloc::string::{String, ToString};

use serde_json::Value;

use super::MAX_BYTES;
use super::error::{ExtractError, MESSAGE_CHARS, abridge};
use super::marker::without_last_token;
use super::prose::{Place, is_list_of_numbers, may_be_punctuation};
use super::scalar::{literal, unfenced};
use super::scan::{Form, Found, Scan, scan};
use super::tree::Tree;
use super::wanted::Wanted;

pub(super) fn choose<T>(reply: &str, wanted: &impl Wanted<T>) -> Result<T, ExtractError> {
    if reply.len() > MAX_BYTES {
        return Err(ExtractError::TooLong);
    }
    let scan = scan(reply)?;
    if scan.found.is_empty() {
        return only_scalar(unfenced(without_last_token(&reply[scan.text_start..])), wanted);
    }
    only_fit(&scan, wanted)?.ok_or_else(|| explain(reply, &scan, wanted))
}

fn only_scalar<T>(text: &str, wanted: &impl Wanted<T>) -> Result<T, ExtractError> {
    let json =
        if wanted.has_variant(text) { Some(Value::from(text).to_string()) } else { literal(text) };
    let value = json.as_deref().map(|json| wanted.fit(json)).transpose()?.flatten();
    value.ok_or_else(|| wanted.no_json(json.as_deref()))
}

/// The one object or array that fits.
fn only_fit<T>(scan: &Scan, wanted: &impl Wanted<T>) -> Result<Option<T>, ExtractError> {
    let mut answer: Option<(T, &str)> = None;
    let mut answer_tree = None;
    let mut stands_apart = false;
    let (mut cut_off, mut cut_off_in_fence) = (false, false);
    for found in scan.found.iter().filter(|found| !is_punctuation(scan, found)) {
        let json = &scan.json[found.json.clone()];
        let place = match found.form {
            Form::Whole(place) => place,
            Form::Unfinished if wanted.could_fit(json) => {
                (cut_off, cut_off_in_fence) = (true, cut_off_in_fence || found.fenced);
                continue;
            }
            _ => continue,
        };
        if answer.as_ref().is_none_or(|(_, first)| json != *first) {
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
        }
        stands_apart |= found.fenced || place == Place::Apart;
        // The model started again, and this time it finished. It would do so in a fence again.
        (cut_off, cut_off_in_fence) = (false, cut_off_in_fence && !found.fenced);
    }
    if cut_off || cut_off_in_fence {
        return Err(ExtractError::Truncated);
    }
    let Some((value, json)) = answer else { return Ok(None) };
    for found in scan.found.iter().filter(|found| is_punctuation(scan, found)) {
        // Punctuation is never the answer, but some looks as much like one as the answer does.
        let other = &scan.json[found.json.clone()];
        let is_rival = match other {
            "[]" | "{}" => found.form == Form::Whole(Place::Announced) && json[..1] == other[..1],
            _ => !stands_apart && is_list_of_numbers(json),
        };
        if is_rival && other != json && wanted.fit(other)?.is_some() {
            return Err(ExtractError::Ambiguous);
        }
    }
    Ok(Some(value))
}

#[inline]
fn is_punctuation(scan: &Scan, found: &Found) -> bool {
    matches!(found.form, Form::Whole(Place::Announced | Place::InLine))
        && may_be_punctuation(&scan.json[found.json.clone()])
}

/// Says what is wrong with the likeliest attempt at an answer: the one that the reply stops in,
/// or else the longest in a fence, or else the longest.
fn explain<T>(reply: &str, scan: &Scan, wanted: &impl Wanted<T>) -> ExtractError {
    let is_cut = |found: &&Found| matches!(found.form, Form::Unfinished | Form::BrokenOff);
    let attempts = scan.found.iter().filter(|found| !is_punctuation(scan, found));
    let longest = || attempts.max_by_key(|found| (found.fenced, found.json.len()));
    let Some(found) = scan.found.last().filter(is_cut).or_else(longest) else {
        return wanted.no_json(None);
    };
    match found.form {
        Form::Whole(_) => wanted.misfit(&scan.json[found.json.clone()]),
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
