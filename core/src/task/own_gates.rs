//! The gates that a task names itself, as opposed to those of its runner.

use alloc::boxed::Box;
use core::mem;

use smallvec::SmallVec;

use crate::gate::GateHandle;
use crate::seldom::Seldom;

/// A list in the order in which the gates are asked. One gate takes no allocation.
#[derive(Debug, Default)]
pub(crate) struct OwnGates {
    first: Seldom<GateHandle>,
    later: Seldom<Box<SmallVec<[GateHandle; 2]>>>,
}

impl OwnGates {
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        if self.is_empty() { 0 } else { 1 + self.later().len() }
    }

    #[inline(always)]
    pub(crate) fn get(&self, position: usize) -> Option<&GateHandle> {
        match position.checked_sub(1) {
            None => self.first.as_ref(),
            Some(later) => self.later().get(later),
        }
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = &GateHandle> {
        self.first.iter().chain(self.later())
    }

    #[inline(always)]
    pub(crate) fn contains(&self, gate: &GateHandle) -> bool {
        !self.is_empty() && self.iter().any(|own| own.is(gate))
    }

    /// Whether one of them judges services, so that no pacer has to.
    #[inline(always)]
    pub(crate) fn judge_services(&self) -> bool {
        !self.is_empty() && self.iter().any(|gate| gate.services().is_some())
    }

    #[inline(always)]
    fn later(&self) -> &[GateHandle] {
        self.later.as_ref().map_or(&[], |later| later)
    }

    /// Adds `gate` and those that it lies within. Naming a gate again only changes its weight.
    #[inline(always)]
    pub(crate) fn add(&mut self, gate: &GateHandle) {
        if self.is_empty() && gate.parent().is_none() {
            *self.first = Some(gate.clone());
        } else {
            // By value, since a task whose address is never taken is built straight in its lane.
            *self = mem::take(self).with(gate);
        }
    }

    #[inline(never)]
    fn with(mut self, gate: &GateHandle) -> Self {
        for gate in gate.lineage() {
            if self.first.as_ref().is_none_or(|first| first.is(gate)) {
                *self.first = Some(gate.clone());
            } else {
                let later = self.later.get_or_insert_default();
                later.retain(|known| !known.is(gate));
                later.push(gate.clone());
            }
        }
        self
    }

    /// Puts a new gate ahead of the others, so that it is asked first.
    pub(crate) fn add_first(&mut self, gate: GateHandle) {
        if let Some(second) = self.first.replace(gate) {
            self.later.get_or_insert_default().insert(0, second);
        }
    }

    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        if !self.is_empty() {
            self.first.clear();
            self.later.clear();
        }
    }
}
