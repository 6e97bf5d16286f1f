//! The permits that a run takes for its plain attempts, while their resource is calm.

use super::door::Door;
use crate::gate::{GateHandle, Pass};
use crate::sync::Arc;

/// A run's way through its tasks' only gate, when that is a resource. It makes no request and gives
/// no outcome, so it fails whenever the resource wants them. Dropping it returns what it holds.
///
/// An attempt that ends leaves its permits as the spare. If another starts straight away it takes
/// them, which saves both an atomic write. Otherwise the run returns the spare.
#[derive(Default)]
pub(crate) struct Lease {
    /// Absent for a run with no gate.
    door: Option<Door>,
    weight: usize,
    /// How many attempts it holds permits for, with the spare.
    held: usize,
    has_spare: bool,
    /// Whether anybody can count the permits or run out of them, as nobody can a pacer's.
    is_limit: bool,
}

impl Lease {
    /// `None` unless `gate` is a resource.
    #[inline]
    pub(crate) fn new(gate: &GateHandle, is_limit: bool) -> Option<Self> {
        let (door, weight) = (Some(gate.door()?.clone()), gate.weight() as usize);
        Some(Self { door, weight, held: 0, has_spare: false, is_limit })
    }

    #[inline(always)]
    pub(crate) fn is_for(&self, gate: &GateHandle) -> bool {
        let doors = self.door.as_ref().zip(gate.door());
        doors.is_some_and(|(ours, its)| Arc::ptr_eq(&ours.0, &its.0))
            && self.weight == gate.weight() as usize
    }

    /// Whether a running attempt has its permits.
    #[inline]
    pub(crate) fn is_in_use(&self) -> bool {
        self.held > usize::from(self.has_spare)
    }

    #[inline(always)]
    pub(crate) fn enter(&mut self) -> Option<Pass> {
        let pass = match &self.door {
            None => Pass(0),
            Some(door) if self.has_spare => door.calm_pass()?,
            Some(door) => door.try_enter(self.weight)?,
        };
        self.held += usize::from(!self.has_spare);
        self.has_spare = false;
        Some(pass)
    }

    /// Whether the attempt's permits went back. If not, [`hand_over`](Self::hand_over) its pass.
    #[inline(always)]
    pub(crate) fn leave(&mut self) -> bool {
        if !self.has_spare {
            self.has_spare = self.door.as_ref().is_none_or(|door| door.calm_pass().is_some());
            return self.has_spare;
        }
        let has_left = self.door.as_ref().is_none_or(|door| door.try_leave(self.weight));
        self.held -= usize::from(has_left);
        has_left
    }

    /// Leaves it to the caller to give `pass` back to the gate, if there is a gate.
    pub(crate) fn hand_over(&mut self, pass: Pass) -> Option<Pass> {
        self.held -= 1;
        self.door.is_some().then_some(pass)
    }

    /// Whether it has a spare that others could miss.
    #[inline(always)]
    pub(crate) fn withholds(&self) -> bool {
        self.has_spare & self.is_limit
    }

    #[inline]
    pub(crate) fn return_spare(&mut self) {
        if core::mem::take(&mut self.has_spare) {
            self.give_back(1);
        }
    }

    fn give_back(&mut self, attempts: usize) {
        self.held -= attempts;
        self.door.iter().for_each(|door| door.give_back(attempts * self.weight));
    }
}

impl Drop for Lease {
    #[inline]
    fn drop(&mut self) {
        if self.held > 0 {
            self.give_back(self.held);
        }
    }
}
