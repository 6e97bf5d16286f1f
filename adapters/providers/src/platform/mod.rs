//! What differs between sockets and a browser's `fetch`.

#[cfg_attr(all(target_arch = "wasm32", target_os = "unknown"), path = "fetch.rs")]
#[cfg_attr(not(all(target_arch = "wasm32", target_os = "unknown")), path = "sockets.rs")]
mod host;

use std::task::{Context, Poll};
use std::{fmt, pin::Pin};

use fanlane_llm::{Completion, ModelError};

pub use host::http_client_builder;
pub(crate) use host::{call, chunks, http_client, is_connect};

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
