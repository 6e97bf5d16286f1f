//! Gates: asked before each attempt, and told how it ended.
//!
//! This module is for writing a gate of your own; start at [`Gate`].

mod budget;
mod control;
mod handle;
mod keyed;
mod outcome;
mod protocol;
mod rate;
mod request;
mod resource;

pub use budget::{Account, Amount, Budget, Claim, Measure};
pub use handle::GateHandle;
pub use keyed::Keyed;
pub use outcome::{Allowance, Ending, Outcome, Quota};
pub use protocol::{Entry, Gate, Identity, Pass, Refusal, Waiter};
pub use rate::Rate;
pub use request::Request;
pub use resource::Resource;

pub(crate) use request::{Host, Terms};
pub(crate) use resource::{Lease, runner_pacer};
