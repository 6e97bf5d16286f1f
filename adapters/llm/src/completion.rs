//! What a model answers.

use alloc::string::String;
use core::fmt;

use fanlane::{Usage, gate::Quota};

/// A model's reply. A string converts into a finished one whose usage is unknown.
///
/// ```
/// use fanlane::Usage;
/// use fanlane_llm::{Completion, StopReason};
///
/// let reply = Completion::new("Once upon a").stopped(StopReason::CutOff).used(Usage::model_call(12, 3));
/// assert_eq!(reply.usage.unwrap().total_tokens(), 15);
/// ```
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Completion {
    /// The reply. `Debug` leaves it out.
    pub text: String,
    /// Why the reply ends.
    pub stop: StopReason,
    /// The tokens used. Without it, budgets and rate limits charge the estimate.
    pub usage: Option<Usage>,
    /// The model that answered, as the provider names it.
    pub model: Option<String>,
    /// The provider's identifier for the reply.
    pub id: Option<String>,
    /// What the provider said about its rate limits.
    pub quota: Option<Quota>,
}

impl Completion {
    /// A finished reply.
    pub fn new(text: impl Into<String>) -> Self {
        let (text, stop) = (text.into(), StopReason::Finished);
        Self { text, stop, usage: None, model: None, id: None, quota: None }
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
            .field("usage", &self.usage)
            .field("model", &self.model)
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}

/// Why a reply ends. A task accepts only [`Finished`](Self::Finished).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopReason {
    /// The model was done, or reached a stop sequence.
    Finished,
    /// The output cap or the context window was reached.
    CutOff,
    /// The model or a filter declined the prompt.
    Declined,
    /// The model stopped short of an answer, as when it waits for a tool's result.
    Unfinished,
}
