//! What is particular to JavaScript hosts. `.ci/slow/wasm` runs these in Node.
#![cfg(target_family = "wasm")]

mod abort;
mod clock;
mod turn;

use std::time::Duration;

use fanlane::Clock;
use fanlane_wasm::WasmClock;

/// Lets every pending microtask run.
async fn settle() {
    WasmClock.sleep(Duration::from_millis(1)).await;
}
