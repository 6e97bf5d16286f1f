//! The pool, through every entry point. These tests also run under Miri and the sanitizers.

mod consumers;
mod entry;
mod fairness;
mod limits;
mod memory;
mod model;
mod pinning;
mod queue;
mod scheduling;
mod support;
mod threads;
mod traits;
mod wakers;
