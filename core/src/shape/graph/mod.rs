//! Typed nodes that start the moment their own inputs are ready; start at [`Graph`].

mod blueprint;
mod branch;
mod builder;
mod inputs;
mod node;
mod outcome;
#[cfg(feature = "serde")]
mod reading;
mod vertex;
mod wiring;

pub use blueprint::{Blueprint, BlueprintError, Limits, PlannedNode};
pub use branch::{Branch, Gap};
pub use builder::{Graph, LocalGraph, SendGraph};
pub use inputs::Inputs;
pub use node::{Node, Optional, Required};
pub use outcome::Outcome;
