#![doc = include_str!("../README.md")]
//!
//! ## Where to look
//!
//! | Idea | Start at |
//! |---|---|
//! | The pool schedules futures | [`map`], [`try_map`], [`map_stream`], [`Pool`], and [`Batch`] for ways to take results |
//! | A task can be attempted again | [`task()`], [`task_with`], [`once`], and the methods of [`Task`] |
//! | Gates limit attempts | [`Resource`], [`Rate`], [`Budget`], [`Keyed`] |
//! | A runner settles tasks | [`Runner`], [`Settled`], [`Failure`], [`CancelToken`], [`Report`] |
//! | Shapes arrange tasks | [`Runner::parallel`], [`Runner::pipeline`], [`Runner::graph`], [`Runner::first_ok`], [`Runner::iterate`] |
//! | A library returns a batch | [`BoxBatch`], [`BoxMapped`], [`Parallel`], and [`parts`] for what a signature names |
#![no_std]

extern crate alloc;
#[cfg(any(feature = "std", fanlane_loom))]
extern crate std;

/// `Debug` that gives only the name, for types that hold closures and futures.
macro_rules! opaque_debug {
    ($($name:ident $(<$($parameter:ident),*>)?),*) => {$(
        impl$(<$($parameter),*>)? core::fmt::Debug for $name$(<$($parameter),*>)? {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}

mod cancel;
mod clock;
pub mod gate;
mod histogram;
pub mod journal;
mod mean;
mod outcome;
pub mod parts;
mod pool;
pub mod report;
mod runner;
mod seldom;
mod shape;
pub mod sweep;
mod sync;
mod task;
pub mod testing;
mod tree;
mod wait;

pub use cancel::{CancelToken, Stopped};
pub use clock::{BoxClock, Clock, NoClock};
pub use gate::{Budget, Keyed, Rate, Resource, Tokens};
pub use journal::Journal;
pub use outcome::{Failure, FailureChain, FailureKind, Money, Name, Usage, Verdict};
pub use pool::{Batch, BatchStream, Fold, Pool, TryBatch, map, map_stream, try_map};
pub use pool::{BoxMapped, LocalBoxMapped, Mapped};
pub use report::Report;
#[cfg(feature = "serde")]
pub use runner::Settings;
pub use runner::{Event, Runner, Settled, Step};
pub use shape::{BoxBatch, LocalBoxBatch, Parallel};
pub use shape::{ExitReason, Iterate, Iterated, Pipeline, Race, Workflow, graph};
pub use sweep::Sweep;
pub use task::work::{self, Work};
pub use task::{Attempt, Backoff, BoxTask, Hedge, LocalBoxTask, Task, once, task, task_with};
pub use task::{Cache, CacheKey, CacheStats, Scope};
pub use tree::TaskId;
