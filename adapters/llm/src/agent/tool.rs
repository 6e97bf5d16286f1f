//! Tools, and the settings that go on one.

use alloc::string::String;
use core::fmt::{self, Display};
use core::time::Duration;

use fanlane::{Money, gate::GateHandle};
use serde::Serialize;
use serde_json::Value;

use super::code::Function;
use super::role::{Action, ToolSpec};
use crate::{Schema, ToolDefinition};

/// Something that an [`Agent`](crate::Agent) can call: a function, or
/// [another agent](crate::Agent::into_tool).
#[derive(Clone)]
#[must_use = "a tool does nothing until an agent has it"]
pub struct Tool<K> {
    pub(super) spec: ToolSpec,
    pub(super) code: K,
}

/// A tool that calls `function`, which may borrow. The schema of its arguments is that of `A`, a
/// struct whose doc comments the model reads.
///
/// The model is shown a string as it is, any other value as JSON, and an error as it displays.
/// The function runs at most once for each call, unless it is [`repeatable`](Tool::repeatable).
///
/// ```
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Read {
///     /// The file's path.
///     path: String,
/// }
///
/// let read = fanlane_llm::tool("read", "Reads a file.", |args: Read| async move {
///     std::fs::read_to_string(args.path)
/// });
/// assert_eq!(read.definition().parameters().as_value()["required"][0], "path");
/// ```
#[cfg(feature = "schemars")]
pub fn tool<F, A, Fut, T, E>(
    name: impl Into<String>,
    description: impl Into<String>,
    function: F,
) -> Tool<Function<F, Fut>>
where
    F: Fn(A) -> Fut,
    A: serde::de::DeserializeOwned + schemars::JsonSchema,
    Fut: Future<Output = Result<T, E>>,
    T: Serialize,
    E: Display,
{
    let definition = ToolDefinition::new(name, description, Schema::of::<A>());
    Tool { spec: ToolSpec::new(definition, Action::Function), code: Function::new(function) }
}

/// Like `tool`, for a schema that is known only at run time, as an MCP server's are.
///
/// The arguments are an object, and have been checked against the schema if that can be done.
///
/// ```
/// use serde_json::{Value, json};
///
/// let schema = json!({"type": "object", "properties": {"city": {"type": "string"}}});
/// let weather = fanlane_llm::dynamic_tool("weather", "Gives the weather.", schema, |args: Value| async move {
///     if args["city"] == "Oslo" { Ok("rain") } else { Err("no such city") }
/// });
/// assert_eq!(weather.definition().name(), "weather");
/// ```
pub fn dynamic_tool<F, Fut, T, E>(
    name: impl Into<String>,
    description: impl Into<String>,
    parameters: impl Into<Schema>,
    function: F,
) -> Tool<Function<F, Fut>>
where
    F: Fn(Value) -> Fut,
    Fut: Future<Output = Result<T, E>>,
    T: Serialize,
    E: Display,
{
    let definition = ToolDefinition::new(name, description, parameters);
    Tool { spec: ToolSpec::new(definition, Action::Function), code: Function::new(function) }
}

impl<K> Tool<K> {
    /// What the model is told about it.
    pub fn definition(&self) -> &ToolDefinition {
        &self.spec.definition
    }

    /// Puts each call behind a gate, as well as the runner's. For a subagent, it is each turn and
    /// call inside it.
    pub fn using(mut self, gate: impl AsRef<GateHandle>) -> Self {
        self.spec.gates.push(gate.as_ref().clone());
        self
    }

    /// The time for each attempt, in place of the runner's. For a subagent, it is the time for all
    /// of its work.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.spec.timeout = Some(timeout);
        self
    }
}

impl<F, Fut> Tool<Function<F, Fut>> {
    /// Says that a call may safely run again: after an error or a timeout, as often as the runner
    /// retries, and when a killed run resumes.
    pub fn repeatable(mut self) -> Self {
        self.spec.is_repeatable = true;
        self
    }

    /// Overrides the runner's retries, for a [repeatable](Self::repeatable) tool. With 0, the model
    /// hears of an error at once.
    pub fn retries(mut self, retries: u32) -> Self {
        self.spec.retries = Some(retries);
        self
    }

    /// What each attempt costs, for budgets and reports.
    pub fn cost(mut self, cost: Money) -> Self {
        self.spec.usage.cost = cost;
        self
    }
}

impl<K> fmt::Debug for Tool<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tool").field(&self.definition().name()).finish()
    }
}
