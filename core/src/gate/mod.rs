//! Gates: asked before each attempt, and told how it ended.
//!
//! This module is for writing a gate of your own; start at [`Gate`].

mod budget;
mod keyed;
mod protocol;
mod rate;
mod resource;

pub use budget::{Account, Amount, Budget, Claim, Measure};
pub use keyed::Keyed;
pub use protocol::{
    Allowance, Ending, Entry, Gate, GateHandle, Outcome, Pass, Quota, Refusal, Request, Waiter,
};
pub use rate::Rate;
pub use resource::Resource;

pub(crate) use protocol::{Host, Terms};
pub(crate) use resource::runner_pacer;
