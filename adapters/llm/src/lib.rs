//! Language-model calls as fanlane tasks.
#![no_std]

extern crate alloc;
