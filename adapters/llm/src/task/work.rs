//! The `Work` of a model's task: one call for each attempt.

use alloc::{borrow::Cow, string::ToString};
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use fanlane::journal::Ticket;
use fanlane::work::{Attempted, Call, Commit, Committed, InFlight, Lookup, Signal};
use fanlane::{Name, Task, Usage, Work};

use super::dialogue::Dialogue;
use super::exchange::{Exchange, Sent};
use super::reader::Reader;
use super::span::CallSpan;
use super::{journal, usage};
use crate::sync::Mutex;
use crate::{Complete, Completion, ModelError, Request, StopReason};

/// What an agent knows about the request of one of its turns.
#[derive(Clone, Copy)]
pub(crate) struct InConversation<'a> {
    /// A tighter bound than [`Request::input_bound`].
    pub(crate) input_bound: u64,
    /// Whether the agent goes on with a shorter request if this one is too long.
    pub(crate) can_shrink: bool,
    /// Where the turn notes which of a journal's identical requests it is.
    pub(crate) sample: &'a Mutex<u32>,
}

/// A task that sends `request`, which it owns or borrows, and gives each whole reply to `reader`.
pub(crate) fn model_task<'a, M: Complete<Future = Fut>, Fut, T>(
    name: Name,
    model: M,
    request: Cow<'a, Request>,
    turn: Option<InConversation<'a>>,
    reader: Reader<T>,
) -> Task<ModelWork<'a, M, Fut, T>> {
    let info = model.info();
    let input_bound = turn.map_or_else(|| request.input_bound(info), |turn| turn.input_bound);
    let dialogue = Dialogue::new(request, input_bound);
    let bound = usage::bound(&dialogue, info);
    // Unnamed models cannot be told apart, so one's fatal error must not speak for another.
    let service = (!info.name.is_empty()).then(|| [&*info.name, "@", &*info.address].concat());
    let exchange = Exchange::new(dialogue, reader, turn.is_some_and(|turn| turn.can_shrink));
    let (ticket, sample) = (Ticket::default(), turn.map(|turn| turn.sample));
    let work = ModelWork { running: InFlight::default(), model, exchange, ticket, sample };
    service
        .into_iter()
        .fold(Task::new(name, work).kind("llm").bound(bound).with_journal(), Task::service)
}

pin_project_lite::pin_project! {
    pub(crate) struct ModelWork<'a, M, Fut, T> {
        #[pin]
        running: InFlight<ModelCall<Fut>>,
        model: M,
        exchange: Exchange<'a, T>,
        ticket: Ticket,
        sample: Option<&'a Mutex<u32>>,
    }
}

impl<M: Complete<Future = Fut>, Fut, T> Work for ModelWork<'_, M, Fut, T>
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
        this.exchange.check_schema()?;
        let info = this.model.info();
        let mut has_started = false;
        let polled = this.running.poll(call, cx, || {
            has_started = true;
            let (request, sent) = this.exchange.start_call(call.attempt().is_hedge());
            let span = CallSpan::open(info, &request);
            let future = span.in_scope(|| this.model.complete(request));
            ModelCall { future, span, sent }
        });
        if has_started {
            // Now, so that a call that is cut short counts too.
            call.report(Usage::model_call(0, 0));
        }
        let result = match ready!(polled) {
            (Ok(reply), sent) => {
                usage::report_reply(&reply, info, call);
                journal::propose(this.ticket, &reply);
                this.exchange.on_reply(reply, sent, info)
            }
            (Err(error), sent) => {
                usage::report_error(&error, info, call);
                Err(this.exchange.on_error(error, sent))
            }
        };
        if result.as_ref().is_err_and(|failure| this.exchange.is_out_of_room(failure)) {
            // The turn that follows builds on this, so a run that resumes must come to the same.
            let kept = Completion::new("").stopped(StopReason::CutOff);
            this.ticket.propose(|| serde_json::to_string(&kept).map_err(|error| error.to_string()));
        }
        Poll::Ready(result)
    }

    fn signal(self: Pin<&mut Self>, signal: &mut Signal<'_>) {
        let this = self.project();
        this.running.signal(signal);
        match signal {
            Signal::Preparing(preparation) => {
                let (info, dialogue) = (this.model.info(), &mut this.exchange.dialogue);
                dialogue.adopt_cap(info.learned_cap.get());
                preparation.set_bound(usage::bound(dialogue, info));
            }
            Signal::Failed(feedback) => this.exchange.on_failed(feedback),
            Signal::Accepted { .. } => this.exchange.on_accepted(),
            _ => {}
        }
    }

    fn poll_lookup(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Lookup<T, ModelError>> {
        let this = self.project();
        let polled = journal::poll_lookup(this.ticket, this.exchange, this.model.info(), call, cx);
        if let Some(noted) = this.sample {
            *noted.lock() = this.ticket.sample().unwrap_or(0);
        }
        polled
    }

    fn poll_commit(
        self: Pin<&mut Self>,
        commit: &Commit<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Committed> {
        self.project().ticket.poll_commit(commit, cx)
    }
}

pin_project_lite::pin_project! {
    /// A running call, which gives back what it asked for.
    struct ModelCall<Fut> {
        #[pin]
        future: Fut,
        span: CallSpan,
        sent: Sent,
    }
}

impl<Fut: Future<Output = Result<Completion, ModelError>>> Future for ModelCall<Fut> {
    type Output = (Fut::Output, Sent);

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let result = ready!(this.span.in_scope(|| this.future.poll(cx)));
        this.span.close(&result);
        Poll::Ready((result, *this.sent))
    }
}
