//! What has been said, and what that tells about the next turn. Nothing here makes a call.

use alloc::{format, string::String, vec::Vec};

use fanlane::{Usage, gate::Earmark};

use super::Limit;
use super::excerpt::{self, Excerpt, SHORTEST_RESULT_BYTES, results_in, with_results_cut};
use super::record::Provisional;
use super::role::{Limits, Role};
use crate::sync::Mutex;
use crate::{Completion, Message, ModelInfo, Request, Schema};
use crate::{ToolCall, ToolChoice, ToolResult};

/// The least that the default output cap is lowered to when a budget runs low.
const SHORT_ANSWER_TOKENS: u32 = 1024;

/// A bound on the words that ask for the answer.
pub(super) const PLEA_TOKENS: u64 = 160;

pub(super) struct Conversation {
    /// The next request. Its messages are the transcript.
    pub(super) request: Request,
    /// That of the answer.
    pub(super) schema: Option<Schema>,
    pub(super) cut_short: Option<Limit>,
    /// What budgets keep for the answer.
    pub(super) earmark: Earmark,
    /// The results that are not kept yet, since no side effect has followed them.
    pub(super) provisional: Vec<Provisional>,
    /// Which of a journal's identical requests the latest turn was.
    pub(super) sample: Mutex<u32>,
    turns: u32,
    /// How many of the latest turns have brought nothing new.
    repeats: u32,
    /// How many messages the goal had.
    goal_length: usize,
    counted: Option<Counted>,
    longest_reply: u64,
    /// What is sent for the answer, once the whole has been too long for the model.
    abridged: Option<Abridged>,
}

struct Abridged {
    excerpt: Excerpt,
    /// How many messages there were. Those of a later revision follow the excerpt.
    of_length: usize,
    refusals: u32,
}

/// What a provider reported for the latest turn.
struct Counted {
    /// The slot of the model, since another's tokens are not the same.
    model: usize,
    /// How many messages it was sent.
    messages: usize,
    usage: Usage,
}

impl Conversation {
    pub(super) fn new(role: &Role, goal: Request) -> Self {
        let mut request = role.adjustments.iter().fold(goal, |request, adjust| adjust(request));
        request.tools.extend(role.tools.iter().map(|tool| tool.definition.clone()));
        let schema = request.schema.clone();
        // Many servers hold every reply to a schema, which leaves the model no way to call a tool.
        let in_words = request.schema.take_if(|_| !role.tools.is_empty()).map(|schema| {
            format!("When you need no more tools, give your answer. {}", schema.instruction())
        });
        let system = [role.system.clone(), request.system.take(), in_words].into_iter().flatten();
        request.system = system.reduce(|all, next| all + "\n\n" + &next);
        request.cache_messages |= !role.tools.is_empty();
        Self {
            goal_length: request.messages.len(),
            request,
            schema,
            cut_short: None,
            earmark: Earmark::new(),
            provisional: Vec::new(),
            sample: Mutex::new(0),
            turns: 0,
            repeats: 0,
            counted: None,
            longest_reply: 0,
            abridged: None,
        }
    }

    /// The limit that makes the next turn the last, if any does.
    pub(super) fn reached(&self, limits: &Limits) -> Option<Limit> {
        let repeats = (self.repeats >= limits.repeats).then_some(Limit::Repeats);
        self.cut_short.or(repeats).or((self.turns + 1 >= limits.turns).then_some(Limit::Turns))
    }

    /// The most input tokens that `request` takes on the model in `slot`. It is this conversation,
    /// or a part of it.
    pub(super) fn input_bound(&self, request: &Request, slot: usize, model: &ModelInfo) -> u64 {
        let Some(counted) = self.counted.as_ref().filter(|counted| counted.model == slot) else {
            return request.input_bound(model);
        };
        // The count is of messages that a revised excerpt may no longer have in their places.
        if self.abridged.as_ref().is_some_and(|it| it.of_length < self.request.messages.len()) {
            return request.input_bound(model);
        }
        let mut added =
            request.messages.iter().skip(counted.messages).map(|it| it.input_bound(model));
        // The reply's bytes leave out reasoning that the provider hides, and its tokens the markup.
        let reply = added.next().map_or(0, |bound| bound.max(counted.usage.output_tokens));
        added.fold(counted.usage.input_tokens.saturating_add(reply), u64::saturating_add)
    }

    /// The output cap that budgets keep room for. A cap of the caller's is never changed, and a
    /// provider refuses one below the budget for thinking.
    pub(super) fn answer_cap(&self) -> u32 {
        if self.request.max_tokens.is_some() || self.request.extra.contains_key("thinking") {
            return self.request.output_cap();
        }
        let roomy = self.longest_reply.saturating_mul(2).try_into().unwrap_or(u32::MAX);
        SHORT_ANSWER_TOKENS.max(roomy)
    }

    /// Makes that the cap of every turn from now on, and says whether this is a change.
    pub(super) fn lower_cap(&mut self) -> bool {
        self.request.default_cap.tokens = self.answer_cap();
        let was_lowered = core::mem::replace(&mut self.request.default_cap.is_final, true);
        !was_lowered && self.request.max_tokens.is_none()
    }

    /// Adds the reply of the model in `slot` to the whole conversation.
    pub(super) fn add_reply(&mut self, reply: &Completion, slot: usize) {
        if let Some(usage) = reply.usage.filter(|it| it.input_tokens > 0 && it.unknown_calls == 0) {
            self.counted =
                Some(Counted { model: slot, messages: self.request.messages.len(), usage });
            self.longest_reply = self.longest_reply.max(usage.output_tokens);
        }
        if self.request.default_cap.is_final {
            self.lower_cap();
        }
        self.turns += 1;
        // A choice that held for every turn would leave the model no way to answer.
        self.request.tool_choice = ToolChoice::Auto;
        self.request.messages.push(reply.to_message());
    }

    /// Adds the results of the latest reply's `calls`.
    pub(super) fn add_results(&mut self, calls: &[ToolCall], results: Vec<ToolResult>) {
        let is_known = |(call, result): (&ToolCall, &ToolResult)| {
            let turns = self.request.messages[self.goal_length..].windows(2);
            let mut earlier = turns.flat_map(|pair| pair[0].tool_calls().zip(results_in(&pair[1])));
            earlier.any(|(old_call, old_result)| {
                (&old_call.arguments, &old_call.name) == (&call.arguments, &call.name)
                    && old_result.text == result.text
            })
        };
        self.repeats = if calls.iter().zip(&results).all(is_known) { self.repeats + 1 } else { 0 };
        self.request.messages.push(Message::tool_results(results));
    }

    /// Adds a validator's complaint about the answer.
    pub(super) fn reject(&mut self, reason: &str) {
        let complaint = format!("Your answer was rejected: {reason}\nAnswer again.");
        self.request.add_to_users_turn(&complaint);
    }

    /// Adds the last turn. It may have been sent less than the whole, so its count is of no use.
    pub(super) fn add_last_turn(&mut self, limit: Limit, reply: &Completion) {
        self.request.add_to_users_turn(&plea(limit));
        self.request.messages.push(reply.to_message());
    }

    /// Whether the model could be sent less than `request`, which is this conversation or a part.
    pub(super) fn can_shrink(&self, request: &Request) -> bool {
        excerpt::can_shrink(&request.messages, self.goal_length)
    }

    /// Makes the request for the answer smaller than `refused`, which was too long for the model,
    /// and says whether it could.
    pub(super) fn abridge(&mut self, refused: &[Message], model: &ModelInfo) -> bool {
        let refusals = self.abridged.as_ref().map_or(0, |abridged| abridged.refusals) + 1;
        // Most conversations are only just too long. The others are soon halved at each refusal.
        let part = 16 >> refusals.min(3);
        let all = &self.request.messages;
        let within = |room| Excerpt::within(room, all, self.goal_length, model);
        let refused = excerpt::size(refused, model);
        let spare = refused.saturating_sub(excerpt::size(&within(0).of(all), model));
        if spare > 0 {
            let excerpt = within(refused - spare.div_ceil(part));
            self.abridged = Some(Abridged { excerpt, of_length: all.len(), refusals });
        }
        spare > 0
    }

    /// The request for the answer, without the words that ask for it.
    pub(super) fn last_request(&self) -> Request {
        let mut request = self.request.clone();
        if let Some(Abridged { excerpt, of_length, .. }) = &self.abridged {
            let all = &self.request.messages;
            request.messages = excerpt.of(all);
            request.messages.extend_from_slice(&all[*of_length..]);
        }
        request
    }

    /// What the model is told of the turns that the request for the answer leaves out.
    pub(super) fn note_on_left_out(&self) -> Option<String> {
        let Abridged { excerpt, of_length, .. } = self.abridged.as_ref()?;
        let left_out = &self.request.messages[excerpt.length..*of_length];
        (!left_out.is_empty()).then(|| excerpt::note_on(left_out))
    }

    /// A cheaper request for the answer than `refused`, if there is one: with the latest results
    /// cut ever shorter, and at last without the latest turn. Only those are not yet counted.
    pub(super) fn cheapen(&self, refused: &Request, result_bytes: &mut usize) -> Option<Request> {
        let mut request = self.last_request();
        let length = request.messages.len();
        if refused.messages.len() < length || length == self.goal_length {
            return None;
        }
        let latest = request.messages.pop()?;
        let longest = results_in(&latest).map(|result| result.text.len()).max()?;
        *result_bytes = longest.min(*result_bytes) / 2;
        if *result_bytes < SHORTEST_RESULT_BYTES {
            request.messages.pop();
        } else {
            request.messages.push(with_results_cut(&latest, *result_bytes));
        }
        Some(request)
    }
}

/// The words that ask for the answer.
pub(super) fn plea(limit: Limit) -> String {
    format!("Stop here, as {limit}. Call no more tools. Give your final answer with what you have.")
}
