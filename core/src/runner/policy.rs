//! A runner's settings as its runs read them, and what a nested run takes over.

use alloc::vec::Vec;
use core::time::Duration;

use super::Event;
use crate::clock::Nanos;
use crate::gate::{GateHandle, Lease};
use crate::sync::Arc;
use crate::task::Spec;
use crate::{Backoff, CancelToken, Name};

pub(crate) type Observer = dyn Fn(&Event<'_>) + Send + Sync;

pub(crate) type FindGate = dyn Fn(&str) -> GateHandle + Send + Sync;

#[derive(Clone)]
pub(crate) struct Policy {
    pub(crate) timed: bool,
    pub(crate) concurrency: usize,
    pub(crate) retries: u32,
    pub(crate) timeout: Nanos,
    pub(crate) backoff: Backoff,
    pub(crate) deadline: Nanos,
    pub(crate) patience: Duration,
    pub(crate) tenant: Option<Name>,
    pub(crate) tokens: Vec<CancelToken>,
    pub(crate) gates: Vec<GateHandle>,
    /// Each run adds its tenant's gates to its own copy of `gates`.
    pub(crate) per_tenant: Vec<Arc<FindGate>>,
    /// How many it has added, at the end.
    pub(crate) tenant_gates: usize,
    /// For tasks with no gate that paces: one for each route, so that a throttled service does
    /// not hold up its fallback. Routes past the last share it.
    pub(crate) pacers: Vec<GateHandle>,
    pub(crate) observers: Vec<Arc<Observer>>,
}

impl Policy {
    /// Naming a gate again only changes its weight.
    pub(super) fn add_gate(&mut self, gate: &GateHandle) {
        for gate in gate.lineage() {
            self.gates.retain(|known| !known.is(gate));
            self.gates.push(gate.clone());
        }
    }

    /// A way through the gates for tasks that name only `own`, if nobody observes them.
    #[inline]
    pub(super) fn lease(&self, own: Option<&GateHandle>) -> Option<Lease> {
        match (own, &self.gates[..], &self.pacers[..]) {
            _ if !self.observers.is_empty() => None,
            (None, [], []) => Some(Lease::default()),
            (None, [], [pacer, ..]) => Lease::new(pacer, false),
            (None, [gate], _) | (Some(gate), [], _) => Lease::new(gate, true),
            _ => None,
        }
    }

    fn has_gate(&self, gate: &GateHandle) -> bool {
        self.gates.iter().any(|known| known.is(gate))
    }

    pub(super) fn add_tenant_gates(&mut self) {
        for position in 0..self.per_tenant.len() {
            let found = (self.per_tenant[position])(self.tenant.as_deref().unwrap_or_default());
            for gate in found.lineage() {
                if !self.has_gate(gate) {
                    self.gates.push(gate.clone());
                    self.tenant_gates += 1;
                }
            }
        }
    }

    /// Adds `observer` unless it is there, so that it hears each event once.
    pub(crate) fn add_observer(this: &mut Arc<Self>, observer: &Arc<Observer>) {
        if !this.observers.iter().any(|known| Arc::ptr_eq(known, observer)) {
            Arc::make_mut(this).observers.push(observer.clone());
        }
    }

    /// For a run that is the `task` of an `outer` one. That task passes no gate itself, so its
    /// gates go to the attempts inside it. A policy that has them all is not copied.
    pub(super) fn inherit(this: &mut Arc<Self>, outer: &Self, task: Option<&Spec>) {
        for observer in &outer.observers {
            Self::add_observer(this, observer);
        }
        // The inner run finds its tenant's gates itself, since it may have another tenant.
        let named = &outer.gates[..outer.gates.len() - outer.tenant_gates];
        for gate in task.into_iter().flat_map(Spec::gates).chain(named) {
            if !this.has_gate(gate) {
                Arc::make_mut(this).gates.push(gate.clone());
            }
        }
        for find in &outer.per_tenant {
            if !this.per_tenant.iter().any(|known| Arc::ptr_eq(known, find)) {
                Arc::make_mut(this).per_tenant.push(find.clone());
            }
        }
        if this.tenant.is_none() && outer.tenant.is_some() {
            Arc::make_mut(this).tenant.clone_from(&outer.tenant);
        }
    }
}
