//! fanlane in a browser's window, in a worker and in Node.
//!
//! The crate compiles everywhere, but its functions need JavaScript and panic on other targets.
//!
//! ```no_run
//! # async fn example(signal: web_sys::AbortSignal) {
//! let runner = fanlane_wasm::runner().concurrency(8).cancel_on(&fanlane_wasm::from_signal(&signal));
//! let settled = runner.run(fanlane::task("answer", |_| async { Ok::<_, ()>(42) })).await;
//! assert_eq!(settled.result(), Ok(&42));
//! # }
//! ```

mod abort;
mod clock;
mod turn;

pub use abort::{AbortGuard, from_signal, to_signal};
pub use clock::{Sleep, WasmClock};
pub use turn::cooperative;

/// A runner on [`WasmClock`].
pub type Runner = fanlane::Runner<WasmClock>;

/// A runner with the default settings. Its runs give way to the event loop by themselves.
pub fn runner() -> Runner {
    Runner::new(WasmClock)
}
