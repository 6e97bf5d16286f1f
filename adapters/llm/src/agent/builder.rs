//! `Agent`, and the settings that go on one.

use alloc::{boxed::Box, string::String, vec::Vec};
use core::fmt::{self, Display};

use fanlane::{FailureKind, gate::GateHandle};
use serde_json::{Value, json};

use super::Tool;
#[cfg(target_has_atomic = "ptr")]
use super::code::Boxed;
use super::code::{Code, Hook, LocalBoxed, Model};
use super::role::{Action, Adjust, Role, ToolSpec};
use crate::sync::Arc;
use crate::{Complete, Request, ToolDefinition};

/// A model with tools. It takes turns until it answers, or reaches a [limit](super::Limit).
///
/// An agent holds no conversation, so one can make any number of [tasks](Self::task).
///
/// ```
/// use fanlane::Runner;
/// use fanlane_llm::{Agent, Completion, ModelError, Request, ToolCall, from_fn, tool};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Word {
///     word: String,
/// }
///
/// let model = from_fn(|request: Request| async move {
///     Ok::<_, ModelError>(match request.messages.len() {
///         1 => Completion::new("").calling(ToolCall::new("c1", "count", r#"{"word": "lane"}"#)),
///         _ => Completion::new("It has 4 letters."),
///     })
/// });
/// let count = tool("count", "Counts letters.", |it: Word| async move { Ok::<_, String>(it.word.len()) });
/// let (agent, runner) = (Agent::new(&model).tool(count), Runner::untimed());
///
/// # futures_lite::future::block_on(async {
/// let settled = runner.run(agent.text_task(&runner, "spell", "How long is \"lane\"?")).await;
/// assert_eq!((settled.usage().model_calls, settled.usage().tool_calls), (2, 1));
/// assert_eq!(settled.into_result().unwrap().value, "It has 4 letters.");
/// # });
/// ```
///
/// # Turns and calls
///
/// The calls of a turn run at once, whatever the runner's concurrency, and their results go back in
/// order. A failed turn is retried alone, and no call of a cut-off reply runs. The model is told of
/// a call's error, timeout or panic, and of a subagent that failed or was cut short. A fatal error,
/// such as a bad key, ends the whole tree instead. An agent that your own function runs inside a
/// tool is the top of a tree of its own.
///
/// An agent with tools gets its answer's schema in the system prompt, since many servers would hold
/// its tool calls to it.
///
/// # Budgets
///
/// A turn's bound is the provider's count for the last turn, a token for each byte that has come
/// since, and the output cap. Each agent keeps an [earmark](fanlane::gate::Earmark) that covers its
/// answer. When a budget refuses a turn, the agent goes down these steps until one fits. A refused
/// step costs nothing, and shows in a report as a task that was over budget.
///
/// 1. It lowers a default output cap to 1,024 tokens, or twice its longest reply. A cap of yours
///    stays.
/// 2. It asks for the answer, with no more tools.
/// 3. It asks with the latest results cut to a half, a quarter and so on.
/// 4. It asks without the latest turn, which the earmark is sure to cover.
///
/// # A full context
///
/// When the model finds a request [too long](crate::ModelError::is_too_long), or cuts its reply off
/// well short of the cap, the agent asks for the answer with an eighth less of what can be cut.
/// Further refusals take off a quarter, and then a half each. It fails only if the goal alone is too
/// long. A [fallback](Self::fallback) for `Error` comes first, and may have more room.
///
/// # Resuming
///
/// A journal replays what each function returned, also an error or a timeout. Hooks are asked again,
/// so one that counts calls keeps its count, but a call that has already run stands whatever they say.
///
/// A call that a hook, a limit or a gate refused is tried again, and a subagent that failed or was
/// cut short goes on. The turns after it are then new. But once the agent has gone on to a function
/// that is not `repeatable`, or to a subagent that has one, it is told what it was told before, so that
/// no side effect is repeated. A refusal by [`max_subagents`](Self::max_subagents) always stands, and a
/// resumed tree counts its subagents as it replays them. A report shows these notes as tasks of the
/// kind `"record"`.
///
/// Runs of one agent that overlap share its turns and calls. If they are told different things, as
/// when a subagent fails in only one, the first to come to a side effect goes on. The other fails as
/// `Fatal`, and follows the first when it is run again.
///
/// After an edit of the agent's prompt, its tools' definitions or a validator's words, the conversation
/// is a new one from there on, with side effects of its own.
#[derive(Clone)]
#[must_use = "an agent does nothing until a runner runs one of its tasks"]
pub struct Agent<K> {
    pub(super) role: Role,
    pub(super) code: K,
}

/// An agent whose code is boxed and `Send`. See [`Agent::boxed`].
#[cfg(target_has_atomic = "ptr")]
pub type BoxAgent<'a> = Agent<Boxed<'a>>;

/// An agent whose code is boxed, and may hold an `Rc`. See [`Agent::boxed_local`].
pub type LocalBoxAgent<'a> = Agent<LocalBoxed<'a>>;

impl<M: Complete> Agent<Model<M>> {
    /// An agent with no tools so far.
    pub fn new(model: M) -> Self {
        Self { role: Role::default(), code: Model(model) }
    }
}

impl<K: Code> Agent<K> {
    /// Sets the system prompt.
    pub fn system(mut self, prompt: impl Into<String>) -> Self {
        self.role.system = Some(prompt.into());
        self
    }

    /// Changes the request with which each of its conversations begins, as with
    /// `|request| request.max_tokens(500)`. The settings hold for every turn.
    pub fn request(mut self, adjust: impl Fn(Request) -> Request + Send + Sync + 'static) -> Self {
        self.role.adjustments.push(Arc::from(Box::new(adjust) as Box<Adjust>));
        self
    }

    /// Adds a tool.
    pub fn tool<K2: Code>(mut self, tool: Tool<K2>) -> Agent<(K, K2)> {
        self.role.tools.push(ToolSpec { slot: self.code.slots(), ..tool.spec });
        self.with_code(tool.code)
    }

    /// Adds any number of tools of one type, such as those that a server lists, or an `Option`.
    pub fn tools<K2: Code>(
        mut self,
        tools: impl IntoIterator<Item = Tool<K2>>,
    ) -> Agent<(K, Vec<K2>)> {
        let (mut slot, mut all_code) = (self.code.slots(), Vec::new());
        for Tool { spec, code } in tools {
            self.role.tools.push(ToolSpec { slot, ..spec });
            slot += code.slots();
            all_code.push(code);
        }
        self.with_code(all_code)
    }

    /// Makes this agent a tool of another's. The tool has one argument, `task`, and the subagent
    /// sees only its own system prompt and that text.
    pub fn into_tool(self, name: impl Into<String>, description: impl Into<String>) -> Tool<K> {
        let action = Action::Subagent(Box::new(self.role));
        Tool { spec: subagent(name.into(), description.into(), action), code: self.code }
    }

    /// Adds a tool that starts a subagent like this one, which has that tool too.
    pub fn delegate(mut self, name: impl Into<String>, description: impl Into<String>) -> Self {
        self.role.tools.push(subagent(name.into(), description.into(), Action::Copy));
        self
    }

    /// Asks `hook` before each call by this agent or one below it, with the tool's name and the
    /// arguments that it would get. On an error the call does not run, and the model is told why.
    pub fn before_call<F, R: Display>(mut self, hook: F) -> Agent<(K, Hook<F>)>
    where
        F: Fn(&str, &Value) -> Result<(), R>,
    {
        self.role.hooks.push(self.code.slots());
        self.with_code(Hook::new(hook))
    }

    /// Puts each turn behind a gate, as well as the runner's. Tools and subagents do not pass it.
    pub fn using(mut self, gate: impl AsRef<GateHandle>) -> Self {
        self.role.gates.push(gate.as_ref().clone());
        self
    }

    /// Gives a turn to `model` if it fails in one of the ways in `on`, as
    /// [`Task::fallback`](fanlane::Task::fallback) does. It replaces an earlier fallback.
    pub fn fallback<M: Complete>(
        mut self,
        on: impl IntoIterator<Item = FailureKind>,
        model: M,
    ) -> Agent<(K, Model<M>)> {
        self.role.fallback = Some((self.code.slots(), on.into_iter().collect()));
        self.with_code(Model(model))
    }

    /// The most turns, 25 by default. In the last, the model is asked to answer with what it has.
    pub fn max_turns(mut self, turns: u32) -> Self {
        self.role.limits.turns = turns;
        self
    }

    /// The most levels of subagents below this one, 5 by default.
    pub fn max_depth(mut self, levels: u32) -> Self {
        self.role.limits.depth = levels;
        self
    }

    /// The most subagents that are ever started below this one, at any depth; 50 by default.
    pub fn max_subagents(mut self, subagents: u32) -> Self {
        self.role.limits.subagents = subagents;
        self
    }

    /// The most calls that run in one turn, 32 by default. The model is told of those that do not.
    pub fn max_calls(mut self, calls: usize) -> Self {
        self.role.limits.calls = calls;
        self
    }

    /// After so many turns in a row that only repeat earlier calls and get the same results, the
    /// model is asked to answer; 2 by default. Raise it for a tool that is meant to be polled.
    pub fn max_repeats(mut self, turns: u32) -> Self {
        self.role.limits.repeats = turns.max(1);
        self
    }

    /// The size above which a tool's result is cut, 32,000 by default.
    pub fn max_result_bytes(mut self, bytes: usize) -> Self {
        self.role.limits.result_bytes = bytes;
        self
    }

    /// Erases the types of its models and tools, so that it can be returned or stored.
    #[cfg(target_has_atomic = "ptr")]
    pub fn boxed<'a>(self) -> BoxAgent<'a>
    where
        K: Code<Reply: Send + 'a, Call: Send + 'a> + Send + Sync + 'a,
    {
        Agent { role: self.role, code: Boxed::new(self.code) }
    }

    /// Like `boxed`, for code that is not `Send`.
    pub fn boxed_local<'a>(self) -> LocalBoxAgent<'a>
    where
        K: Code<Reply: 'a, Call: 'a> + 'a,
    {
        Agent { role: self.role, code: LocalBoxed::new(self.code) }
    }

    fn with_code<K2>(self, more: K2) -> Agent<(K, K2)> {
        Agent { role: self.role, code: (self.code, more) }
    }
}

fn subagent(name: String, description: String, action: Action) -> ToolSpec {
    let task = "The whole assignment. The subagent sees nothing else of this conversation.";
    let parameters = json!({
        "type": "object",
        "properties": {"task": {"type": "string", "description": task}},
        "required": ["task"],
    });
    ToolSpec::new(ToolDefinition::new(name, description, parameters), action)
}

impl<K> fmt::Debug for Agent<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tools = Vec::from_iter(self.role.tools.iter().map(|tool| tool.definition.name()));
        f.debug_struct("Agent")
            .field("tools", &tools)
            .field("limits", &self.role.limits)
            .finish_non_exhaustive()
    }
}
