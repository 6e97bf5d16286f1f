//! A client's settings, and the HTTP request that they make of a model request.

use std::{fmt, marker::PhantomData, sync::Arc, time::Duration};

use fanlane_llm::{Complete, ErrorKind, ModelError, ModelInfo, Request};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Url};

use crate::exchange::Exchange;
use crate::ollama::{Finding, Ollama, count::PromptSize};
use crate::platform::{self, Call, Connections};
use crate::protocol::{Outgoing, Protocol, bad_request};
use crate::vendor::{Feature, Features, Server};

/// The pace of a large model on a laptop. A reply that could outlast the timeout at this pace is
/// streamed, so that the client can tell a slow server from a silent one.
const SLOW_TOKENS_PER_SECOND: u32 = 2;

/// The most tokens that an image takes in Anthropic's models.
const CLAUDE_IMAGE_TOKENS: u32 = 4_784;

/// One model at one address: an [`Anthropic`](crate::Anthropic), an [`OpenAi`](crate::OpenAi) or an
/// [`OpenAiResponses`](crate::OpenAiResponses).
///
/// Clones share their connections, and what they have learned about the server.
/// `Debug` and errors never show a key or a header's value.
///
/// Connections are reused, in a pool for each tokio runtime. The usual proxy variables apply,
/// except to loopback addresses. The built-in TLS speaks HTTP/1.1, and has no post-quantum key
/// exchange.
///
/// # When a reply is whole
///
/// | Finish reason | The reply is |
/// |---|---|
/// | `stop`, `end_turn`, `stop_sequence`, `eos`, `completed` and the like; none, unless streamed | an answer, or a turn with tool calls if it has any |
/// | `tool_calls`, `tool_use` | a turn with tool calls |
/// | `length`, `max_tokens`, `model_context_window_exceeded` and the like | cut off |
/// | `content_filter`, `refusal`, `safety`, `recitation` and the like | declined |
/// | `error`, `network_error`, `insufficient_system_resource` | a server error |
/// | any other, such as `pause_turn` | invalid, and the failure names the reason |
///
/// A stream must reach its last event with a finish reason and no error, before or after that
/// reason. On Chat Completions the final usage stands in for `[DONE]`, which Perplexity does not
/// send. Any other stream is torn, even if its connection closes cleanly.
///
/// # Parts
///
/// | Part | `Anthropic` | `OpenAi` | `OpenAiResponses` |
/// |---|---|---|---|
/// | image | bytes, URL, file id | bytes, URL | bytes, URL, file id |
/// | PDF | bytes, URL, file id | bytes, file id | bytes, URL, file id |
/// | text file | as text | as text | as text |
/// | file in a tool's result | in the result | in a user's turn after the results | in the result |
/// | a tool's error | `is_error` | `Error: ` before the text | the same |
/// | what goes back with a turn | every block, with signatures | `reasoning_content`, `reasoning`, `reasoning_details`, `extra_content` | every item, with encrypted reasoning |
///
/// A request with anything else fails its task unsent, as does one with stop sequences on
/// Responses. A tool's schema is sent as it is, and not as a strict one. Arguments that are no JSON
/// object go back to the model inside one, under `invalid_arguments`, since servers refuse them
/// bare.
///
/// # What servers do differently
///
/// | Host | Gets |
/// |---|---|
/// | OpenAI, Azure | `max_completion_tokens`; `prompt_cache_breakpoint` on a cached system prompt, except for a `gpt` before 5.6 |
/// | any host, for a `gpt` from 5.6 | the same mark |
/// | any host of Messages; OpenRouter, Alibaba | `cache_control` on a cached system prompt or conversation |
/// | DeepSeek | schemas in words, and no PDFs |
/// | Mistral | no `stream_options` |
///
/// A client also learns from refusals. If a server refuses a request and names `max_tokens`,
/// streaming, `stream_options`, a cache mark or encrypted reasoning, the task is retried without
/// it, and later calls leave it out. A schema that it refuses goes in words from then on. If it has
/// no room for the default output cap, the task is retried with a lower cap on Messages, and
/// elsewhere with none, since the server's own limit is then the lower one. Each such refusal uses
/// one retry and no tokens.
///
/// Usage is read under each vendor's names for cached tokens, and summed over Anthropic's
/// `iterations`. A `usage.cost`, as from OpenRouter, is in dollars and takes the place of the
/// model's prices.
///
/// Ollama 0.24 answers some requests wrongly without saying so. Once a reply shows that the server
/// is Ollama, the client asks `/api/show` whether the model sees images, and has each prompt over
/// 4 KB rendered first, which runs no model. It fails a task whose prompt would be cut, or whose
/// image or PDF would be skipped. Where it cannot ask, it goes by the reply's count of input tokens.
/// On Responses it takes a reply that fills its cap as cut off.
///
/// # Cancel safety
/// Dropping a call ends its request. The provider may still bill it.
#[derive(Clone)]
#[must_use]
pub struct Client<P> {
    settings: Arc<Settings>,
    protocol: PhantomData<P>,
}

/// What a client shares with its calls.
#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) url: Url,
    pub(crate) info: ModelInfo,
    /// The headers of every request, or why one of them is not valid.
    headers: Result<HeaderMap, String>,
    /// The values of the caller's headers.
    pub(crate) secrets: Vec<String>,
    pub(crate) timeout: Duration,
    pub(crate) max_response_bytes: usize,
    pub(crate) accepted_reasons: Vec<String>,
    features: Features,
    always_streams: bool,
    pub(crate) connections: Connections,
    pub(crate) server: Arc<Server>,
    pub(crate) ollama: Arc<Ollama>,
}

impl<P: Protocol> Client<P> {
    /// A client for `model` at `base_url`, with no key and nothing from the environment.
    ///
    /// # Errors
    /// If `base_url` is not an HTTP or HTTPS address, or TLS cannot be set up.
    pub fn new(base_url: &str, model: impl Into<String>) -> Result<Self, ModelError> {
        let mut url = Url::parse(base_url.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| {
                config_error(format!("the base URL must be an address like {}", P::API.base_url))
            })?;
        url.set_path(&format!("{}{}", url.path().trim_end_matches('/'), P::PATH));

        let mut info = ModelInfo::new(model.into());
        info.provider = P::API.provider.into();
        info.address = format!("{}{}", url.origin().ascii_serialization(), url.path()).into();
        if info.name.contains("claude") {
            info.max_image_tokens = CLAUDE_IMAGE_TOKENS;
        }
        // With room for those that reqwest and hyper add to each request's copy.
        let mut headers = HeaderMap::with_capacity(12);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        for &(name, value) in P::API.headers {
            headers.insert(name, HeaderValue::from_static(value));
        }
        let server = Server::at(&url, &info.name, P::FEATURES);
        let settings = Settings {
            headers: Ok(headers),
            secrets: Vec::new(),
            timeout: Duration::from_secs(600),
            max_response_bytes: 8 << 20,
            accepted_reasons: Vec::new(),
            features: server.expected,
            always_streams: false,
            connections: Connections::to(&url)?,
            server: Arc::new(server),
            ollama: Arc::new(Ollama::at(&url, P::PATH)),
            url,
            info,
        };
        Ok(Self { settings: Arc::new(settings), protocol: PhantomData })
    }

    /// A client for `model`, with the address and key from the provider's usual variables.
    ///
    /// # Errors
    /// If there is neither a key nor a base URL, and as for [`new`](Self::new).
    pub fn from_env(model: impl Into<String>) -> Result<Self, ModelError> {
        Self::from_vars(model, |name| std::env::var(name).ok())
    }

    /// Like [`from_env`](Self::from_env), with variables from `lookup`: a secret store, or the
    /// environment with some of it overridden.
    ///
    /// # Errors
    /// As for `from_env`.
    pub fn from_vars(
        model: impl Into<String>,
        lookup: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, ModelError> {
        let lookup = |name: &str| lookup(name).filter(|value| !value.trim().is_empty());
        let base_url = lookup(P::API.base_url_variable);
        let client = Self::new(base_url.as_deref().unwrap_or(P::API.base_url), model)?;
        let client = P::API
            .header_variables
            .iter()
            .filter_map(|(variable, header)| Some((*header, lookup(variable)?)))
            .fold(client, |client, (header, value)| client.header(header, value));

        match (lookup(P::API.key_variable), P::API.token_variable.and_then(lookup)) {
            (Some(key), _) => Ok(client.api_key(&key)),
            (None, Some(token)) => Ok(client.bearer(&token)),
            // A server of one's own often needs no key.
            (None, None) if base_url.is_some() => Ok(client),
            (None, None) => {
                Err(ModelError::new(ErrorKind::Auth, format!("{} is not set", P::API.key_variable)))
            }
        }
    }

    /// Sets the key.
    pub fn api_key(self, key: &str) -> Self {
        match P::API.key_header {
            Some(header) => self.header(header, key),
            None => self.bearer(key),
        }
    }

    fn bearer(self, token: &str) -> Self {
        self.header("authorization", format!("Bearer {}", token.trim()))
    }

    /// Sends a header with every request, in place of an earlier one of that name. If it is not
    /// valid HTTP, the first call stops the run.
    pub fn header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let value = value.into();
        self.change(|settings| {
            if let Ok(headers) = &mut settings.headers
                && let Err(cause) = add_header(headers, &name.into(), &value)
            {
                settings.headers = Err(cause);
            }
            settings.secrets.push(value);
        })
    }

    /// How long the server may be silent; the default is 10 minutes, and `Duration::MAX` is no
    /// limit. A streamed reply may take any time. To limit that, give the runner a
    /// [timeout](fanlane::Runner::timeout).
    pub fn timeout(self, timeout: Duration) -> Self {
        self.change(|settings| settings.timeout = timeout)
    }

    /// Whether every reply is streamed, or none. By default one is streamed if it has a listener, or
    /// if its output cap would let it outlast the [timeout](Self::timeout) at 2 tokens a second.
    pub fn streaming(self, enabled: bool) -> Self {
        self.with_feature(Feature::Streaming, enabled)
            .change(|settings| settings.always_streams = enabled)
    }

    /// Takes a reply that ends with this finish reason as whole, in any letter case. A reason that
    /// the client does not know fails its attempt, and the failure names it.
    pub fn accept_finish_reason(self, reason: impl Into<String>) -> Self {
        self.change(|settings| settings.accepted_reasons.push(reason.into()))
    }

    /// The largest reply, and the largest event of a stream; the default is 8 MiB. A larger one
    /// fails its task.
    ///
    /// A whole stream may have 32 times as much.
    pub fn max_response_bytes(self, max_response_bytes: usize) -> Self {
        self.change(|settings| settings.max_response_bytes = max_response_bytes)
    }

    /// Uses your own reqwest client, as for a proxy or to share connections between models.
    ///
    /// Start from [`http_client_builder`](crate::http_client_builder), or turn redirects off
    /// yourself: reqwest would take an `x-api-key` header along to another host. Its connections
    /// stay with the tokio runtime that opened them, so keep it to one runtime.
    pub fn http_client(self, http: reqwest::Client) -> Self {
        self.change(|settings| settings.connections = Connections::Given(http))
    }

    pub(crate) fn with_feature(self, feature: Feature, is_on: bool) -> Self {
        self.change(|settings| settings.features = settings.features.with(feature, is_on))
    }

    fn change(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.settings));
        self
    }

    /// Writes the HTTP request. The model's request ends here, so a call holds its prompt once,
    /// unless Ollama may have to be asked about it.
    fn prepare(&self, mut request: Request) -> Result<(Exchange, reqwest::Request), ModelError> {
        let settings = &*self.settings;
        let mut http = reqwest::Request::new(Method::POST, settings.url.clone());
        *http.headers_mut() = settings.headers.clone().map_err(config_error)?;
        for (name, value) in &request.headers {
            add_header(http.headers_mut(), name, value).map_err(bad_request)?;
        }

        let cap = request.output_cap();
        let may_be_long =
            Duration::from_secs(cap.into()) / SLOW_TOKENS_PER_SECOND > settings.timeout;
        let mut allowed = settings.server.takes(settings.features);
        if !(settings.always_streams || may_be_long || request.sink().is_some()) {
            allowed = allowed.with(Feature::Streaming, false);
        }
        let schema = request.schema.as_ref().filter(|_| allowed.has(Feature::Schemas));
        let schema = schema.and_then(|schema| settings.server.schema(schema, P::API.dialect));
        let prompt = PromptSize::of(&request, !settings.server.is_listed);
        let outgoing = Outgoing {
            request: &request,
            model: &settings.info,
            used: Features::default().with(Feature::Schemas, schema.is_some()).into(),
            schema,
            allowed,
            text_bytes: prompt.bytes,
        };
        *http.body_mut() = Some(P::write(&outgoing)?.into());

        let used = outgoing.used.get();
        let exchange = Exchange {
            settings: self.settings.clone(),
            used,
            cap,
            turn: request.messages.len(),
            prompt,
            sink: request.sink().cloned(),
            // What stays in the request is a schema that goes in words, as part of the prompt.
            schema: request.schema.take_if(|_| used.has(Feature::Schemas)),
            headers: std::mem::take(&mut request.headers),
            inquiry: if settings.server.is_listed {
                None
            } else {
                settings.ollama.inquiry(request, &http)
            },
            finding: Finding::Unknown,
        };
        Ok((exchange, http))
    }
}

impl<P: Protocol> Complete for Client<P> {
    type Future = Call;

    fn complete(&self, request: Request) -> Call {
        let prepared = self.prepare(request);
        platform::call(async move {
            let (exchange, request) = prepared?;
            exchange.run::<P>(request).await
        })
    }

    fn info(&self) -> &ModelInfo {
        &self.settings.info
    }
}

impl<P> fmt::Debug for Client<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("model", &self.settings.info.name)
            .field("address", &self.settings.info.address)
            .field("timeout", &self.settings.timeout)
            .finish_non_exhaustive()
    }
}

fn add_header(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), String> {
    let name = HeaderName::try_from(name).map_err(|_| "a header's name is not valid in HTTP")?;
    let mut value = HeaderValue::try_from(value.trim())
        .map_err(|_| format!("the value of the header `{name}` is not valid in HTTP"))?;
    value.set_sensitive(true);
    headers.insert(name, value);
    Ok(())
}

pub(crate) fn config_error(message: impl Into<String>) -> ModelError {
    ModelError::new(ErrorKind::Config, message)
}
