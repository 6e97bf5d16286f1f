//! From a model's reply to a task's value. Nothing here makes a call, so a stored reply is read in
//! the same way as a new one.

use alloc::{format, string::String, string::ToString};

use serde::de::DeserializeOwned;

use crate::extract::without_reasoning;
use crate::{Completion, ExtractError, Request, Schema, StopReason, extract};

/// Turns a whole reply into the task's value, or into a complaint.
pub(crate) struct Reader<T> {
    /// Sees only replies that are [finished](StopReason::Finished) or
    /// [call tools](StopReason::ToolCalls).
    pub(crate) read: fn(Option<&Schema>, &Completion) -> Result<T, Complaint>,
    /// Whether a correction asks for JSON.
    pub(crate) wants_json: bool,
}

impl<T> Clone for Reader<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Reader<T> {}

impl<T: DeserializeOwned> Reader<T> {
    pub(crate) fn json() -> Self {
        Self { read: read_json, wants_json: true }
    }
}

impl Reader<String> {
    pub(crate) fn text() -> Self {
        Self { read: read_text, wants_json: false }
    }
}

/// Why a reply will not do, in words for the model.
pub(crate) struct Complaint {
    pub(crate) reason: String,
    /// Whether it is about one part of a reply that is otherwise worth keeping.
    pub(crate) is_about_a_part: bool,
}

impl Complaint {
    /// A complaint about the reply as a whole.
    pub(crate) fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), is_about_a_part: false }
    }
}

pub(super) enum Rejection {
    Invalid(Complaint),
    CutOff,
    Declined,
}

impl<T> Reader<T> {
    pub(super) fn value(&self, request: &Request, reply: &Completion) -> Result<T, Rejection> {
        match reply.stop {
            StopReason::Finished | StopReason::ToolCalls => {
                (self.read)(request.schema.as_ref(), reply).map_err(Rejection::Invalid)
            }
            StopReason::CutOff => Err(Rejection::CutOff),
            StopReason::Declined => Err(Rejection::Declined),
            StopReason::Unfinished => {
                let named = reply.finish_reason.as_ref();
                let named = named.map(|name| format!(", with the finish reason {name:?}"));
                let reason =
                    format!("the reply stops short of an answer{}", named.unwrap_or_default());
                Err(Rejection::Invalid(Complaint::new(reason)))
            }
        }
    }
}

/// The one `T` in a reply, checked against the request's schema.
fn read_json<T: DeserializeOwned>(
    schema: Option<&Schema>,
    reply: &Completion,
) -> Result<T, Complaint> {
    let value = match schema {
        Some(schema) => schema.extract(answer(reply)?),
        None => extract(answer(reply)?),
    };
    value.map_err(|error| {
        let is_about_a_part =
            matches!(&error, ExtractError::WrongShape { path, .. } if !path.is_empty());
        Complaint { reason: error.to_string(), is_about_a_part }
    })
}

/// A reply's text, which must not be blank.
fn read_text(_: Option<&Schema>, reply: &Completion) -> Result<String, Complaint> {
    match without_reasoning(answer(reply)?) {
        text if text.trim().is_empty() => Err(Complaint::new("the reply is empty")),
        text => Ok(text.into()),
    }
}

fn answer(reply: &Completion) -> Result<&str, Complaint> {
    if reply.stop == StopReason::ToolCalls || !reply.tool_calls.is_empty() {
        return Err(Complaint::new("the reply calls a tool, and none can be run here"));
    }
    Ok(&reply.text)
}
