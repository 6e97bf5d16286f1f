//! Prompts for workers that share a goal.

use alloc::{format, string::String, vec::Vec};
use core::fmt;

use serde_json::Value;

use crate::Request;

/// What all the workers on one job are told. [`assign`](Self::assign) adds one worker's part.
///
/// The shared parts form the system prompt, which is the same in every request and is marked for
/// the provider's prompt cache. The assignment is the user's message, so put untrusted text there.
///
/// ```
/// use fanlane_llm::Brief;
///
/// let brief = Brief::new("Find what would break in the 2.0 release.")
///     .background("Public functions may not change their signatures.")
///     .artifact("changelog", "docs/CHANGELOG.md");
/// let (parser, lexer) = (brief.assign("Review parser.rs."), brief.assign("Review lexer.rs."));
/// assert_eq!(parser.system, lexer.system);
/// assert_eq!(lexer.messages[0].text, "Review lexer.rs.");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Brief {
    goal: String,
    background: Vec<String>,
    artifacts: Vec<String>,
}

impl Brief {
    /// A brief with the overall goal.
    pub fn new(goal: impl Into<String>) -> Self {
        Self { goal: goal.into(), background: Vec::new(), artifacts: Vec::new() }
    }

    /// Adds facts or rules that the workers can trust.
    pub fn background(mut self, text: impl Into<String>) -> Self {
        self.background.push(text.into());
        self
    }

    /// Refers to an artifact by its path, address or identifier, instead of including it.
    pub fn artifact(mut self, name: &str, reference: &str) -> Self {
        // Quoted, so that an odd file name cannot start a section of its own.
        self.artifacts.push(format!("- {}: {}", Value::from(name), Value::from(reference)));
        self
    }

    /// The request for one worker.
    pub fn assign(&self, assignment: impl Into<String>) -> Request {
        let mut system = format!("# Overall goal\n{}\n\n", self.goal);
        if !self.background.is_empty() {
            system += &format!("# Background\n{}\n\n", self.background.join("\n\n"));
        }
        if !self.artifacts.is_empty() {
            system += &format!("# Artifacts\n{}\n\n", self.artifacts.join("\n"));
        }
        system += "Others work on the rest of this goal. Do only the assignment that follows.";
        Request::new(assignment).system(system).cache_system()
    }
}

impl fmt::Debug for Brief {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Brief")
            .field("background", &self.background.len())
            .field("artifacts", &self.artifacts.len())
            .finish_non_exhaustive()
    }
}
