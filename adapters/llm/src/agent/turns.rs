//! The loop: a turn, its calls, and the next turn, until there is an answer.

use alloc::{borrow::Cow, boxed::Box, string::String};

use fanlane::work::Attempted;
use fanlane::{Clock, Failure, FailureKind, Runner, Task, Usage, Work};

use super::code::Code;
use super::conversation::{Conversation, PLEA_TOKENS, plea};
use super::role::{Action, Member};
use super::span::Span;
use super::{Limit, calls};
use crate::ToolChoice;
use crate::task::reader::Reader;
use crate::task::{InConversation, bound_of, model_task};
use crate::{Complete, Completion, ModelError, ModelInfo, Request, StopReason};

/// What budgets keep for reading the beginning of a function's result, and of a subagent's.
const RESULT_TOKENS: u64 = 256;
const FINDINGS_TOKENS: u64 = 1024;

struct Turn<T> {
    reply: Completion,
    /// The slot of the model that gave it.
    model: usize,
    /// Absent if the reply calls tools.
    answer: Option<T>,
}

/// Goes on with the conversation until the model answers.
pub(super) async fn converse<K: Code, C: Clock, T>(
    member: &Member<'_, K>,
    runner: &Runner<C>,
    conversation: &mut Conversation,
    reader: Reader<T>,
) -> Attempted<T, ModelError> {
    // A listener would otherwise take the end of the first turn for the end of the answer.
    let _speaker = conversation.request.sink().map(|sink| sink.for_task());
    let span = Span::agent(member.name, member.code.info(member.slot));
    let result = span.around(take_turns(member, runner, conversation, reader)).await;
    span.close(result.as_ref().err().map(|failure| failure.kind()));
    result
}

async fn take_turns<K: Code, C: Clock, T>(
    member: &Member<'_, K>,
    runner: &Runner<C>,
    conversation: &mut Conversation,
    reader: Reader<T>,
) -> Attempted<T, ModelError> {
    let limit = loop {
        if let Some(limit) = conversation.reached(&member.role.limits) {
            break limit;
        }
        let asking = Asking { member, conversation, reader, last: None };
        let Turn { reply, model, answer } = match asking.run(runner).await {
            Ok(turn) => turn,
            Err(failure) if failure.kind() == FailureKind::Budget => {
                if conversation.lower_cap() {
                    continue;
                }
                break Limit::Budget;
            }
            Err(failure) if is_too_long(&failure) => {
                let refused = conversation.request.messages.clone();
                if !conversation.abridge(&refused, member.code.info(member.slot)) {
                    return Err(failure);
                }
                break Limit::Context;
            }
            Err(failure) => return Err(failure),
        };
        conversation.add_reply(&reply, model);
        if let Some(answer) = answer {
            return Ok(answer);
        }
        keep_room_for_results(member, conversation, &reply, model);
        calls::run(member, runner, conversation, &reply.tool_calls, model).await?;
    };
    conversation.cut_short = Some(limit);
    Box::pin(take_last_turn(member, runner, conversation, reader, limit)).await
}

/// Asks for the answer. A request that a budget refuses costs nothing, so smaller ones follow it,
/// down to the one that the earmark is sure to cover. So they do one that is too long for the model.
async fn take_last_turn<K: Code, C: Clock, T>(
    member: &Member<'_, K>,
    runner: &Runner<C>,
    conversation: &mut Conversation,
    reader: Reader<T>,
    limit: Limit,
) -> Attempted<T, ModelError> {
    let (mut request, mut result_bytes) = (conversation.last_request(), usize::MAX);
    loop {
        let asking = Asking { member, conversation, reader, last: Some((&request, limit)) };
        match asking.run(runner).await {
            Ok(Turn { reply, answer, .. }) => {
                conversation.add_last_turn(limit, &reply);
                return Ok(answer.expect("the last turn is read as an answer"));
            }
            Err(failure) if failure.kind() == FailureKind::Budget => {
                request = if conversation.lower_cap() {
                    conversation.last_request()
                } else {
                    conversation.cheapen(&request, &mut result_bytes).ok_or(failure)?
                };
            }
            Err(failure) if is_too_long(&failure) => {
                let model = member.code.info(member.slot);
                // The refused turn has given up the earmark.
                let input = conversation.input_bound(&request, member.slot, model);
                conversation.earmark.resize(&answer_bound(conversation, input, model));
                if !conversation.abridge(&request.messages, model) {
                    return Err(failure);
                }
                (request, result_bytes) = (conversation.last_request(), usize::MAX);
            }
            Err(failure) => return Err(failure),
        }
    }
}

fn is_too_long(failure: &Failure<ModelError>) -> bool {
    failure.error().is_some_and(ModelError::is_too_long)
}

/// Fits the earmark to the count that has just come, and to the results that are about to.
fn keep_room_for_results<K: Code>(
    member: &Member<'_, K>,
    conversation: &Conversation,
    reply: &Completion,
    slot: usize,
) {
    let results = reply.tool_calls.iter().take(member.role.limits.calls).map(|call| {
        match member.role.tool(&call.name).map(|tool| &tool.action) {
            Some(Action::Subagent(_) | Action::Copy) => FINDINGS_TOKENS,
            _ => RESULT_TOKENS,
        }
    });
    let input = conversation.input_bound(&conversation.request, slot, member.code.info(slot));
    let input = input.saturating_add(results.sum());
    conversation.earmark.resize(&answer_bound(conversation, input, member.code.info(member.slot)));
}

/// The most that it takes to ask for the answer after `input` tokens.
fn answer_bound(conversation: &Conversation, input: u64, model: &ModelInfo) -> Usage {
    let input = input.saturating_add(PLEA_TOKENS);
    bound_of(input, conversation.answer_cap(), &conversation.request, model)
}

/// One turn that is about to be taken.
struct Asking<'a, K, T> {
    member: &'a Member<'a, K>,
    conversation: &'a Conversation,
    reader: Reader<T>,
    /// For the last turn, what is sent of the conversation, and why it is the last.
    last: Option<(&'a Request, Limit)>,
}

impl<K: Code, T> Asking<'_, K, T> {
    async fn run<C: Clock>(&self, runner: &Runner<C>) -> Attempted<Turn<T>, ModelError> {
        let Member { role, slot, .. } = *self.member;
        let first = || role.gates.iter().fold(self.task(slot), Task::using);
        match &role.fallback {
            None => runner.run(first()).await.into_result(),
            Some((other, on)) => {
                let both = || first().fallback(on.iter().copied(), self.task(slot + other));
                Box::pin(runner.run(both())).await.into_result()
            }
        }
    }

    /// The turn as a task of the model in `slot`.
    fn task(&self, slot: usize) -> Task<impl Work<Output = Turn<T>, Error = ModelError>> {
        let Self { member, conversation, reader, last } = *self;
        let info = member.code.info(slot);
        let (request, input, keep) = match last {
            None => {
                let input = conversation.input_bound(&conversation.request, slot, info);
                (
                    Cow::Borrowed(&conversation.request),
                    input,
                    answer_bound(conversation, input, info),
                )
            }
            Some((request, limit)) => {
                let mut input =
                    conversation.input_bound(request, slot, info).saturating_add(PLEA_TOKENS);
                let mut request = request.clone();
                if let Some(note) = conversation.note_on_left_out() {
                    input = input.saturating_add(note.len() as u64);
                    request.add_to_users_turn(&note);
                }
                request.add_to_users_turn(&plea(limit));
                if !request.tools.is_empty() {
                    request.tool_choice = ToolChoice::None;
                }
                (Cow::Owned(request), input, Usage::ZERO)
            }
        };
        let read = move |reply: Completion| {
            let calls_tools = reply.stop == StopReason::ToolCalls && !reply.tool_calls.is_empty();
            let answer = if calls_tools && last.is_none() {
                None
            } else {
                Some((reader.read)(conversation.schema.as_ref(), &reply).map_err(|it| it.reason)?)
            };
            Ok::<_, String>(Turn { reply, model: slot, answer })
        };
        let whole = Reader { read: |_, reply| Ok(reply.clone()), wants_json: reader.wants_json };
        let model = ModelAt { code: member.code, slot };
        let turn = InConversation {
            input_bound: input,
            can_shrink: conversation.can_shrink(&request),
            sample: &conversation.sample,
        };
        model_task(member.name.into(), model, request, Some(turn), whole)
            .earmark(&conversation.earmark, keep)
            .try_map(read)
    }
}

struct ModelAt<'a, K> {
    code: &'a K,
    slot: usize,
}

impl<K: Code> Complete for ModelAt<'_, K> {
    type Future = K::Reply;

    fn complete(&self, request: Request) -> K::Reply {
        self.code.complete(self.slot, request)
    }

    fn info(&self) -> &ModelInfo {
        self.code.info(self.slot)
    }
}
