//! The `Work` of a model's task: one call for each attempt.

use alloc::{format, string::String, string::ToString};
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use fanlane::work::{Attempted, Call, InFlight, Signal};
use fanlane::{Failure, FailureKind, Name, Task, Usage, Verdict, Work};

use super::dialogue::Dialogue;
use super::span::CallSpan;
use super::usage;
use crate::{Complete, Completion, ErrorKind, ModelError, ModelInfo, Request, StopReason};

/// Turns a finished reply into the task's value, or into a complaint.
pub(super) struct Reader<T> {
    pub(super) read: fn(&Request, &str) -> Result<T, Complaint>,
    pub(super) wants_json: bool,
}

pub(super) struct Complaint {
    pub(super) reason: String,
    /// Whether it is about one part of a reply that is otherwise worth keeping.
    pub(super) is_about_a_part: bool,
}

pub(super) fn task<M: Complete<Future = Fut>, Fut, T>(
    name: Name,
    model: M,
    request: Request,
    reader: Reader<T>,
) -> Task<ModelWork<M, Fut, T>> {
    let info = model.info();
    let estimate = usage::estimate(&request, info.prices.as_ref());
    // Unnamed models cannot be told apart, so one's fatal error must not speak for another.
    let service = (!info.name.is_empty()).then(|| format!("{}@{}", info.name, info.address));
    let exchange = Exchange { dialogue: Dialogue::new(request), reader, reply: None };
    let work = ModelWork { running: InFlight::default(), model, exchange };
    service.into_iter().fold(Task::new(name, work).kind("llm").estimate(estimate), Task::service)
}

pin_project_lite::pin_project! {
    pub(super) struct ModelWork<M, Fut, T> {
        #[pin]
        running: InFlight<ModelCall<Fut>>,
        model: M,
        exchange: Exchange<T>,
    }
}

impl<M: Complete<Future = Fut>, Fut, T> Work for ModelWork<M, Fut, T>
where
    Fut: Future<Output = Result<Completion, ModelError>>,
{
    type Output = T;
    type Error = ModelError;

    fn poll(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<T, ModelError>> {
        let this = self.project();
        let (info, dialogue) = (this.model.info(), &this.exchange.dialogue);
        let mut has_started = false;
        let polled = this.running.poll(call, cx, || {
            has_started = true;
            let span = CallSpan::open(info, dialogue.request());
            let future = span.in_scope(|| this.model.complete(dialogue.request().clone()));
            ModelCall { future, span, revision: dialogue.revision() }
        });
        if has_started {
            // Now, so that a call that is cut short counts too.
            call.report(Usage::model_call(0, 0));
        }
        Poll::Ready(match ready!(polled) {
            (Ok(completion), revision) => this.exchange.judge(completion, revision, info, call),
            (Err(error), _) => Err(report_error(error, info, call)),
        })
    }

    fn signal(self: Pin<&mut Self>, signal: &mut Signal<'_>) {
        let this = self.project();
        this.running.signal(signal);
        let Signal::Failed(feedback) = signal else { return };
        let Exchange { dialogue, reader, reply } = this.exchange;
        let Some(Reply { text, remedy }) = reply.take() else { return };
        if remedy != Remedy::None && feedback.kind() == FailureKind::Invalid {
            let shown = (remedy == Remedy::Mend).then_some(text.as_str());
            dialogue.complain(shown, feedback.reason().unwrap_or("invalid"), reader.wants_json);
        }
        let prices = this.model.info().prices.as_ref();
        feedback.set_estimate(usage::estimate(dialogue.request(), prices));
        feedback.keep_output(text);
    }
}

struct Exchange<T> {
    dialogue: Dialogue,
    reader: Reader<T>,
    /// The reply that is being judged, here or by a validator further out.
    reply: Option<Reply>,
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

impl<T> Exchange<T> {
    fn judge(
        &mut self,
        completion: Completion,
        revision: u32,
        info: &ModelInfo,
        call: &mut Call<'_>,
    ) -> Attempted<T, ModelError> {
        let Completion { text, stop, usage, model, quota, .. } = completion;
        call.report(usage::spent(usage, info.prices.as_ref()));
        if let Some(quota) = quota {
            call.report_quota(quota);
        }
        if let Some(name) = model.or_else(|| (!info.name.is_empty()).then(|| info.name.to_string()))
        {
            call.served_by(name);
        }

        let invalid = |reason: String| Failure::new(FailureKind::Invalid).with_reason(reason);
        let (result, remedy) = match stop {
            StopReason::Finished => match (self.reader.read)(self.dialogue.request(), &text) {
                Ok(value) => (Ok(value), Remedy::Mend),
                Err(Complaint { reason, is_about_a_part }) => (
                    Err(invalid(reason)),
                    if is_about_a_part { Remedy::Mend } else { Remedy::StartOver },
                ),
            },
            StopReason::Unfinished => {
                (Err(invalid("the reply stops short of an answer".into())), Remedy::StartOver)
            }
            StopReason::CutOff => {
                let cap = self.dialogue.request().output_cap();
                // A hedge's twin may have changed the request already.
                let differs = revision != self.dialogue.revision() || self.dialogue.make_room();
                let verdict = if differs { Verdict::Retry } else { Verdict::Fail };
                let reason = format!("the reply was cut off; `max_tokens` is {cap}");
                (Err(invalid(reason).with_verdict(verdict)), Remedy::None)
            }
            StopReason::Declined => {
                let error = ModelError::new(ErrorKind::Declined, "the model declined to answer");
                (Err(failure(error)), Remedy::None)
            }
        };
        self.reply = Some(Reply { text, remedy });
        result
    }
}

fn report_error(error: ModelError, info: &ModelInfo, call: &mut Call<'_>) -> Failure<ModelError> {
    if error.kind().may_be_billed() {
        call.report(usage::spent(None, info.prices.as_ref()));
    }
    if let Some(quota) = error.quota() {
        call.report_quota(quota);
    }
    if error.kind() == ErrorKind::Server || error.status().is_some_and(|status| status >= 500) {
        call.report_server_error();
    }
    failure(error)
}

fn failure(error: ModelError) -> Failure<ModelError> {
    let verdict = error.verdict();
    let reason = (verdict == Verdict::Stop).then(|| error.to_string());
    reason.into_iter().fold(Failure::from_error(error).with_verdict(verdict), Failure::with_reason)
}

pin_project_lite::pin_project! {
    /// A running call, which gives back the revision of the request that it sent.
    struct ModelCall<Fut> {
        #[pin]
        future: Fut,
        span: CallSpan,
        revision: u32,
    }
}

impl<Fut: Future<Output = Result<Completion, ModelError>>> Future for ModelCall<Fut> {
    type Output = (Fut::Output, u32);

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let result = ready!(this.span.in_scope(|| this.future.poll(cx)));
        this.span.close(&result);
        Poll::Ready((result, *this.revision))
    }
}
