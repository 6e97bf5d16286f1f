//! A response, and the events that lead up to one. The last event repeats it whole.

use fanlane::Usage;
use fanlane_llm::Completion;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::json::{self, lenient, or_empty, text_or_json};
use crate::protocol::openai_usage::Counts;
use crate::protocol::parts::arguments_object;
use crate::protocol::{Context, Fault, Progress, Reply, check, finish, tool_call};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Response {
    #[serde(deserialize_with = "lenient")]
    id: Option<String>,
    #[serde(deserialize_with = "lenient")]
    model: Option<String>,
    #[serde(deserialize_with = "or_empty")]
    status: String,
    incomplete_details: Value,
    /// Each item as it came, since some have to go back so.
    output: Option<Vec<Box<RawValue>>>,
    usage: Option<Box<Counts>>,
    error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    r#type: String,
    #[serde(deserialize_with = "lenient")]
    status: String,
    /// Whether a message is the answer or a remark on the way to it.
    #[serde(deserialize_with = "lenient")]
    phase: String,
    #[serde(deserialize_with = "or_empty")]
    content: Vec<Block>,
    #[serde(deserialize_with = "lenient")]
    call_id: String,
    #[serde(deserialize_with = "lenient")]
    name: String,
    #[serde(deserialize_with = "text_or_json")]
    arguments: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    r#type: String,
    #[serde(deserialize_with = "or_empty")]
    text: String,
    refusal: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    #[serde(deserialize_with = "lenient")]
    r#type: String,
    #[serde(deserialize_with = "lenient")]
    delta: String,
    item: Option<Box<RawValue>>,
    response: Option<Box<Response>>,
    error: Value,
}

/// The events that matter here. Any other is skipped, whatever its form.
const EVENTS: [&str; 6] = [
    "response.output_text.delta",
    "response.output_item.done",
    "response.completed",
    "response.incomplete",
    "response.failed",
    "error",
];

impl Reply for Response {
    fn add_event(&mut self, data: &str, progress: &mut Progress) -> Result<(), Fault> {
        let Some(mut event) = json::read_event::<Event>(data, &EVENTS)? else { return Ok(()) };
        check(&mut event.error)?;
        match &*event.r#type {
            "response.output_text.delta" => progress.pass_on(&event.delta),
            "response.output_item.done" => {
                progress.kept_bytes += data.len();
                self.output.get_or_insert_default().extend(event.item);
            }
            "response.completed" | "response.incomplete" | "response.failed" => {
                let mut whole = *event.response.ok_or(Fault::Malformed)?;
                // Some servers do not repeat the items.
                if whole.output.as_ref().is_none_or(Vec::is_empty) {
                    whole.output = Some(self.output.take().unwrap_or_default());
                }
                if whole.status.is_empty() || event.r#type != "response.completed" {
                    whole.status = event.r#type["response.".len()..].into();
                }
                *self = whole;
                progress.has_ended = true;
            }
            "error" => return Err(Fault::Reported(serde_json::from_str(data)?)),
            _ => {}
        }
        progress.has_output |= !event.delta.is_empty();
        Ok(())
    }

    fn is_whole(&self, _: &Progress) -> bool {
        !self.status.is_empty()
    }

    fn usage(&self) -> Option<Usage> {
        self.usage.as_ref()?.usage()
    }

    fn is_from_ollama(&self) -> bool {
        let id = self.id.as_deref().and_then(|id| id.strip_prefix("resp_")).unwrap_or_default();
        id.parse().is_ok_and(|number: u32| (1_000..1_000_000).contains(&number))
    }

    fn into_completion(mut self, context: &Context<'_>) -> Result<Completion, Fault> {
        check(&mut self.error)?;
        let mut output = self.output.ok_or(Fault::Malformed)?;
        let mut reason = self.incomplete_details["reason"].as_str().unwrap_or(&self.status);
        let (mut completion, mut remarks, mut is_plain) =
            (Completion::new(""), String::new(), true);
        for raw in &mut output {
            let item: Item = serde_json::from_str(raw.get())?;
            is_plain &=
                item.phase.is_empty() && matches!(&*item.r#type, "message" | "function_call");
            if item.status == "incomplete" && matches!(reason, "" | "completed") {
                reason = "incomplete";
            }
            if item.r#type == "function_call" {
                completion.tool_calls.push(tool_call(&item.call_id, &item.name, &item.arguments));
                mend_arguments(raw, &item.arguments)?;
            }
            let text = if item.phase == "commentary" { &mut remarks } else { &mut completion.text };
            for block in item.content.iter().filter(|_| item.r#type == "message") {
                match (&*block.r#type, &block.refusal) {
                    ("refusal", Some(refusal)) => {
                        reason = "refusal";
                        text.push_str(refusal);
                    }
                    ("output_text" | "text", _) => text.push_str(&block.text),
                    _ => {}
                }
            }
        }
        // A remark is never the answer, but it is what the model says beside its calls.
        if !completion.tool_calls.is_empty() {
            completion.text.insert_str(0, &remarks);
        }
        if !is_plain {
            completion.provider_turn = Some(context.provider_turn(&output)?);
        }
        finish::set(&mut completion, reason, context)?;
        (completion.id, completion.model) = (self.id, self.model);
        Ok(completion)
    }
}

/// Makes a call with broken arguments fit to go back to the server.
fn mend_arguments(call: &mut Box<RawValue>, arguments: &str) -> Result<(), Fault> {
    let mended = arguments_object(arguments);
    if mended != arguments {
        let mut fields: serde_json::Map<_, _> = serde_json::from_str(call.get())?;
        fields.insert("arguments".into(), mended.into());
        *call = serde_json::value::to_raw_value(&fields)?;
    }
    Ok(())
}
