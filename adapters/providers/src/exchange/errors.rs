//! From what went wrong in a call to its error, with a verdict and what it may have cost.

use std::{error::Error, iter};

use fanlane::{Usage, Verdict};
use fanlane_llm::{ErrorKind, ModelError};
use reqwest::{StatusCode, header::HeaderMap};

use super::{Exchange, cap_refusal};
use crate::client::Settings;
use crate::platform::{self, Breakage};
use crate::protocol::{Fault, Protocol};
use crate::{redact::Secrets, response::ServerError};

impl Exchange {
    /// The error for a response that began well.
    pub(super) fn faulty<P: Protocol>(
        &self,
        fault: Fault,
        headers: &HeaderMap,
        usage: Option<Usage>,
        has_output: bool,
    ) -> ModelError {
        let unknown = unknown_usage();
        let (error, usage) = match fault {
            Fault::Reported(error) => {
                let error = self.reported::<P>(&ServerError::new(StatusCode::OK, error), headers);
                (error, usage.or(has_output.then_some(unknown)))
            }
            Fault::Torn => {
                (self.error(ErrorKind::Network, "the reply breaks off before its end"), None)
            }
            // The JSON may hold the model's reply, which stays out of errors.
            Fault::Malformed => {
                let cause = "the response is JSON, but no completion in this protocol";
                (self.error(ErrorKind::Server, cause), usage.or(Some(unknown)))
            }
            Fault::Foreign(start) => (self.stranger(ErrorKind::Server, &start), None),
            Fault::TooLarge => {
                let cause =
                    format!("the response is over {} bytes", self.settings.max_response_bytes);
                (self.error(ErrorKind::Server, &cause).with_verdict(Verdict::Fail), Some(unknown))
            }
        };
        usage.into_iter().fold(error, ModelError::with_usage)
    }

    /// The error that the server reported. If the request can take another form, it is retried so.
    pub(super) fn reported<P: Protocol>(
        &self,
        reported: &ServerError,
        headers: &HeaderMap,
    ) -> ModelError {
        let error = reported.to_error(headers, |cause| self.describe(cause));
        match reported.refusal() {
            Some(refusal) if cap_refusal::is_about_cap(&refusal) => error
                .with_refused_cap(P::NEEDS_CAP.then(|| cap_refusal::lower_cap(&refusal, self.cap))),
            Some(refusal)
                if self.settings.server.learn(&refusal, self.used, self.schema.as_ref()) =>
            {
                error.with_verdict(Verdict::Retry)
            }
            _ => error,
        }
    }

    /// What came from the network, where `None` is silence for the whole timeout.
    pub(super) fn received<T>(&self, result: Option<reqwest::Result<T>>) -> Result<T, ModelError> {
        let silence = || {
            self.error(ErrorKind::Network, "the server was silent for the client's timeout")
                .with_usage(unknown_usage())
        };
        let error = match result.ok_or_else(silence)? {
            Ok(value) => return Ok(value),
            Err(error) => error.without_url(),
        };
        let causes = iter::successors(Some(&error as &dyn Error), |&error| error.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        Err(match platform::breakage(&error) {
            _ if error.is_builder() => self.error(ErrorKind::Config, &cause),
            Breakage::NoSockets => self
                .error(ErrorKind::Connect, &format!("cannot open another connection: {cause}"))
                .with_verdict(Verdict::Throttled(None)),
            Breakage::NoConnection => {
                self.error(ErrorKind::Connect, &format!("cannot connect: {cause}"))
            }
            _ if error.is_timeout() => silence(),
            Breakage::NoHttp => self.stranger(ErrorKind::Network, &cause),
            Breakage::Lost => {
                self.error(ErrorKind::Network, &format!("the connection failed: {cause}"))
            }
        })
    }

    /// Something answered that is no model's server, as with a wrong address or a proxy in trouble.
    fn stranger(&self, kind: ErrorKind, cause: &str) -> ModelError {
        let cause = format!("nothing there answers as a model; check the base URL: {cause}");
        self.error(kind, &cause).with_verdict(Verdict::Unreachable)
    }

    pub(super) fn error(&self, kind: ErrorKind, cause: &str) -> ModelError {
        ModelError::new(kind, self.describe(cause))
    }

    fn describe(&self, cause: &str) -> String {
        let Settings { info, url, secrets, .. } = &*self.settings;
        let values = secrets.iter().chain(self.headers.iter().map(|(_, value)| value));
        let secrets = Secrets::new(url, values.map(String::as_str));
        format!("{} at {}: {}", info.name, info.address, secrets.clean(cause))
    }
}

/// A call that may be billed for any amount up to its bound.
fn unknown_usage() -> Usage {
    let mut usage = Usage::model_call(0, 0);
    usage.unknown_calls = 1;
    usage
}
