//! fanlane on tokio.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! let runner = fanlane_tokio::runner().concurrency(8);
//! let settled = runner.run(fanlane::task("answer", |_| async { Ok::<_, ()>(42) })).await;
//! assert_eq!(settled.result(), Ok(&42));
//! # }
//! ```

mod cancel;
mod clock;
mod threads;

pub use cancel::{from_tokio, to_tokio};
pub use clock::TokioClock;
pub use threads::{spawn, spawn_stream, unblock};

/// A runner on [`TokioClock`].
pub type Runner = fanlane::Runner<TokioClock>;

/// A runner with the default settings. Its runs need a tokio runtime with timers enabled.
pub fn runner() -> Runner {
    Runner::new(TokioClock)
}
