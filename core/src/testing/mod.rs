//! Tools for testing code that is built on fanlane.

mod call;
mod limits;
mod memory_journal;
mod profile;
mod provider;
mod server;
mod virtual_clock;

pub use call::{SimCall, SimError, SimWork};
pub use memory_journal::MemoryJournal;
pub use profile::SimProfile;
pub use provider::{SimCounts, SimProvider};
pub use virtual_clock::{VirtualClock, VirtualSleep};
