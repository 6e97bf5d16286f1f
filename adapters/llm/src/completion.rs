//! What a model answers.

use alloc::{string::String, vec::Vec};
use core::fmt;

use fanlane::{Usage, gate::Quota};
use serde::{Deserialize, Serialize};

use crate::{Message, ProviderTurn, ToolCall};

/// A model's reply. A string converts into a finished one whose usage is unknown.
///
/// It serializes whole, except for the quota, which holds only for the moment.
///
/// ```
/// use fanlane::Usage;
/// use fanlane_llm::{Completion, StopReason};
///
/// let reply = Completion::new("Once upon a").stopped(StopReason::CutOff).used(Usage::model_call(12, 3));
/// assert_eq!(reply.usage.unwrap().total_tokens(), 15);
/// ```
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Completion {
    /// The reply. `Debug` leaves it out.
    pub text: String,
    /// Why the reply ends.
    pub stop: StopReason,
    /// The provider's own word for that, where `stop` is [`StopReason::Unfinished`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finish_reason: Option<String>,
    /// The tools that the model calls. Run them only if `stop` is [`StopReason::ToolCalls`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// The turn in the provider's own form, if it has more than text and tool calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_turn: Option<ProviderTurn>,
    /// The tokens used. Without it, budgets charge the task's bound.
    pub usage: Option<Usage>,
    /// The part of the usage's cache writes that is kept for an hour, at a higher price.
    #[serde(default)]
    pub long_cache_write_tokens: u64,
    /// The model that answered, as the provider names it.
    pub model: Option<String>,
    /// The provider's identifier for the reply.
    pub id: Option<String>,
    /// What the provider said about its rate limits.
    #[serde(skip)]
    pub quota: Option<Quota>,
}

impl Completion {
    /// A finished reply.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            stop: StopReason::Finished,
            finish_reason: None,
            tool_calls: Vec::new(),
            provider_turn: None,
            usage: None,
            long_cache_write_tokens: 0,
            model: None,
            id: None,
            quota: None,
        }
    }

    /// Adds a call of a tool. A finished reply then waits for its result.
    #[must_use]
    pub fn calling(mut self, call: ToolCall) -> Self {
        self.tool_calls.push(call);
        if self.stop == StopReason::Finished {
            self.stop = StopReason::ToolCalls;
        }
        self
    }

    /// The model's whole turn, to [add](crate::Request::message) to the conversation.
    ///
    /// ```
    /// use fanlane_llm::{Completion, Message, Request, ToolCall, ToolResult};
    ///
    /// let reply = Completion::new("").calling(ToolCall::new("c1", "clock", "{}"));
    /// let results = reply.tool_calls.iter().map(|call| ToolResult::new(&call.id, "09:30"));
    /// let next = Request::new("What time is it?")
    ///     .message(reply.to_message())
    ///     .message(Message::tool_results(results));
    /// assert_eq!(next.messages[1].tool_calls().count(), 1);
    /// ```
    pub fn to_message(&self) -> Message {
        let calls = self.tool_calls.iter().cloned();
        let message = calls.fold(Message::assistant(&self.text), Message::with);
        self.provider_turn.iter().cloned().fold(message, Message::with_provider_turn)
    }

    /// Sets why the reply ends.
    #[must_use]
    pub fn stopped(self, stop: StopReason) -> Self {
        Self { stop, ..self }
    }

    /// Sets the tokens used. The task adds the cost, from the model's [`Prices`](crate::Prices).
    #[must_use]
    pub fn used(self, usage: Usage) -> Self {
        Self { usage: Some(usage), ..self }
    }
}

impl From<String> for Completion {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<&str> for Completion {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl fmt::Debug for Completion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Completion")
            .field("bytes", &self.text.len())
            .field("stop", &self.stop)
            .field("tool_calls", &self.tool_calls)
            .field("usage", &self.usage)
            .field("model", &self.model)
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}

/// Why a reply ends. Only a [`Finished`](Self::Finished) one is an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// The model was done, or reached a stop sequence.
    Finished,
    /// The output cap or the context window was reached.
    CutOff,
    /// The model or a filter declined the prompt.
    Declined,
    /// The model stopped short of an answer, or for a reason that is not known to be good.
    Unfinished,
    /// The reply is whole, and the model waits for the results of its tool calls.
    ToolCalls,
}
