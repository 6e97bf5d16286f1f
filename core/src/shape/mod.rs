//! Shapes: ways to arrange tasks. Each is a [`Plan`](crate::runner::Plan) on the one pool and the
//! one attempt loop, so every policy holds in all of them.

mod crawl;
pub mod graph;
mod iterate;
mod iterated;
mod nest;
mod nested;
mod parallel;
mod pipeline;
mod race;
mod single;
mod stages;
mod stop_when;
mod workflow;

pub use iterate::Iterate;
pub use iterated::{ExitReason, Iterated};
pub use pipeline::Pipeline;
pub use race::Race;

pub use workflow::Workflow;
