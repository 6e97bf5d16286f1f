//! The permits that a run takes for its plain attempts, while their resource is calm.

use super::door::Door;
use crate::gate::{GateHandle, Pass};

/// A run's way through its only gate, when that is a resource. It makes no request and gives no
/// outcome, so it fails whenever the resource wants them. Dropping it returns what it holds.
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
    /// Whether anybody can count the permits or run out of them. A pacer's are hidden and unlimited.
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
    pub(crate) fn enter(&mut self) -> Option<Pass> {
        let Some(door) = &self.door else { return Some(Pass(0)) };
        let pass = if self.has_spare { door.calm_pass() } else { door.try_enter(self.weight) }?;
        self.held += usize::from(!self.has_spare);
        self.has_spare = false;
        Some(pass)
    }

    /// Whether the attempt's permits went back. If not, [`hand_over`](Self::hand_over) its pass.
    #[inline(always)]
    pub(crate) fn leave(&mut self) -> bool {
        let Some(door) = &self.door else { return true };
        if !self.has_spare {
            self.has_spare = door.calm_pass().is_some();
            return self.has_spare;
        }
        let has_left = door.try_leave(self.weight);
        self.held -= usize::from(has_left);
        has_left
    }

    /// Leaves it to the caller to give `pass` back to the gate, if there is a gate.
    pub(crate) fn hand_over(&mut self, pass: Pass) -> Option<Pass> {
        self.door.as_ref()?;
        self.held -= 1;
        Some(pass)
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
