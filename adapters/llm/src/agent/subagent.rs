//! One call of a subagent, as a nested run.

use alloc::format;

use fanlane::gate::{Entry, Gate, GateHandle, Outcome, Pass, Refusal, Request};
use fanlane::{Clock, FailureKind, Runner, Task};

use super::calls::{End, Planned};
use super::code::Code;
use super::conversation::Conversation;
use super::record::Place;
use super::role::{Action, Member};
use super::told::Told;
use super::turns::converse;
use crate::sync::Mutex;
use crate::task::reader::Reader;

/// Has a subagent work on the call's `task`.
pub(super) async fn run<K: Code, C: Clock>(
    parent: &Member<'_, K>,
    runner: &Runner<C>,
    plan: &Planned<'_>,
    place: Place<'_>,
) -> End {
    let Planned { tool, arguments, refusal, record } = plan;
    let (role, slot) = match &tool.action {
        Action::Subagent(role) => (&**role, parent.slot + tool.slot),
        _ => (parent.role, parent.slot),
    };
    let (name, subagents) = (tool.definition.name(), &Mutex::new(0));
    let member = &Member { name, role, code: parent.code, slot, parent: Some(parent), subagents };
    let goal = arguments["task"].as_str().unwrap_or_default();
    let (most_bytes, is_counted) = (parent.role.limits.result_bytes, refusal.is_none());

    let body = |mut inner: Runner<C>| async move {
        record.note_start(&inner, name).await?;
        if !is_counted {
            parent.count_subagent(1);
        }
        // Though its answer is kept, it is replayed: hooks and limits count its calls, and it takes
        // its samples, which a subagent with the same goal would otherwise be given.
        if record.kept().is_some() {
            inner = inner.using(GateHandle::new(NothingNew));
        }
        let mut conversation = Conversation::new(role, goal.into());
        let answer = converse(member, &inner, &mut conversation, Reader::text()).await?;
        let text = match conversation.cut_short {
            Some(limit) => format!("[Cut short, as {limit}. This may be incomplete.]\n{answer}"),
            None => answer,
        };
        Ok(Told::value(text, most_bytes))
    };
    let timed = tool.timeout.into_iter().fold(runner.clone(), Runner::deadline);
    let task = || {
        let task = tool.gates.iter().fold(timed.nested(name, body).kind("agent"), Task::using);
        record.attach(task, place)
    };
    let result = runner.run(task()).await.into_result();
    if is_counted && !record.has_started() {
        parent.count_subagent(-1);
    }
    match result {
        Ok(told) => match record.kept() {
            Some(kept) => End::kept(kept),
            None if record.has_started() => End::provisional(told),
            // It never started, so `told` is what the journal had.
            None => End::kept(told),
        },
        Err(failure) => {
            let told = Told::error(format!("The subagent gave no answer: {failure}"), most_bytes);
            End::failed(record, failure, told, most_bytes)
        }
    }
}

/// Refuses every call. What a journal has passes no gate, so only that is replayed.
struct NothingNew;

impl Gate for NothingNew {
    fn name(&self) -> &str {
        "replay"
    }

    fn enter(&self, _: &mut Request<'_>) -> Entry {
        Entry::Refuse(Refusal::new(FailureKind::Refused, "its agent's result is already kept"))
    }

    fn leave(&self, _: Pass, _: &Outcome<'_>) {}
}
