//! OpenAI's Chat Completions API, which most other servers speak too.

mod reply;
mod request;
mod turn;

use fanlane_llm::ModelError;

use super::{Api, OPENAI, Outgoing, WireFormat};
use crate::Client;
use crate::vendor::{Feature, Features};

/// A model behind a Chat Completions API: OpenAI, Ollama, llama.cpp, vLLM or OpenRouter. Its
/// methods are those of [`Client`].
///
/// The base URL ends in `/v1`. `from_env` reads `OPENAI_API_KEY`, `OPENAI_BASE_URL`,
/// `OPENAI_ORG_ID` and `OPENAI_PROJECT_ID`.
///
/// ```
/// use fanlane_llm::Complete;
/// use fanlane_providers::OpenAi;
///
/// let model = OpenAi::new("http://127.0.0.1:11434/v1", "smollm2")?;
/// assert_eq!(model.info().address, "http://127.0.0.1:11434/v1/chat/completions");
/// # Ok::<(), fanlane_llm::ModelError>(())
/// ```
pub type OpenAi = Client<ChatCompletions>;

/// The protocol of [`OpenAi`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChatCompletions;

impl OpenAi {
    /// Whether the output cap is sent as `max_completion_tokens` or as `max_tokens`.
    ///
    /// OpenAI's reasoning models refuse the second and Ollama ignores the first. By default the
    /// first goes to OpenAI's and Azure's hosts, and to any server that has asked for it.
    pub fn use_max_completion_tokens(self, enabled: bool) -> Self {
        self.with_feature(Feature::MaxTokens, !enabled)
    }
}

impl WireFormat for ChatCompletions {
    const API: Api = OPENAI;
    const PATH: &str = "/chat/completions";
    const FEATURES: Features = Features::of(&[
        Feature::MaxTokens,
        Feature::Streaming,
        Feature::StreamOptions,
        Feature::Schemas,
        Feature::Documents,
    ]);

    type Reply = reply::ChatReply;

    fn write(outgoing: &Outgoing<'_>) -> Result<Vec<u8>, ModelError> {
        request::write(outgoing)
    }
}
