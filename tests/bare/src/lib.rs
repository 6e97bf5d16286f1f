//! A program without `std`, an operating system or an executor crate. All it needs is a [`Board`].
//!
//! It is built for two Cortex-M targets, run natively on a simulated board, and run as a
//! WebAssembly module whose board is imported from the host.
#![no_std]

extern crate alloc;

mod executor;
mod program;

pub use executor::Board;
pub use program::run;
