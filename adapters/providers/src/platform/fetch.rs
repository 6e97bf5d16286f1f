//! reqwest on a browser's `fetch`.

use std::time::Duration;

use bytes::Bytes;
use fanlane::Clock;
use fanlane_llm::{Completion, ModelError};
use fanlane_wasm::WasmClock;
use futures_lite::{StreamExt, future, stream::BoxedLocal};
use reqwest::{ClientBuilder, Response, Url};

use super::{Breakage, Call, setup_error};

pub(super) type AnyCall = dyn Future<Output = Result<Completion, ModelError>>;

pub(crate) fn call(future: impl Future<Output = Result<Completion, ModelError>> + 'static) -> Call {
    Call(Box::pin(future))
}

/// The settings of the built-in HTTP client, to start [your own](crate::Client::http_client) from.
///
/// # Errors
/// Never in a browser.
pub fn http_client_builder() -> Result<ClientBuilder, ModelError> {
    Ok(reqwest::Client::builder())
}

/// The browser keeps the connections.
#[derive(Clone)]
pub(crate) struct Pools(reqwest::Client);

impl Pools {
    pub(super) fn to(_: &Url) -> Result<Self, ModelError> {
        http_client_builder()?.build().map(Self).map_err(setup_error)
    }

    pub(super) fn current(&self) -> Result<reqwest::Client, ModelError> {
        Ok(self.0.clone())
    }
}

/// `fetch` does not say how far a request got that had no response.
pub(crate) fn breakage(error: &reqwest::Error) -> Breakage {
    if error.is_request() { Breakage::NoHttp } else { Breakage::Lost }
}

pub(crate) struct Timer(WasmClock);

impl Timer {
    pub(crate) fn new() -> Self {
        Self(WasmClock)
    }

    /// The future's output, or `None` if it takes longer than `timeout`.
    pub(crate) async fn within<T>(
        &mut self,
        timeout: Duration,
        future: impl Future<Output = T>,
    ) -> Option<T> {
        let silence = async {
            self.0.sleep(timeout).await;
            None
        };
        future::or(async { Some(future.await) }, silence).await
    }
}

/// The body of a response.
pub(crate) struct Body(BoxedLocal<reqwest::Result<Bytes>>);

impl Body {
    pub(crate) fn of(response: Response) -> Self {
        Self(response.bytes_stream().boxed_local())
    }

    pub(crate) async fn chunk(&mut self) -> reqwest::Result<Option<Bytes>> {
        self.0.try_next().await
    }
}
