//! The turns of a conversation.

use alloc::{string::String, vec::Vec};
use core::fmt;

use serde::{Deserialize, Serialize};

use super::{Media, ToolCall, ToolResult};
use crate::sync::Arc;

/// One turn of a conversation: its [parts](Self::parts) in order, and then its text. The model's
/// tool calls are the exception, and follow the text.
///
/// Clones share the parts.
///
/// ```
/// use fanlane_llm::{Media, Message, Part, Request};
///
/// let question = Message::user("What changed?")
///     .with("Before:")
///     .with(Part::Image(Media::url("https://example.com/before.png")))
///     .with("After:")
///     .with(Part::Image(Media::url("https://example.com/after.png")));
/// assert_eq!(Request::from(question).messages[0].parts().len(), 4);
/// ```
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Message {
    /// Who speaks.
    pub role: Role,
    /// What is said. It may be empty if there are parts.
    pub text: String,
    pub(super) attached: Option<Arc<Attached>>,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Attached {
    pub(super) parts: Vec<Part>,
    pub(super) provider_turn: Option<ProviderTurn>,
}

impl Message {
    /// A turn of the user's.
    pub fn user(text: impl Into<String>) -> Self {
        Self { role: Role::User, text: text.into(), attached: None }
    }

    /// A turn of the model's. For one that a model gave, use
    /// [`Completion::to_message`](crate::Completion::to_message).
    pub fn assistant(text: impl Into<String>) -> Self {
        Self { role: Role::Assistant, text: text.into(), attached: None }
    }

    /// The turn that answers the model's tool calls. It needs one result for each call.
    pub fn tool_results(results: impl IntoIterator<Item = ToolResult>) -> Self {
        results.into_iter().fold(Self::user(""), Self::with)
    }

    /// Adds a part.
    pub fn with(mut self, part: impl Into<Part>) -> Self {
        self.attached_mut().parts.push(part.into());
        self
    }

    /// What the turn has besides its text.
    pub fn parts(&self) -> &[Part] {
        self.attached.as_ref().map_or(&[], |attached| &attached.parts)
    }

    /// The tool calls among the parts.
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts().iter().filter_map(|part| match part {
            Part::ToolCall(call) => Some(call),
            _ => None,
        })
    }

    /// This turn as its provider wrote it. That provider is sent it in place of the text and the
    /// parts, so to edit a turn of the model's, make a new message.
    pub fn provider_turn(&self) -> Option<&ProviderTurn> {
        self.attached.as_ref()?.provider_turn.as_ref()
    }

    pub(crate) fn with_provider_turn(mut self, turn: ProviderTurn) -> Self {
        self.attached_mut().provider_turn = Some(turn);
        self
    }

    pub(super) fn attached_mut(&mut self) -> &mut Attached {
        Arc::make_mut(self.attached.get_or_insert_default())
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({} bytes", self.role, self.text.len())?;
        self.parts().iter().try_for_each(|part| write!(f, ", {part:?}"))?;
        f.write_str(")")
    }
}

/// Who speaks in a [`Message`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// The caller, who also brings the results of tools.
    User,
    /// The model.
    Assistant,
}

impl Role {
    /// `"user"` or `"assistant"`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Assistant => "assistant",
        }
    }
}

/// A part of a [`Message`]. A model that cannot take one must refuse the request, with
/// [`ErrorKind::BadRequest`](crate::ErrorKind::BadRequest), and never leave it out.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part {
    /// Text between other parts, such as a caption.
    Text(String),
    /// A picture.
    Image(Media),
    /// A PDF or a text file.
    Document(Media),
    /// The model's call of a tool.
    ToolCall(ToolCall),
    /// What a tool gave.
    ToolResult(ToolResult),
}

impl From<&str> for Part {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Part {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<ToolCall> for Part {
    fn from(call: ToolCall) -> Self {
        Self::ToolCall(call)
    }
}

impl From<ToolResult> for Part {
    fn from(result: ToolResult) -> Self {
        Self::ToolResult(result)
    }
}

impl fmt::Debug for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => write!(f, "Text({} bytes)", text.len()),
            Self::Image(media) => write!(f, "Image({media:?})"),
            Self::Document(media) => write!(f, "Document({media:?})"),
            Self::ToolCall(call) => call.fmt(f),
            Self::ToolResult(result) => result.fmt(f),
        }
    }
}

/// A turn of the model's in its provider's own JSON, with the reasoning and signatures that must
/// go back unchanged.
///
/// It is a second form of the whole turn, which means something only where it came from. Any other
/// provider is sent the turn's text and tool calls.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProviderTurn {
    /// The [address](crate::ModelInfo::address) of the model that wrote it.
    pub origin: String,
    /// The turn. `Debug` leaves it out.
    pub json: String,
}

impl ProviderTurn {
    /// A turn that the model at `origin` wrote.
    pub fn new(origin: impl Into<String>, json: impl Into<String>) -> Self {
        Self { origin: origin.into(), json: json.into() }
    }
}

impl fmt::Debug for ProviderTurn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ProviderTurn({} bytes from {})", self.json.len(), self.origin)
    }
}
