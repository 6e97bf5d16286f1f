//! Language-model calls as fanlane tasks.
#![no_std]

extern crate alloc;

mod extract;

pub use extract::{ExtractError, extract};
