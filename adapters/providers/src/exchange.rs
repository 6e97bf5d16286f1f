//! One HTTP request, from sending it to a completion or a classified error.

use std::{error::Error, iter, pin::pin, sync::Arc, time::Duration};

use fanlane::{Usage, Verdict};
use fanlane_llm::{Completion, ErrorKind, ModelError, Schema, StopReason, TextSink};
use futures_lite::StreamExt;
use reqwest::{Response, StatusCode, header::HeaderMap};

use crate::client::Settings;
use crate::platform::{self, Breakage, within};
use crate::protocol::{Context, Fault, Protocol};
use crate::response::{self, ServerError};
use crate::vendor::{Feature, Features};
use crate::{cap_refusal, ollama, reader::Reader, redact::Secrets};

/// How long the end of a body is awaited after a stream's last event. Only then can the connection
/// be used again.
const LINGER: Duration = Duration::from_secs(1);

/// The most of an error's body that is read.
const MAX_ERROR_BYTES: usize = 64 << 10;

/// A call in flight, with the little that it keeps of its request.
pub(crate) struct Exchange {
    pub(crate) settings: Arc<Settings>,
    pub(crate) used: Features,
    pub(crate) schema: Option<Schema>,
    pub(crate) cap: u32,
    pub(crate) turn: usize,
    pub(crate) prompt_bytes: u64,
    /// The request's own headers, whose values are kept out of errors.
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) sink: Option<TextSink>,
}

impl Exchange {
    pub(crate) async fn run<P: Protocol>(
        mut self,
        request: reqwest::Request,
    ) -> Result<Completion, ModelError> {
        let sent = self.settings.connections.client()?.execute(request);
        let mut response = self.received(within(self.settings.timeout, sent).await)?;
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        let quota = response::quota(&headers);
        let result = if status.is_success() {
            self.read_reply::<P>(response, &headers).await
        } else {
            let body = self.read_error(response).await;
            Err(self.reported::<P>(&ServerError::from_body(status, &body), &headers))
        };
        let mut completion =
            result.map_err(|error| quota.into_iter().fold(error, ModelError::with_quota))?;
        completion.quota = quota;
        Ok(completion)
    }

    /// For an error, the status says enough, so its body is read as far as it goes.
    async fn read_error(&self, response: Response) -> Vec<u8> {
        let (mut body, mut chunks) = (Vec::new(), pin!(platform::chunks(response)));
        while body.len() < MAX_ERROR_BYTES
            && let Some(Some(Ok(chunk))) = within(self.settings.timeout, chunks.next()).await
        {
            body.extend_from_slice(chunk.as_ref());
        }
        body
    }

    async fn read_reply<P: Protocol>(
        &mut self,
        response: Response,
        headers: &HeaderMap,
    ) -> Result<Completion, ModelError> {
        let mut reader =
            Reader::<P::Reply>::new(self.settings.max_response_bytes, self.sink.take());
        let mut chunks = pin!(platform::chunks(response));
        let read = loop {
            let patience = if reader.has_ended() { LINGER } else { self.settings.timeout };
            let chunk = within(patience, chunks.next()).await.map(Option::transpose);
            match self.received(chunk) {
                Ok(Some(chunk)) => match reader.feed(chunk.as_ref()) {
                    Ok(()) => {}
                    fault => break fault,
                },
                Err(error) if !reader.has_ended() => return Err(error),
                Ok(None) | Err(_) => break reader.end(),
            }
        };

        let usage = reader.usage();
        let Settings { info, accepted_reasons, .. } = &*self.settings;
        let context =
            Context { origin: &info.address, turn: self.turn, accepted: accepted_reasons };
        match read.and_then(|()| reader.take_completion(&context)) {
            Ok(mut completion) => {
                completion.usage = usage;
                completion.model.take_if(|name| name.is_empty());
                self.check::<P>(completion)
            }
            Err(fault) => {
                let fault = reader
                    .stray_error()
                    .filter(|_| matches!(fault, Fault::Malformed))
                    .map_or(fault, Fault::Reported);
                Err(self.faulty::<P>(fault, headers, usage, reader.has_output()))
            }
        }
    }

    /// Looks for what a server that anyone may run has done to a reply without saying so.
    fn check<P: Protocol>(&self, mut reply: Completion) -> Result<Completion, ModelError> {
        let Settings { server, longest_prompt, .. } = &*self.settings;
        let Some(usage) = reply.usage.filter(|_| !server.is_listed) else { return Ok(reply) };
        let is_ollama = ollama::wrote(&reply);
        let refuse = |cause: &str| Err(self.error(ErrorKind::BadRequest, cause).with_usage(usage));
        if is_ollama && self.used.has(Feature::Documents) {
            server.stop_using(Feature::Documents);
            return refuse(
                "Ollama has answered without the request's document, which it cannot read",
            );
        }
        if longest_prompt.was_cut(self.prompt_bytes, usage.input_tokens, is_ollama) {
            return refuse(&format!(
                "the prompt is longer than the model's context, and the server has answered from {} tokens \
                 of it; shorten it, or raise OLLAMA_CONTEXT_LENGTH",
                usage.input_tokens,
            ));
        }
        if P::HIDES_CUT_OFFS
            && reply.stop == StopReason::Finished
            && usage.output_tokens >= self.cap.into()
        {
            reply.stop = StopReason::CutOff;
        }
        Ok(reply)
    }

    /// The error for a response that began well.
    fn faulty<P: Protocol>(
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
    fn reported<P: Protocol>(&self, reported: &ServerError, headers: &HeaderMap) -> ModelError {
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
    fn received<T>(&self, result: Option<reqwest::Result<T>>) -> Result<T, ModelError> {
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

    fn error(&self, kind: ErrorKind, cause: &str) -> ModelError {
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
