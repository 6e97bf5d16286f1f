//! fanlane on smol, async-std or any `block_on`.
//!
//! ```
//! # async_io::block_on(async {
//! let runner = fanlane_smol::runner().concurrency(8);
//! let settled = runner.run(fanlane::task("answer", |_| async { Ok::<_, ()>(42) })).await;
//! assert_eq!(settled.result(), Ok(&42));
//! # });
//! ```

mod clock;
mod threads;

pub use clock::{Sleep, SmolClock};
pub use threads::unblock;

/// A runner on [`SmolClock`].
pub type Runner = fanlane::Runner<SmolClock>;

/// A runner with the default settings.
pub fn runner() -> Runner {
    Runner::new(SmolClock)
}
