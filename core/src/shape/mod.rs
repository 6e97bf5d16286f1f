//! Shapes: ways to arrange tasks. Each is a [`Plan`](crate::runner::Plan) on the one pool and the
//! one attempt loop, so every policy holds in all of them.

mod nest;
mod parallel;
mod pipeline;
mod single;
mod stages;
mod stop_when;

pub use pipeline::Pipeline;
pub use single::Single;
