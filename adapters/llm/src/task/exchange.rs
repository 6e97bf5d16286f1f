//! What each reply and error means for a task, and for its next request.

use alloc::{format, string::String, string::ToString};

use fanlane::work::{Attempted, Feedback};
use fanlane::{Failure, FailureKind, Verdict};

use super::dialogue::Dialogue;
use super::reader::{Complaint, Reader, Rejection};
use crate::extract::without_reasoning;
use crate::listener::Speaker;
use crate::{Completion, ErrorKind, ModelError, ModelInfo, Request, Schema, StopReason, TextSink};

pub(super) struct Exchange<'a, T> {
    pub(super) dialogue: Dialogue<'a>,
    reader: Reader<T>,
    speaker: Option<Speaker>,
    /// The reply that is being judged, here or by a validator further out.
    reply: Option<Reply>,
    /// Whether the caller goes on with a shorter request if this one is too long.
    can_shrink: bool,
}

/// What one call asked for. Beside a hedge, the dialogue may have moved on when it ends.
#[derive(Clone, Copy)]
pub(super) struct Sent {
    revision: u32,
    cap: u32,
}

struct Reply {
    text: String,
    remedy: Remedy,
}

/// What the model is asked to do if its reply is rejected.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Remedy {
    Mend,
    StartOver,
    /// The request has been changed already, or will not be sent again.
    None,
}

impl<'a, T> Exchange<'a, T> {
    pub(super) fn new(dialogue: Dialogue<'a>, reader: Reader<T>, can_shrink: bool) -> Self {
        let speaker = dialogue.request().sink().map(TextSink::for_task);
        Self { dialogue, reader, speaker, reply: None, can_shrink }
    }

    /// Fails if no reply could be accepted, so that none is paid for.
    pub(super) fn check_schema(&self) -> Result<(), Failure<ModelError>> {
        let schema = self.dialogue.request().schema.as_ref().filter(|_| self.reader.wants_json);
        let checked = schema.map_or(Ok(()), Schema::check_usable);
        checked.map_err(|error| failure(ModelError::new(ErrorKind::BadRequest, error.to_string())))
    }

    /// The request for a new call. A hedge is heard only once it has won.
    pub(super) fn start_call(&self, is_hedge: bool) -> (Request, Sent) {
        let mut request = self.dialogue.next_request();
        request.sink = self.speaker.as_ref().filter(|_| !is_hedge).map(Speaker::start_call);
        let sent = Sent { revision: self.dialogue.revision(), cap: request.output_cap() };
        (request, sent)
    }

    pub(super) fn on_reply(
        &mut self,
        reply: Completion,
        sent: Sent,
        model: &ModelInfo,
    ) -> Attempted<T, ModelError> {
        let is_whole = matches!(reply.stop, StopReason::Finished | StopReason::ToolCalls);
        if is_whole && self.dialogue.request().max_tokens.is_none() {
            model.learned_cap.record(sent.cap, reply.usage.map(|usage| usage.output_tokens));
        }

        let invalid = |reason: String| Failure::new(FailureKind::Invalid).with_reason(reason);
        let (result, remedy) = match self.reader.value(self.dialogue.request(), &reply) {
            // A turn that calls tools cannot be shown again without their results.
            Ok(value) if !reply.tool_calls.is_empty() => (Ok(value), Remedy::StartOver),
            Ok(value) => (Ok(value), Remedy::Mend),
            Err(Rejection::Invalid(Complaint { reason, is_about_a_part })) => (
                Err(invalid(reason)),
                if is_about_a_part { Remedy::Mend } else { Remedy::StartOver },
            ),
            Err(Rejection::CutOff) if self.can_shrink && has_filled_context(&reply, sent.cap) => {
                (Err(out_of_room()), Remedy::None)
            }
            Err(Rejection::CutOff) => {
                let differs = sent.revision != self.dialogue.revision()
                    || self.dialogue.make_room(sent.cap, is_mostly_reasoning(&reply));
                let verdict = if differs { Verdict::Retry } else { Verdict::Fail };
                let reason = format!("the reply was cut off; `max_tokens` is {}", sent.cap);
                (Err(invalid(reason).with_verdict(verdict)), Remedy::None)
            }
            Err(Rejection::Declined) => {
                let error = ModelError::new(ErrorKind::Declined, "the model declined to answer");
                (Err(failure(error)), Remedy::None)
            }
        };
        self.reply = Some(Reply { text: reply.text, remedy });
        result
    }

    /// Reads a reply from the journal as if it answered the next request.
    pub(super) fn on_kept_reply(
        &mut self,
        reply: Completion,
        model: &ModelInfo,
    ) -> Attempted<T, ModelError> {
        // Such a reply is kept only for a turn that was out of room.
        if self.can_shrink && reply.stop == StopReason::CutOff {
            return Err(out_of_room());
        }
        let sent = Sent { revision: self.dialogue.revision(), cap: self.dialogue.output_cap() };
        self.on_reply(reply, sent, model)
    }

    pub(super) fn on_error(&mut self, error: ModelError, sent: Sent) -> Failure<ModelError> {
        let gave_way = error.refused_cap().is_some_and(|refused| {
            sent.revision != self.dialogue.revision() || self.dialogue.give_way(refused.most)
        });
        if gave_way {
            return failure(error.with_verdict(Verdict::Retry));
        }
        // Another SDK's error would be retried, to the same end.
        let is_final = self.can_shrink && error.is_too_long();
        failure(if is_final { error.with_verdict(Verdict::Fail) } else { error })
    }

    /// Whether `failure` is one that the caller answers with a shorter request.
    pub(super) fn is_out_of_room(&self, failure: &Failure<ModelError>) -> bool {
        let is_final = |error: &ModelError| error.is_too_long() && error.verdict() == Verdict::Fail;
        self.can_shrink && failure.error().is_some_and(is_final)
    }

    /// Prepares the next request after a failed attempt.
    pub(super) fn on_failed(&mut self, feedback: &mut Feedback<'_>) {
        let Some(Reply { text, remedy }) = self.reply.take() else { return };
        if remedy != Remedy::None && feedback.kind() == FailureKind::Invalid {
            let shown = (remedy == Remedy::Mend).then(|| without_reasoning(&text));
            let reason = feedback.reason().unwrap_or("invalid");
            self.dialogue.complain(shown, reason, self.reader.wants_json);
        }
        feedback.keep_output(text);
    }

    pub(super) fn on_accepted(&self) {
        if let (Some(speaker), Some(reply)) = (&self.speaker, &self.reply) {
            speaker.conclude(without_reasoning(&reply.text));
        }
    }
}

/// A reply that is cut off well short of its cap, after a longer prompt, has met the context's end.
fn has_filled_context(reply: &Completion, cap: u32) -> bool {
    let most = u64::from(cap - cap / 8);
    reply.usage.is_some_and(|usage| usage.output_tokens < most.min(usage.input_tokens))
}

fn out_of_room() -> Failure<ModelError> {
    let cause = "the conversation leaves no room for a reply in the model's context";
    failure(ModelError::new(ErrorKind::BadRequest, cause).too_long())
}

/// A token is at least one byte of text, so tokens beyond the answer's bytes went on reasoning.
fn is_mostly_reasoning(reply: &Completion) -> bool {
    let arguments = reply.tool_calls.iter().map(|call| call.arguments.len());
    let bytes = without_reasoning(&reply.text).trim().len() + arguments.sum::<usize>();
    bytes == 0 || reply.usage.is_some_and(|usage| usage.output_tokens > bytes as u64)
}

fn failure(error: ModelError) -> Failure<ModelError> {
    let verdict = error.verdict();
    // A run that is stopped gives this reason to its other tasks.
    let may_stop = matches!(verdict, Verdict::Stop | Verdict::MaybeFatal | Verdict::Unreachable);
    let reason = may_stop.then(|| error.to_string());
    reason.into_iter().fold(Failure::from_error(error).with_verdict(verdict), Failure::with_reason)
}
