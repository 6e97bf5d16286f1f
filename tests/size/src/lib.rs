//! What the programs in `examples` share. `measure` builds them for wasm32 and prints their sizes.

use std::future::poll_fn;
use std::hint::black_box;
use std::ops::Range;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

/// Doubles `n`, after waiting once.
pub fn job(n: u32) -> impl Future<Output = u32> {
    let mut waited = false;
    poll_fn(move |cx| {
        if black_box(std::mem::replace(&mut waited, true)) {
            return Poll::Ready(2 * n);
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}

/// Runs `program` on items and a limit that the optimizer cannot see, and checks its results.
pub fn run(program: impl AsyncFnOnce(Range<u32>, usize) -> Vec<u32>) {
    let mut future = pin!(program(black_box(0..100), black_box(8)));
    let results = loop {
        if let Poll::Ready(results) =
            future.as_mut().poll(&mut Context::from_waker(black_box(Waker::noop())))
        {
            break results;
        }
    };
    if !results.into_iter().eq((0..200).step_by(2)) {
        std::process::abort();
    }
}
