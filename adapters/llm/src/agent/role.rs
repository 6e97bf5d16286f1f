//! All about an agent but its [code](super::code), and its place in a running tree.

use alloc::{boxed::Box, format, string::String, vec::Vec};
use core::time::Duration;

use fanlane::{FailureKind, Usage, gate::GateHandle};

use crate::sync::{Arc, Mutex};
use crate::{Request, ToolDefinition};

pub(super) type Adjust = dyn Fn(Request) -> Request + Send + Sync;

/// Its slots count from that of its model.
#[derive(Clone, Default)]
pub(super) struct Role {
    pub(super) system: Option<String>,
    pub(super) adjustments: Vec<Arc<Adjust>>,
    pub(super) tools: Vec<ToolSpec>,
    pub(super) gates: Vec<GateHandle>,
    /// The slot of another model, and the failures that turn to it.
    pub(super) fallback: Option<(usize, Vec<FailureKind>)>,
    pub(super) hooks: Vec<usize>,
    pub(super) limits: Limits,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub(super) turns: u32,
    pub(super) depth: u32,
    pub(super) subagents: u32,
    pub(super) calls: usize,
    pub(super) repeats: u32,
    pub(super) result_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { turns: 25, depth: 5, subagents: 50, calls: 32, repeats: 2, result_bytes: 32_000 }
    }
}

#[derive(Clone)]
pub(super) struct ToolSpec {
    pub(super) definition: ToolDefinition,
    /// That of its function, or of its subagent's model.
    pub(super) slot: usize,
    pub(super) action: Action,
    pub(super) is_repeatable: bool,
    pub(super) retries: Option<u32>,
    pub(super) timeout: Option<Duration>,
    pub(super) gates: Vec<GateHandle>,
    pub(super) usage: Usage,
}

#[derive(Clone)]
pub(super) enum Action {
    Function,
    Subagent(Box<Role>),
    /// A subagent in the role of its caller.
    Copy,
}

impl ToolSpec {
    pub(super) fn new(definition: ToolDefinition, action: Action) -> Self {
        Self {
            definition,
            slot: 0,
            action,
            is_repeatable: false,
            retries: None,
            timeout: None,
            gates: Vec::new(),
            usage: Usage::tool_call(),
        }
    }
}

impl Role {
    pub(super) fn tool(&self, name: &str) -> Option<&ToolSpec> {
        self.tools.iter().find(|tool| tool.definition.name() == name)
    }

    /// Whether a call of `tool` may have a side effect, itself or in a subagent.
    pub(super) fn may_act_through(&self, tool: &ToolSpec) -> bool {
        match &tool.action {
            Action::Function => !tool.is_repeatable,
            Action::Subagent(role) => role.may_act(),
            Action::Copy => self.may_act(),
        }
    }

    fn may_act(&self) -> bool {
        let mut others = self.tools.iter().filter(|tool| !matches!(tool.action, Action::Copy));
        others.any(|tool| self.may_act_through(tool))
    }

    /// Finds a tool that providers would refuse, here or below, before any turn is paid for.
    pub(super) fn check_tools(&self) -> Result<(), String> {
        for (position, tool) in self.tools.iter().enumerate() {
            let name = tool.definition.name();
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
            if !(1..=64).contains(&name.len()) || !name.bytes().all(is_plain) {
                return Err(format!(
                    "the tool name {name:?} is not 1 to 64 letters, digits, _ or -"
                ));
            }
            if self.tools[..position].iter().any(|other| other.definition.name() == name) {
                return Err(format!("two tools are named `{name}`"));
            }
            let kind = tool.definition.parameters().as_value().get("type");
            if kind.is_some_and(|kind| kind != "object") {
                return Err(format!(
                    "the arguments of `{name}` must be a struct with named fields"
                ));
            }
            if let Action::Subagent(role) = &tool.action {
                role.check_tools()?;
            }
        }
        Ok(())
    }
}

/// One running agent.
pub(super) struct Member<'a, K> {
    pub(super) name: &'a str,
    pub(super) role: &'a Role,
    /// The code of the whole tree.
    pub(super) code: &'a K,
    /// The slot of its model in that.
    pub(super) slot: usize,
    pub(super) parent: Option<&'a Member<'a, K>>,
    /// How many subagents have been started below it, at any depth.
    pub(super) subagents: &'a Mutex<u32>,
}

impl<K> Member<'_, K> {
    /// This agent, and then those above it.
    pub(super) fn lineage(&self) -> impl Iterator<Item = &Self> {
        core::iter::successors(Some(self), |member| member.parent)
    }

    /// The hooks of the lineage, as slots. A copy of an agent has the same ones, which count once.
    pub(super) fn hooks(&self) -> impl Iterator<Item = usize> {
        let is_copy = |member: &Self| member.parent.is_some_and(|it| it.slot == member.slot);
        let originals = self.lineage().filter(move |member| !is_copy(member));
        originals.flat_map(|member| member.role.hooks.iter().map(|hook| member.slot + hook))
    }

    /// Whether the limits of the agents in the lineage leave room for one more subagent.
    pub(super) fn check_room(&self) -> Result<(), Refusal> {
        for (depth, member) in (1..).zip(self.lineage()) {
            let Limits { depth: max_depth, subagents: most, .. } = member.role.limits;
            let reason = if depth > max_depth {
                format!("subagents may go only {max_depth} levels deep")
            } else if *member.subagents.lock() >= most {
                format!("all {most} subagents that are allowed have been started")
            } else {
                continue;
            };
            let reason = reason + ". Do this part yourself.";
            return Err(Refusal { reason, depends_on_timing: depth <= max_depth });
        }
        Ok(())
    }

    /// Counts a subagent for every agent in the lineage, or with -1 takes that back.
    pub(super) fn count_subagent(&self, change: i32) {
        for member in self.lineage() {
            let mut count = member.subagents.lock();
            *count = count.saturating_add_signed(change);
        }
    }
}

/// Why a hook or a limit does not let a call run.
pub(super) struct Refusal {
    pub(super) reason: String,
    /// Whether another call has won the last place, which this one might win in a replay.
    pub(super) depends_on_timing: bool,
}

impl From<String> for Refusal {
    fn from(reason: String) -> Self {
        Self { reason, depends_on_timing: false }
    }
}
