//! A chat completion. Each chunk of a stream has the same form, with a piece of the message.

use fanlane::Usage;
use fanlane_llm::{Completion, StopReason};
use serde::Deserialize;
use serde_json::Value;

use super::turn::Turn;
use crate::json::{self, lenient, or_empty};
use crate::protocol::openai_usage::Counts;
use crate::protocol::{Context, Fault, Progress, Reply, check, finish};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ChatReply {
    #[serde(deserialize_with = "lenient")]
    id: Option<String>,
    #[serde(deserialize_with = "lenient")]
    model: Option<String>,
    #[serde(deserialize_with = "or_empty")]
    choices: Vec<Choice>,
    usage: Option<Box<Counts>>,
    x_groq: Option<Groq>,
    error: Value,
    /// Whether a stream's usage came with its finish reason or after it.
    #[serde(skip)]
    has_final_usage: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    message: Option<Box<Turn>>,
    delta: Option<Box<Turn>>,
    #[serde(deserialize_with = "or_empty")]
    finish_reason: String,
    /// The reason that the vendor behind OpenRouter gave.
    #[serde(deserialize_with = "lenient")]
    native_finish_reason: String,
    /// Moonshot puts a stream's usage here.
    usage: Option<Box<Counts>>,
    error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Groq {
    usage: Option<Box<Counts>>,
    error: Value,
}

impl Reply for ChatReply {
    fn add_event(&mut self, data: &[u8], progress: &mut Progress) -> Result<(), Fault> {
        let mut chunk: Self = json::read(data)?;
        let mut piece = chunk.choices.drain(..).next().unwrap_or_default();
        let mut groq = chunk.x_groq.unwrap_or_default();
        // Azure's first chunk has empty ones.
        self.id = self.id.take().or(chunk.id.filter(|id| !id.is_empty()));
        self.model = self.model.take().or(chunk.model.filter(|name| !name.is_empty()));

        self.choices.resize_with(1, Choice::default);
        let choice = &mut self.choices[0];
        // A reply that was cut off or filtered stays so, whatever a gateway adds.
        let has_gone_wrong = !choice.finish_reason.is_empty()
            && finish::meaning(&choice.finish_reason).is_none_or(finish::is_bad);
        if !piece.finish_reason.is_empty() && !has_gone_wrong {
            choice.finish_reason = piece.finish_reason;
            choice.native_finish_reason = piece.native_finish_reason;
        }
        if let Some(usage) = chunk.usage.or(piece.usage).or(groq.usage) {
            self.usage = Some(usage);
            self.has_final_usage = !choice.finish_reason.is_empty();
        }
        [&mut chunk.error, &mut piece.error, &mut groq.error].into_iter().try_for_each(check)?;

        let message = choice.message.get_or_insert_default();
        // A server that only pretends to stream sends the whole message in one chunk.
        let whole = piece.message.filter(|_| progress.kept_bytes == 0);
        if let Some(piece) = piece.delta.or(whole) {
            message.add(*piece, progress);
        }
        Ok(())
    }

    fn is_whole(&self, progress: &Progress) -> bool {
        let has_reason =
            self.choices.first().is_some_and(|choice| !choice.finish_reason.is_empty());
        // Perplexity sends no `[DONE]`. Nothing else comes after the usage.
        has_reason && (progress.has_ended || self.has_final_usage)
    }

    fn usage(&self) -> Option<Usage> {
        self.usage.as_ref()?.usage()
    }

    fn into_completion(mut self, context: &Context<'_>) -> Result<Completion, Fault> {
        check(&mut self.error)?;
        let mut choice = self.choices.into_iter().next().ok_or(Fault::Malformed)?;
        check(&mut choice.error)?;
        // A filter may leave a finish reason and no message.
        if choice.message.is_none()
            && finish::meaning(&choice.finish_reason) == Some(StopReason::Finished)
        {
            return Err(Fault::Malformed);
        }
        let message = choice.message.unwrap_or_default();
        let reason = if !message.refusal.is_empty() {
            "refusal"
        } else if finish::meaning(&choice.native_finish_reason).is_some_and(finish::is_bad) {
            &choice.native_finish_reason
        } else {
            &choice.finish_reason
        };
        let mut completion = message.into_completion(context)?;
        finish::set(&mut completion, reason, context)?;
        (completion.id, completion.model) = (self.id, self.model);
        Ok(completion)
    }
}
