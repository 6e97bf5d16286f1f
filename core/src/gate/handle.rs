//! A gate as runners and tasks hold it.

use alloc::boxed::Box;
use core::fmt;

use super::Gate;
use crate::sync::Arc;

/// A shared gate, with the weight that a task puts on it. `using` takes anything that lends one.
#[derive(Clone)]
pub struct GateHandle {
    gate: Arc<dyn Gate>,
    weight: u32,
    paces: bool,
    has_parent: bool,
    /// Its passes count from the time at which they are given, and are cheap to get again.
    pub(crate) renews: bool,
}

impl GateHandle {
    /// Shares `gate`, at weight 1.
    pub fn new(gate: impl Gate) -> Self {
        let (paces, has_parent) = (gate.paces(), gate.parent().is_some());
        Self {
            gate: Arc::from(Box::new(gate) as Box<dyn Gate>),
            weight: 1,
            paces,
            has_parent,
            renews: false,
        }
    }

    /// The same gate, for tasks that each count as `weight`.
    #[must_use]
    pub fn weighted(&self, weight: u32) -> Self {
        Self { weight, ..self.clone() }
    }

    /// The gate itself, for a gate that wraps others.
    #[inline]
    pub fn gate(&self) -> &dyn Gate {
        &*self.gate
    }

    #[inline]
    pub(crate) fn weight(&self) -> u32 {
        self.weight
    }

    #[inline]
    pub(crate) fn paces(&self) -> bool {
        self.paces
    }

    /// This gate, then those that it lies within.
    #[inline]
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Self> {
        core::iter::successors(Some(self), |this| this.has_parent.then(|| this.gate.parent())?)
    }

    pub(crate) fn is_only_handle(&self) -> bool {
        Arc::strong_count(&self.gate) == 1
    }

    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        core::ptr::addr_eq(self.gate(), other.gate())
    }
}

impl AsRef<Self> for GateHandle {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl AsMut<Self> for GateHandle {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

impl fmt::Debug for GateHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GateHandle")
            .field("name", &self.gate.name())
            .field("weight", &self.weight)
            .finish()
    }
}
