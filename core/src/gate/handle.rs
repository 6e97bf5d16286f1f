//! A gate as runners and tasks hold it.

use alloc::boxed::Box;
use core::fmt;

use super::convoy::Convoys;
use super::resource::ResourceGate;
use super::resource::stand_in;
use super::{Capacity, Description, Gate, Holds, Services};
use crate::sync::Arc;

/// A shared gate, with the weight that a task puts on it. `using` takes anything that lends one.
#[derive(Clone)]
pub struct GateHandle {
    shared: Arc<Shared>,
    weight: u32,
}

struct Shared {
    gate: Box<dyn Gate>,
    description: Description,
    /// The gate again, if it is a resource, whose fast path a runner can take directly.
    resource: Option<ResourceGate>,
    convoys: Convoys,
}

impl GateHandle {
    /// Shares `gate`, at weight 1.
    pub fn new(gate: impl Gate) -> Self {
        Self::from_box(Box::new(gate))
    }

    /// Shares `gate` as one that lies within `parent`.
    pub(super) fn within(gate: impl Gate, parent: Option<Self>) -> Self {
        Self::share(Description { parent, ..gate.describe() }, Box::new(gate), None)
    }

    pub(super) fn of_resource(gate: ResourceGate) -> Self {
        Self::share(gate.describe(), Box::new(gate.clone()), Some(gate))
    }

    fn from_box(gate: Box<dyn Gate>) -> Self {
        let mut description = gate.describe();
        if core::mem::take(&mut description.paces) {
            // The controller of its service is in a gate that it lies within.
            description.parent = Some(stand_in(gate.name(), description.parent.take()));
        }
        Self::share(description, gate, None)
    }

    fn share(
        description: Description,
        gate: Box<dyn Gate>,
        resource: Option<ResourceGate>,
    ) -> Self {
        let shared = Shared { gate, description, resource, convoys: Convoys::default() };
        Self { shared: Arc::new(shared), weight: 1 }
    }

    /// The same gate, for tasks that each count as `weight`.
    #[must_use]
    pub fn weighted(&self, weight: u32) -> Self {
        Self { weight, ..self.clone() }
    }

    /// The gate itself, for a gate that wraps others.
    #[inline]
    pub fn gate(&self) -> &dyn Gate {
        &*self.shared.gate
    }

    /// The description for a gate that wraps this one. An attempt that names both passes only one.
    pub fn describe(&self) -> Description {
        Description { address: Some(self.address()), ..self.shared.description.clone() }
    }

    #[inline]
    pub(crate) fn description(&self) -> &Description {
        &self.shared.description
    }

    #[inline]
    pub(crate) fn weight(&self) -> u32 {
        self.weight
    }

    /// Present for a gate that judges services.
    #[inline]
    pub(crate) fn services(&self) -> Option<&Services> {
        self.description().services.as_ref()
    }

    /// The gate's capacity, if that is permits.
    #[inline]
    pub(crate) fn permits(&self) -> Option<&Capacity> {
        match &self.description().holds {
            Holds::Permits(capacity) => Some(capacity),
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn resource(&self) -> Option<&ResourceGate> {
        self.shared.resource.as_ref()
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.description().remote.is_some()
    }

    /// The gate that it lies directly within.
    #[inline]
    pub(crate) fn parent(&self) -> Option<&Self> {
        self.description().parent.as_ref()
    }

    /// This gate, then those that it lies within.
    #[inline]
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Self> {
        core::iter::successors(Some(self), |this| this.parent())
    }

    pub(crate) fn is_only_handle(&self) -> bool {
        Arc::strong_count(&self.shared) == 1
    }

    /// The same for all handles that lead to one limit in this process.
    #[inline]
    pub(crate) fn address(&self) -> usize {
        self.description().address.unwrap_or(Arc::as_ptr(&self.shared).addr())
    }

    /// Whether both lead to the same limit.
    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        let remote = &self.description().remote;
        self.address() == other.address()
            || (remote.is_some() && *remote == other.description().remote)
    }

    pub(super) fn convoys(&self) -> &Convoys {
        &self.shared.convoys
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
