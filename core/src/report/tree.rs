//! Which tasks ran inside which, added up by name.

use alloc::{collections::BTreeMap, string::String, vec::Vec};

use super::counters::OTHERS;
use crate::{Event, Name, Step, TaskId, Usage};

/// Tasks may be named after their inputs, so their names have no bound of their own.
const NAMED_SIBLINGS: usize = 16;
const NAMED_BRANCHES: usize = 256;

/// The tasks with one name and kind at one place in a [tree](super::Summary::tree).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Branch {
    /// How many branches it is inside.
    pub depth: usize,
    /// Their name. It is empty for tasks that bear the name of the one around them, as an agent's
    /// turns do.
    pub name: String,
    /// Their [kind](crate::Task::kind).
    pub kind: &'static str,
    /// How many have settled.
    pub tasks: u64,
    /// Those that have a value.
    pub succeeded: u64,
    /// What they used. For a nested run, that includes the tasks inside it.
    pub usage: Usage,
}

#[derive(Default)]
pub(super) struct Tree {
    /// Each with the positions of those directly inside it.
    branches: Vec<(Branch, Vec<usize>)>,
    roots: Vec<usize>,
    /// The tasks that have not settled, each with its name and the position of its branch.
    open: BTreeMap<TaskId, (Name, usize)>,
}

impl Tree {
    #[inline]
    pub(super) fn has_open_tasks(&self) -> bool {
        !self.open.is_empty()
    }

    pub(super) fn record(&mut self, event: &Event<'_>) {
        let can_be_root = event.is_nested_run && !event.kind.is_empty();
        match event.step {
            Step::Queued => {
                let position = match event.parent.and_then(|parent| self.open.get(&parent)) {
                    Some((name, parent)) if **name == *event.task && !event.is_nested_run => {
                        self.find(Some(*parent), "", event.kind)
                    }
                    Some(&(_, parent)) => self.find(Some(parent), event.task, event.kind),
                    None if can_be_root => self.find(None, event.task, event.kind),
                    None => return,
                };
                self.open.insert(event.id, (event.task.into(), position));
            }
            Step::Settled { failure, usage, .. } => {
                if let Some((_, position)) = self.open.remove(&event.id) {
                    let (branch, _) = &mut self.branches[position];
                    branch.tasks += 1;
                    branch.succeeded += u64::from(failure.is_none());
                    branch.usage += *usage;
                }
            }
            _ => {}
        }
    }

    /// The position of a branch, which is added if it is new.
    fn find(&mut self, parent: Option<usize>, name: &str, kind: &'static str) -> usize {
        let siblings = parent.map_or(&self.roots, |parent| &self.branches[parent].1);
        let named = |name: &str| {
            siblings.iter().copied().find(|&position| {
                let (branch, _) = &self.branches[position];
                branch.kind == kind && branch.name == name
            })
        };
        let is_full = siblings.len() >= NAMED_SIBLINGS || self.branches.len() >= NAMED_BRANCHES;
        if let Some(found) = named(name).or_else(|| named(OTHERS)) {
            return found;
        }
        let name = if is_full && !name.is_empty() { OTHERS } else { name }.into();
        let depth = parent.map_or(0, |parent| self.branches[parent].0.depth + 1);
        let position = self.branches.len();
        self.branches.push((Branch { depth, name, kind, ..Branch::default() }, Vec::new()));
        match parent {
            Some(parent) => self.branches[parent].1.push(position),
            None => self.roots.push(position),
        }
        position
    }

    /// Each branch, followed by those inside it.
    pub(super) fn flatten(&self) -> Vec<Branch> {
        let (mut flat, mut rest) = (Vec::new(), Vec::from_iter(self.roots.iter().rev()));
        while let Some(&position) = rest.pop() {
            let (branch, inside) = &self.branches[position];
            flat.push(branch.clone());
            rest.extend(inside.iter().rev());
        }
        flat
    }
}
