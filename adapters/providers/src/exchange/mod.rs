//! One call of a model, from sending its request to a completion or a classified error.

mod cap_refusal;
mod errors;
pub(crate) mod reader;

use std::{sync::Arc, time::Duration};

use fanlane_llm::{Completion, ErrorKind, ModelError, Schema, StopReason, TextSink};
use reqwest::{Response, header::HeaderMap};

use crate::client::Settings;
use crate::ollama::{Finding, Inquiry, count::PromptSize};
use crate::platform::{Body, Timer};
use crate::protocol::{Context, Fault, Protocol, Reply};
use crate::response::{self, ServerError};
use crate::vendor::{Feature, Features};
use reader::Reader;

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
    pub(crate) prompt: PromptSize,
    /// The request's own headers, whose values are kept out of errors.
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) sink: Option<TextSink>,
    /// The question for Ollama, until it is asked, and then the answer.
    pub(crate) inquiry: Option<Box<Inquiry>>,
    pub(crate) finding: Finding,
}

impl Exchange {
    pub(crate) async fn run<P: Protocol>(
        mut self,
        request: reqwest::Request,
    ) -> Result<Completion, ModelError> {
        if self.settings.ollama.is_known() {
            self.ask_ollama().await?;
        }
        let sent = self.settings.connections.client()?.execute(request);
        let mut timer = Timer::new();
        let mut response = self.received(timer.within(self.settings.timeout, sent).await)?;
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        let quota = response::quota(&headers);
        let result = if status.is_success() {
            self.read_reply::<P>(response, &headers, timer).await
        } else {
            // The status says enough, so the body is read as far as it goes.
            let body = read_some(response, MAX_ERROR_BYTES, self.settings.timeout, timer).await;
            Err(self.reported::<P>(&ServerError::from_body(status, &body), &headers))
        };
        let mut completion =
            result.map_err(|error| quota.into_iter().fold(error, ModelError::with_quota))?;
        completion.quota = quota;
        Ok(completion)
    }

    /// Fails if Ollama says that its model does not get the whole request.
    async fn ask_ollama(&mut self) -> Result<(), ModelError> {
        let Some(inquiry) = self.inquiry.take() else { return Ok(()) };
        self.finding = Box::pin(self.settings.ollama.ask(*inquiry, &self.settings)).await;
        match self.finding {
            Finding::Whole | Finding::Unknown => Ok(()),
            Finding::TooLong => Err(self.too_long("Ollama drops a part of it")),
            Finding::SkipsImages => Err(self.error(
                ErrorKind::BadRequest,
                "the model cannot see images, and Ollama answers without them",
            )),
        }
    }

    fn too_long(&self, effect: &str) -> ModelError {
        let cause = format!(
            "the prompt is longer than the model's context, and {effect}; shorten it, or raise \
             OLLAMA_CONTEXT_LENGTH"
        );
        self.error(ErrorKind::BadRequest, &cause).too_long()
    }

    async fn read_reply<P: Protocol>(
        &mut self,
        response: Response,
        headers: &HeaderMap,
        mut timer: Timer,
    ) -> Result<Completion, ModelError> {
        let mut reader =
            Reader::<P::Reply>::new(self.settings.max_response_bytes, self.sink.take());
        let mut chunks = Body::of(response);
        let read = loop {
            let patience = if reader.has_ended() { LINGER } else { self.settings.timeout };
            let chunk = timer.within(patience, chunks.chunk()).await;
            match self.received(chunk) {
                Ok(Some(chunk)) => match reader.feed(&chunk) {
                    Ok(()) => {}
                    fault => break fault,
                },
                Err(error) if !reader.has_ended() => return Err(error),
                Ok(None) | Err(_) => break reader.end(),
            }
        };

        let (usage, is_ollama) = (reader.reply.usage(), reader.reply.is_from_ollama());
        let Settings { info, accepted_reasons, .. } = &*self.settings;
        let context =
            Context { origin: &info.address, turn: self.turn, accepted: accepted_reasons };
        match read.and_then(|()| reader.take_completion(&context)) {
            Ok(mut completion) => {
                completion.usage = usage;
                completion.model.take_if(|name| name.is_empty());
                self.settings.ollama.note_reply(is_ollama);
                if is_ollama {
                    let with_usage = |error| usage.into_iter().fold(error, ModelError::with_usage);
                    self.ask_ollama().await.map_err(with_usage)?;
                }
                self.check::<P>(completion, is_ollama)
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
    fn check<P: Protocol>(
        &self,
        mut reply: Completion,
        is_ollama: bool,
    ) -> Result<Completion, ModelError> {
        let Settings { server, ollama, .. } = &*self.settings;
        let Some(usage) = reply.usage.filter(|_| !server.is_listed) else { return Ok(reply) };
        if is_ollama && self.used.has(Feature::Documents) {
            server.stop_using(Feature::Documents);
            let cause = "Ollama has answered without the request's document, which it cannot read";
            return Err(self.error(ErrorKind::BadRequest, cause).with_usage(usage));
        }
        let tokens = usage.input_tokens;
        let seems_cut = ollama.longest_prompt.was_cut(self.prompt, tokens, is_ollama);
        if seems_cut && self.finding != Finding::Whole {
            let effect = format!("the server has answered from {tokens} tokens of it");
            return Err(self.too_long(&effect).with_usage(usage));
        }
        if P::HIDES_CUT_OFFS
            && reply.stop == StopReason::Finished
            && usage.output_tokens >= self.cap.into()
        {
            reply.stop = StopReason::CutOff;
        }
        Ok(reply)
    }
}

/// A response's body, until it ends, breaks off or has `most_bytes`.
pub(crate) async fn read_some(
    response: Response,
    most_bytes: usize,
    timeout: Duration,
    mut timer: Timer,
) -> Vec<u8> {
    let (mut body, mut chunks) = (Vec::new(), Body::of(response));
    while body.len() < most_bytes
        && let Some(Ok(Some(chunk))) = timer.within(timeout, chunks.chunk()).await
    {
        body.extend_from_slice(&chunk);
    }
    body
}
