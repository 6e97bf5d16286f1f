//! Ollama answers a request that its model cannot take whole, and does not say so. Its compatible
//! protocols have no field that makes it refuse, so the client asks it what it does.
//!
//! `/api/show` says whether a model sees images. With `_debug_render_only`, Chat Completions gives
//! the prompt that the model would get, and runs no model. Ollama drops the oldest messages first,
//! so the prompt is whole exactly if a message ahead of all others is still in it.

pub(crate) mod count;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fanlane_llm::{Message, Part, Request};
use reqwest::{Method, Url, header::HeaderMap};
use serde_json::{Value, json};

use crate::client::Settings;
use crate::exchange::read_some;
use crate::platform::Timer;
use crate::protocol::{ChatCompletions, Outgoing, WireFormat};
use crate::vendor::{Feature, Features};
use count::LongestPrompt;

/// A token has at least one byte, so a request of no more than this fits Ollama's smallest default
/// context. Asking about it would only slow the call down.
const SHORT_BYTES: usize = 4096;

/// The message that goes ahead of all others. It is a few tokens long, and in no real prompt.
const FIRST_MESSAGE: &str = "zq7xk";

/// What is known of a server that may be Ollama. Clones of a client share it.
pub(crate) struct Ollama {
    /// The address above its `/v1` and `/api`.
    root: Url,
    /// Whether the server is Ollama, once it has answered.
    is_it: OnceLock<bool>,
    /// `None` if the server has no word on the model, as behind most proxies.
    model: OnceLock<Option<Model>>,
    cannot_render: AtomicBool,
    pub(crate) longest_prompt: LongestPrompt,
}

#[derive(Clone, Copy)]
struct Model {
    sees_images: bool,
    /// Whether it runs elsewhere, where a question about a prompt may be billed as a call.
    is_remote: bool,
}

/// A request, kept to ask Ollama about it.
pub(crate) struct Inquiry {
    request: Request,
    headers: HeaderMap,
    is_long: bool,
}

/// What Ollama makes of a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Finding {
    Unknown,
    Whole,
    TooLong,
    SkipsImages,
}

impl Ollama {
    /// For the server whose protocol is at `url`, which ends in that protocol's `path`.
    pub(crate) fn at(url: &Url, path: &str) -> Self {
        let base = url.path().strip_suffix(path).unwrap_or_default();
        let mut root = url.clone();
        root.set_path(base.strip_suffix("/v1").unwrap_or(base));
        Self {
            root,
            is_it: OnceLock::new(),
            model: OnceLock::new(),
            cannot_render: false.into(),
            longest_prompt: LongestPrompt::default(),
        }
    }

    pub(crate) fn is_known(&self) -> bool {
        self.is_it.get() == Some(&true)
    }

    /// Notes whether a reply has Ollama's marks.
    pub(crate) fn note_reply(&self, is_ollama: bool) {
        _ = self.is_it.set(is_ollama);
    }

    /// Keeps `request`, which was written as `http`, if there may be a question about it.
    pub(crate) fn inquiry(
        &self,
        request: Request,
        http: &reqwest::Request,
    ) -> Option<Box<Inquiry>> {
        let body = http.body().and_then(|body| body.as_bytes()).unwrap_or_default();
        let is_long = body.len() > SHORT_BYTES;
        let has_question = match self.is_it.get() {
            Some(false) => false,
            Some(true) => is_long || has_image(&request),
            // This is most likely another server. Of a single message, the count shows a cut.
            None => (is_long && request.messages.len() > 1) || has_image(&request),
        };
        has_question
            .then(|| Box::new(Inquiry { request, headers: http.headers().clone(), is_long }))
    }

    pub(crate) async fn ask(&self, inquiry: Inquiry, settings: &Settings) -> Finding {
        let Inquiry { request, headers, is_long } = inquiry;
        let Some(model) = self.model(&headers, settings).await else { return Finding::Unknown };
        if !model.sees_images && has_image(&request) {
            return Finding::SkipsImages;
        }
        if !is_long || model.is_remote || self.cannot_render.load(Relaxed) {
            return Finding::Unknown;
        }
        match self.render(request, &headers, settings).await {
            Some(prompt) if prompt.contains(FIRST_MESSAGE) => Finding::Whole,
            Some(_) => Finding::TooLong,
            None => Finding::Unknown,
        }
    }

    async fn model(&self, headers: &HeaderMap, settings: &Settings) -> Option<Model> {
        if let Some(model) = self.model.get() {
            return *model;
        }
        let body = json!({"model": settings.info.name}).to_string().into();
        let shown = self.post("/api/show", body, headers, settings).await?;
        let model = shown["capabilities"].as_array().map(|capabilities| Model {
            sees_images: capabilities.iter().any(|name| name == "vision"),
            is_remote: shown["remote_host"].is_string(),
        });
        *self.model.get_or_init(|| model)
    }

    /// The prompt that the model would get for `request`, with [`FIRST_MESSAGE`] ahead of it.
    async fn render(
        &self,
        mut request: Request,
        headers: &HeaderMap,
        settings: &Settings,
    ) -> Option<String> {
        request.messages.insert(0, Message::user(FIRST_MESSAGE));
        request.extra.clear();
        // The cap is for a version that does not know the field, and answers.
        let request = request.extra("_debug_render_only", true).max_tokens(1);
        let mut model = settings.info.clone();
        // The reasoning that another protocol has returned cannot be written in this one.
        if !model.address.ends_with(ChatCompletions::PATH) {
            model.address = "".into();
        }
        let outgoing = Outgoing {
            request: &request,
            model: &model,
            schema: None,
            allowed: Features::of(&[Feature::MaxTokens]),
            used: Features::default().into(),
            text_bytes: 0,
        };
        let body = ChatCompletions::write(&outgoing).ok()?;
        let mut reply = self.post("/v1/chat/completions", body, headers, settings).await?;
        if let Some(Value::String(prompt)) = reply.pointer_mut("/_debug_info/rendered_template") {
            return Some(std::mem::take(prompt));
        }
        self.cannot_render.fetch_or(reply["choices"].is_array(), Relaxed);
        None
    }

    /// The server's answer, which is `null` if it is no JSON. It is `None` for trouble that may pass.
    async fn post(
        &self,
        path: &str,
        body: Vec<u8>,
        headers: &HeaderMap,
        settings: &Settings,
    ) -> Option<Value> {
        let mut url = self.root.clone();
        url.set_path(&format!("{}{path}", self.root.path().trim_end_matches('/')));
        let mut http = reqwest::Request::new(Method::POST, url);
        (*http.headers_mut(), *http.body_mut()) = (headers.clone(), Some(body.into()));

        let (sent, mut timer) = (settings.connections.client().ok()?.execute(http), Timer::new());
        let response = timer.within(settings.timeout, sent).await?.ok()?;
        if response.status().is_server_error() || response.status() == 429 {
            return None;
        }
        let body = read_some(response, settings.max_response_bytes, settings.timeout, timer).await;
        match serde_json::from_slice(&body) {
            Err(error) if error.is_eof() && !body.is_empty() => None,
            read => Some(read.unwrap_or_default()),
        }
    }
}

fn has_image(request: &Request) -> bool {
    fn is_or_has_image(part: &Part) -> bool {
        match part {
            Part::ToolResult(result) => result.parts.iter().any(is_or_has_image),
            part => matches!(part, Part::Image(_)),
        }
    }
    request.messages.iter().flat_map(Message::parts).any(is_or_has_image)
}
