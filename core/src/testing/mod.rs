//! Tools for testing code that is built on fanlane.

mod virtual_clock;

pub use virtual_clock::{VirtualClock, VirtualSleep};
