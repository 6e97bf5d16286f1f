//! The calls of one turn: which of them may run, and what the model is told of each.

use alloc::{boxed::Box, format, string::String, vec::Vec};

use fanlane::work::Attempted;
use fanlane::{Clock, Failure, FailureKind, Runner};
use serde_json::Value;

use super::code::Code;
use super::conversation::Conversation;
use super::record::{Place, Record};
use super::role::{Action, Member, Refusal, Role, ToolSpec};
use super::span::Span;
use super::told::{Told, bad_arguments};
use super::{call, subagent};
use crate::{ExtractError, ModelError, ToolCall, ToolResult, extract};

/// A call that names a tool, and has arguments that fit it.
pub(super) struct Planned<'a> {
    pub(super) tool: &'a ToolSpec,
    pub(super) arguments: Value,
    /// What this run's hooks and limits have said. A subagent that an earlier run has started
    /// goes on in spite of them.
    pub(super) refusal: Option<Refusal>,
    pub(super) record: Record,
}

/// How a call has ended.
pub(super) struct End {
    told: Told,
    is_provisional: bool,
    /// A failure that no model can work around, such as a bad key, or a result that a replay lacks.
    fatal: Option<Failure<ModelError>>,
}

impl End {
    pub(super) fn kept(told: Told) -> Self {
        Self { told, is_provisional: false, fatal: None }
    }

    pub(super) fn provisional(told: Told) -> Self {
        Self { is_provisional: true, ..Self::kept(told) }
    }

    /// That of a call whose task has failed. `told` has the words for that, unless `record` does.
    pub(super) fn failed(
        record: &Record,
        failure: Failure<ModelError>,
        told: Told,
        most_bytes: usize,
    ) -> Self {
        if let Some(told) = record.kept() {
            return Self::kept(told);
        }
        let told = match record.refusal().filter(|_| failure.kind() == FailureKind::Refused) {
            Some(reason) => Told::not_run(&reason, most_bytes),
            None => told,
        };
        let is_fatal = matches!(failure.kind(), FailureKind::Fatal | FailureKind::NotKept);
        Self { fatal: is_fatal.then_some(failure), ..Self::provisional(told) }
    }
}

/// Runs `calls` all at once, and adds a result for each. They end the conversation, in a reply of
/// the model in `slot`.
pub(super) async fn run<K: Code, C: Clock>(
    member: &Member<'_, K>,
    runner: &Runner<C>,
    conversation: &mut Conversation,
    calls: &[ToolCall],
    slot: usize,
) -> Attempted<(), ModelError> {
    let plans = Vec::from_iter(calls.iter().zip(0..).map(|(call, at)| plan(member, call, at)));
    // A later run finds a side effect only if it takes the same path to it.
    let may_act = |plan: &Planned| plan.refusal.is_none() && member.role.may_act_through(plan.tool);
    if plans.iter().flatten().any(may_act) {
        for result in core::mem::take(&mut conversation.provisional) {
            Box::pin(result.keep(runner)).await?;
        }
    }

    let (model, request) = (member.code.info(slot), &conversation.request);
    let sample = *conversation.sample.lock();
    let one = |position: usize| {
        let place = Place { model, request, sample, position };
        run_one(member, runner, &calls[position], &plans[position], place)
    };
    let lanes = calls.len().min(member.role.limits.calls).max(1);
    let ends = fanlane::map(0..calls.len(), lanes, one).await;

    let (mut results, mut fatal) = (Vec::with_capacity(calls.len()), None);
    for ((call, plan), end) in calls.iter().zip(plans).zip(ends) {
        if let Some(Planned { refusal, record, .. }) = plan.ok().filter(|_| end.is_provisional) {
            let is_due = !record.has_started() && refusal.is_some_and(|it| it.depends_on_timing);
            match record.into_provisional(&call.name, &end.told) {
                Some(result) if is_due => Box::pin(result.keep(runner)).await?,
                result => conversation.provisional.extend(result),
            }
        }
        let Told { text, is_error } = end.told;
        results.push(ToolResult { is_error, ..ToolResult::new(&call.id, text) });
        fatal = fatal.or(end.fatal);
    }
    conversation.add_results(calls, results);
    fatal.map_or(Ok(()), Err)
}

async fn run_one<K: Code, C: Clock>(
    member: &Member<'_, K>,
    runner: &Runner<C>,
    call: &ToolCall,
    plan: &Result<Planned<'_>, String>,
    place: Place<'_>,
) -> End {
    let most_bytes = member.role.limits.result_bytes;
    let plan = match plan {
        Ok(plan) => plan,
        Err(reason) => return End::kept(Told::not_run(reason, most_bytes)),
    };
    let Planned { tool, arguments, record, .. } = plan;
    let span = Span::tool(tool.definition.name(), &call.id);
    let end = if let Action::Function = tool.action {
        let task = || record.attach(call::task(member, tool, arguments, record), place);
        match span.around(runner.run(task())).await.into_result() {
            Ok(told) => End::kept(told),
            Err(failure) => {
                let (kind, may_have_happened) = (failure.kind(), failure.may_have_happened());
                let told = Told::failure(kind, failure.reason(), may_have_happened, most_bytes);
                End::failed(record, failure.map_err(|never| match never {}), told, most_bytes)
            }
        }
    } else {
        Box::pin(span.around(subagent::run(member, runner, plan, place))).await
    };
    span.close(end.told.is_error.then_some(FailureKind::Error));
    end
}

/// Reads the call at `position` and asks whether it may run, or else says what is wrong with it.
fn plan<'a, K: Code>(
    member: &Member<'a, K>,
    call: &ToolCall,
    position: usize,
) -> Result<Planned<'a>, String> {
    let (tool, arguments) = read(member.role, call)?;
    let refusal = admit(member, tool, &arguments, position).err();
    let record = Record::new(refusal.as_ref().map(|refusal| refusal.reason.clone()));
    Ok(Planned { tool, arguments, refusal, record })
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

/// Asks the limits and the hooks, and counts a subagent that they let start.
fn admit<K: Code>(
    member: &Member<'_, K>,
    tool: &ToolSpec,
    arguments: &Value,
    position: usize,
) -> Result<(), Refusal> {
    let most = member.role.limits.calls;
    if position >= most {
        let reason = format!("only {most} calls run in one turn. Make this one again in the next.");
        return Err(reason.into());
    }
    for hook in member.hooks() {
        let answer = member.code.allow(hook, tool.definition.name(), arguments);
        answer.map_err(|reason| format!("the call was refused: {reason}"))?;
    }
    if !matches!(tool.action, Action::Function) {
        // A tree is polled as one future, so no other agent counts between these two.
        member.check_room()?;
        member.count_subagent(1);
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
