//! What a user would put together from futures-buffered, backon and governor.

use std::num::NonZeroU32;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use fanlane::testing::{SimError, VirtualClock};
use fanlane::{Clock, Verdict};
use futures_buffered::BufferedStreamExt;
use futures_lite::{StreamExt, stream};
use governor::{Quota, RateLimiter};

use crate::scenario::{Scenario, Score};

#[derive(Clone, Copy)]
pub(crate) enum Peer {
    /// backon's default schedule with jitter: four attempts, none sooner than the provider asks.
    Backon,
    /// The same schedule, behind governor at this many calls a second.
    Governed(u32),
}

#[derive(Clone)]
struct GovernorClock(VirtualClock);

impl governor::clock::Clock for GovernorClock {
    type Instant = Duration;

    fn now(&self) -> Duration {
        self.0.now()
    }
}

impl Peer {
    pub(crate) fn score(self, scenario: &Scenario, seed: u64) -> Score {
        scenario.score(seed, async |clock, provider| {
            let limiter = &self.rate().map(|rate| {
                RateLimiter::direct_with_clock(
                    Quota::per_second(rate),
                    GovernorClock(clock.clone()),
                )
            });
            let call = || async move {
                // As `until_ready` does, which cannot sleep on a virtual clock.
                while let Some(Err(denied)) = limiter.as_ref().map(|limiter| limiter.check()) {
                    clock.sleep(denied.wait_time_from(clock.now())).await;
                }
                provider.call().await
            };
            let jobs = (0..scenario.tasks as u64).map(|index| {
                let clock = clock.clone();
                call.retry(
                    ExponentialBuilder::new().with_jitter().with_jitter_seed(seed << 32 | index),
                )
                .sleep(move |wait| clock.sleep(wait))
                .adjust(move |error, wait| wait.map(|wait| no_sooner_than_asked(error, wait)))
            });
            stream::iter(jobs)
                .buffered_unordered(scenario.lanes)
                .filter(Result::is_ok)
                .count()
                .await
        })
    }

    fn rate(self) -> Option<NonZeroU32> {
        if let Self::Governed(rate) = self { NonZeroU32::new(rate) } else { None }
    }
}

fn no_sooner_than_asked(error: &SimError, wait: Duration) -> Duration {
    if let Verdict::Throttled(Some(asked)) = error.verdict() { wait.max(asked) } else { wait }
}
