//! The two wire formats.

mod anthropic;
mod openai;

use fanlane_llm::{Completion, Dialect, ErrorKind, ModelError, Request};
use reqwest::Url;
use serde_json::{Value, json};

pub use anthropic::{Anthropic, Messages};
pub use openai::{ChatCompletions, OpenAi};

/// Fields with which a call would use more than its estimate, or its reply could not be read.
const RESERVED_FIELDS: [&str; 5] =
    ["best_of", "max_completion_tokens", "max_tokens", "n", "stream"];

/// What sets one protocol apart. It cannot be named outside this crate.
pub trait Protocol {
    const PROVIDER: &str;
    const DIALECT: Dialect;
    const BASE_URL: &str;
    /// What follows the base URL.
    const PATH: &str;
    const HEADERS: &[(&str, &str)];
    /// The header that takes the bare key, or `None` for a bearer token.
    const KEY_HEADER: Option<&str>;
    const BASE_URL_VARIABLE: &str;
    const KEY_VARIABLE: &str;
    /// A bearer token, for when there is no key.
    const TOKEN_VARIABLE: Option<&str>;
    /// Variables, and the headers that they set.
    const HEADER_VARIABLES: &[(&str, &str)];

    fn at(url: &Url) -> Self;

    /// Adds this protocol's own fields to a body that has the model, messages and sampling.
    fn write(
        &self,
        body: &mut Value,
        request: &Request,
        system: Option<String>,
        schema: Option<Value>,
    );

    /// `None` if `body` is not this protocol's reply.
    fn read(body: &Value) -> Option<Completion>;
}

pub(crate) fn body<P: Protocol>(
    protocol: &P,
    model: &str,
    request: &Request,
) -> Result<String, ModelError> {
    let messages = request.messages.iter().map(|turn| message(turn.role.as_str(), &turn.text));
    let mut body = json!({ "model": model, "messages": Value::from_iter(messages) });
    for (field, setting) in [("temperature", request.temperature), ("top_p", request.top_p)] {
        match setting {
            Some(setting) if setting.is_finite() => body[field] = setting.into(),
            Some(setting) => return Err(bad_request(format!("`{field}` cannot be {setting}"))),
            None => {}
        }
    }

    let schema = request.schema.as_ref().and_then(|schema| schema.rewrite(P::DIALECT));
    let in_words = request.schema.as_ref().filter(|_| schema.is_none()).map(|it| it.instruction());
    let system = request.system.clone().into_iter().chain(in_words).reduce(|a, b| a + "\n\n" + &b);
    protocol.write(&mut body, request, system.filter(|text| !text.is_empty()), schema);

    for (field, value) in &request.extra {
        if RESERVED_FIELDS.contains(&field.as_str()) || !merge(&mut body[field], value) {
            return Err(bad_request(format!("the extra field `{field}` is the client's to set")));
        }
    }
    Ok(body.to_string())
}

/// Adds `extra` to `own`, unless that would overwrite something.
fn merge(own: &mut Value, extra: &Value) -> bool {
    match (&*own, extra) {
        (Value::Null, _) => {
            own.clone_from(extra);
            true
        }
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(field, value)| merge(&mut own[field], value))
        }
        _ => false,
    }
}

fn bad_request(message: String) -> ModelError {
    ModelError::new(ErrorKind::BadRequest, message)
}

fn message(role: &str, text: &str) -> Value {
    json!({ "role": role, "content": text })
}

/// A completion from the fields that both protocols name alike.
fn completion(body: &Value, content: &Value) -> Completion {
    let blocks = content.as_array().into_iter().flatten().filter(|block| block["type"] == "text");
    let texts = blocks.map(|block| &block["text"]).chain([content]).filter_map(Value::as_str);
    let mut completion = Completion::new(String::from_iter(texts));
    completion.model = body["model"].as_str().filter(|name| !name.is_empty()).map(String::from);
    completion.id = body["id"].as_str().map(String::from);
    completion
}
