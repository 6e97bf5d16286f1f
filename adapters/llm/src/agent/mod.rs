//! Agents: models that call tools, and other agents, under one set of limits.
//!
//! An [`Agent`] is a nested run. Each turn is a model task and each call of a [`tool`](Tool) is a
//! task, so the runner's gates, retries, journal and reports cover the whole tree.

mod builder;
mod call;
mod calls;
pub mod code;
mod conversation;
mod excerpt;
mod outcome;
mod record;
mod role;
mod span;
mod subagent;
mod task;
mod told;
mod tool;
mod turns;

#[cfg(target_has_atomic = "ptr")]
pub use builder::BoxAgent;
pub use builder::{Agent, LocalBoxAgent};
pub use outcome::{AgentError, Answer, Limit};
#[cfg(feature = "schemars")]
pub use tool::tool;
pub use tool::{Tool, dynamic_tool};
