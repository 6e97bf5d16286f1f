//! One suite for every host. A case is an async function of a clock, and `everywhere!` runs it
//! under each executor, or in Node when built for wasm32.
//!
//! The clocks are real and the machine may stall at any point, so cases order their steps with
//! channels and barriers, and assert only that at least some time has passed.
#![cfg(test)]

#[macro_use]
mod hosts;

mod cancellation;
mod clock;
mod limits;
mod llm;
mod pipeline;
mod pool;
mod retries;
mod shapes;
mod sharing;
mod support;
