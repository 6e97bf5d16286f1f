//! What an agent's task gives.

use alloc::{string::String, string::ToString, vec::Vec};
use core::{error::Error, fmt, ops::Deref};

use fanlane::Failure;
use serde::Serialize;

use crate::{Message, ModelError};

/// An agent's answer, which dereferences to its value. It serializes without the transcript.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Answer<T> {
    /// What the model answered.
    pub value: T,
    /// The limit that made the agent answer with what it had, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cut_short: Option<Limit>,
    /// The conversation, from the goal to the answer. Of a subagent it has the task and the result.
    /// It is whole even if the model was sent less for its answer.
    #[serde(skip)]
    pub transcript: Vec<Message>,
}

impl<T> Deref for Answer<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// Why an agent was asked to answer before it was done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Limit {
    /// It reached the last of its [turns](crate::Agent::max_turns).
    Turns,
    /// A budget could not cover both another turn and the answer.
    Budget,
    /// It [kept making](crate::Agent::max_repeats) the same calls, with the same results.
    Repeats,
    /// The conversation [outgrew](ModelError::is_too_long) the model's context, so the model
    /// answered from a part of it.
    Context,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Turns => "the turns ran out",
            Self::Budget => "the budget ran out",
            Self::Repeats => "the same calls kept giving the same results",
            Self::Context => "the context ran out",
        })
    }
}

/// The error in the failure of an agent that has started.
#[derive(Debug)]
#[non_exhaustive]
pub struct AgentError {
    /// The conversation, as far as it came.
    pub transcript: Vec<Message>,
    /// The model's error, if that is what ended it.
    pub model_error: Option<ModelError>,
    reason: String,
}

impl AgentError {
    pub(super) fn attach(failure: Failure<ModelError>, transcript: Vec<Message>) -> Failure<Self> {
        failure.replace_error(|model_error, reason| {
            let reason = reason.unwrap_or("the agent has no answer").to_string();
            Some(Self { transcript, model_error, reason })
        })
    }
}

impl fmt::Display for AgentError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.model_error {
            Some(error) => error.fmt(f),
            None => f.write_str(&self.reason),
        }
    }
}

impl Error for AgentError {
    // The message already has the model error's own text.
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.model_error.as_ref()?.source()
    }
}
