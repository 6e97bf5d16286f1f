//! A message's parts, sorted into the few kinds that every protocol has a form for.

use std::{borrow::Cow, fmt};

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use fanlane_llm::{Media, MediaSource, Message, ModelError, Part, Role, ToolCall, ToolResult};
use serde::{Serialize, Serializer};
use serde_json::{json, value::RawValue};

use super::{Outgoing, bad_request};
use crate::json::Text;
use crate::vendor::Feature;

/// Something that is said or shown.
pub(super) enum Content<'a> {
    Text(&'a str),
    /// A text file, which every model can take as text.
    TextFile {
        name: Option<&'a str>,
        text: &'a str,
    },
    Image(Source<'a>),
    Document {
        name: Option<&'a str>,
        source: Source<'a>,
    },
}

impl Content<'_> {
    pub(super) fn is_text(&self) -> bool {
        matches!(self, Self::Text(_) | Self::TextFile { .. })
    }
}

#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Bytes(DataUrl<'a>),
    Url(&'a str),
    FileId(&'a str),
}

/// One message. A user's has no calls, and a model's has only text and calls.
#[derive(Default)]
pub(super) struct Turn<'a> {
    pub(super) results: Vec<(&'a ToolResult, Vec<Content<'a>>)>,
    pub(super) content: Vec<Content<'a>>,
    pub(super) calls: Vec<&'a ToolCall>,
}

impl<'a> Outgoing<'a> {
    /// Sorts a message, or refuses it if the server could not be sent all of it.
    pub(super) fn sort(&self, message: &'a Message) -> Result<Turn<'a>, ModelError> {
        let mut turn = Turn::default();
        for part in message.parts() {
            match (message.role, part) {
                (Role::Assistant, Part::ToolCall(call)) => turn.calls.push(call),
                (Role::User, Part::ToolResult(result)) => {
                    let content = result.parts.iter().map(|part| self.content(part));
                    let mut content = content.collect::<Result<Vec<_>, _>>()?;
                    content.extend(text(&result.text));
                    turn.results.push((result, content));
                }
                (Role::User, _) | (_, Part::Text(_)) => turn.content.push(self.content(part)?),
                _ => {
                    return Err(bad_request(
                        "a turn of the model's holds only text and tool calls",
                    ));
                }
            }
        }
        turn.content.extend(text(&message.text));
        Ok(turn)
    }

    fn content(&self, part: &'a Part) -> Result<Content<'a>, ModelError> {
        match part {
            Part::Text(text) => Ok(Content::Text(text)),
            Part::Image(image) => source(image).map(Content::Image),
            Part::Document(document) => match (document.name(), source(document)?) {
                (name, Source::Bytes(file)) if file.media_type.starts_with("text/") => {
                    let text = str::from_utf8(file.data);
                    let text = text.map_err(|_| bad_request("a text document is not UTF-8"))?;
                    Ok(Content::TextFile { name, text })
                }
                (name, source) if self.uses(Feature::Documents) => {
                    Ok(Content::Document { name, source })
                }
                _ => Err(bad_request("this server takes no documents other than text files")),
            },
            _ => Err(bad_request(format!("this part cannot stand where it does: {part:?}"))),
        }
    }
}

fn text(text: &str) -> Option<Content<'_>> {
    (!text.is_empty()).then_some(Content::Text(text))
}

fn source(media: &Media) -> Result<Source<'_>, ModelError> {
    Ok(match media.source() {
        MediaSource::Bytes { media_type, data } => Source::Bytes(DataUrl { media_type, data }),
        MediaSource::Url(url) => Source::Url(url),
        MediaSource::FileId(id) => Source::FileId(id),
        other => return Err(bad_request(format!("this client cannot send {other:?}"))),
    })
}

/// A text file with its name, set apart from the text around it.
pub(super) fn framed(name: Option<&str>, text: &str) -> String {
    let name = name.map(|name| format!(" name={}", json!(name))).unwrap_or_default();
    format!("<document{name}>\n{text}\n</document>")
}

/// All the text of some content, for where a protocol takes one string.
pub(super) fn joined<'a>(content: &[Content<'a>]) -> Cow<'a, str> {
    if let [Content::Text(text)] = content {
        return Cow::Borrowed(text);
    }
    let texts = content.iter().filter_map(|content| match *content {
        Content::Text(text) => Some(Cow::Borrowed(text)),
        Content::TextFile { name, text } => Some(framed(name, text).into()),
        Content::Image(_) | Content::Document { .. } => None,
    });
    Vec::from_iter(texts).join("\n\n").into()
}

/// The text of a result, for the protocols that have no flag for a failure.
pub(super) fn result_text<'a>(result: &ToolResult, content: &[Content<'a>]) -> Cow<'a, str> {
    let text = joined(content);
    if result.is_error { format!("Error: {text}").into() } else { text }
}

/// A call's arguments as the object that servers insist on when a call comes back to them.
/// Anything else that the model wrote is shown to it inside one.
pub(super) fn arguments_object(arguments: &str) -> Cow<'_, str> {
    match arguments.trim() {
        "" => "{}".into(),
        text if text.starts_with('{') && serde_json::from_str::<&RawValue>(text).is_ok() => {
            arguments.into()
        }
        _ => json!({ "invalid_arguments": arguments }).to_string().into(),
    }
}

/// A file that is written as a `data:` URL.
#[derive(Clone, Copy)]
pub(super) struct DataUrl<'a> {
    pub(super) media_type: &'a str,
    pub(super) data: &'a [u8],
}

impl Serialize for DataUrl<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!(
            "data:{};base64,{}",
            self.media_type,
            Base64(self.data)
        ))
    }
}

/// Bytes that are encoded straight into the body.
pub(super) struct Base64<'a>(pub(super) &'a [u8]);

impl fmt::Display for Base64<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Base64Display::new(self.0, &BASE64_STANDARD).fmt(f)
    }
}

impl Serialize for Base64<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A link or a `data:` URL, where one field takes either.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum AnyUrl<'a> {
    Link(&'a str),
    Data(DataUrl<'a>),
}

/// A mark for the prompt cache, as a field beside the content that ends a prefix.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CacheMark {
    CacheControl { r#type: &'static str },
    PromptCacheBreakpoint { mode: &'static str },
}

impl CacheMark {
    pub(super) const CONTROL: Self = Self::CacheControl { r#type: "ephemeral" };
    pub(super) const BREAKPOINT: Self = Self::PromptCacheBreakpoint { mode: "explicit" };
}

/// A block of content that may end a cached prefix.
#[derive(Serialize)]
pub(super) struct Marked<B> {
    #[serde(flatten)]
    pub(super) block: B,
    #[serde(flatten)]
    pub(super) mark: Option<CacheMark>,
}

impl<B> From<B> for Marked<B> {
    fn from(block: B) -> Self {
        Self { block, mark: None }
    }
}

/// The content of a message: a bare string where that says all, since every server takes one.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum TextOr<'a, B> {
    Text(Text<'a>),
    Blocks(Vec<Marked<B>>),
}

impl<'a, B> TextOr<'a, B> {
    pub(super) fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text(Text(text.into()))
    }

    /// These blocks, with the mark on the last.
    pub(super) fn blocks(blocks: impl IntoIterator<Item = B>, mark: Option<CacheMark>) -> Self {
        let mut blocks = Vec::from_iter(blocks.into_iter().map(Marked::from));
        if let Some(last) = blocks.last_mut() {
            last.mark = mark;
        }
        Self::Blocks(blocks)
    }
}
