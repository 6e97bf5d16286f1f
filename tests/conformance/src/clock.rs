use std::time::Duration;

use fanlane::{BoxClock, Clock};
use futures_lite::future::{or, poll_once};

use crate::support::{TICK, later, never};

async fn a_sleep_never_ends_early(clock: BoxClock) {
    for micros in [1, 900, 1_100, 2_500] {
        let at = clock.now() + Duration::from_micros(micros);
        clock.sleep_until(at).await;
        assert!(clock.now() >= at);
    }
}

async fn a_sleep_may_lie_in_the_past_or_never_end(clock: BoxClock) {
    let sleep = async |at| {
        clock.sleep_until(at).await;
        Ok(at)
    };
    assert_eq!(or(sleep(Duration::ZERO), never()).await, Ok(Duration::ZERO));
    for far in [clock.now() + Duration::from_millis(1 << 32), Duration::MAX] {
        assert_eq!(or(sleep(far), later(&clock, TICK)).await, Ok(TICK));
    }
}

async fn a_sleep_wakes_whoever_polled_it_last(clock: BoxClock) {
    let at = clock.now() + 10 * TICK;
    let mut sleep = clock.sleep_until(at);
    if poll_once(&mut sleep).await.is_none() {
        // A lane has a waker of its own, and is polled only when that one is woken.
        fanlane::map([sleep], 1, |sleep| sleep).await;
    }
    assert!(clock.now() >= at);
}

async fn runs_get_different_seeds(clock: BoxClock) {
    assert_ne!(clock.seed(), clock.seed());
}

everywhere!(
    a_sleep_never_ends_early,
    a_sleep_may_lie_in_the_past_or_never_end,
    a_sleep_wakes_whoever_polled_it_last,
    runs_get_different_seeds,
);
