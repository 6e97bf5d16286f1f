use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use async_io::Timer;

/// One for the process, so that runners can share gates.
static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

/// The system's monotonic clock with async-io's timers, which work under any executor.
#[derive(Clone, Copy, Debug, Default)]
pub struct SmolClock;

impl fanlane::Clock for SmolClock {
    type Sleep = Sleep;

    #[inline]
    fn now(&self) -> Duration {
        ORIGIN.elapsed()
    }

    fn sleep_until(&self, at: Duration) -> Sleep {
        Sleep(ORIGIN.checked_add(at).map_or_else(Timer::never, Timer::at))
    }
}

/// A sleep on [`SmolClock`].
#[derive(Debug)]
#[must_use = "futures do nothing unless awaited"]
pub struct Sleep(Timer);

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut self.0).poll(cx).map(drop)
    }
}
