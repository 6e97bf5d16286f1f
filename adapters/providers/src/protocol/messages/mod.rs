//! Anthropic's Messages API.

mod reply;
mod request;
mod usage;

use fanlane_llm::{Dialect, ModelError};

use super::{Api, Outgoing, WireFormat};
use crate::Client;
use crate::vendor::{Feature, Features};

/// A model behind Anthropic's Messages API. Its methods are those of [`Client`].
///
/// The base URL has no `/v1`. `from_env` reads `ANTHROPIC_API_KEY` or `ANTHROPIC_AUTH_TOKEN`, and
/// `ANTHROPIC_BASE_URL`.
///
/// ```
/// use fanlane_providers::Anthropic;
///
/// let model = Anthropic::new("http://127.0.0.1:11434", "smollm2")?.api_key("not-checked");
/// assert!(!format!("{model:?}").contains("not-checked"));
/// # Ok::<(), fanlane_llm::ModelError>(())
/// ```
pub type Anthropic = Client<Messages>;

/// The protocol of [`Anthropic`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Messages;

impl WireFormat for Messages {
    const API: Api = Api {
        provider: "anthropic",
        dialect: Dialect::Anthropic,
        base_url: "https://api.anthropic.com",
        headers: &[("anthropic-version", "2023-06-01")],
        key_header: Some("x-api-key"),
        base_url_variable: "ANTHROPIC_BASE_URL",
        key_variable: "ANTHROPIC_API_KEY",
        token_variable: Some("ANTHROPIC_AUTH_TOKEN"),
        header_variables: &[],
    };
    const PATH: &str = "/v1/messages";
    const FEATURES: Features = Features::of(&[
        Feature::Streaming,
        Feature::Schemas,
        Feature::CacheControl,
        Feature::Documents,
    ]);
    const NEEDS_CAP: bool = true;

    type Reply = reply::MessageReply;

    fn write(outgoing: &Outgoing<'_>) -> Result<Vec<u8>, ModelError> {
        request::write(outgoing)
    }
}
