//! Runs inside tasks, and tasks that need several gates. Every test asserts the time that it took, so
//! that no timer can stand in for the mechanism under test.

mod circles;
mod keys;
mod lending;
mod nested;
mod observers;
mod queue;
mod several_gates;
mod shared_reads;

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use fanlane::testing::VirtualClock;
use fanlane::{Clock, FailureKind, Runner, Settled, Task, Work, task};
use futures_lite::future::or;

fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

/// A clock, and a service that counts its calls.
#[derive(Default)]
struct World {
    clock: VirtualClock,
    calls: Cell<usize>,
    running: Cell<usize>,
    peak: Cell<usize>,
}

struct Running<'a>(&'a Cell<usize>);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() - 1);
    }
}

impl World {
    /// A runner whose lanes are no limit.
    fn runner(&self) -> Runner<VirtualClock> {
        self.clock.runner().concurrency(usize::MAX)
    }

    /// A call that takes `length`, and gives the time at which it started.
    fn call(&self, length: Duration) -> Task<impl Work<Output = Duration, Error = ()>> {
        task("call", move |_| async move {
            let (start, _running) = (self.clock.now(), Running(&self.running));
            self.calls.set(self.calls.get() + 1);
            self.running.set(self.running.get() + 1);
            self.peak.set(self.peak.get().max(self.running.get()));
            self.clock.sleep(length).await;
            Ok(start)
        })
    }

    /// Runs `future`, and gives its output with the time at its end.
    fn run<T>(&self, future: impl Future<Output = T>) -> (T, Duration) {
        let hang = async {
            self.clock.sleep(secs(24 * 3_600)).await;
            panic!("no end in a day")
        };
        (self.clock.block_on(or(future, hang)), self.clock.now())
    }
}

/// Polls `future` with a waker of its own, as `FuturesUnordered` does.
async fn behind_foreign_waker<T>(future: impl Future<Output = T>) -> T {
    struct Foreign(Waker);
    impl Wake for Foreign {
        fn wake(self: Arc<Self>) {
            self.0.wake_by_ref();
        }
    }
    let mut future = pin!(future);
    poll_fn(|cx| {
        let waker = Waker::from(Arc::new(Foreign(cx.waker().clone())));
        future.as_mut().poll(&mut Context::from_waker(&waker))
    })
    .await
}

fn kind<T, E>(settled: &Settled<T, E>) -> Option<FailureKind> {
    settled.result().err().map(|failure| failure.kind())
}

fn reason<T, E>(settled: &Settled<T, E>) -> &str {
    settled.result().err().and_then(|failure| failure.reason()).unwrap_or_default()
}
