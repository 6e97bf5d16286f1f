use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::time::Duration;

use fanlane::testing::VirtualClock;
use fanlane::{Clock, FailureKind, Runner, Settled, Task, Verdict, Work, task};
use futures_lite::future::{poll_once, zip};

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) const fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// A refusal, with the wait that it asks for.
pub(crate) type Busy = Option<Duration>;

/// A clock, and a record of the calls made under it.
#[derive(Default)]
pub(crate) struct World {
    pub(crate) clock: VirtualClock,
    pub(crate) starts: RefCell<Vec<Duration>>,
    pub(crate) peak: Cell<usize>,
    running: Cell<usize>,
}

impl World {
    /// A runner whose lanes are no limit.
    pub(crate) fn runner(&self) -> Runner<VirtualClock> {
        self.clock.runner().concurrency(usize::MAX)
    }

    pub(crate) fn now(&self) -> Duration {
        self.clock.now()
    }

    /// A task that takes `length`, and gives the time at which it started.
    pub(crate) fn call(
        &self,
        length: Duration,
    ) -> Task<impl Work<Output = Duration, Error = Busy>> {
        self.call_if(length, |_| Ok(()))
    }

    /// Like `call`, but refused after 10 ms if `accept` says so, given the time.
    pub(crate) fn call_if(
        &self,
        length: Duration,
        accept: impl Fn(Duration) -> Result<(), Busy>,
    ) -> Task<impl Work<Output = Duration, Error = Busy>> {
        task("call", move |_| {
            let start = self.now();
            let verdict = accept(start);
            self.starts.borrow_mut().push(start);
            async move {
                self.running.set(self.running.get() + 1);
                self.peak.set(self.peak.get().max(self.running.get()));
                self.clock.sleep(if verdict.is_ok() { length } else { millis(10) }).await;
                self.running.set(self.running.get() - 1);
                verdict.map(|()| start)
            }
        })
        .classify(|wait| Verdict::Throttled(*wait))
    }

    /// How many calls started in `from..until`.
    pub(crate) fn starts_in(&self, from: Duration, until: Duration) -> usize {
        self.starts.borrow().iter().filter(|at| (from..until).contains(at)).count()
    }

    pub(crate) async fn after<F: IntoFuture>(&self, delay: Duration, future: F) -> F::Output {
        self.clock.sleep(delay).await;
        future.await
    }
}

/// A service that refuses every call before `time`.
pub(crate) fn down_until(
    time: Duration,
    wait: Busy,
) -> impl Fn(Duration) -> Result<(), Busy> + Copy {
    move |now| if now < time { Err(wait) } else { Ok(()) }
}

pub(crate) fn kind<T, E>(settled: &Settled<T, E>) -> Option<FailureKind> {
    settled.result().err().map(|failure| failure.kind())
}

pub(crate) fn reason<T, E>(settled: &Settled<T, E>) -> &str {
    settled.result().err().and_then(|failure| failure.reason()).unwrap_or_default()
}

/// Polls `future` once, and hands it back unfinished.
pub(crate) async fn begin<F: IntoFuture>(future: F) -> Pin<Box<F::IntoFuture>> {
    let mut future = Box::pin(future.into_future());
    assert!(poll_once(future.as_mut()).await.is_none());
    future
}

pub(crate) async fn both<A: IntoFuture, B: IntoFuture>(a: A, b: B) -> (A::Output, B::Output) {
    zip(a.into_future(), b.into_future()).await
}
