//! One call of a function, as a task.

use alloc::string::String;
use core::convert::Infallible;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use fanlane::work::{Attempted, Call, Signal};
use fanlane::{Failure, FailureKind, Task, Usage, Verdict, Work};
use serde_json::Value;

use super::code::{Code, Returned};
use super::record::Record;
use super::role::{Member, ToolSpec};
use super::told::{Told, bad_arguments};

/// The task of a call, which keeps how it ended in `record`.
pub(super) fn task<'a, K: Code<Call = Fut>, Fut>(
    member: &'a Member<'a, K>,
    tool: &'a ToolSpec,
    arguments: &'a Value,
    record: &'a Record,
) -> Task<CallWork<'a, K, Fut>> {
    let work = CallWork { running: None, member, tool, arguments, record };
    let name = tool.definition.name();
    // As a service of its own, a tool that hangs is not taken for trouble with the model.
    let task = Task::new(name, work).kind("tool").service(name).estimate(tool.usage);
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
        record: &'a Record,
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
        this.record.propose_result(&told);
        Poll::Ready(Ok(told))
    }

    fn signal(self: Pin<&mut Self>, signal: &mut Signal<'_>) {
        use FailureKind::{Error, Panic, Timeout};

        let mut this = self.project();
        match signal {
            Signal::Abort { .. } => this.running.set(None),
            Signal::Failed(failed) if matches!(failed.kind(), Error | Timeout | Panic) => {
                let (kind, most_bytes) = (failed.kind(), this.member.role.limits.result_bytes);
                let told =
                    Told::failure(kind, failed.reason(), failed.may_have_happened(), most_bytes);
                this.record.propose_failure(told);
            }
            _ => {}
        }
    }
}
