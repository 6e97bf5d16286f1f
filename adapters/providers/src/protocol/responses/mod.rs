//! OpenAI's Responses API.

mod reply;
mod request;

use fanlane_llm::ModelError;

use super::{Api, OPENAI, Outgoing, WireFormat};
use crate::Client;
use crate::vendor::{Feature, Features};

/// A model behind OpenAI's Responses API, which its reasoning models need for tools. Its methods
/// are those of [`Client`], and its base URL and variables those of [`OpenAi`](crate::OpenAi).
///
/// The provider is asked to store nothing. Reasoning comes back encrypted, and goes back with the
/// [model's turn](fanlane_llm::Completion::to_message).
///
/// ```
/// use fanlane_llm::Complete;
/// use fanlane_providers::OpenAiResponses;
///
/// let model = OpenAiResponses::new("http://127.0.0.1:11434/v1", "smollm2")?;
/// assert_eq!(model.info().address, "http://127.0.0.1:11434/v1/responses");
/// # Ok::<(), fanlane_llm::ModelError>(())
/// ```
pub type OpenAiResponses = Client<Responses>;

/// The protocol of [`OpenAiResponses`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Responses;

impl WireFormat for Responses {
    const API: Api = OPENAI;
    const PATH: &str = "/responses";
    const FEATURES: Features = Features::of(&[
        Feature::Streaming,
        Feature::Schemas,
        Feature::EncryptedReasoning,
        Feature::Documents,
    ]);
    // Ollama does.
    const HIDES_CUT_OFFS: bool = true;

    type Reply = reply::Response;

    fn write(outgoing: &Outgoing<'_>) -> Result<Vec<u8>, ModelError> {
        request::write(outgoing)
    }
}
