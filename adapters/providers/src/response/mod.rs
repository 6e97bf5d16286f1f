//! What an HTTP response from a model's server means, for a client of your own.
//!
//! ```
//! use core::time::Duration;
//! use fanlane::Verdict;
//! use fanlane_providers::reqwest::{StatusCode, header::HeaderMap};
//! use fanlane_providers::response;
//!
//! let mut headers = HeaderMap::new();
//! headers.insert("retry-after", "7".parse()?);
//! let body = br#"{"error": {"message": "Slow down."}}"#;
//! let error = response::error(StatusCode::TOO_MANY_REQUESTS, &headers, body);
//! assert_eq!(error.verdict(), Verdict::Throttled(Some(Duration::from_secs(7))));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod classify;
mod headers;

use fanlane_llm::ModelError;
use reqwest::{StatusCode, header::HeaderMap};

pub(crate) use classify::{ServerError, is_stated};
pub use headers::{quota, retry_after};

use crate::redact::Secrets;

/// The error that a failed response stands for, with its verdict, wait and quota. It reads the
/// forms of all the vendors that the built-in clients know.
///
/// Its message quotes the start of the server's, so take out any key that the server may echo.
pub fn error(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> ModelError {
    let reported = ServerError::from_body(status, body);
    let error = reported.to_error(headers, |cause| Secrets::default().clean(cause));
    quota(headers).into_iter().fold(error, ModelError::with_quota)
}
