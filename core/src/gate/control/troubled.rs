//! Reads what a gate is told about a service's calls, and passes it on to its controller.

use super::controller::Controller;
use super::fault::{Ended, Trouble};
use super::positions::Positions;
use super::sizes::Size;
use super::visit::Stamp;
use crate::clock::{Nanos, nanos};
use crate::gate::{Ending, Outcome};

/// A service that has failed lately.
pub(super) struct Troubled {
    pub(super) controller: Controller,
    positions: Positions,
}

impl Troubled {
    /// `serial` is that of the latest call to start, and `level` the permits in use.
    pub(super) fn new(has_worked: bool, serial: u64, level: usize, now: Nanos) -> Self {
        let positions = Positions::new(serial, level);
        Self {
            controller: Controller::new(has_worked, positions.of_serial(serial), now),
            positions,
        }
    }

    pub(super) fn start(&mut self, serial: u64, now: Nanos, level: usize, has_turn: bool) -> bool {
        self.controller.start(self.positions.of_serial(serial), now, level, has_turn)
    }

    /// Leaves out a call to another service, which is at no peak of this one.
    pub(super) fn pass_by(&mut self, serial: u64) -> bool {
        self.positions.skip(serial);
        false
    }

    /// Returns whether a pause begins.
    pub(super) fn leave(&mut self, stamp: Stamp, outcome: &Outcome<'_>, in_use: usize) -> bool {
        let weight = outcome.weight() as usize;
        let call = &Ended {
            position: self.positions.of(stamp, weight),
            others: stamp.level.saturating_sub(weight),
            weight,
            is_peak: stamp.is_peak,
            started: outcome.started,
            ended: outcome.ended,
        };
        let size = Size::of(outcome.estimate(), weight);
        let task = &outcome.history.copied().unwrap_or_default();
        match (outcome.trouble, outcome.ending(), stamp.serial) {
            (Some(Trouble::Fault(fault)), ending, _) => {
                let asked =
                    if let Ending::Throttled(Some(wait)) = ending { nanos(wait) } else { 0 };
                return self.controller.failed(call, (fault, asked), size, task, in_use);
            }
            (Some(Trouble::Timeout), ..) => {
                self.controller.timed_out(call, !task.has_timed_out, in_use)
            }
            (_, Ending::Answered, _) => self.controller.answered(call, size, task),
            (_, Ending::NotStarted, Some(serial)) => {
                self.controller.not_started(call);
                self.positions.skip(serial);
            }
            _ => self.controller.inconclusive(call),
        }
        false
    }
}
