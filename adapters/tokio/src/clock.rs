use std::sync::LazyLock;
use std::time::Duration;

use tokio::time::{Instant, Sleep};

/// One for the process, so that runners can share gates.
static ORIGIN: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);

/// The time at `ORIGIN`. A runtime that was paused before then reads less, and must not read zero.
const AT_ORIGIN: Duration = Duration::from_secs(365 * 24 * 3600);

/// Tokio's clock and timers. It follows `tokio::time::pause` and `advance`.
#[derive(Clone, Copy, Debug, Default)]
pub struct TokioClock;

impl fanlane::Clock for TokioClock {
    type Sleep = Sleep;

    #[inline]
    fn now(&self) -> Duration {
        let (origin, now) = (*ORIGIN, Instant::now().into_std());
        match now.checked_duration_since(origin) {
            Some(since) => AT_ORIGIN + since,
            None => AT_ORIGIN.saturating_sub(origin - now),
        }
    }

    fn sleep_until(&self, at: Duration) -> Sleep {
        tokio::time::sleep(at.saturating_sub(self.now()))
    }
}
