//! Gates: asked before each attempt, and told how it ended.
//!
//! This module is for writing a gate of your own; start at [`Gate`].

mod budget;
mod pacer;
mod protocol;

pub use budget::{Budget, Charge, Measure};
pub use protocol::{
    Allowance, Ending, Entry, Gate, GateHandle, Outcome, Pass, Quota, Refusal, Request, Waiter,
};

pub(crate) use pacer::runner_pacer;
pub(crate) use protocol::{Host, Terms};
