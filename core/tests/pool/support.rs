use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

pub(crate) fn secs(secs: usize) -> Duration {
    Duration::from_secs(secs as u64)
}

/// `full`, or a size that Miri gets through.
pub(crate) const fn scaled(full: usize, miri: usize) -> usize {
    if cfg!(miri) { miri } else { full }
}

/// Counts what is alive now, at most, and ever.
#[derive(Default)]
pub(crate) struct Gauge {
    pub(crate) now: Cell<usize>,
    pub(crate) peak: Cell<usize>,
    pub(crate) total: Cell<usize>,
}

pub(crate) struct Held<'a>(&'a Gauge);

impl Gauge {
    pub(crate) fn hold(&self) -> Held<'_> {
        self.total.set(self.total.get() + 1);
        self.now.set(self.now.get() + 1);
        self.peak.set(self.peak.get().max(self.now.get()));
        Held(self)
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.now.set(self.0.now.get() - 1);
    }
}

/// A task that is polled by hand, and counts its wakes.
pub(crate) struct Parent {
    wakes: Arc<Wakes>,
    waker: Waker,
}

struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

impl Parent {
    pub(crate) fn new() -> Self {
        let wakes = Arc::new(Wakes(AtomicUsize::new(0)));
        Self { waker: wakes.clone().into(), wakes }
    }

    pub(crate) fn take_wakes(&self) -> usize {
        self.wakes.0.swap(0, Relaxed)
    }

    /// How many clones of its waker others hold.
    pub(crate) fn clones(&self) -> usize {
        Arc::strong_count(&self.wakes) - 2
    }

    pub(crate) fn poll<F: Future + Unpin>(&self, future: &mut F) -> Poll<F::Output> {
        Pin::new(future).poll(&mut Context::from_waker(&self.waker))
    }

    /// Polls until `future` ends or waits for something else.
    pub(crate) fn settle<F: Future + Unpin>(&self, future: &mut F) -> Poll<F::Output> {
        loop {
            self.take_wakes();
            let polled = self.poll(future);
            if polled.is_ready() || self.take_wakes() == 0 {
                return polled;
            }
        }
    }
}

pub(crate) fn panic_message<T>(code: impl FnOnce() -> T) -> String {
    let payload = catch_unwind(AssertUnwindSafe(code)).err().expect("no panic");
    let literal = payload.downcast_ref::<&str>().map(|text| text.to_string());
    literal.unwrap_or_else(|| *payload.downcast().unwrap())
}
