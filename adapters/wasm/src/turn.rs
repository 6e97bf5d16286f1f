//! Giving way to the event loop.
//!
//! Rust's futures run as microtasks, and a page neither paints nor fires a timer until there are
//! none left. So a future that yields in the usual way, by waking itself, still freezes it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use fanlane::Clock;
use futures_lite::future::yield_now;
use js_sys::Promise;
use wasm_bindgen::{JsValue, UnwrapThrowExt};
use wasm_bindgen_futures::{JsFuture, spawn_local};
use web_sys::MessageChannel;

use crate::WasmClock;

/// How long work may go on before the event loop gets a turn: half a frame at 60 Hz.
const SLICE: Duration = Duration::from_millis(8);

thread_local! {
    /// Set by the first to ask after the event loop's turn, who thus always gets to run.
    static SLICE_END: Cell<Option<Duration>> = const { Cell::new(None) };
    /// `Some` for as long as `resume_waiting` runs.
    static WAITING: RefCell<Option<VecDeque<Waker>>> = const { RefCell::new(None) };
}

/// Awaits `future`, and lets the page paint and its timers fire when it has been busy for 8 ms.
///
/// A runner does this by itself; [`fanlane::map`] has no clock, and needs this. Around a batch it
/// looks at the time after every 512 jobs. If jobs compute for long, put it around each of them.
///
/// ```no_run
/// # async fn example() {
/// use fanlane_wasm::cooperative;
///
/// let squares = cooperative(fanlane::map(0..1_000_000_u64, 8, |n| async move { n * n })).await;
/// let sums = fanlane::map(0..100_u64, 8, |n| cooperative(async move { (0..n << 20).sum::<u64>() })).await;
/// # }
/// ```
///
/// # Cancel safety
/// Dropping it drops `future`.
pub async fn cooperative<F: IntoFuture>(future: F) -> F::Output {
    let mut future = pin!(future.into_future());
    poll_fn(|cx| {
        ready!(poll_turn(cx));
        future.as_mut().poll(cx)
    })
    .await
}

pub(crate) fn poll_turn(cx: &mut Context<'_>) -> Poll<()> {
    if SLICE_END.get().is_none() {
        SLICE_END.set(Some(WasmClock.now() + SLICE));
        return Poll::Ready(());
    }
    if !slice_is_over() {
        return Poll::Ready(());
    }
    WAITING.with_borrow_mut(|waiting| {
        let waiting = waiting.get_or_insert_with(|| {
            spawn_local(resume_waiting());
            VecDeque::new()
        });
        if !waiting.back().is_some_and(|last| last.will_wake(cx.waker())) {
            waiting.push_back(cx.waker().clone());
        }
    });
    Poll::Pending
}

fn slice_is_over() -> bool {
    SLICE_END.get().is_some_and(|end| WasmClock.now() >= end)
}

/// Wakes one at a time while the slice lasts. Woken together, the same one could be polled first
/// each time and use up every slice.
async fn resume_waiting() {
    loop {
        event_loop_turn().await;
        SLICE_END.set(None);
        while !slice_is_over() {
            let next = WAITING.with_borrow_mut(|waiting| waiting.as_mut()?.pop_front());
            let Some(next) = next else { return WAITING.set(None) };
            next.wake();
            yield_now().await;
        }
    }
}

/// A message rather than a timer, which browsers delay by 4 ms, and by a second in a hidden tab.
/// The channel is new each time, since an open one would keep Node from exiting.
async fn event_loop_turn() {
    let Ok(channel) = MessageChannel::new() else {
        return WasmClock.sleep(Duration::from_millis(1)).await;
    };
    let receiver = channel.port1();
    let delivered = Promise::new(&mut |resolve, _| receiver.set_onmessage(Some(&resolve)));
    channel.port2().post_message(&JsValue::NULL).expect_throw("null can be sent");
    JsFuture::from(delivered).await.expect_throw("nothing rejects the promise");
    receiver.close();
}
