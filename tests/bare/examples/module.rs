//! The program as a WebAssembly module for a host with no JavaScript, such as `host.py`.
//!
//! `std` supplies the allocator and the panic handler here; fanlane is built without it.
#![cfg(target_family = "wasm")]
#![allow(unsafe_code, reason = "a module's imports and exports cannot be declared without it")]

use std::time::Duration;

use fanlane_bare::Board;

// SAFETY: only integers cross, and the host checks the signatures when it links the module.
#[link(wasm_import_module = "host")]
unsafe extern "C" {
    safe fn now_nanos() -> u64;
    safe fn rest_until_nanos(at: u64);
}

struct Host;

impl Board for Host {
    fn now(&self) -> Duration {
        Duration::from_nanos(now_nanos())
    }

    fn rest_until(&self, at: Duration) {
        rest_until_nanos(at.as_nanos().try_into().unwrap_or(u64::MAX));
    }
}

// SAFETY: no other symbol in the module has this name.
#[unsafe(no_mangle)]
extern "C" fn fanlane_run() -> u32 {
    fanlane_bare::run(&Host)
}
