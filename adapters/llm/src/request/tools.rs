//! Tools as a model sees them: their definitions, its calls and their results.

use alloc::{string::String, string::ToString, vec::Vec};
use core::fmt;

use serde::{Deserialize, Serialize};

use super::Part;
use crate::Schema;
use crate::sync::Arc;

/// What a model is told about a tool. It is cheap to clone.
///
/// ```
/// use fanlane_llm::{Request, ToolDefinition};
/// use serde_json::json;
///
/// let parameters = json!({"type": "object", "properties": {"city": {"type": "string"}}});
/// let weather = ToolDefinition::new("weather", "Gives today's weather.", parameters);
/// assert_eq!(Request::new("Is it wet in Oslo?").tool(weather).tools[0].name(), "weather");
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct ToolDefinition(pub(super) Arc<Definition>);

#[derive(PartialEq, Eq)]
pub(super) struct Definition {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) parameters: Schema,
    pub(super) parameters_json: String,
}

impl ToolDefinition {
    /// A tool whose arguments fit `parameters`, which must describe an object. Providers take
    /// names of up to 64 letters, digits, `_` and `-`.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        parameters: impl Into<Schema>,
    ) -> Self {
        let (name, description, parameters) = (name.into(), description.into(), parameters.into());
        let parameters_json = parameters.as_value().to_string();
        Self(Arc::new(Definition { name, description, parameters, parameters_json }))
    }

    /// The name by which the model calls it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// What it does, and when to call it.
    pub fn description(&self) -> &str {
        &self.0.description
    }

    /// The schema of its arguments.
    pub fn parameters(&self) -> &Schema {
        &self.0.parameters
    }

    /// The same as JSON text, which is written once for all requests.
    pub fn parameters_json(&self) -> &str {
        &self.0.parameters_json
    }
}

impl fmt::Debug for ToolDefinition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ToolDefinition").field(&self.name()).finish()
    }
}

/// Whether the model is to call a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolChoice {
    /// It decides.
    #[default]
    Auto,
    /// It must answer without one.
    None,
    /// It must call at least one.
    Required,
    /// It must call the one with this name.
    Named(String),
}

/// A model's call of a tool. `Debug` leaves out the arguments.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// What the call's result refers to.
    pub id: String,
    /// The tool's name, which may be one that was never offered.
    pub name: String,
    /// The arguments as the model wrote them, which may not be valid JSON.
    pub arguments: String,
}

impl ToolCall {
    /// A call of the tool `name`.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into() }
    }
}

impl fmt::Debug for ToolCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ToolCall({:?}, {:?}, {} bytes)", self.id, self.name, self.arguments.len())
    }
}

/// What a tool gave for one call. `Debug` leaves out the text.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct ToolResult {
    /// The [`id`](ToolCall::id) of the call.
    pub call_id: String,
    /// The result, or what went wrong.
    pub text: String,
    /// Whether the call failed.
    pub is_error: bool,
    /// Images and documents, which come before the text.
    pub parts: Vec<Part>,
}

impl ToolResult {
    /// The result of a call that succeeded.
    pub fn new(call_id: impl Into<String>, text: impl Into<String>) -> Self {
        Self { call_id: call_id.into(), text: text.into(), is_error: false, parts: Vec::new() }
    }

    /// The result of a call that failed, in words that the model can act on.
    pub fn error(call_id: impl Into<String>, text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::new(call_id, text) }
    }

    /// Adds an image or a document.
    pub fn with(mut self, part: impl Into<Part>) -> Self {
        self.parts.push(part.into());
        self
    }
}

impl fmt::Debug for ToolResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolResult")
            .field("call_id", &self.call_id)
            .field("bytes", &self.text.len())
            .field("is_error", &self.is_error)
            .field("parts", &self.parts)
            .finish()
    }
}
