//! Tasks: named work that can be attempted again.

mod adapt;
mod backoff;
mod boxed;
mod builder;
mod cache;
mod fallback;
mod hedge;
mod leaf;
mod lookup;
mod own_gates;
mod spec;
pub mod work;

pub use backoff::Backoff;
pub use boxed::{BoxTask, LocalBoxTask};
pub use builder::Task;
pub use cache::{Cache, CacheKey, CacheStats, Scope};
pub use hedge::Hedge;
pub use leaf::{once, task, task_with};
pub use work::Attempt;

pub(crate) use spec::Spec;

/// The tasks' share of [`crate::parts`].
pub(crate) mod parts {
    pub use super::cache::Cached;
    pub use super::fallback::Fallback;
    pub use super::leaf::{Argument, Cloned, FromFn, Once};
}
