//! Stopping runs from outside, and saying why a run stopped.

mod halt;
mod token;

pub use halt::Stopped;
pub use token::CancelToken;

pub(crate) use halt::{Force, Halt};
pub(crate) use token::Watch;
