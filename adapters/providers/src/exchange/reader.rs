//! Reads a successful response's bytes as whichever they turn out to be: JSON, or server-sent events.

use std::{mem, num::NonZeroUsize};

use fanlane_llm::{Completion, TextSink};
use serde_json::Value;
use sse_core::{MessageEvent, SseDecoder, SseEvent};

use crate::json;
use crate::protocol::{Context, Fault, Progress, Reply};

/// How a stream can start. Gateways get the content type wrong in both directions.
const STREAM_STARTS: [&[u8]; 5] = [b"data:", b"event:", b"id:", b"retry:", b":"];

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A stream wraps each token in an event, so it may be this many times the limit on a reply.
const STREAM_GROWTH: usize = 32;

pub(crate) struct Reader<R> {
    form: Form,
    /// The reply so far. One that is not streamed is here only after the [`end`](Self::end).
    pub(crate) reply: R,
    progress: Progress,
    max_bytes: usize,
    received_bytes: usize,
}

enum Form {
    /// The first bytes after any white space, too few to tell.
    Unknown(Vec<u8>),
    Body(Vec<u8>),
    Events(Box<SseDecoder>),
}

impl<R: Reply> Reader<R> {
    pub(crate) fn new(max_bytes: usize, sink: Option<TextSink>) -> Self {
        let progress = Progress { sink, ..Progress::default() };
        Self {
            form: Form::Unknown(Vec::new()),
            reply: R::default(),
            progress,
            max_bytes,
            received_bytes: 0,
        }
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        self.received_bytes = self.received_bytes.saturating_add(bytes.len());
        match &mut self.form {
            Form::Unknown(start) => {
                start.extend_from_slice(bytes);
                let start = mem::take(start);
                self.recognize(start)?;
            }
            Form::Body(body) => body.extend_from_slice(bytes),
            Form::Events(_) => self.feed_events(bytes)?,
        }
        let growth = if matches!(self.form, Form::Events(_)) { STREAM_GROWTH } else { 1 };
        if self.received_bytes > self.max_bytes.saturating_mul(growth) {
            return Err(Fault::TooLarge);
        }
        Ok(())
    }

    fn recognize(&mut self, mut start: Vec<u8>) -> Result<(), Fault> {
        let rest = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&start).trim_ascii_start();
        start.drain(..start.len() - rest.len());
        if STREAM_STARTS.iter().any(|known| start.starts_with(known)) {
            let limit = NonZeroUsize::new(self.max_bytes).ok_or(Fault::TooLarge)?;
            self.form = Form::Events(Box::new(SseDecoder::with_limit(limit)));
            return self.feed_events(&start);
        }
        let may_be_stream =
            STREAM_STARTS.iter().chain([&BYTE_ORDER_MARK]).any(|known| known.starts_with(&start));
        self.form = if may_be_stream { Form::Unknown(start) } else { Form::Body(start) };
        Ok(())
    }

    fn feed_events(&mut self, mut bytes: &[u8]) -> Result<(), Fault> {
        let Form::Events(decoder) = &mut self.form else { return Ok(()) };
        while let Some(event) = decoder.next(&mut bytes) {
            let SseEvent::Message(MessageEvent { event, data, .. }) =
                event.map_err(|_| Fault::TooLarge)?
            else {
                continue;
            };
            match data.trim() {
                data if event == "error" => {
                    return Err(Fault::Reported(
                        json::read(data.as_bytes()).unwrap_or_else(|_| data.into()),
                    ));
                }
                "[DONE]" => self.progress.has_ended = true,
                data if data.starts_with(['{', '[']) => {
                    self.reply.add_event(&json::mended(data), &mut self.progress)?
                }
                // Anything else is a way to keep the connection open.
                _ => {}
            }
            if self.progress.kept_bytes > self.max_bytes {
                return Err(Fault::TooLarge);
            }
        }
        Ok(())
    }

    /// Whether a stream has sent its last event, so that only the end of the body is to come.
    pub(crate) fn has_ended(&self) -> bool {
        self.progress.has_ended
    }

    /// Ends the body, and fails unless it was whole.
    pub(crate) fn end(&mut self) -> Result<(), Fault> {
        match &self.form {
            Form::Unknown(_) => Err(Fault::Torn),
            Form::Body(body) if !body.starts_with(b"{") && !body.starts_with(b"[") => {
                Err(Fault::Foreign(String::from_utf8_lossy(body).into()))
            }
            Form::Body(body) => {
                self.reply = json::read(body)?;
                Ok(())
            }
            Form::Events(_) => {
                // Some servers leave out the blank line after their last event.
                self.feed_events(b"\n\n")?;
                if self.reply.is_whole(&self.progress) { Ok(()) } else { Err(Fault::Torn) }
            }
        }
    }

    /// Whether the model is known to have written something.
    pub(crate) fn has_output(&self) -> bool {
        self.progress.has_output || self.progress.kept_bytes > 0
    }

    pub(crate) fn take_completion(&mut self, context: &Context<'_>) -> Result<Completion, Fault> {
        mem::take(&mut self.reply).into_completion(context)
    }

    /// An error that the body has in place of a reply, in a form that no protocol has.
    pub(crate) fn stray_error(&self) -> Option<Value> {
        let Form::Body(bytes) = &self.form else { return None };
        let body: Value = json::read(bytes).ok()?;
        let is_error = body["object"] == "error"
            || [&body["error"], &body[0]["error"]].into_iter().any(crate::response::is_stated);
        is_error.then_some(body)
    }
}
