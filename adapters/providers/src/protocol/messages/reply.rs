//! A message from the model, and the events that build one.

use std::collections::BTreeMap;

use fanlane::Usage;
use fanlane_llm::Completion;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, value::RawValue};

use super::usage::Counts;
use crate::json::{self, lenient, or_empty};
use crate::protocol::parts::arguments_object;
use crate::protocol::{Context, Fault, Progress, Reply, check, finish, tool_call};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct MessageReply {
    #[serde(deserialize_with = "lenient")]
    r#type: String,
    #[serde(deserialize_with = "lenient")]
    id: Option<String>,
    #[serde(deserialize_with = "lenient")]
    model: Option<String>,
    content: Option<Vec<Block>>,
    #[serde(deserialize_with = "or_empty")]
    stop_reason: String,
    #[serde(deserialize_with = "or_empty")]
    usage: Counts,
    error: Value,
    /// In a stream, where the block with each index is.
    #[serde(skip)]
    positions: BTreeMap<u64, usize>,
    #[serde(skip)]
    is_streamed: bool,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Block {
    r#type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    input: Option<Box<RawValue>>,
    /// In a stream, the input as the model writes it.
    #[serde(skip)]
    written_input: String,
    /// Whatever else a kind of block has, which goes back as it came.
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    #[serde(deserialize_with = "lenient")]
    r#type: String,
    message: Option<Box<MessageReply>>,
    index: u64,
    content_block: Option<Block>,
    #[serde(deserialize_with = "or_empty")]
    delta: Delta,
    usage: Option<Counts>,
    error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    text: Option<String>,
    partial_json: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    /// The summary in a block of compaction.
    content: Value,
    citation: Option<Value>,
    stop_reason: Option<String>,
}

/// The events that matter here. Any other is skipped, whatever its form.
const EVENTS: [&str; 5] =
    ["message_start", "content_block_start", "content_block_delta", "message_delta", "error"];

impl Block {
    fn add(&mut self, delta: Delta, progress: &mut Progress) {
        if let Some(more) = delta.text {
            let text = self.text.get_or_insert_default();
            if self.r#type == "text" {
                progress.say(text, &more)
            } else {
                progress.keep(text, &more)
            }
        }
        progress.keep(&mut self.written_input, &delta.partial_json.unwrap_or_default());
        let opaque = [
            ("thinking", delta.thinking.as_deref()),
            ("signature", delta.signature.as_deref()),
            ("content", delta.content.as_str()),
        ];
        for (field, more) in opaque {
            let Some(more) = more else { continue };
            match self.rest.entry(field).or_insert(Value::Null) {
                Value::String(text) => progress.keep(text, more),
                unset => {
                    progress.kept_bytes += more.len();
                    *unset = more.into();
                }
            }
        }
        if let Some(citation) = delta.citation {
            progress.kept_bytes += citation.to_string().len();
            match self.rest.entry("citations").or_insert(Value::Null) {
                Value::Array(citations) => citations.push(citation),
                unset => *unset = vec![citation].into(),
            }
        }
    }

    fn field(&self, name: &str) -> &str {
        self.rest.get(name).and_then(Value::as_str).unwrap_or_default()
    }
}

impl Reply for MessageReply {
    fn add_event(&mut self, data: &str, progress: &mut Progress) -> Result<(), Fault> {
        let Some(mut event) = json::read_event::<Event>(data, &EVENTS)? else { return Ok(()) };
        check(&mut event.error)?;
        match &*event.r#type {
            // A gateway that starts over has lost the reply that the listener has heard.
            "message_start" if self.content.is_some() => return Err(Fault::Torn),
            "message_start" => {
                *self = *event.message.ok_or(Fault::Malformed)?;
                self.content.get_or_insert_default();
                self.is_streamed = true;
            }
            "content_block_start" => {
                let mut block = event.content_block.ok_or(Fault::Malformed)?;
                progress.kept_bytes += data.len();
                let text = block.text.take();
                block.add(Delta { text, ..Delta::default() }, progress);
                let blocks = self.content.get_or_insert_default();
                self.positions.insert(event.index, blocks.len());
                blocks.push(block);
            }
            "content_block_delta" => {
                let position = *self.positions.get(&event.index).ok_or(Fault::Malformed)?;
                self.content.get_or_insert_default()[position].add(event.delta, progress);
            }
            "message_delta" => {
                if let Some(reason) = event.delta.stop_reason {
                    self.stop_reason = reason;
                }
                self.usage.update(event.usage.unwrap_or_default());
            }
            "message_stop" => progress.has_ended = true,
            "error" => return Err(Fault::Reported(serde_json::from_str(data)?)),
            _ => {}
        }
        Ok(())
    }

    fn is_whole(&self, progress: &Progress) -> bool {
        progress.has_ended && !self.stop_reason.is_empty()
    }

    fn usage(&self) -> Option<Usage> {
        // Until a stream has its stop reason, the counts are those of its start.
        self.usage.usage().filter(|_| !self.is_streamed || !self.stop_reason.is_empty())
    }

    fn is_from_ollama(&self) -> bool {
        let id = self.id.as_deref().and_then(|id| id.strip_prefix("msg_")).unwrap_or_default();
        id.len() == 24 && id.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    }

    fn into_completion(mut self, context: &Context<'_>) -> Result<Completion, Fault> {
        check(&mut self.error)?;
        if self.content.is_none() && self.r#type != "message" {
            return Err(Fault::Malformed);
        }
        let mut blocks = self.content.unwrap_or_default();
        let mut completion = Completion::new("");
        for block in &mut blocks {
            if block.r#type == "tool_use" {
                let arguments = match (&*block.written_input, &block.input) {
                    ("", Some(input)) => input.get(),
                    (written, _) => written,
                };
                completion.tool_calls.push(tool_call(
                    block.field("id"),
                    block.field("name"),
                    arguments,
                ));
            }
            if !block.written_input.is_empty() {
                block.input =
                    Some(RawValue::from_string(arguments_object(&block.written_input).into())?);
            }
        }
        if blocks.iter().any(|block| !matches!(&*block.r#type, "text" | "tool_use")) {
            // The provider writes blank text blocks, and refuses them when they come back.
            let is_blank = |block: &&Block| {
                block.r#type == "text"
                    && block.text.as_ref().is_none_or(|text| text.trim().is_empty())
            };
            let turn = Vec::from_iter(blocks.iter().filter(|block| !is_blank(block)));
            completion.provider_turn = Some(context.provider_turn(&turn)?);
        }
        let texts = blocks.into_iter().filter(|block| block.r#type == "text");
        completion.text = texts.filter_map(|block| block.text).collect();
        finish::set(&mut completion, &self.stop_reason, context)?;
        completion.long_cache_write_tokens = self.usage.long_writes();
        (completion.id, completion.model) = (self.id, self.model);
        Ok(completion)
    }
}
