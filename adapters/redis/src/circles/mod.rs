//! Ending circles of waits that run through shared gates, which no one process sees whole.
//!
//! A [stall](fanlane::gate::Stall) is what some tasks hold of a shared gate while they wait at
//! others. Each connection has a *speaker*, which states the stalls that wait at its gates.
//!
//! - `registry` has all of this process's shared gates, whatever connection they came from.
//! - `speaker` finds the stalls among them, states them, and ends those that are in a circle.
//! - `servers` carries statements to every server that they concern, and from one to the next.
//! - `board` says what the statements of all speakers add up to.

mod board;
mod registry;
mod servers;
mod speaker;

pub(crate) use registry::Registration;
pub(crate) use speaker::watch;
