//! What differs between sockets and a browser's `fetch`.

#[cfg_attr(all(target_arch = "wasm32", target_os = "unknown"), path = "fetch.rs")]
#[cfg_attr(not(all(target_arch = "wasm32", target_os = "unknown")), path = "sockets.rs")]
mod host;

use std::task::{Context, Poll};
use std::{fmt, pin::Pin};

use fanlane_llm::{Completion, ModelError};
use reqwest::Url;

pub use host::http_client_builder;
pub(crate) use host::{Body, Timer, breakage, call};

/// The HTTP client that a model's calls go through.
#[derive(Clone)]
pub(crate) enum Connections {
    Own(host::Pools),
    Given(reqwest::Client),
}

impl Connections {
    pub(crate) fn to(url: &Url) -> Result<Self, ModelError> {
        host::Pools::to(url).map(Self::Own)
    }

    /// The client for a call that is being polled now.
    pub(crate) fn client(&self) -> Result<reqwest::Client, ModelError> {
        match self {
            Self::Own(pools) => pools.current(),
            Self::Given(client) => Ok(client.clone()),
        }
    }
}

/// How far a failed request got.
#[cfg_attr(all(target_arch = "wasm32", target_os = "unknown"), allow(dead_code))]
pub(crate) enum Breakage {
    /// The process or the machine can open no more sockets.
    NoSockets,
    NoConnection,
    /// What came back, if anything did, is not known to be HTTP.
    NoHttp,
    Lost,
}

/// One call of a [`Client`](crate::Client). It is `Send`, except in a browser.
#[must_use = "a call is sent when it is first polled"]
pub struct Call(Pin<Box<host::AnyCall>>);

impl Future for Call {
    type Output = Result<Completion, ModelError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(cx)
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}

fn setup_error(error: impl fmt::Display) -> ModelError {
    crate::client::config_error(format!("cannot set up an HTTP client: {error}"))
}
