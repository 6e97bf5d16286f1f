//! A runner's settings as its runs read them, and what a nested run takes over.

use alloc::vec::Vec;
use core::time::Duration;

use super::Event;
use super::automatic::Automatic;
use super::scope::Scope;
use crate::clock::Nanos;
use crate::gate::GateHandle;
use crate::sync::Arc;
use crate::task::Spec;
use crate::{Backoff, CancelToken, Journal, Name, Report};

pub(crate) type Observer = dyn Fn(&Event<'_>) + Send + Sync;

pub(crate) type FindGate = dyn Fn(&str) -> GateHandle + Send + Sync;

#[derive(Clone)]
pub(crate) struct Policy {
    pub(crate) timed: bool,
    /// The lanes of each run, or the most that `automatic` may give it.
    pub(crate) concurrency: usize,
    pub(crate) automatic: Option<Automatic>,
    pub(crate) look_ahead: Option<usize>,
    pub(crate) retries: u32,
    pub(crate) timeout: Nanos,
    pub(crate) backoff: Backoff,
    /// How long each run may take.
    pub(crate) deadline: Nanos,
    /// When every run must have ended, because the task that they are inside must.
    pub(crate) ends_at: Nanos,
    /// Absent for the default, which fits the job.
    pub(crate) patience: Option<Duration>,
    pub(crate) tenant: Option<Name>,
    pub(crate) priority: Option<i32>,
    /// Present for the runs inside a nested task.
    pub(crate) scope: Option<Arc<Scope>>,
    pub(crate) tokens: Vec<CancelToken>,
    pub(crate) gates: Vec<GateHandle>,
    /// Each run adds its tenant's gates to its own copy of `gates`.
    pub(crate) per_tenant: Vec<Arc<FindGate>>,
    /// How many it has added, at the end.
    pub(crate) tenant_gates: usize,
    /// They judge the tasks that have no resource: one for each route, so that a paused service does
    /// not hold up its fallback. Routes past the last share it.
    pub(crate) pacers: Vec<GateHandle>,
    pub(crate) observers: Vec<Arc<Observer>>,
    pub(crate) reports: Vec<Report>,
    pub(crate) journal: Option<Journal>,
}

impl Policy {
    /// Naming a gate again only changes its weight.
    pub(super) fn add_gate(&mut self, gate: &GateHandle) {
        for gate in gate.lineage() {
            self.gates.retain(|known| !known.is(gate));
            self.gates.push(gate.clone());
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
    pub(crate) fn add_observer(&mut self, observer: &Arc<Observer>) {
        if !self.observers.iter().any(|known| Arc::ptr_eq(known, observer)) {
            self.observers.push(observer.clone());
        }
    }

    /// The same for a report.
    pub(crate) fn add_report(&mut self, report: &Report) {
        if !self.reports.iter().any(|known| known.is(report)) {
            self.reports.push(report.clone());
        }
    }

    /// For the runs inside a nested `task` of an `outer` run. That task passes no gate itself, so
    /// its gates go to the attempts inside it.
    pub(super) fn inherit(&mut self, outer: &Self, task: &Spec) {
        outer.observers.iter().for_each(|observer| self.add_observer(observer));
        outer.reports.iter().for_each(|report| self.add_report(report));
        // An inner run finds its tenant's gates itself, since it may have another tenant.
        let named = &outer.gates[..outer.gates.len() - outer.tenant_gates];
        for gate in task.gates.iter().chain(named) {
            if !self.has_gate(gate) {
                self.gates.push(gate.clone());
            }
        }
        for find in &outer.per_tenant {
            if !self.per_tenant.iter().any(|known| Arc::ptr_eq(known, find)) {
                self.per_tenant.push(find.clone());
            }
        }
        if self.tenant.is_none() {
            self.tenant.clone_from(&outer.tenant);
        }
        if let Some(journal) = &outer.journal {
            self.journal = Some(journal.for_inner(self.journal.as_ref()));
        }
        self.priority = self.priority.or(outer.priority);
    }
}
