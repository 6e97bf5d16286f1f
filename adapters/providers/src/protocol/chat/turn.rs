//! The model's message in a chat completion, whole or as one piece of a stream.

use std::collections::{BTreeMap, BTreeSet};

use fanlane_llm::Completion;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{lenient, or_empty, text_or_json};
use crate::protocol::parts::arguments_object;
use crate::protocol::{Context, Fault, Progress, tool_call};

/// Memory that a call or a block takes besides its text.
const ENTRY_BYTES: usize = 128;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Turn {
    #[serde(skip_deserializing)]
    role: &'static str,
    /// A string, or a list of text and reasoning blocks.
    content: Value,
    #[serde(deserialize_with = "lenient", skip_serializing)]
    pub(super) refusal: String,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call>,

    // Each vendor's reasoning, which it wants back.
    #[serde(skip_serializing_if = "Value::is_null")]
    reasoning_content: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    reasoning: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    reasoning_details: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    extra_content: Value,

    /// In a stream, where the latest call with each index is.
    #[serde(skip)]
    positions: BTreeMap<Option<u64>, usize>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Call {
    #[serde(skip_serializing)]
    index: Option<u64>,
    #[serde(deserialize_with = "lenient")]
    id: String,
    #[serde(skip_deserializing)]
    r#type: &'static str,
    #[serde(deserialize_with = "or_empty")]
    function: Function,
    #[serde(skip_serializing_if = "Value::is_null")]
    extra_content: Value,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Function {
    #[serde(deserialize_with = "or_empty")]
    name: String,
    #[serde(deserialize_with = "text_or_json")]
    arguments: String,
}

impl Turn {
    /// Adds the next piece of a stream.
    pub(super) fn add(&mut self, piece: &mut Self, progress: &mut Progress) {
        let said = match &piece.content {
            Value::String(text) => text,
            blocks => &text_of(blocks),
        };
        if !said.is_empty() {
            if self.content.is_null() {
                self.content = "".into();
            }
            if let Value::String(text) = &mut self.content {
                progress.say(text, said);
            }
        }
        progress.keep(&mut self.refusal, &piece.refusal);
        for (whole, piece) in [
            (&mut self.reasoning_content, &mut piece.reasoning_content),
            (&mut self.reasoning, &mut piece.reasoning),
            (&mut self.reasoning_details, &mut piece.reasoning_details),
            (&mut self.extra_content, &mut piece.extra_content),
        ] {
            if !piece.is_null() {
                extend(whole, piece.take(), progress);
            }
        }
        for call in piece.tool_calls.drain(..) {
            self.add_call(call, progress);
        }
    }

    fn add_call(&mut self, piece: Call, progress: &mut Progress) {
        // Some servers give every call the same index, or none.
        let continues = |known: &Call| {
            piece.function.name.is_empty()
                || known.function.name.is_empty()
                || if piece.id.is_empty() { piece.index.is_some() } else { piece.id == known.id }
        };
        let known = self.positions.get(&piece.index).filter(|&&at| continues(&self.tool_calls[at]));
        let position = known.copied().unwrap_or_else(|| {
            progress.kept_bytes += ENTRY_BYTES;
            self.tool_calls.push(Call::default());
            self.tool_calls.len() - 1
        });
        self.positions.insert(piece.index, position);

        let call = &mut self.tool_calls[position];
        for (own, given) in
            [(&mut call.id, &piece.id), (&mut call.function.name, &piece.function.name)]
        {
            if own.is_empty() {
                progress.keep(own, given);
            }
        }
        progress.keep(&mut call.function.arguments, &piece.function.arguments);
        extend(&mut call.extra_content, piece.extra_content, progress);
    }

    pub(super) fn into_completion(mut self, context: &Context<'_>) -> Result<Completion, Fault> {
        let mut completion = Completion::new("");
        let mut ids = BTreeSet::new();
        for (number, call) in self.tool_calls.iter_mut().enumerate() {
            // A result has to name its call, and some servers give no identifier or repeat one.
            if call.id.is_empty() || !ids.insert(call.id.clone()) {
                call.id = format!("call_{}_{number}", context.turn);
            }
            let Function { name, arguments } = &call.function;
            completion.tool_calls.push(tool_call(&call.id, name, arguments));
        }

        let reasoning = [&self.reasoning_content, &self.reasoning, &self.reasoning_details];
        let signatures = self.tool_calls.iter().map(|call| &call.extra_content);
        let is_plain = reasoning
            .into_iter()
            .chain(signatures)
            .chain([&self.extra_content])
            .all(Value::is_null);
        if !is_plain {
            self.role = "assistant";
            for call in &mut self.tool_calls {
                call.r#type = "function";
                call.function.arguments = arguments_object(&call.function.arguments).into_owned();
            }
            completion.provider_turn = Some(context.provider_turn(&self)?);
        }
        completion.text = match self.content {
            _ if !self.refusal.is_empty() => self.refusal,
            Value::String(text) => text,
            blocks => text_of(&blocks),
        };
        Ok(completion)
    }
}

fn text_of(blocks: &Value) -> String {
    let blocks = blocks.as_array().into_iter().flatten().filter(|block| block["type"] == "text");
    blocks.filter_map(|block| block["text"].as_str()).collect()
}

/// Adds a piece of a field that is streamed as text, as a list of blocks, or whole.
fn extend(whole: &mut Value, piece: Value, progress: &mut Progress) {
    match (whole, piece) {
        (_, Value::Null) => {}
        (Value::String(text), Value::String(more)) => progress.keep(text, &more),
        (Value::Array(blocks), Value::Array(more)) => {
            for block in more {
                add_block(blocks, block, progress);
            }
        }
        (whole, piece) => {
            progress.kept_bytes += piece.to_string().len();
            *whole = piece;
        }
    }
}

/// OpenRouter streams a block of reasoning in pieces, and its signature is for the whole.
fn add_block(blocks: &mut Vec<Value>, piece: Value, progress: &mut Progress) {
    let is_continued = |last: &&mut Value| {
        ["type", "index"].iter().all(|key| last[key] == piece[key])
            && ["text", "summary"].iter().any(|key| last[key].is_string())
    };
    match (blocks.last_mut().filter(is_continued), piece) {
        (Some(last), Value::Object(fields)) => {
            for (key, value) in fields {
                if ["text", "summary", "signature"].contains(&&*key) || last[&key].is_null() {
                    progress.kept_bytes +=
                        if last.get(&key).is_none() { key.len() + ENTRY_BYTES } else { 0 };
                    extend(&mut last[&key], value, progress);
                }
            }
        }
        (_, piece) => {
            progress.kept_bytes += ENTRY_BYTES + piece.to_string().len();
            blocks.push(piece);
        }
    }
}
