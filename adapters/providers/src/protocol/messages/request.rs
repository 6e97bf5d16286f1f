//! The body of a request for a message.

use fanlane_llm::{Message, ModelError, ToolChoice};
use serde::Serialize;
use serde_json::{Value, value::RawValue};

use crate::json::Text;
use crate::protocol::Outgoing;
use crate::protocol::outgoing::{Entry, Function, unwritable};
use crate::protocol::parts::{
    Base64, CacheMark, Content, Source, TextOr, arguments_object, framed, joined,
};
use crate::vendor::Feature;

#[derive(Serialize)]
struct Prompts<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<TextOr<'a, Block<'a>>>,
    messages: Vec<Turn<'a>>,
}

#[derive(Serialize)]
struct Settings<'a> {
    max_tokens: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    top_p: Option<f64>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    stop_sequences: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<OutputConfig<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Choice<'a>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stream: bool,
}

#[derive(Serialize)]
struct OutputConfig<'a> {
    format: Format<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "json_schema")]
struct Format<'a> {
    schema: &'a Value,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a RawValue,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Choice<'a> {
    None,
    Any,
    Tool { name: &'a str },
}

#[derive(Serialize)]
struct Turn<'a> {
    role: &'static str,
    content: Entry<'a, TextOr<'a, Block<'a>>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: Text<'a>,
    },
    Image {
        source: File<'a>,
    },
    Document {
        source: File<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        title: Option<&'a str>,
    },
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: Box<RawValue>,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: TextOr<'a, Block<'a>>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum File<'a> {
    Base64 {
        media_type: &'a str,
        data: Base64<'a>,
    },
    Url {
        url: &'a str,
    },
    #[serde(rename = "file")]
    Uploaded {
        file_id: &'a str,
    },
}

pub(super) fn write(outgoing: &Outgoing<'_>) -> Result<Vec<u8>, ModelError> {
    let request = outgoing.request;
    let may_mark =
        (request.cache_system || request.cache_messages) && outgoing.uses(Feature::CacheControl);
    let mark = |is_wanted: bool| (is_wanted && may_mark).then_some(CacheMark::CONTROL);
    let system = outgoing.system().map(|text| match mark(request.cache_system) {
        None => TextOr::text(text),
        mark => TextOr::blocks([Block::Text { text: Text(text) }], mark),
    });
    let messages = request.messages.iter().enumerate().map(|(index, message)| {
        turn(message, mark(request.cache_messages && index + 1 == request.messages.len()), outgoing)
    });
    let messages = messages.collect::<Result<_, _>>()?;

    let stream = outgoing.uses(Feature::Streaming);
    let tools =
        outgoing.functions()?.into_iter().map(|Function { name, description, parameters }| Tool {
            name,
            description,
            input_schema: parameters,
        });
    let settings = Settings {
        max_tokens: request.output_cap(),
        temperature: request.temperature,
        top_p: request.top_p,
        stop_sequences: &request.stop_sequences,
        output_config: outgoing
            .schema
            .as_deref()
            .map(|schema| OutputConfig { format: Format { schema } }),
        tools: tools.collect(),
        tool_choice: outgoing.tool_choice()?.map(|choice| match choice {
            ToolChoice::Named(name) => Choice::Tool { name },
            ToolChoice::None => Choice::None,
            _ => Choice::Any,
        }),
        stream,
    };
    let own_fields: &[_] = if system.is_some() { &["messages", "system"] } else { &["messages"] };
    outgoing.write(Prompts { system, messages }, own_fields, settings)
}

fn turn<'a>(
    message: &'a Message,
    mark: Option<CacheMark>,
    outgoing: &Outgoing<'a>,
) -> Result<Turn<'a>, ModelError> {
    let (role, turn) = (message.role.as_str(), outgoing.sort(message)?);
    if let Some(own) = outgoing.own_turn(message)? {
        return Ok(Turn { role, content: Entry::Verbatim(own) });
    }
    if message.parts().is_empty() && mark.is_none() {
        return Ok(Turn { role, content: Entry::Written(TextOr::text(&message.text)) });
    }

    // Results must come first in their turn.
    let mut blocks =
        Vec::from_iter(turn.results.iter().map(|(result, content)| Block::ToolResult {
            tool_use_id: &result.call_id,
            content: if content.iter().all(Content::is_text) {
                TextOr::text(joined(content))
            } else {
                TextOr::blocks(content.iter().map(block), None)
            },
            is_error: result.is_error,
        }));
    // A block of nothing but white space is refused.
    let is_blank =
        |content: &&Content<'_>| matches!(content, Content::Text(text) if text.trim().is_empty());
    blocks.extend(turn.content.iter().filter(|content| !is_blank(content)).map(block));
    for call in turn.calls {
        let input =
            RawValue::from_string(arguments_object(&call.arguments).into()).map_err(unwritable)?;
        blocks.push(Block::ToolUse { id: &call.id, name: &call.name, input });
    }
    Ok(Turn { role, content: Entry::Written(TextOr::blocks(blocks, mark)) })
}

fn block<'a>(content: &Content<'a>) -> Block<'a> {
    let file = |source| match source {
        Source::Bytes(file) => {
            File::Base64 { media_type: file.media_type, data: Base64(file.data) }
        }
        Source::Url(url) => File::Url { url },
        Source::FileId(file_id) => File::Uploaded { file_id },
    };
    match *content {
        Content::Text(text) => Block::Text { text: Text(text.into()) },
        Content::TextFile { name, text } => Block::Text { text: Text(framed(name, text).into()) },
        Content::Image(source) => Block::Image { source: file(source) },
        Content::Document { name, source } => Block::Document { source: file(source), title: name },
    }
}
