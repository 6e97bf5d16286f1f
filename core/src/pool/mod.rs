//! The pool: the one scheduler. All concurrency in the crate goes through [`Engine`].
//!
//! The futures and streams here hold their `poll` as a function pointer, so that their trait
//! implementations need no bounds. `join!` stores each future's output type, and inside
//! `tokio::spawn` rustc cannot prove such bounds again for closures that borrow.

mod batch;
mod collect;
mod engine;
mod feed;
mod fold;
mod lanes;
mod map;
mod outbox;
mod queue;
mod results;
mod stream;
mod wake;

pub use batch::Batch;
pub use collect::TryBatch;
pub use fold::Fold;
pub use map::{map, map_stream, try_map};
pub use queue::Pool;
pub use stream::BatchStream;

pub(crate) use batch::{Extensible, Gives};
pub(crate) use collect::{FailFast, Fallible};
pub(crate) use engine::{Engine, Schedule, Sink, Turn};
pub(crate) use feed::{Dry, Feed, FromIter, FromStream, Next};
pub(crate) use lanes::Place;
#[cfg(not(feature = "std"))]
pub(crate) use wake::locals::pool_locals;

#[track_caller]
pub(crate) fn check_limit(limit: usize) {
    assert!(limit > 0, "concurrency limit must be at least 1");
}
