//! The services behind one resource, each of which is judged apart.
//!
//! The resource's own gate stands for the service of the tasks that name none. Each named service
//! has a gate of its own, with no limit on permits, so that its pauses hold up no other's tasks.

use alloc::collections::BTreeMap;
use core::time::Duration;

use super::gate::ResourceGate;
use crate::Name;
use crate::clock::Nanos;
use crate::gate::GateHandle;
use crate::gate::control::{Case, Controller, History, Judgement};
use crate::sync::{Arc, Mutex};

/// Idle services are forgotten only once a resource has this many.
const KEPT: usize = 64;

/// A handle on a gate that judges services.
#[derive(Clone)]
pub(crate) struct Services(pub(super) ResourceGate);

#[derive(Default)]
pub(super) struct Registry(Mutex<Named>);

#[derive(Default)]
struct Named {
    gates: BTreeMap<Name, GateHandle>,
    /// How many were left after the last search for idle ones.
    kept: usize,
}

impl Registry {
    pub(super) fn is_idle(&self, now: Duration) -> bool {
        self.0.lock().gates.values().all(|gate| gate.gate().is_idle(now))
    }
}

impl Services {
    pub(crate) fn name(&self) -> &str {
        &self.0.shared.name
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.shared, &other.0.shared)
    }

    /// The gate of the service with this name.
    pub(crate) fn named(&self, name: &Name, now: Nanos) -> GateHandle {
        let mut named = self.0.shared.named.0.lock();
        if let Some(gate) = named.gates.get(name) {
            return gate.clone();
        }
        if named.gates.len() >= KEPT.max(2 * named.kept) {
            let now = Duration::from_nanos(now);
            named.gates.retain(|_, gate| !(gate.is_only_handle() && gate.gate().is_idle(now)));
            named.kept = named.gates.len();
        }
        let gate = GateHandle::of_resource(ResourceGate::of_service(name.clone()));
        named.gates.insert(name.clone(), gate.clone());
        gate
    }

    /// Whether this is the gate of a named service.
    pub(crate) fn is_named(&self) -> bool {
        self.0.shared.is_named
    }

    /// Rules on a failure that the gate has been told of.
    pub(crate) fn judge(&self, task: History, case: &Case) -> Option<Judgement> {
        self.0.inspect(|waitlist| {
            let controller = waitlist.limit.limits.controller()?;
            Some(controller.judge(task, case, self.name(), waitlist.limit.calling()))
        })?
    }

    /// Whether no call has succeeded since the service's last failure.
    pub(crate) fn is_failing(&self) -> bool {
        let is_failing =
            self.0.inspect(|it| it.limit.limits.controller().map(Controller::is_failing));
        is_failing.flatten().unwrap_or(false)
    }
}
