//! The body of a request for a response.

use fanlane_llm::{Message, ModelError, Role, ToolChoice};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use crate::json::Text;
use crate::protocol::outgoing::{Entry, Function, StrictSchema};
use crate::protocol::parts::{AnyUrl, CacheMark, Content, DataUrl, Source, TextOr};
use crate::protocol::parts::{arguments_object, framed, joined, result_text};
use crate::protocol::{Outgoing, bad_request};
use crate::vendor::Feature;

#[derive(Serialize)]
struct Prompts<'a> {
    input: Vec<Entry<'a, Item<'a>>>,
}

#[derive(Serialize)]
struct Settings<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    top_p: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<TextConfig<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Value>,
    store: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    include: Option<[&'static str; 1]>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stream: bool,
}

#[derive(Serialize)]
struct TextConfig<'a> {
    format: Format<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "json_schema")]
struct Format<'a> {
    #[serde(flatten)]
    schema: StrictSchema<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    #[serde(flatten)]
    function: Function<'a>,
    /// It is on by default here, and would make every optional argument a required one.
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message { role: &'static str, content: TextOr<'a, Block<'a>> },
    FunctionCall { call_id: &'a str, name: &'a str, arguments: Text<'a> },
    FunctionCallOutput { call_id: &'a str, output: TextOr<'a, Block<'a>> },
}

#[derive(Serialize)]
#[serde(tag = "type")]
enum Block<'a> {
    #[serde(rename = "input_text")]
    Text { text: Text<'a> },
    #[serde(rename = "input_image")]
    Image { image_url: AnyUrl<'a>, detail: &'static str },
    #[serde(rename = "input_image")]
    UploadedImage { file_id: &'a str, detail: &'static str },
    #[serde(rename = "input_file")]
    File { filename: &'a str, file_data: DataUrl<'a> },
    #[serde(rename = "input_file")]
    LinkedFile { file_url: &'a str },
    #[serde(rename = "input_file")]
    UploadedFile { file_id: &'a str },
}

pub(super) fn write(outgoing: &Outgoing<'_>) -> Result<Vec<u8>, ModelError> {
    let request = outgoing.request;
    if !request.stop_sequences.is_empty() {
        return Err(bad_request("the Responses API takes no stop sequences"));
    }
    let mut input = Vec::with_capacity(request.messages.len() + 1);
    if let Some(text) = outgoing.system() {
        // Only the system prompt needs a mark. The provider marks the end of the input by itself.
        let content = if request.cache_system && outgoing.uses(Feature::CacheBreakpoint) {
            TextOr::blocks([Block::Text { text: Text(text) }], Some(CacheMark::BREAKPOINT))
        } else {
            TextOr::text(text)
        };
        input.push(Entry::Written(Item::Message { role: "system", content }));
    }
    for message in &request.messages {
        add(&mut input, message, outgoing)?;
    }

    let stream = outgoing.uses(Feature::Streaming);
    let keeps_reasoning = outgoing.uses(Feature::EncryptedReasoning);
    let tools = outgoing.functions()?.into_iter().map(|function| Tool { function, strict: false });
    let settings = Settings {
        max_output_tokens: outgoing.cap(),
        temperature: request.temperature,
        top_p: request.top_p,
        text: outgoing.strict_schema().map(|schema| TextConfig { format: Format { schema } }),
        tools: tools.collect(),
        tool_choice: outgoing.tool_choice()?.map(|choice| match choice {
            ToolChoice::Named(name) => json!({ "type": "function", "name": name }),
            ToolChoice::None => "none".into(),
            _ => "required".into(),
        }),
        store: false,
        include: keeps_reasoning.then_some(["reasoning.encrypted_content"]),
        stream,
    };
    outgoing.write(Prompts { input }, &["input"], settings)
}

fn add<'a>(
    input: &mut Vec<Entry<'a, Item<'a>>>,
    message: &'a Message,
    outgoing: &Outgoing<'a>,
) -> Result<(), ModelError> {
    let turn = outgoing.sort(message)?;
    if let Some(items) = outgoing.own_turn::<Vec<&RawValue>>(message)? {
        input.extend(items.into_iter().map(Entry::Verbatim));
        return Ok(());
    }
    let mut push = |item| input.push(Entry::Written(item));
    for (result, content) in &turn.results {
        let text = result_text(result, content);
        let output = if content.iter().all(Content::is_text) {
            TextOr::text(text)
        } else {
            let files = content.iter().filter(|content| !content.is_text()).map(block);
            TextOr::blocks(files.chain([Block::Text { text: Text(text) }]), None)
        };
        push(Item::FunctionCallOutput { call_id: &result.call_id, output });
    }
    if !turn.content.is_empty() || message.parts().is_empty() {
        let content =
            if message.role == Role::Assistant || turn.content.iter().all(Content::is_text) {
                TextOr::text(joined(&turn.content))
            } else {
                TextOr::blocks(turn.content.iter().map(block), None)
            };
        push(Item::Message { role: message.role.as_str(), content });
    }
    for call in turn.calls {
        let arguments = Text(arguments_object(&call.arguments));
        push(Item::FunctionCall { call_id: &call.id, name: &call.name, arguments });
    }
    Ok(())
}

fn block<'a>(content: &Content<'a>) -> Block<'a> {
    let detail = "auto";
    match *content {
        Content::Text(text) => Block::Text { text: Text(text.into()) },
        Content::TextFile { name, text } => Block::Text { text: Text(framed(name, text).into()) },
        Content::Image(Source::Bytes(data)) => {
            Block::Image { image_url: AnyUrl::Data(data), detail }
        }
        Content::Image(Source::Url(link)) => Block::Image { image_url: AnyUrl::Link(link), detail },
        Content::Image(Source::FileId(file_id)) => Block::UploadedImage { file_id, detail },
        Content::Document { name, source: Source::Bytes(file_data) } => {
            Block::File { filename: name.unwrap_or("document.pdf"), file_data }
        }
        Content::Document { source: Source::Url(file_url), .. } => Block::LinkedFile { file_url },
        Content::Document { source: Source::FileId(file_id), .. } => {
            Block::UploadedFile { file_id }
        }
    }
}
