//! The three wire formats, and what they have in common.

mod chat;
mod finish;
mod messages;
mod openai_usage;
mod outgoing;
mod parts;
mod responses;

use fanlane::Usage;
use fanlane_llm::{Completion, Dialect, ModelError, ProviderTurn, TextSink, ToolCall};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use chat::{ChatCompletions, OpenAi};
pub use messages::{Anthropic, Messages};
pub(crate) use outgoing::{Outgoing, bad_request};
pub use responses::{OpenAiResponses, Responses};

use crate::vendor::Features;

/// A protocol that a [`Client`](crate::Client) speaks: [`Messages`], [`ChatCompletions`] or
/// [`Responses`]. Use it as a bound; it cannot be implemented outside this crate.
///
/// ```
/// use fanlane_providers::{Client, Protocol};
///
/// fn patient<P: Protocol>(client: Client<P>) -> Client<P> {
///     client.timeout(core::time::Duration::from_secs(1_800))
/// }
/// ```
#[expect(private_bounds, reason = "this seals it, and keeps the wire formats private")]
pub trait Protocol: WireFormat {}

impl Protocol for ChatCompletions {}
impl Protocol for Messages {}
impl Protocol for Responses {}

/// What sets one protocol apart.
pub(crate) trait WireFormat: 'static {
    const API: Api;
    /// What follows the base URL.
    const PATH: &str;
    /// What most servers of this protocol take.
    const FEATURES: Features;
    /// Whether a request must have an output cap.
    const NEEDS_CAP: bool = false;
    /// Whether servers are known to call a reply complete although it has reached its cap.
    const HIDES_CUT_OFFS: bool = false;

    type Reply: Reply;

    /// The body of a request.
    fn write(outgoing: &Outgoing<'_>) -> Result<Vec<u8>, ModelError>;
}

/// How a vendor's protocols are reached.
pub(crate) struct Api {
    pub(crate) provider: &'static str,
    pub(crate) dialect: Dialect,
    pub(crate) base_url: &'static str,
    pub(crate) headers: &'static [(&'static str, &'static str)],
    /// The header that takes the bare key, or `None` for a bearer token.
    pub(crate) key_header: Option<&'static str>,
    pub(crate) base_url_variable: &'static str,
    pub(crate) key_variable: &'static str,
    /// A bearer token, for when there is no key.
    pub(crate) token_variable: Option<&'static str>,
    /// Variables, and the headers that they set.
    pub(crate) header_variables: &'static [(&'static str, &'static str)],
}

const OPENAI: Api = Api {
    provider: "openai",
    dialect: Dialect::OpenAi,
    base_url: "https://api.openai.com/v1",
    headers: &[],
    key_header: None,
    base_url_variable: "OPENAI_BASE_URL",
    key_variable: "OPENAI_API_KEY",
    token_variable: None,
    header_variables: &[
        ("OPENAI_ORG_ID", "openai-organization"),
        ("OPENAI_PROJECT_ID", "openai-project"),
    ],
};

/// A protocol's reply. It is read whole from a body, or grows from the events of a stream.
pub(crate) trait Reply: DeserializeOwned + Default + Send {
    /// Adds the data of one event.
    fn add_event(&mut self, data: &str, progress: &mut Progress) -> Result<(), Fault>;

    /// Whether the events so far are a whole stream, if it ends here.
    fn is_whole(&self, progress: &Progress) -> bool;

    /// The tokens that the server has reported for the whole call.
    fn usage(&self) -> Option<Usage>;

    /// Whether it has the marks of Ollama, whose replies need a second look.
    fn is_from_ollama(&self) -> bool;

    fn into_completion(self, context: &Context<'_>) -> Result<Completion, Fault>;
}

/// What a reply is read against.
pub(crate) struct Context<'a> {
    /// The model's address.
    pub(crate) origin: &'a str,
    /// How many messages the request had.
    pub(crate) turn: usize,
    /// The finish reasons that the caller has accepted.
    pub(crate) accepted: &'a [String],
}

impl Context<'_> {
    fn provider_turn(&self, turn: &impl serde::Serialize) -> Result<ProviderTurn, Fault> {
        Ok(ProviderTurn::new(self.origin, serde_json::to_string(turn)?))
    }
}

/// How far a stream has come.
#[derive(Default)]
pub(crate) struct Progress {
    pub(crate) sink: Option<TextSink>,
    /// How much of the stream is held in memory.
    pub(crate) kept_bytes: usize,
    /// Whether the model has written something, even if it is not held.
    pub(crate) has_output: bool,
    /// Whether the event that closes the stream has come.
    pub(crate) has_ended: bool,
}

impl Progress {
    /// Adds more of the answer to `text`, and passes it to the listener.
    fn say(&mut self, text: &mut String, more: &str) {
        self.pass_on(more);
        self.keep(text, more);
    }

    fn pass_on(&self, more: &str) {
        if let Some(sink) = self.sink.as_ref().filter(|_| !more.is_empty()) {
            sink.push(more);
        }
    }

    /// Adds `more` to anything else that the model writes.
    fn keep(&mut self, text: &mut String, more: &str) {
        self.kept_bytes += more.len();
        text.push_str(more);
    }
}

/// Why a response with a good status is no completion.
#[derive(Debug)]
pub(crate) enum Fault {
    /// The server reported this error.
    Reported(Value),
    /// It is JSON, but not this protocol's reply.
    Malformed,
    /// It is neither JSON nor a stream, and starts with this text.
    Foreign(String),
    /// It stops before its end.
    Torn,
    TooLarge,
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        if error.is_eof() { Self::Torn } else { Self::Malformed }
    }
}

/// A call that has no arguments gets an empty object.
fn tool_call(id: &str, name: &str, arguments: &str) -> ToolCall {
    ToolCall::new(id, name, if arguments.trim().is_empty() { "{}" } else { arguments })
}

/// Fails if a reply's `error` field says anything.
fn check(error: &mut Value) -> Result<(), Fault> {
    if crate::response::is_stated(error) { Err(Fault::Reported(error.take())) } else { Ok(()) }
}
