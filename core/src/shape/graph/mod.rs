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

/// The types that a graph is made of, as [`parts`](crate::parts) has those of a batch. To name a graph,
/// use [`SendGraph`] or [`LocalGraph`].
pub mod parts {
    pub use super::builder::{Planned, Running};
    pub use super::inputs::{Given, Read};
    pub use super::node::Source;
    pub use super::outcome::Disclosure;
    pub use super::vertex::{Erased, Holds, Vertex};
    pub use super::wiring::{NodeJob, Wiring};
    #[doc(hidden)]
    pub use super::{node::GraphId, outcome::Entries};
}
