//! One call of a function, as a task.

use alloc::{format, string::String};
use core::convert::Infallible;
use core::fmt::Display;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use fanlane::journal::{Content, Ticket};
use fanlane::work::{Attempted, Call, Commit, Committed, Lookup, Signal};
use fanlane::{Failure, FailureKind, Task, Usage, Verdict, Work};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::code::{Code, Returned};
use super::role::{Member, ToolSpec};
use crate::{ModelInfo, Request};

/// What the model is told of a call. Journals keep it as JSON.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Told {
    pub(super) text: String,
    pub(super) is_error: bool,
}

impl Told {
    pub(super) fn value(text: String, most_bytes: usize) -> Self {
        Self { text: cut(text, most_bytes), is_error: false }
    }

    pub(super) fn error(text: String, most_bytes: usize) -> Self {
        Self { text: cut(text, most_bytes), is_error: true }
    }

    pub(super) fn failure(failure: &Failure<Infallible>, most_bytes: usize) -> Self {
        let text = explain(failure.kind(), failure.reason(), failure.may_have_happened());
        Self::error(text, most_bytes)
    }
}

fn explain(kind: FailureKind, reason: Option<&str>, may_have_happened: bool) -> String {
    let what = match kind {
        FailureKind::Error => "The tool failed",
        FailureKind::Timeout => "The tool timed out",
        FailureKind::Panic => "The tool crashed",
        _ => "The call did not finish",
    };
    let doubt = "\nIt may have taken effect all the same, so check before you repeat it.";
    let doubt = if may_have_happened { doubt } else { "" };
    match reason {
        Some(reason) => format!("{what}: {reason}{doubt}"),
        None => format!("{what}: {kind}{doubt}"),
    }
}

pub(super) fn bad_arguments(problem: impl Display) -> String {
    format!("the arguments do not fit: {problem}. Correct them and call again.")
}

/// Keeps the first `most_bytes` of `text`, and says so if there were more.
pub(super) fn cut(text: String, most_bytes: usize) -> String {
    if text.len() <= most_bytes {
        return text;
    }
    let end = (0..=most_bytes).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
    format!("{}\n[Cut after {end} of {} bytes.]", &text[..end], text.len())
}

/// The call at `position` in the reply of `model` that ends `request`. The same call later in the
/// conversation, or in another one, is not the same call.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) model: &'a ModelInfo,
    pub(super) request: &'a Request,
    pub(super) position: usize,
}

impl Place<'_> {
    /// Journals keep the hash of these bytes, so they must stay as they are.
    pub(super) fn write_identity(&self, mut write: impl FnMut(&[u8])) {
        let position = (self.position as u64).to_le_bytes();
        for part in [self.model.name.as_bytes(), self.model.address.as_bytes(), &position] {
            write(&(part.len() as u64).to_le_bytes());
            write(part);
        }
        self.request.write_identity(write);
    }
}

/// The task of the call at `place`.
pub(super) fn task<'a, K: Code<Call = Fut>, Fut>(
    member: &'a Member<'a, K>,
    tool: &'a ToolSpec,
    arguments: &'a Value,
    place: Place<'a>,
) -> Task<CallWork<'a, K, Fut>> {
    let ticket = Ticket::default();
    let work = CallWork { running: None, member, tool, arguments, place, ticket };
    let name = tool.definition.name();
    // As a service of its own, a tool that hangs is not taken for trouble with the model.
    let task = Task::new(name, work).kind("tool").service(name).estimate(tool.usage).with_journal();
    let task = tool.gates.iter().fold(task, Task::using);
    let task = tool.timeout.into_iter().fold(task, Task::timeout);
    let task = tool.retries.into_iter().fold(task, Task::retries);
    if tool.is_repeatable { task } else { task.at_most_once() }
}

pin_project_lite::pin_project! {
    pub(super) struct CallWork<'a, K, Fut> {
        #[pin]
        running: Option<Fut>,
        member: &'a Member<'a, K>,
        tool: &'a ToolSpec,
        arguments: &'a Value,
        place: Place<'a>,
        ticket: Ticket,
    }
}

impl<K: Code<Call = Fut>, Fut: Future<Output = Returned>> Work for CallWork<'_, K, Fut> {
    type Output = Told;
    type Error = Infallible;

    fn poll(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<Told, Infallible>> {
        let mut this = self.project();
        let failed = |reason: String| Failure::new(FailureKind::Error).with_reason(reason);
        if this.running.is_none() {
            match this.member.code.call(this.member.slot + this.tool.slot, this.arguments) {
                Ok(future) => this.running.set(Some(future)),
                Err(problem) => {
                    call.report(Usage::tool_call());
                    return Poll::Ready(Err(
                        failed(bad_arguments(problem)).with_verdict(Verdict::Fail)
                    ));
                }
            }
            // Now, so that a call that is cut short counts too.
            call.report(this.tool.usage);
        }
        let returned = ready!(this.running.as_mut().as_pin_mut().expect("it has started").poll(cx));
        this.running.set(None);
        let told = Told::value(returned.map_err(failed)?, this.member.role.limits.result_bytes);
        propose(this.ticket, &told);
        Poll::Ready(Ok(told))
    }

    fn signal(self: Pin<&mut Self>, signal: &mut Signal<'_>) {
        use FailureKind::{Error, Panic, Timeout};

        let mut this = self.project();
        match signal {
            Signal::Abort { .. } => this.running.set(None),
            // The turns that follow build on the words for a failure, so those are kept too.
            Signal::Failed(failed) if matches!(failed.kind(), Error | Timeout | Panic) => {
                let text = explain(failed.kind(), failed.reason(), failed.may_have_happened());
                propose(this.ticket, &Told::error(text, this.member.role.limits.result_bytes));
            }
            _ => {}
        }
    }

    fn poll_lookup(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Lookup<Told, Infallible>> {
        let this = self.project();
        let describe = |content: &mut Content| {
            content.part("tool");
            this.place.write_identity(|bytes| _ = content.raw(bytes));
            Ok(())
        };
        this.ticket.poll_lookup(call, cx, describe)
    }

    fn poll_commit(
        self: Pin<&mut Self>,
        commit: &Commit<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Committed> {
        self.project().ticket.poll_commit(commit, cx)
    }
}

fn propose(ticket: &mut Ticket, told: &Told) {
    ticket.propose(|| serde_json::to_string(told).map_err(|error| format!("{error}")));
}
