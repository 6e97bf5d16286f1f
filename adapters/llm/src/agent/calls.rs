//! The calls of one turn: which of them may run, and what the model is told of each.

use alloc::{boxed::Box, format, string::String, vec::Vec};

use fanlane::{Clock, Failure, FailureKind, Runner, Task};
use serde_json::Value;

use super::call::{self, Told, bad_arguments};
use super::code::Code;
use super::conversation::Conversation;
use super::role::{Action, Member, ToolSpec};
use super::span::Span;
use super::turns::converse;
use crate::sync::Mutex;
use crate::task::reader::Reader;
use crate::{ExtractError, ModelError, Request, ToolCall, ToolResult, extract};

/// A subagent's failure that no model can work around, such as a bad key.
type Fatal = Option<Failure<ModelError>>;

/// Runs `calls`, which end the conversation in `request`, all at once. Gives a result for each.
pub(super) async fn run<K: Code, C: Clock>(
    member: &Member<'_, K>,
    runner: &Runner<C>,
    request: &Request,
    calls: &[ToolCall],
) -> (Vec<ToolResult>, Fatal) {
    let one = |position| run_one(member, runner, request, &calls[position], position);
    let lanes = calls.len().min(member.role.limits.calls).max(1);
    let (mut results, mut first_fatal) = (Vec::with_capacity(calls.len()), None);
    for ((told, fatal), call) in
        fanlane::map(0..calls.len(), lanes, one).await.into_iter().zip(calls)
    {
        results
            .push(ToolResult { is_error: told.is_error, ..ToolResult::new(&call.id, told.text) });
        first_fatal = first_fatal.or(fatal);
    }
    (results, first_fatal)
}

async fn run_one<K: Code, C: Clock>(
    member: &Member<'_, K>,
    runner: &Runner<C>,
    request: &Request,
    call: &ToolCall,
    position: usize,
) -> (Told, Fatal) {
    let most_bytes = member.role.limits.result_bytes;
    let (tool, arguments) = match check(member, call, position) {
        Ok(checked) => checked,
        Err(reason) => return (Told::error(format!("Not run: {reason}"), most_bytes), None),
    };
    let span = Span::tool(tool.definition.name(), &call.id);
    let (told, fatal) = if let Action::Function = tool.action {
        let task = || call::task(member, tool, &arguments, request, position);
        let result = span.around(runner.run(task())).await.into_result();
        (result.unwrap_or_else(|failure| Told::failure(&failure, most_bytes)), None)
    } else {
        Box::pin(span.around(delegate(member, runner, tool, &arguments))).await
    };
    span.close(told.is_error.then_some(FailureKind::Error));
    (told, fatal)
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
) -> (Told, Fatal) {
    let (role, slot) = match &tool.action {
        Action::Subagent(role) => (&**role, parent.slot + tool.slot),
        _ => (parent.role, parent.slot),
    };
    let (name, subagents) = (tool.definition.name(), &Mutex::new(0));
    let member = Member { name, role, code: parent.code, slot, parent: Some(parent), subagents };
    let goal = arguments["task"].as_str().unwrap_or_default();

    let body = |inner| async move {
        let mut conversation = Conversation::new(role, goal.into());
        let answer = converse(&member, &inner, &mut conversation, Reader::text()).await?;
        Ok(match conversation.cut_short {
            Some(limit) => format!("[Cut short, as {limit}. This may be incomplete.]\n{answer}"),
            None => answer,
        })
    };
    let timed = tool.timeout.into_iter().fold(runner.clone(), Runner::deadline);
    let task = || tool.gates.iter().fold(timed.nested(name, body).kind("agent"), Task::using);
    let most_bytes = parent.role.limits.result_bytes;
    match runner.run(task()).await.into_result() {
        Ok(answer) => (Told::value(answer, most_bytes), None),
        Err(failure) => {
            let told = Told::error(format!("The subagent gave no answer: {failure}"), most_bytes);
            (told, (failure.kind() == FailureKind::Fatal).then_some(failure))
        }
    }
}
