//! Everything that a request says, listed once for both its identity and its bound.
//!
//! Each type is taken apart here without `..`, so a new field or part does not compile until it
//! has been listed.

use serde_json::Value;

use super::message::Attached;
use super::tools::Definition;
use super::{Media, MediaSource, Message, Part, ProviderTurn, Request};
use super::{ToolCall, ToolChoice, ToolResult};

/// One piece of a request's content.
pub(super) enum Piece<'a> {
    /// The start of a message or a part, which a chat template marks with a few tokens.
    Start,
    /// Text that the model reads.
    Text(&'a str),
    /// JSON that a provider puts into the prompt, in a form of its own.
    Json(&'a Value),
    /// The same, already written out.
    JsonText(&'a str),
    /// Something that changes the reply and takes no tokens.
    Setting(&'a [u8]),
    Image,
    Document {
        pages: Option<u32>,
        text_bytes: Option<usize>,
    },
}

/// Takes each piece with its label. Journals store hashes of both, so a label never changes, and a
/// field that is unset gives no piece.
pub(super) trait Visit: FnMut(&'static str, Piece<'_>) {}

impl<F: FnMut(&'static str, Piece<'_>)> Visit for F {}

pub(super) fn request(request: &Request, visit: &mut impl Visit) {
    let Request {
        system,
        messages,
        tools,
        tool_choice,
        max_tokens,
        temperature,
        top_p,
        stop_sequences,
        schema,
        extra,
        headers,
        // These change what a reply costs or how it travels, and not what it says.
        cache_system: _,
        cache_messages: _,
        sink: _,
        // The library chooses this, and not the caller.
        default_cap: _,
    } = request;

    if let Some(system) = system {
        visit("system", Piece::Start);
        visit("text", Piece::Text(system));
    }
    for turn in messages {
        message(turn, visit);
    }
    for tool in tools {
        let Definition { name, description, parameters: _, parameters_json } = &*tool.0;
        visit("tool", Piece::Start);
        visit("name", Piece::JsonText(name));
        visit("description", Piece::JsonText(description));
        visit("parameters", Piece::JsonText(parameters_json));
    }
    match tool_choice {
        ToolChoice::Auto => {}
        ToolChoice::None => visit("tool_choice", Piece::Setting(b"none")),
        ToolChoice::Required => visit("tool_choice", Piece::Setting(b"required")),
        ToolChoice::Named(name) => visit("chosen_tool", Piece::Text(name)),
    }
    if let Some(cap) = max_tokens {
        visit("max_tokens", Piece::Setting(&cap.to_le_bytes()));
    }
    for (label, setting) in [("temperature", temperature), ("top_p", top_p)] {
        if let Some(setting) = setting {
            visit(label, Piece::Setting(&setting.to_le_bytes()));
        }
    }
    for sequence in stop_sequences {
        visit("stop", Piece::Setting(sequence.as_bytes()));
    }
    if let Some(schema) = schema {
        visit("schema", Piece::Json(schema.as_value()));
    }
    for (field, value) in extra {
        visit("extra", Piece::Setting(field.as_bytes()));
        visit("value", Piece::Json(value));
    }
    for (name, value) in headers {
        visit("header", Piece::Setting(name.as_bytes()));
        visit("value", Piece::Setting(value.as_bytes()));
    }
}

pub(super) fn message(Message { role, text, attached }: &Message, visit: &mut impl Visit) {
    visit(role.as_str(), Piece::Start);
    visit("text", Piece::Text(text));
    let Some(Attached { parts, provider_turn }) = attached.as_deref() else { return };
    for one in parts {
        part(one, visit);
    }
    if let Some(ProviderTurn { origin, json }) = provider_turn {
        visit("origin", Piece::Setting(origin.as_bytes()));
        visit("provider_turn", Piece::Text(json));
    }
}

fn part(one: &Part, visit: &mut impl Visit) {
    visit("part", Piece::Start);
    match one {
        Part::Text(text) => visit("text", Piece::Text(text)),
        Part::Image(image) => {
            visit("image", Piece::Image);
            media(image, visit);
        }
        Part::Document(document) => {
            let text_bytes = match document.source() {
                MediaSource::Bytes { media_type, data } if media_type.starts_with("text/") => {
                    Some(data.len())
                }
                _ => None,
            };
            visit("document", Piece::Document { pages: document.pages, text_bytes });
            media(document, visit);
        }
        Part::ToolCall(ToolCall { id, name, arguments }) => {
            visit("tool_call", Piece::Text(id));
            visit("name", Piece::Text(name));
            visit("arguments", Piece::JsonText(arguments));
        }
        Part::ToolResult(ToolResult { call_id, text, is_error, parts }) => {
            visit(if *is_error { "tool_error" } else { "tool_result" }, Piece::Text(call_id));
            visit("text", Piece::Text(text));
            for inner in parts {
                part(inner, visit);
            }
            visit("end", Piece::Start);
        }
    }
}

fn media(Media { source, name, pages: _ }: &Media, visit: &mut impl Visit) {
    match &**source {
        MediaSource::Bytes { media_type, data } => {
            visit("media_type", Piece::Setting(media_type.as_bytes()));
            visit("data", Piece::Setting(data));
        }
        MediaSource::Url(url) => visit("url", Piece::Setting(url.as_bytes())),
        MediaSource::FileId(id) => visit("file_id", Piece::Setting(id.as_bytes())),
    }
    if let Some(name) = name {
        visit("name", Piece::Text(name));
    }
}
