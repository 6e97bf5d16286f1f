//! The calls of one turn: which of them may run, and what the model is told of each.

use alloc::{boxed::Box, format, string::String, vec::Vec};

use fanlane::work::Attempted;
use fanlane::{Clock, Failure, FailureKind, Runner, Task};
use serde_json::Value;

use super::call;
use super::code::Code;
use super::conversation::Conversation;
use super::record::{Place, Record, Setback};
use super::role::{Action, Member, Role, ToolSpec};
use super::span::Span;
use super::told::{Told, bad_arguments};
use super::turns::converse;
use crate::sync::Mutex;
use crate::task::reader::Reader;
use crate::{ExtractError, ModelError, ToolCall, ToolResult, extract};

/// A subagent's failure that no model can work around, such as a bad key.
type Fatal = Option<Failure<ModelError>>;

/// A call that names a tool, and has arguments that fit it.
struct Planned<'a> {
    tool: &'a ToolSpec,
    arguments: Value,
    /// Whether the hooks and the limits let it run.
    is_allowed: bool,
    record: Record,
}

/// Runs `calls`, which end the conversation, all at once, and adds a result for each.
pub(super) async fn run<K: Code, C: Clock>(
    member: &Member<'_, K>,
    runner: &Runner<C>,
    conversation: &mut Conversation,
    calls: &[ToolCall],
) -> Attempted<(), ModelError> {
    let plans = Vec::from_iter(calls.iter().zip(0..).map(|(call, at)| plan(member, call, at)));
    let may_act = |plan: &Planned| plan.is_allowed && member.role.may_act_through(plan.tool);
    if plans.iter().flatten().any(may_act) {
        for setback in core::mem::take(&mut conversation.setbacks) {
            Box::pin(setback.keep(runner)).await?;
        }
    }

    let (model, request) = (member.code.info(member.slot), &conversation.request);
    let one = |position: usize| {
        let place = Place { model, request, position };
        run_one(member, runner, &calls[position], &plans[position], place)
    };
    let lanes = calls.len().min(member.role.limits.calls).max(1);
    let ends = fanlane::map(0..calls.len(), lanes, one).await;

    let (mut results, mut first_fatal) = (Vec::with_capacity(calls.len()), None);
    for ((call, plan), (told, fatal)) in calls.iter().zip(plans).zip(ends) {
        if let Some(Planned { record, .. }) = plan.ok().filter(|_| told.is_setback) {
            let tool = call.name.clone();
            conversation.setbacks.push(Setback { tool, record, told: told.clone() });
        }
        results
            .push(ToolResult { is_error: told.is_error, ..ToolResult::new(&call.id, told.text) });
        first_fatal = first_fatal.or(fatal);
    }
    conversation.add_results(calls, results);
    first_fatal.map_or(Ok(()), Err)
}

async fn run_one<K: Code, C: Clock>(
    member: &Member<'_, K>,
    runner: &Runner<C>,
    call: &ToolCall,
    plan: &Result<Planned<'_>, String>,
    place: Place<'_>,
) -> (Told, Fatal) {
    let most_bytes = member.role.limits.result_bytes;
    let plan = match plan {
        Ok(plan) => plan,
        Err(reason) => return (Told::not_run(reason, most_bytes), None),
    };
    let Planned { tool, arguments, record, .. } = plan;
    let span = Span::tool(tool.definition.name(), &call.id);
    let (told, fatal) = if let Action::Function = tool.action {
        let task = || record.attach(call::task(member, tool, arguments, record), place);
        let result = span.around(runner.run(task())).await.into_result();
        let told = result.unwrap_or_else(|failure| {
            let (kind, may_have_happened) = (failure.kind(), failure.may_have_happened());
            record.explain(kind, most_bytes).unwrap_or_else(|| {
                Told::failure(kind, failure.reason(), may_have_happened, most_bytes).into_setback()
            })
        });
        (told, None)
    } else {
        Box::pin(span.around(delegate(member, runner, plan, place))).await
    };
    span.close(told.is_error.then_some(FailureKind::Error));
    (told, fatal)
}

/// Reads the call at `position` and asks whether it may run, or else says what is wrong with it.
fn plan<'a, K: Code>(
    member: &Member<'a, K>,
    call: &ToolCall,
    position: usize,
) -> Result<Planned<'a>, String> {
    let (tool, arguments) = read(member.role, call)?;
    let refusal = allow(member, tool, &arguments, position).err();
    Ok(Planned { tool, arguments, is_allowed: refusal.is_none(), record: Record::new(refusal) })
}

/// Its errors depend only on the conversation, so every run finds the same.
fn read<'a>(role: &'a Role, call: &ToolCall) -> Result<(&'a ToolSpec, Value), String> {
    let Some(tool) = role.tool(&call.name) else {
        let names = Vec::from_iter(role.tools.iter().map(|tool| tool.definition.name()));
        return Err(format!("there is no tool {:?}. The tools are {names:?}.", call.name));
    };
    let arguments = read_arguments(tool, &call.arguments).map_err(bad_arguments)?;
    let is_subagent = !matches!(tool.action, Action::Function);
    if is_subagent && arguments["task"].as_str().is_none_or(|task| task.trim().is_empty()) {
        return Err(bad_arguments("`task` must be text that says what to do"));
    }
    Ok((tool, arguments))
}

/// A subagent that is allowed is counted.
fn allow<K: Code>(
    member: &Member<'_, K>,
    tool: &ToolSpec,
    arguments: &Value,
    position: usize,
) -> Result<(), String> {
    let most = member.role.limits.calls;
    if position >= most {
        return Err(format!("only {most} calls run in one turn. Make this one again in the next."));
    }
    for above in member.lineage() {
        for hook in &above.role.hooks {
            let answer = member.code.allow(above.slot + hook, tool.definition.name(), arguments);
            answer.map_err(|reason| format!("the call was refused: {reason}"))?;
        }
    }
    if !matches!(tool.action, Action::Function) {
        member.count_subagent().map_err(|reason| format!("{reason}. Do this part yourself."))?;
    }
    Ok(())
}

fn read_arguments(tool: &ToolSpec, text: &str) -> Result<Value, ExtractError> {
    // Some servers send nothing for a tool that takes nothing.
    let text = if text.trim().is_empty() { "{}" } else { text };
    match tool.definition.parameters().extract(text) {
        // A schema that cannot be checked here is left to the tool.
        Err(ExtractError::BadSchema { .. }) => extract(text).map(Value::Object),
        other => other.map(Value::Object),
    }
}

/// Has a subagent work on the call's `task`.
async fn delegate<K: Code, C: Clock>(
    parent: &Member<'_, K>,
    runner: &Runner<C>,
    plan: &Planned<'_>,
    place: Place<'_>,
) -> (Told, Fatal) {
    let Planned { tool, arguments, record, .. } = plan;
    let (role, slot) = match &tool.action {
        Action::Subagent(role) => (&**role, parent.slot + tool.slot),
        _ => (parent.role, parent.slot),
    };
    let (name, subagents) = (tool.definition.name(), &Mutex::new(0));
    let member = &Member { name, role, code: parent.code, slot, parent: Some(parent), subagents };
    let goal = arguments["task"].as_str().unwrap_or_default();
    let most_bytes = parent.role.limits.result_bytes;
    let with_count = move |told| Told { subagents: 1 + *subagents.lock(), ..told };

    let body = |inner| async move {
        if let Some(told) = record.note_start(&inner, name).await? {
            return Ok(told);
        }
        let mut conversation = Conversation::new(role, goal.into());
        let answer = converse(member, &inner, &mut conversation, Reader::text()).await?;
        let Conversation { cut_short, setbacks, .. } = conversation;
        let text = match cut_short {
            Some(limit) => format!("[Cut short, as {limit}. This may be incomplete.]\n{answer}"),
            None => answer,
        };
        let is_setback = cut_short.is_some() || !setbacks.is_empty();
        Ok(with_count(Told { is_setback, ..Told::value(text, most_bytes) }))
    };
    let timed = tool.timeout.into_iter().fold(runner.clone(), Runner::deadline);
    let task = || {
        let task = tool.gates.iter().fold(timed.nested(name, body).kind("agent"), Task::using);
        record.attach(task, place)
    };
    let (told, fatal) = match runner.run(task()).await.into_result() {
        Ok(told) => (told, None),
        Err(failure) => {
            let told = record.explain(failure.kind(), most_bytes).unwrap_or_else(|| {
                let text = format!("The subagent gave no answer: {failure}");
                with_count(Told::error(text, most_bytes).into_setback())
            });
            (told, (failure.kind() == FailureKind::Fatal).then_some(failure))
        }
    };
    // The subagents that an earlier run has let start count too.
    let counted = u32::from(plan.is_allowed) + *subagents.lock();
    parent.add_subagents(told.subagents.saturating_sub(counted));
    (told, fatal)
}
