//! The one queue. Everything in fanlane that waits for its turn waits in a [`Queue`].

mod queue;
mod sleepers;

pub use queue::{Queue, Rank, Ticket};

pub(crate) use sleepers::Sleepers;
