//! A gate as runners and tasks hold it.

use alloc::boxed::Box;
use core::fmt;

use super::Gate;
use super::resource::Door;
use crate::sync::Arc;

/// A shared gate, with the weight that a task puts on it. `using` takes anything that lends one.
#[derive(Clone)]
pub struct GateHandle {
    gate: Kind,
    weight: u32,
    paces: bool,
    has_parent: bool,
    reserves: bool,
    /// Its passes count from the time at which they are given, and are cheap to get again.
    pub(crate) renews: bool,
}

/// A run can pass a resource by a shorter way, so that type is not erased.
#[derive(Clone)]
enum Kind {
    Resource(Arc<Door>),
    Other(Arc<dyn Gate>),
}

impl Kind {
    #[inline]
    fn get(&self) -> &dyn Gate {
        match self {
            Self::Resource(door) => &**door,
            Self::Other(gate) => &**gate,
        }
    }
}

impl GateHandle {
    /// Shares `gate`, at weight 1.
    pub fn new(gate: impl Gate) -> Self {
        Self::of_kind(Kind::Other(Arc::from(Box::new(gate) as Box<dyn Gate>)))
    }

    pub(super) fn of_resource(door: Door) -> Self {
        let gate = Kind::Resource(Arc::new(door));
        Self { renews: true, ..Self::of_kind(gate) }
    }

    fn of_kind(gate: Kind) -> Self {
        let own = gate.get();
        let (paces, reserves, has_parent) = (own.paces(), own.reserves(), own.parent().is_some());
        Self { gate, weight: 1, paces, has_parent, reserves, renews: false }
    }

    /// The same gate, for tasks that each count as `weight`.
    #[must_use]
    pub fn weighted(&self, weight: u32) -> Self {
        Self { weight, ..self.clone() }
    }

    /// The gate itself, for a gate that wraps others.
    #[inline]
    pub fn gate(&self) -> &dyn Gate {
        self.gate.get()
    }

    #[inline]
    pub(super) fn door(&self) -> Option<&Door> {
        if let Kind::Resource(door) = &self.gate { Some(door) } else { None }
    }

    #[inline]
    pub(crate) fn weight(&self) -> u32 {
        self.weight
    }

    #[inline]
    pub(crate) fn paces(&self) -> bool {
        self.paces
    }

    #[inline]
    pub(crate) fn reserves(&self) -> bool {
        self.reserves
    }

    /// This gate, then those that it lies within.
    #[inline]
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Self> {
        core::iter::successors(Some(self), |this| this.has_parent.then(|| this.gate().parent())?)
    }

    pub(crate) fn is_only_handle(&self) -> bool {
        match &self.gate {
            Kind::Resource(door) => Arc::strong_count(door) == 1,
            Kind::Other(gate) => Arc::strong_count(gate) == 1,
        }
    }

    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.gate().identity() == other.gate().identity()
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
            .field("name", &self.gate().name())
            .field("weight", &self.weight)
            .finish()
    }
}
