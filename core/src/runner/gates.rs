//! Which gates a task passes, and in what order.

use super::Policy;
use crate::gate::GateHandle;
use crate::task::Spec;

/// A task's gates, by position: its own, then the runner's, then the runner's pacers.
#[derive(Clone, Copy)]
pub(super) struct Gates<'a> {
    pub(super) spec: &'a Spec,
    pub(super) policy: &'a Policy,
    /// 0, or the number of the fallback in use. Each has a pacer of its own.
    pub(super) route: usize,
    /// Whether none of the runner's gates judges services.
    pub(super) needs_pacer: bool,
}

impl<'a> Gates<'a> {
    #[inline(always)]
    pub(super) fn at(self, mut position: usize) -> &'a GateHandle {
        let (own, Policy { gates, pacers, .. }) = (&self.spec.gates, self.policy);
        if !own.is_empty() {
            if let Some(gate) = own.get(position) {
                return gate;
            }
            position -= own.len();
        }
        gates.get(position).unwrap_or_else(|| &pacers[position - gates.len()])
    }

    /// Goes through the gates from the position `from` on, and stops at the first that `is_wanted`.
    /// A gate that both the task and the runner name comes only once.
    #[inline(always)]
    pub(super) fn find(
        self,
        from: usize,
        mut is_wanted: impl FnMut(usize, &GateHandle) -> bool,
    ) -> Option<usize> {
        let (own, Policy { gates, pacers, .. }) = (&self.spec.gates, self.policy);
        let (mut position, own_count) = (from, own.len());
        while position < own_count {
            if is_wanted(position, own.get(position)?) {
                return Some(position);
            }
            position += 1;
        }
        while let Some(gate) = gates.get(position - own_count) {
            if !own.contains(gate) && is_wanted(position, gate) {
                return Some(position);
            }
            position += 1;
        }
        if !self.needs_pacer || own.judge_services() {
            return None;
        }
        let pacer = self.route.min(pacers.len().checked_sub(1)?);
        let position = own_count + gates.len() + pacer;
        (from <= position && is_wanted(position, &pacers[pacer])).then_some(position)
    }

    pub(super) fn all(self) -> impl Iterator<Item = &'a GateHandle> {
        let next = move |from| self.find(from, |_, _| true);
        core::iter::successors(next(0), move |at| next(at + 1)).map(move |at| self.at(at))
    }
}
