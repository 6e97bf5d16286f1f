//! One HTTP request, from sending it to a completion or a classified error.

use std::{error::Error, iter, sync::Arc};

use fanlane::Verdict;
use fanlane_llm::{Completion, ErrorKind, ModelError};
use futures_lite::StreamExt;
use reqwest::{RequestBuilder, Response, StatusCode, header::HeaderMap};
use serde_json::Value;

use crate::classify::ServerError;
use crate::{headers, platform, reach::Reach, redact::Secrets};

pub(crate) struct Exchange {
    pub(crate) read: fn(&Value) -> Option<Completion>,
    /// The model and its address, which start every message.
    pub(crate) label: String,
    pub(crate) secrets: Secrets,
    pub(crate) max_response_bytes: usize,
    pub(crate) reach: Arc<Reach>,
}

impl Exchange {
    pub(crate) async fn run(self, request: RequestBuilder) -> Result<Completion, ModelError> {
        let response = request.send().await.map_err(|error| self.transport_error(error))?;
        let (status, headers) = (response.status(), response.headers().clone());
        let body = match self.read_body(response).await {
            Err(error) if status.is_success() => return Err(error),
            // For an error, the status says enough.
            body => body.unwrap_or_default(),
        };
        let quota = headers::quota(&headers);
        let mut completion = self
            .interpret(status, &headers, &body)
            .map_err(|error| quota.into_iter().fold(error, ModelError::with_quota))?;
        completion.quota = quota;
        Ok(completion)
    }

    async fn read_body(&self, response: Response) -> Result<Vec<u8>, ModelError> {
        let (mut body, mut chunks) = (Vec::new(), std::pin::pin!(platform::chunks(response)));
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|error| self.transport_error(error))?;
            if body.len() + chunk.as_ref().len() > self.max_response_bytes {
                let cause = format!("the response is over {} bytes", self.max_response_bytes);
                return Err(self.error(ErrorKind::Server, &cause).with_verdict(Verdict::Fail));
            }
            body.extend_from_slice(chunk.as_ref());
        }
        Ok(body)
    }

    fn interpret(
        &self,
        status: StatusCode,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Completion, ModelError> {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let Some(reported) = ServerError::find(status, &json) else {
            let completion = (self.read)(&json).ok_or_else(|| {
                let start = String::from_utf8_lossy(body);
                // JSON of another shape may hold the model's reply, which stays out of errors.
                let shown =
                    if start.trim_start().starts_with(['{', '[']) { "JSON" } else { &start };
                self.miss(ErrorKind::Server, &format!("the response is no completion: {shown}"))
            })?;
            self.reach.confirm();
            return Ok(completion);
        };

        let wait = headers::retry_after(headers);
        let kind = reported.kind(wait.is_some());
        let said = reported.message().map_or_else(|| String::from_utf8_lossy(body), Into::into);
        let cause = match status.as_u16() {
            code @ 300..=399 => format!("HTTP {code}: redirects are not followed"),
            code => format!("HTTP {code}: {said}"),
        };
        let is_from_stranger = kind == ErrorKind::BadRequest
            && status != StatusCode::PAYLOAD_TOO_LARGE
            && reported.message().is_none();
        let error = if is_from_stranger {
            self.miss(kind, &cause)
        } else {
            self.reach.confirm();
            self.error(kind, &cause)
        };
        let error =
            wait.into_iter().fold(error.with_status(status.as_u16()), ModelError::with_retry_after);
        Err(match (headers::should_retry(headers), error.verdict()) {
            (Some(true), Verdict::Fail) => error.with_verdict(Verdict::Retry),
            (Some(false), Verdict::Unavailable | Verdict::Throttled(_)) => {
                error.with_verdict(Verdict::Fail)
            }
            _ => error,
        })
    }

    fn transport_error(&self, error: reqwest::Error) -> ModelError {
        let error = error.without_url();
        let causes = iter::successors(Some(&error as &dyn Error), |&error| error.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        if error.is_builder() {
            self.error(ErrorKind::Config, &cause)
        } else if platform::is_connect(&error) {
            let cause = format!("cannot connect: {cause}");
            if self.reach.is_confirmed() {
                // An outage, which throttling waits out without using up retries.
                self.error(ErrorKind::Unavailable, &cause)
            } else {
                self.miss(ErrorKind::Connect, &cause)
            }
        } else if error.is_timeout() {
            self.error(ErrorKind::Network, "no complete response within the client's timeout")
        } else {
            self.miss(ErrorKind::Network, &format!("the connection failed: {cause}"))
        }
    }

    /// An error that no model's server need have caused.
    fn miss(&self, kind: ErrorKind, cause: &str) -> ModelError {
        if self.reach.gives_up_after(kind) {
            let cause = format!("nothing there answers as a model; check the base URL: {cause}");
            self.error(kind, &cause).with_verdict(Verdict::Stop)
        } else {
            self.error(kind, cause)
        }
    }

    fn error(&self, kind: ErrorKind, cause: &str) -> ModelError {
        ModelError::new(kind, format!("{}: {}", self.label, self.secrets.clean(cause)))
    }
}
