//! A client's settings, and the HTTP request that they make of a model request.

use std::{fmt, sync::Arc, time::Duration};

use fanlane_llm::{Complete, ErrorKind, ModelError, ModelInfo, Request};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{RequestBuilder, Url};

use crate::exchange::Exchange;
use crate::platform::{self, Call};
use crate::protocol::{self, Protocol};
use crate::{reach::Reach, redact::Secrets};

/// One model at one address: an [`Anthropic`](crate::Anthropic) or an [`OpenAi`](crate::OpenAi).
///
/// Clones share their connections. `Debug` and errors never show a key or a header's value.
///
/// # Cancel safety
/// Dropping a call ends its request. The provider may still bill it.
#[derive(Clone)]
#[must_use]
pub struct Client<P> {
    pub(crate) protocol: P,
    http: reqwest::Client,
    url: Url,
    info: ModelInfo,
    headers: Vec<(String, String)>,
    timeout: Duration,
    max_response_bytes: usize,
    reach: Arc<Reach>,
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
                config_error(format!("the base URL must be an address like {}", P::BASE_URL))
            })?;
        url.set_path(&format!("{}{}", url.path().trim_end_matches('/'), P::PATH));

        let mut info = ModelInfo::new(model.into());
        info.provider = P::PROVIDER.into();
        info.address = format!("{}{}", url.origin().ascii_serialization(), url.path()).into();
        Ok(Self {
            protocol: P::at(&url),
            http: platform::http_client(&url)?,
            url,
            info,
            headers: P::HEADERS.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            timeout: Duration::from_secs(600),
            max_response_bytes: 8 << 20,
            reach: Arc::default(),
        })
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
        let base_url = lookup(P::BASE_URL_VARIABLE);
        let client = Self::new(base_url.as_deref().unwrap_or(P::BASE_URL), model)?;
        let client = P::HEADER_VARIABLES
            .iter()
            .filter_map(|(variable, header)| Some((*header, lookup(variable)?)))
            .fold(client, |client, (header, value)| client.header(header, value));

        match (lookup(P::KEY_VARIABLE), P::TOKEN_VARIABLE.and_then(lookup)) {
            (Some(key), _) => Ok(client.api_key(&key)),
            (None, Some(token)) => Ok(client.bearer(&token)),
            // A server of one's own often needs no key.
            (None, None) if base_url.is_some() => Ok(client),
            (None, None) => {
                Err(ModelError::new(ErrorKind::Auth, format!("{} is not set", P::KEY_VARIABLE)))
            }
        }
    }

    /// Sets the key.
    pub fn api_key(self, key: &str) -> Self {
        match P::KEY_HEADER {
            Some(header) => self.header(header, key),
            None => self.bearer(key),
        }
    }

    fn bearer(self, token: &str) -> Self {
        self.header("authorization", format!("Bearer {}", token.trim()))
    }

    /// Sends a header with every request, in place of an earlier one of that name. If it is not
    /// valid HTTP, the first call stops the run.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// The time for one whole request; the default is 10 minutes. A
    /// [runner's timeout](fanlane::Runner::timeout) applies as well.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The largest response body; the default is 8 MiB. A larger one fails its task.
    pub fn max_response_bytes(self, max_response_bytes: usize) -> Self {
        Self { max_response_bytes, ..self }
    }

    /// Uses your own reqwest client, as for a proxy or to share connections between models.
    ///
    /// Start from [`http_client_builder`](crate::http_client_builder), or turn redirects off
    /// yourself: reqwest would take an `x-api-key` header along to another host.
    pub fn http_client(self, http: reqwest::Client) -> Self {
        Self { http, ..self }
    }

    fn prepare(&self, request: &Request) -> Result<(Exchange, RequestBuilder), ModelError> {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        add_headers(&mut headers, &self.headers, ErrorKind::Config)?;
        add_headers(&mut headers, &request.headers, ErrorKind::BadRequest)?;

        let body = protocol::body(&self.protocol, &self.info.name, request)?;
        let own_headers = self.headers[P::HEADERS.len()..].iter().chain(&request.headers);
        let exchange = Exchange {
            read: P::read,
            label: format!("{} at {}", self.info.name, self.info.address),
            secrets: Secrets::new(&self.url, own_headers.map(|(_, value)| value.as_str())),
            max_response_bytes: self.max_response_bytes,
            reach: self.reach.clone(),
        };
        let post = self.http.post(self.url.clone());
        Ok((exchange, post.headers(headers).timeout(self.timeout).body(body)))
    }
}

impl<P: Protocol> Complete for Client<P> {
    type Future = Call;

    fn complete(&self, request: Request) -> Call {
        let prepared = self.prepare(&request);
        platform::call(async move {
            let (exchange, request) = prepared?;
            exchange.run(request).await
        })
    }

    fn info(&self) -> &ModelInfo {
        &self.info
    }
}

impl<P> fmt::Debug for Client<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("model", &self.info.name)
            .field("address", &self.info.address)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}

fn add_headers(
    map: &mut HeaderMap,
    headers: &[(String, String)],
    blame: ErrorKind,
) -> Result<(), ModelError> {
    for (name, value) in headers {
        let name = HeaderName::try_from(name)
            .map_err(|_| ModelError::new(blame, "a header's name is not valid in HTTP"))?;
        let mut value = HeaderValue::try_from(value.trim()).map_err(|_| {
            ModelError::new(blame, format!("the value of the header `{name}` is not valid in HTTP"))
        })?;
        value.set_sensitive(true);
        map.insert(name, value);
    }
    Ok(())
}

pub(crate) fn config_error(message: impl Into<String>) -> ModelError {
    ModelError::new(ErrorKind::Config, message)
}
