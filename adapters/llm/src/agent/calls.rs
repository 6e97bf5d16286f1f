//! The calls of one turn: which of them may run, and what the model is told of each.

use alloc::{boxed::Box, format, string::String, vec::Vec};

use fanlane::{Clock, Failure, FailureKind, Runner, Task};
use serde_json::Value;

use super::Limit;
use super::call::{self, Place, Told, bad_arguments};
use super::code::Code;
use super::conversation::Conversation;
use super::role::{Action, Member, ToolSpec};
use super::setback::{self, Entry, Findings, Setback};
use super::span::Span;
use super::turns::converse;
use crate::sync::Mutex;
use crate::task::reader::Reader;
use crate::{ExtractError, ModelError, Request, ToolCall, ToolResult, extract};

/// A subagent's failure that no model can work around, such as a bad key.
type Fatal = Option<Failure<ModelError>>;

/// What calls leave for the agent, besides their results.
#[derive(Default)]
pub(super) struct Aftermath {
    pub(super) fatal: Fatal,
    pub(super) setbacks: Vec<Setback>,
}

/// Runs `calls`, which end the conversation in `request`, all at once. Gives a result for each.
pub(super) async fn run<K: Code, C: Clock>(
    member: &Member<'_, K>,
    runner: &Runner<C>,
    request: &Request,
    calls: &[ToolCall],
) -> (Vec<ToolResult>, Aftermath) {
    let model = member.code.info(member.slot);
    let one =
        |position| run_one(member, runner, &calls[position], Place { model, request, position });
    let lanes = calls.len().min(member.role.limits.calls).max(1);
    let (mut results, mut all) = (Vec::with_capacity(calls.len()), Aftermath::default());
    for ((told, aftermath), call) in
        fanlane::map(0..calls.len(), lanes, one).await.into_iter().zip(calls)
    {
        results
            .push(ToolResult { is_error: told.is_error, ..ToolResult::new(&call.id, told.text) });
        all.fatal = all.fatal.or(aftermath.fatal);
        all.setbacks.extend(aftermath.setbacks);
    }
    (results, all)
}

async fn run_one<K: Code, C: Clock>(
    member: &Member<'_, K>,
    runner: &Runner<C>,
    call: &ToolCall,
    place: Place<'_>,
) -> (Told, Aftermath) {
    let most_bytes = member.role.limits.result_bytes;
    let (tool, arguments) = match check(member, call, place.position) {
        Ok(checked) => checked,
        Err(reason) => {
            return (Told::error(format!("Not run: {reason}"), most_bytes), Aftermath::default());
        }
    };
    let span = Span::tool(tool.definition.name(), &call.id);
    let (told, aftermath) = if let Action::Function = tool.action {
        let task = || call::task(member, tool, &arguments, place);
        let result = span.around(runner.run(task())).await.into_result();
        (result.unwrap_or_else(|failure| Told::failure(&failure, most_bytes)), Aftermath::default())
    } else {
        Box::pin(span.around(delegate(member, runner, tool, &arguments, place))).await
    };
    span.close(told.is_error.then_some(FailureKind::Error));
    (told, aftermath)
}

/// The tool and the arguments of a call that may run, or else why it may not.
fn check<'a, K: Code>(
    member: &Member<'a, K>,
    call: &ToolCall,
    position: usize,
) -> Result<(&'a ToolSpec, Value), String> {
    let role = member.role;
    if position >= role.limits.calls {
        let most = role.limits.calls;
        return Err(format!("only {most} calls run in one turn. Make this one again in the next."));
    }
    let Some(tool) = role.tool(&call.name) else {
        let names = Vec::from_iter(role.tools.iter().map(|tool| tool.definition.name()));
        return Err(format!("there is no tool {:?}. The tools are {names:?}.", call.name));
    };
    let arguments = read_arguments(tool, &call.arguments).map_err(bad_arguments)?;
    for above in member.lineage() {
        for hook in &above.role.hooks {
            let answer = member.code.allow(above.slot + hook, &call.name, &arguments);
            answer.map_err(|reason| format!("the call was refused: {reason}"))?;
        }
    }
    if !matches!(tool.action, Action::Function) {
        if arguments["task"].as_str().is_none_or(|task| task.trim().is_empty()) {
            return Err(bad_arguments("`task` must be text that says what to do"));
        }
        member.count_subagent().map_err(|reason| format!("{reason}. Do this part yourself."))?;
    }
    Ok((tool, arguments))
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

/// Has a subagent work on the `task` in `arguments`.
async fn delegate<K: Code, C: Clock>(
    parent: &Member<'_, K>,
    runner: &Runner<C>,
    tool: &ToolSpec,
    arguments: &Value,
    place: Place<'_>,
) -> (Told, Aftermath) {
    let (role, slot) = match &tool.action {
        Action::Subagent(role) => (&**role, parent.slot + tool.slot),
        _ => (parent.role, parent.slot),
    };
    let (name, subagents) = (tool.definition.name(), &Mutex::new(0));
    let member = &Member { name, role, code: parent.code, slot, parent: Some(parent), subagents };
    let goal = arguments["task"].as_str().unwrap_or_default();
    let is_noted: &Mutex<bool> = &Mutex::default();

    let body = |inner| async move {
        let mut conversation = Conversation::new(role, goal.into());
        let answer = converse(member, &inner, &mut conversation, Reader::text()).await?;
        let Conversation { cut_short, setbacks, .. } = conversation;
        let text = match cut_short {
            Some(limit) => format!("[Cut short, as {limit}. This may be incomplete.]\n{answer}"),
            None => answer,
        };
        Ok(Findings { text, is_setback: cut_short == Some(Limit::Budget) || !setbacks.is_empty() })
    };
    let timed = tool.timeout.into_iter().fold(runner.clone(), Runner::deadline);
    let task = |round| {
        let task = tool.gates.iter().fold(timed.nested(name, body).kind("agent"), Task::using);
        setback::noting(task, (place, round), is_noted)
    };
    let mut round = 0;
    let result = loop {
        if let Some(result) = runner.run(task(round)).await.into_result().transpose() {
            break result;
        }
        if let Some(told) = Entry::new(name, place, round).recall(runner).await {
            return (told, Aftermath::default());
        }
        round += 1;
    };

    let most_bytes = parent.role.limits.result_bytes;
    let (told, fatal) = match result {
        Ok(findings) => (Told::value(findings.text, most_bytes), None),
        Err(failure) => {
            let told = Told::error(format!("The subagent gave no answer: {failure}"), most_bytes);
            (told, (failure.kind() == FailureKind::Fatal).then_some(failure))
        }
    };
    let is_noted = *is_noted.lock();
    let setback =
        is_noted.then(|| Setback { entry: Entry::new(name, place, round), told: told.clone() });
    (told, Aftermath { fatal, setbacks: setback.into_iter().collect() })
}
