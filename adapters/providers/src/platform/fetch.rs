//! reqwest on a browser's `fetch`.

use fanlane_llm::{Completion, ModelError};
use futures_lite::Stream;
use reqwest::{ClientBuilder, Response, Url};

use super::{Call, setup_error};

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

pub(crate) fn http_client(_: &Url) -> Result<reqwest::Client, ModelError> {
    http_client_builder()?.build().map_err(setup_error)
}

/// `fetch` does not say how far a failed request got.
pub(crate) fn is_connect(_: &reqwest::Error) -> bool {
    false
}

pub(crate) fn chunks(response: Response) -> impl Stream<Item = reqwest::Result<impl AsRef<[u8]>>> {
    response.bytes_stream()
}
