//! OpenAI's Chat Completions API, which most other servers speak too.

use fanlane::Usage;
use fanlane_llm::{Completion, Dialect, Request, StopReason};
use reqwest::Url;
use serde_json::{Value, json};

use super::{Protocol, completion, message};
use crate::Client;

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
pub struct ChatCompletions {
    uses_max_completion_tokens: bool,
}

impl OpenAi {
    /// Whether the output cap is sent as `max_completion_tokens` or as `max_tokens`.
    ///
    /// OpenAI's reasoning models refuse the second and Ollama ignores the first, so by default
    /// only OpenAI's and Azure's hosts get the first. Turn it on for a gateway in front of them.
    pub fn use_max_completion_tokens(mut self, enabled: bool) -> Self {
        self.protocol.uses_max_completion_tokens = enabled;
        self
    }
}

impl Protocol for ChatCompletions {
    const PROVIDER: &str = "openai";
    const DIALECT: Dialect = Dialect::OpenAi;
    const BASE_URL: &str = "https://api.openai.com/v1";
    const PATH: &str = "/chat/completions";
    const HEADERS: &[(&str, &str)] = &[];
    const KEY_HEADER: Option<&str> = None;
    const BASE_URL_VARIABLE: &str = "OPENAI_BASE_URL";
    const KEY_VARIABLE: &str = "OPENAI_API_KEY";
    const TOKEN_VARIABLE: Option<&str> = None;
    const HEADER_VARIABLES: &[(&str, &str)] =
        &[("OPENAI_ORG_ID", "openai-organization"), ("OPENAI_PROJECT_ID", "openai-project")];

    fn at(url: &Url) -> Self {
        let host = url.host_str().unwrap_or_default();
        let is_openai = [".openai.com", ".openai.azure.com"].iter().any(|end| host.ends_with(end));
        Self { uses_max_completion_tokens: is_openai }
    }

    fn write(
        &self,
        body: &mut Value,
        request: &Request,
        system: Option<String>,
        schema: Option<Value>,
    ) {
        let cap =
            if self.uses_max_completion_tokens { "max_completion_tokens" } else { "max_tokens" };
        body[cap] = request.output_cap().into();
        if let (Some(system), Some(messages)) = (system, body["messages"].as_array_mut()) {
            messages.insert(0, message("system", &system));
        }
        if !request.stop_sequences.is_empty() {
            body["stop"] = request.stop_sequences.clone().into();
        }
        if let Some(schema) = schema {
            body["response_format"] = json!({
                "type": "json_schema",
                "json_schema": { "name": "reply", "strict": true, "schema": schema },
            });
        }
    }

    fn read(body: &Value) -> Option<Completion> {
        let choice = &body["choices"][0];
        let message = choice.get("message")?;
        let refusal = message
            .get("refusal")
            .filter(|text| text.as_str().is_some_and(|text| !text.is_empty()));
        let mut completion = completion(body, refusal.unwrap_or(&message["content"]));
        completion.stop = match choice["finish_reason"].as_str() {
            _ if refusal.is_some() => StopReason::Declined,
            Some("length" | "max_tokens" | "model_length") => StopReason::CutOff,
            Some("content_filter") => StopReason::Declined,
            Some("tool_calls" | "function_call" | "abort") => StopReason::Unfinished,
            // Servers have many words for an ordinary end, and some give none.
            _ => StopReason::Finished,
        };
        completion.usage = usage(&body["usage"]);
        Some(completion)
    }
}

/// Cached tokens are a part of `prompt_tokens` here.
fn usage(reported: &Value) -> Option<Usage> {
    let input = reported["prompt_tokens"].as_u64()?;
    // Some servers count reasoning, or all output, only in the total.
    let rest = reported["total_tokens"].as_u64().map(|total| total.saturating_sub(input));
    let mut usage = Usage::model_call(input, reported["completion_tokens"].as_u64().max(rest)?);
    let cached = |field| reported["prompt_tokens_details"][field].as_u64().unwrap_or(0);
    (usage.cache_read_tokens, usage.cache_write_tokens) =
        (cached("cached_tokens"), cached("cache_write_tokens"));
    // Gateways that do not count send zeros.
    (usage.total_tokens() > 0).then_some(usage)
}
