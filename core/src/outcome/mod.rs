//! What tasks, gates and runners all speak of: names, usage and failures.

mod chain;
mod failure;
mod name;
mod usage;

pub use chain::FailureChain;
pub use failure::{Failure, FailureKind, Verdict};
pub use name::Name;
pub use usage::{Money, Usage};
