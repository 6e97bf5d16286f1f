//! Virtual time, so that a test of an hour of retries takes a millisecond.

use alloc::{collections::BTreeMap, vec::Vec};
use core::fmt;
use core::pin::{Pin, pin};
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use crate::sync::atomic::{AtomicBool, Ordering};
use crate::sync::{Arc, Mutex, Wake};
use crate::{Clock, Runner};

/// A clock that moves only when everything waits, and an executor for it.
///
/// Clones are the same clock. Jitter is seeded, so a test does the same each time.
///
/// ```
/// use core::time::Duration;
/// use fanlane::{Clock, task, testing::VirtualClock};
///
/// let clock = VirtualClock::new();
/// let runner = clock.runner().retries(1_000);
/// let settled = clock.block_on(runner.run(task("down", |_| async { Err::<(), _>("503") })));
/// assert_eq!(settled.attempts(), 1_001);
/// assert!(clock.now() > Duration::from_secs(3_600));
/// ```
#[derive(Clone, Default)]
pub struct VirtualClock(Arc<Mutex<Timeline>>);

#[derive(Default)]
struct Timeline {
    now: Duration,
    sleepers: BTreeMap<(Duration, u64), Waker>,
    next_id: u64,
    next_seed: u64,
}

impl VirtualClock {
    /// A clock at time zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// A clock at time zero whose runs draw other jitter than those of another `seed`.
    pub fn with_seed(seed: u64) -> Self {
        let next_seed = fastrand::Rng::with_seed(seed).u64(..);
        Self(Arc::new(Mutex::new(Timeline { next_seed, ..Timeline::default() })))
    }

    /// A runner on this clock, with the default settings.
    pub fn runner(&self) -> Runner<Self> {
        Runner::new(self.clone())
    }

    /// Moves the time on, as blocking work would, and wakes the sleeps that are then over.
    pub fn advance(&self, by: Duration) {
        let mut due = Vec::new();
        {
            let mut timeline = self.0.lock();
            let now = timeline.now.saturating_add(by);
            timeline.now = now;
            while let Some(sleeper) =
                timeline.sleepers.first_entry().filter(|sleeper| sleeper.key().0 <= now)
            {
                due.push(sleeper.remove());
            }
        }
        due.into_iter().for_each(Waker::wake);
    }

    /// Runs `future`. Whenever it waits, the time jumps to the end of the next sleep.
    ///
    /// # Panics
    /// If it waits while nothing sleeps, since it would then hang. So it must not wait for other
    /// threads or for real I/O.
    #[track_caller]
    pub fn block_on<F: IntoFuture>(&self, future: F) -> F::Output {
        let woken = Arc::new(Flag(AtomicBool::new(false)));
        let waker = Waker::from(woken.clone());
        let mut future = pin!(future.into_future());
        loop {
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return output;
            }
            while !woken.0.swap(false, Ordering::Acquire) {
                let next = self.0.lock().sleepers.first_key_value().map(|(&(at, _), _)| at);
                let Some(next) = next else {
                    panic!("deadlock at {:?}: the future waits, and nothing sleeps", self.now())
                };
                self.advance(next.saturating_sub(self.now()));
            }
        }
    }
}

impl Clock for VirtualClock {
    type Sleep = VirtualSleep;

    fn now(&self) -> Duration {
        self.0.lock().now
    }

    fn sleep_until(&self, at: Duration) -> VirtualSleep {
        let mut timeline = self.0.lock();
        timeline.next_id += 1;
        VirtualSleep { clock: self.clone(), key: (at, timeline.next_id) }
    }

    fn seed(&self) -> u64 {
        let mut timeline = self.0.lock();
        timeline.next_seed = fastrand::Rng::with_seed(timeline.next_seed).u64(..);
        timeline.next_seed
    }
}

impl fmt::Debug for VirtualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VirtualClock").field("now", &self.now()).finish()
    }
}

/// A sleep on a [`VirtualClock`].
#[derive(Debug)]
#[must_use = "futures do nothing unless awaited"]
pub struct VirtualSleep {
    clock: VirtualClock,
    key: (Duration, u64),
}

impl Future for VirtualSleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if self.clock.now() >= self.key.0 {
            return Poll::Ready(());
        }
        let waker = cx.waker().clone();
        // Bound, so that it is dropped after the lock.
        let _old = self.clock.0.lock().sleepers.insert(self.key, waker);
        // Another thread may have moved the time meanwhile.
        if self.clock.now() >= self.key.0 { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Drop for VirtualSleep {
    fn drop(&mut self) {
        let _waker = self.clock.0.lock().sleepers.remove(&self.key);
    }
}

struct Flag(AtomicBool);

impl Wake for Flag {
    #[cfg(not(feature = "portable-atomic"))]
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Release);
    }

    // That `Arc` cannot be a method's receiver.
    #[cfg(feature = "portable-atomic")]
    fn wake(this: Arc<Self>) {
        this.0.store(true, Ordering::Release);
    }
}
