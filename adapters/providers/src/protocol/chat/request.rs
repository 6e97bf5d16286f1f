//! The body of a request for a chat completion.

use std::borrow::Cow;

use fanlane_llm::{Message, ModelError, Role, ToolChoice};
use serde::Serialize;
use serde_json::{Value, json};

use crate::json::Text;
use crate::protocol::outgoing::{Entry, Function, StrictSchema};
use crate::protocol::parts::{AnyUrl, CacheMark, Content, DataUrl, Source, TextOr};
use crate::protocol::parts::{arguments_object, framed, joined, result_text};
use crate::protocol::{Outgoing, bad_request};
use crate::vendor::Feature;

#[derive(Serialize)]
struct Prompts<'a> {
    messages: Vec<Entry<'a, ChatMessage<'a>>>,
}

#[derive(Serialize)]
struct Settings<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    top_p: Option<f64>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    stop: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<ResponseFormat<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Value>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<StreamOptions>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "json_schema")]
struct ResponseFormat<'a> {
    json_schema: StrictSchema<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Function<'a>,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum ChatMessage<'a> {
    System {
        content: TextOr<'a, Block<'a>>,
    },
    User {
        content: TextOr<'a, Block<'a>>,
    },
    Assistant {
        content: Option<Text<'a>>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: TextOr<'a, Block<'a>>,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: &'a str,
    function: Invocation<'a>,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: &'a str,
    arguments: Text<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text { text: Text<'a> },
    ImageUrl { image_url: ImageUrl<'a> },
    File { file: File<'a> },
}

#[derive(Serialize)]
struct ImageUrl<'a> {
    url: AnyUrl<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum File<'a> {
    Data { filename: &'a str, file_data: DataUrl<'a> },
    Id { file_id: &'a str },
}

pub(super) fn write(outgoing: &Outgoing<'_>) -> Result<Vec<u8>, ModelError> {
    let request = outgoing.request;
    let mut messages = Vec::with_capacity(request.messages.len() + 1);
    if let Some(system) = outgoing.system() {
        let mark = if request.cache_system { cache_mark(outgoing) } else { None };
        messages.push(Entry::Written(ChatMessage::System { content: text(system, mark) }));
    }
    for (index, message) in request.messages.iter().enumerate() {
        // OpenAI marks the end of a conversation by itself.
        let is_marked = request.cache_messages
            && index + 1 == request.messages.len()
            && outgoing.uses(Feature::CacheControl);
        add(&mut messages, message, is_marked.then_some(CacheMark::CONTROL), outgoing)?;
    }

    let is_old_cap = outgoing.uses(Feature::MaxTokens);
    let stream = outgoing.uses(Feature::Streaming);
    let include_usage = stream && outgoing.uses(Feature::StreamOptions);
    let settings = Settings {
        max_tokens: outgoing.cap().filter(|_| is_old_cap),
        max_completion_tokens: outgoing.cap().filter(|_| !is_old_cap),
        temperature: request.temperature,
        top_p: request.top_p,
        stop: &request.stop_sequences,
        response_format: outgoing.strict_schema().map(|json_schema| ResponseFormat { json_schema }),
        tools: outgoing.functions()?.into_iter().map(|function| Tool { function }).collect(),
        tool_choice: outgoing.tool_choice()?.map(|choice| match choice {
            ToolChoice::Named(name) => json!({ "type": "function", "function": { "name": name } }),
            ToolChoice::None => "none".into(),
            _ => "required".into(),
        }),
        stream,
        stream_options: include_usage.then_some(StreamOptions { include_usage }),
    };
    outgoing.write(Prompts { messages }, &["messages"], settings)
}

fn cache_mark(outgoing: &Outgoing<'_>) -> Option<CacheMark> {
    if outgoing.uses(Feature::CacheControl) {
        Some(CacheMark::CONTROL)
    } else {
        outgoing.uses(Feature::CacheBreakpoint).then_some(CacheMark::BREAKPOINT)
    }
}

fn add<'a>(
    messages: &mut Vec<Entry<'a, ChatMessage<'a>>>,
    message: &'a Message,
    mark: Option<CacheMark>,
    outgoing: &Outgoing<'a>,
) -> Result<(), ModelError> {
    let turn = outgoing.sort(message)?;
    if let Some(own) = outgoing.own_turn(message)? {
        messages.push(Entry::Verbatim(own));
        return Ok(());
    }
    let mut push = |message| messages.push(Entry::Written(message));
    if message.role == Role::Assistant {
        let has_content = !turn.content.is_empty() || turn.calls.is_empty();
        let calls = turn.calls.iter().map(|call| Call {
            id: &call.id,
            function: Invocation {
                name: &call.name,
                arguments: Text(arguments_object(&call.arguments)),
            },
        });
        let content = has_content.then(|| Text(joined(&turn.content)));
        push(ChatMessage::Assistant { content, tool_calls: calls.collect() });
        return Ok(());
    }

    // A tool's message takes only text, so its files follow in a turn of the user's.
    let mut blocks = Vec::new();
    for (index, (result, content)) in turn.results.iter().enumerate() {
        for file in content.iter().filter(|content| !content.is_text()) {
            let caption = format!("From the result of the tool call {}:", result.call_id);
            blocks.extend([Block::Text { text: Text(caption.into()) }, block(file)?]);
        }
        let is_last =
            index + 1 == turn.results.len() && blocks.is_empty() && turn.content.is_empty();
        let content = text(result_text(result, content), mark.filter(|_| is_last));
        push(ChatMessage::Tool { tool_call_id: &result.call_id, content });
    }
    if !blocks.is_empty() || !turn.content.iter().all(Content::is_text) {
        for content in &turn.content {
            blocks.push(block(content)?);
        }
        push(ChatMessage::User { content: TextOr::blocks(blocks, mark) });
    } else if !turn.content.is_empty() || turn.results.is_empty() {
        push(ChatMessage::User { content: text(joined(&turn.content), mark) });
    }
    Ok(())
}

fn text(text: Cow<'_, str>, mark: Option<CacheMark>) -> TextOr<'_, Block<'_>> {
    match mark {
        Some(_) => TextOr::blocks([Block::Text { text: Text(text) }], mark),
        None => TextOr::text(text),
    }
}

fn block<'a>(content: &Content<'a>) -> Result<Block<'a>, ModelError> {
    let image = |url| Block::ImageUrl { image_url: ImageUrl { url } };
    Ok(match *content {
        Content::Text(text) => Block::Text { text: Text(text.into()) },
        Content::TextFile { name, text } => Block::Text { text: Text(framed(name, text).into()) },
        Content::Image(Source::Bytes(data)) => image(AnyUrl::Data(data)),
        Content::Image(Source::Url(link)) => image(AnyUrl::Link(link)),
        Content::Document { name, source: Source::Bytes(file_data) } => {
            Block::File { file: File::Data { filename: name.unwrap_or("document.pdf"), file_data } }
        }
        Content::Document { source: Source::FileId(file_id), .. } => {
            Block::File { file: File::Id { file_id } }
        }
        Content::Image(Source::FileId(_)) => {
            return Err(bad_request("Chat Completions takes no image by its file identifier"));
        }
        Content::Document { source: Source::Url(_), .. } => {
            return Err(bad_request("Chat Completions takes no document by its address"));
        }
    })
}
