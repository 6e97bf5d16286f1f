//! Anthropic's Messages API.

use fanlane::Usage;
use fanlane_llm::{Completion, Dialect, Request, StopReason};
use reqwest::Url;
use serde_json::{Value, json};

use super::{Protocol, completion};
use crate::Client;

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

impl Protocol for Messages {
    const PROVIDER: &str = "anthropic";
    const DIALECT: Dialect = Dialect::Anthropic;
    const BASE_URL: &str = "https://api.anthropic.com";
    const PATH: &str = "/v1/messages";
    const HEADERS: &[(&str, &str)] = &[("anthropic-version", "2023-06-01")];
    const KEY_HEADER: Option<&str> = Some("x-api-key");
    const BASE_URL_VARIABLE: &str = "ANTHROPIC_BASE_URL";
    const KEY_VARIABLE: &str = "ANTHROPIC_API_KEY";
    const TOKEN_VARIABLE: Option<&str> = Some("ANTHROPIC_AUTH_TOKEN");
    const HEADER_VARIABLES: &[(&str, &str)] = &[];

    fn at(_: &Url) -> Self {
        Self
    }

    fn write(
        &self,
        body: &mut Value,
        request: &Request,
        system: Option<String>,
        schema: Option<Value>,
    ) {
        body["max_tokens"] = request.output_cap().into();
        match system {
            Some(text) if request.cache_system => {
                body["system"] = json!([{ "type": "text", "text": text, "cache_control": { "type": "ephemeral" } }]);
            }
            Some(text) => body["system"] = text.into(),
            None => {}
        }
        if !request.stop_sequences.is_empty() {
            body["stop_sequences"] = request.stop_sequences.clone().into();
        }
        if let Some(schema) = schema {
            body["output_config"] =
                json!({ "format": { "type": "json_schema", "schema": schema } });
        }
    }

    fn read(body: &Value) -> Option<Completion> {
        if !body["content"].is_array() && body["type"] != "message" {
            return None;
        }
        let mut completion = completion(body, &body["content"]);
        completion.stop = match body["stop_reason"].as_str() {
            None | Some("end_turn" | "stop_sequence") => StopReason::Finished,
            Some("max_tokens" | "model_context_window_exceeded") => StopReason::CutOff,
            Some("refusal") => StopReason::Declined,
            Some(_) => StopReason::Unfinished,
        };
        completion.usage = usage(&body["usage"]);
        Some(completion)
    }
}

/// Cached tokens come on top of `input_tokens` here.
fn usage(reported: &Value) -> Option<Usage> {
    let tokens = |field| reported[field].as_u64();
    let read = tokens("cache_read_input_tokens").unwrap_or(0);
    let written = tokens("cache_creation_input_tokens").unwrap_or(0);
    let input = tokens("input_tokens")?.saturating_add(read).saturating_add(written);
    let mut usage = Usage::model_call(input, tokens("output_tokens")?);
    (usage.cache_read_tokens, usage.cache_write_tokens) = (read, written);
    // Gateways that do not count send zeros.
    (usage.total_tokens() > 0).then_some(usage)
}
