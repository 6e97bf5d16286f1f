//! A request on its way to becoming a body: what every protocol decides in the same way.

use std::{borrow::Cow, cell::Cell, sync::Arc};

use fanlane_llm::{ErrorKind, Message, ModelError, ModelInfo, Request, ToolChoice};
use serde::Serialize;
use serde_json::{Value, value::RawValue};

use crate::json;
use crate::vendor::{Feature, Features};

/// Fields with which a call would use more than its bound, or its reply could not be read.
const RESERVED_FIELDS: [&str; 8] = [
    "background",
    "best_of",
    "max_completion_tokens",
    "max_output_tokens",
    "max_tokens",
    "model",
    "n",
    "stream",
];

/// Lists that an extra field adds to, as with a provider's own tools.
const OPEN_LISTS: [&str; 2] = ["include", "tools"];

pub(crate) struct Outgoing<'a> {
    pub(crate) request: &'a Request,
    pub(crate) model: &'a ModelInfo,
    /// The request's schema in the form that is sent, unless it goes in words.
    pub(crate) schema: Option<Arc<Value>>,
    /// What the server takes. It has `Streaming` only if this reply is to be streamed.
    pub(crate) allowed: Features,
    /// What the body has used of that, so that a refusal can be traced to it.
    pub(crate) used: Cell<Features>,
    /// About how many bytes of text the body has.
    pub(crate) text_bytes: usize,
}

/// A protocol's prompts, which are long, beside its settings, which extra fields can join.
#[derive(Serialize)]
struct Body<'a, P, S> {
    model: &'a str,
    #[serde(flatten)]
    settings: S,
    #[serde(flatten)]
    prompts: P,
}

impl<'a> Outgoing<'a> {
    /// Whether the server takes `feature`. Ask only when about to use it.
    pub(super) fn uses(&self, feature: Feature) -> bool {
        let is_allowed = self.allowed.has(feature);
        self.used.set(self.used.get().with(feature, is_allowed));
        is_allowed
    }

    /// The system prompt, followed by a schema that has to go in words.
    pub(super) fn system(&self) -> Option<Cow<'a, str>> {
        let system = self.request.system.as_deref().filter(|text| !text.is_empty());
        match (system, self.request.schema.as_ref().filter(|_| self.schema.is_none())) {
            (Some(system), Some(schema)) => {
                Some(format!("{system}\n\n{}", schema.instruction()).into())
            }
            (None, Some(schema)) => Some(schema.instruction().into()),
            (system, None) => system.map(Cow::from),
        }
    }

    /// The output cap, unless the server has refused it.
    pub(super) fn cap(&self) -> Option<u32> {
        (!self.request.omits_cap()).then(|| self.request.output_cap())
    }

    /// The schema as OpenAI's protocols take it.
    pub(super) fn strict_schema(&self) -> Option<StrictSchema<'_>> {
        self.schema.as_deref().map(|schema| StrictSchema { name: "reply", strict: true, schema })
    }

    pub(super) fn functions(&self) -> Result<Vec<Function<'a>>, ModelError> {
        let functions = self.request.tools.iter().map(|tool| {
            let parameters = serde_json::from_str(tool.parameters_json()).map_err(unwritable)?;
            Ok(Function { name: tool.name(), description: tool.description(), parameters })
        });
        functions.collect()
    }

    /// The choice of a tool, unless it goes without saying.
    pub(super) fn tool_choice(&self) -> Result<Option<&'a ToolChoice>, ModelError> {
        let has_tools = !self.request.tools.is_empty() || self.request.extra.contains_key("tools");
        match (&self.request.tool_choice, has_tools) {
            (ToolChoice::Auto, _) | (ToolChoice::None, false) => Ok(None),
            (choice @ (ToolChoice::None | ToolChoice::Required | ToolChoice::Named(_)), true) => {
                Ok(Some(choice))
            }
            (choice, _) => {
                Err(bad_request(format!("the request's tools do not allow the choice {choice:?}")))
            }
        }
    }

    /// A turn in this provider's own JSON, if this provider wrote it.
    pub(super) fn own_turn<T: serde::Deserialize<'a>>(
        &self,
        message: &'a Message,
    ) -> Result<Option<T>, ModelError> {
        let turn = message.provider_turn().filter(|turn| turn.origin == self.model.address);
        let turn = turn.map(|turn| serde_json::from_str(&turn.json)).transpose();
        turn.map_err(|_| bad_request("a provider's turn is not in this protocol's form"))
    }

    /// Writes the body. `own_fields` are the fields of `prompts`.
    pub(super) fn write(
        &self,
        prompts: impl Serialize,
        own_fields: &[&str],
        settings: impl Serialize,
    ) -> Result<Vec<u8>, ModelError> {
        let (request, model) = (self.request, &*self.model.name);
        for (field, setting) in [("temperature", request.temperature), ("top_p", request.top_p)] {
            if let Some(setting) = setting.filter(|setting| !setting.is_finite()) {
                return Err(bad_request(format!("`{field}` cannot be {setting}")));
            }
        }
        if request.extra.is_empty() {
            return json::write(&Body { model, settings, prompts }, self.text_bytes)
                .map_err(unwritable);
        }

        let mut settings = serde_json::to_value(settings).map_err(unwritable)?;
        for (field, value) in &request.extra {
            let is_reserved = RESERVED_FIELDS.iter().chain(own_fields).any(|own| own == field);
            match (&mut settings[field], value) {
                (Value::Array(own), Value::Array(more)) if OPEN_LISTS.contains(&&**field) => {
                    own.extend_from_slice(more);
                }
                // The client's `store` is only a default.
                (own, _) if field == "store" => own.clone_from(value),
                (own, _) => {
                    if is_reserved || !merge(own, value) {
                        return Err(bad_request(format!(
                            "the extra field `{field}` is the client's to set"
                        )));
                    }
                }
            }
        }
        json::write(&Body { model, settings, prompts }, self.text_bytes).map_err(unwritable)
    }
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

#[derive(Serialize)]
pub(super) struct StrictSchema<'a> {
    name: &'static str,
    strict: bool,
    schema: &'a Value,
}

#[derive(Serialize)]
pub(super) struct Function<'a> {
    pub(super) name: &'a str,
    pub(super) description: &'a str,
    pub(super) parameters: &'a RawValue,
}

/// An entry of a list: one that the client writes, or one that goes back as it came.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Entry<'a, T> {
    Written(T),
    Verbatim(&'a RawValue),
}

pub(super) fn unwritable(error: serde_json::Error) -> ModelError {
    bad_request(format!("the request cannot be written as JSON: {error}"))
}

pub(crate) fn bad_request(message: impl Into<String>) -> ModelError {
    ModelError::new(ErrorKind::BadRequest, message)
}
