//! What is asked of a model.

use alloc::{string::String, vec, vec::Vec};
use core::fmt;

use serde_json::{Map, Value};

use crate::Schema;

/// One request to a model. A string converts into one, as its only message.
///
/// The methods build it, and the fields are for implementations of [`Complete`](crate::Complete).
/// `Debug` leaves out the prompts and the values of headers and extra fields.
///
/// ```
/// use fanlane_llm::Request;
///
/// let request = Request::new("My invoice is wrong.")
///     .system("You sort support tickets.")
///     .max_tokens(200)
///     .extra("seed", 7);
/// assert_eq!(request.output_cap(), 200);
/// ```
#[derive(Clone, PartialEq)]
#[non_exhaustive]
#[must_use]
pub struct Request {
    /// The system prompt.
    pub system: Option<String>,
    /// Whether many requests share the system prompt, so that the provider should cache it.
    pub cache_system: bool,
    /// The conversation, oldest first.
    pub messages: Vec<Message>,
    /// The cap that the caller set. Send [`output_cap`](Self::output_cap).
    pub max_tokens: Option<u32>,
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// The share of probability that nucleus sampling keeps.
    pub top_p: Option<f64>,
    /// Texts that end the reply.
    pub stop_sequences: Vec<String>,
    /// The shape that the reply must have.
    pub schema: Option<Schema>,
    /// Further fields for the provider's request body.
    pub extra: Map<String, Value>,
    /// Further HTTP headers.
    pub headers: Vec<(String, String)>,
}

impl Request {
    /// The output cap of a request that sets none.
    pub const DEFAULT_MAX_TOKENS: u32 = 4096;

    /// A request with one message from the user.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self {
            system: None,
            cache_system: false,
            messages: vec![Message { role: Role::User, text: prompt.into() }],
            max_tokens: None,
            temperature: None,
            top_p: None,
            stop_sequences: Vec::new(),
            schema: None,
            extra: Map::new(),
            headers: Vec::new(),
        }
    }

    /// Sets the system prompt.
    pub fn system(self, prompt: impl Into<String>) -> Self {
        Self { system: Some(prompt.into()), ..self }
    }

    /// Asks the provider to cache the system prompt, as a [`Brief`](crate::Brief) does.
    pub fn cache_system(self) -> Self {
        Self { cache_system: true, ..self }
    }

    /// Adds a turn of the model's.
    pub fn assistant(mut self, text: impl Into<String>) -> Self {
        self.messages.push(Message { role: Role::Assistant, text: text.into() });
        self
    }

    /// Adds a turn of the user's.
    pub fn user(mut self, text: impl Into<String>) -> Self {
        self.messages.push(Message { role: Role::User, text: text.into() });
        self
    }

    /// Caps the reply, reasoning included. Budgets and rate limits reserve the whole cap for each
    /// call, so a tight one lets more calls run at once.
    ///
    /// A task never raises a cap that you set. The default it doubles after a cut-off reply.
    pub fn max_tokens(self, tokens: u32) -> Self {
        Self { max_tokens: Some(tokens), ..self }
    }

    /// Sets the temperature. Some models refuse all sampling settings, so none is sent by default.
    pub fn temperature(self, temperature: f64) -> Self {
        Self { temperature: Some(temperature), ..self }
    }

    /// Sets nucleus sampling.
    pub fn top_p(self, top_p: f64) -> Self {
        Self { top_p: Some(top_p), ..self }
    }

    /// Adds a text that ends the reply.
    pub fn stop_at(mut self, sequence: impl Into<String>) -> Self {
        self.stop_sequences.push(sequence.into());
        self
    }

    /// Sends a JSON Schema to the provider's structured output. [`llm_task`](crate::llm_task)
    /// checks the reply against it too.
    pub fn schema(self, schema: impl Into<Schema>) -> Self {
        Self { schema: Some(schema.into()), ..self }
    }

    /// Adds a field to the provider's request body, such as `seed` or `thinking`.
    pub fn extra(mut self, field: impl Into<String>, value: impl Into<Value>) -> Self {
        self.extra.insert(field.into(), value.into());
        self
    }

    /// Adds an HTTP header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// The most tokens that the reply may have. Estimates rely on the model keeping to it.
    pub fn output_cap(&self) -> u32 {
        self.max_tokens.unwrap_or(Self::DEFAULT_MAX_TOKENS)
    }
}

impl From<String> for Request {
    fn from(prompt: String) -> Self {
        Self::new(prompt)
    }
}

impl From<&String> for Request {
    fn from(prompt: &String) -> Self {
        Self::new(prompt)
    }
}

impl From<&str> for Request {
    fn from(prompt: &str) -> Self {
        Self::new(prompt)
    }
}

/// The request as one prompt, for a model that takes only text: the system prompt, the schema and
/// the messages, with the model's own turns marked.
impl From<Request> for String {
    fn from(request: Request) -> Self {
        let messages = request.messages.into_iter().map(|Message { role, text }| match role {
            Role::User => text,
            Role::Assistant => alloc::format!("You replied:\n{text}"),
        });
        let schema = request.schema.as_ref().map(Schema::instruction);
        request.system.into_iter().chain(schema).chain(messages).collect::<Vec<_>>().join("\n\n")
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("system_bytes", &self.system.as_ref().map(String::len))
            .field("messages", &self.messages)
            .field("max_tokens", &self.max_tokens)
            .field("temperature", &self.temperature)
            .field("top_p", &self.top_p)
            .field("has_schema", &self.schema.is_some())
            .field("extra", &self.extra.keys().collect::<Vec<_>>())
            .field("headers", &self.headers.iter().map(|(name, _)| name).collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}

/// One turn of a conversation.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// Who speaks.
    pub role: Role,
    /// What is said.
    pub text: String,
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({} bytes)", self.role, self.text.len())
    }
}

/// Who speaks in a [`Message`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The caller.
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
