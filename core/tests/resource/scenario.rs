//! Overloaded providers, and how a client fares against them. The overload benchmark shares this.

use std::time::Duration;

use fanlane::testing::{SimError, SimProfile, SimProvider, VirtualClock};
use fanlane::{Clock, Rate, Resource};

const SIGMA: f64 = 0.5;

#[derive(Clone, Copy)]
pub(crate) enum Limit {
    /// Calls a second, and the burst.
    Bucket(f64, u32),
    Concurrent(usize),
}

#[derive(Clone, Copy)]
pub(crate) enum Upset {
    None,
    /// From 30 s to 60 s the provider takes half as much.
    Halving,
    /// From 30 s to 60 s it refuses everything.
    Outage,
}

#[derive(Clone, Copy)]
pub(crate) struct Scenario {
    pub(crate) name: &'static str,
    pub(crate) limit: Limit,
    pub(crate) upset: Upset,
    /// The median, in seconds.
    pub(crate) latency: f64,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) tasks: usize,
    pub(crate) lanes: usize,
    /// How many runners split the tasks and the lanes.
    pub(crate) runners: usize,
}

pub(crate) const BASE: Scenario = Scenario {
    name: "50 a second, burst 50",
    limit: Limit::Bucket(50.0, 50),
    upset: Upset::None,
    latency: 1.0,
    retry_after: Some(Duration::from_secs(1)),
    tasks: 5_000,
    lanes: 256,
    runners: 1,
};

const CONCURRENT: Scenario =
    Scenario { name: "50 calls at once", limit: Limit::Concurrent(50), ..BASE };

#[rustfmt::skip]
pub(crate) const SCENARIOS: &[Scenario] = &[
    BASE,
    Scenario { name: "a tenth of the rate", limit: Limit::Bucket(5.0, 5), tasks: 500, lanes: 26, ..BASE },
    Scenario { name: "ten times the rate", limit: Limit::Bucket(500.0, 500), tasks: 50_000, lanes: 2_560, ..BASE },
    Scenario { name: "rate halves for 30 s", upset: Upset::Halving, ..BASE },
    Scenario { name: "30 s outage", upset: Upset::Outage, ..BASE },
    Scenario { name: "burst 1", limit: Limit::Bucket(50.0, 1), ..BASE },
    Scenario { name: "burst 10", limit: Limit::Bucket(50.0, 10), ..BASE },
    Scenario { name: "burst 500", limit: Limit::Bucket(50.0, 500), ..BASE },
    Scenario { name: "latency 50 ms", latency: 0.05, ..BASE },
    Scenario { name: "latency 50 ms, 8 lanes", latency: 0.05, lanes: 8, ..BASE },
    Scenario { name: "no Retry-After", retry_after: None, ..BASE },
    Scenario { name: "Retry-After 5 s", retry_after: Some(Duration::from_secs(5)), ..BASE },
    Scenario { name: "4 runners, one resource", runners: 4, ..BASE },
    CONCURRENT,
    Scenario { name: "5 calls at once", limit: Limit::Concurrent(5), tasks: 500, lanes: 26, ..BASE },
    Scenario { name: "500 calls at once", limit: Limit::Concurrent(500), tasks: 50_000, lanes: 2_560, ..BASE },
    Scenario { name: "50 at once, halves for 30 s", upset: Upset::Halving, ..CONCURRENT },
    Scenario { name: "50 at once, 30 s outage", upset: Upset::Outage, ..CONCURRENT },
    Scenario { name: "50 at once, no Retry-After", retry_after: None, ..CONCURRENT },
    Scenario { name: "5 at once, latency 100 ms", limit: Limit::Concurrent(5), latency: 0.1, ..BASE },
];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Score {
    pub(crate) lost: usize,
    /// The part of all calls that was refused.
    pub(crate) refused: f64,
    /// Successes, as a part of what the provider could sustain until the last task settled.
    pub(crate) capacity: f64,
}

impl Scenario {
    fn profile(&self, divisor: u32) -> SimProfile {
        let profile = SimProfile::new().latency(Duration::from_secs_f64(self.latency), SIGMA);
        let profile = self.retry_after.into_iter().fold(profile, SimProfile::retry_after);
        match self.limit {
            Limit::Bucket(rate, burst) => profile.rate(rate / f64::from(divisor), burst),
            Limit::Concurrent(calls) => profile.refuse_above(calls / divisor as usize),
        }
    }

    /// The calls a second that the provider sustains.
    pub(crate) fn throughput(&self) -> f64 {
        match self.limit {
            Limit::Bucket(rate, _) => rate,
            Limit::Concurrent(calls) => calls as f64 / (self.latency * (SIGMA * SIGMA / 2.0).exp()),
        }
    }

    /// Scores `client`, which returns how many tasks succeeded.
    pub(crate) fn score(
        &self,
        seed: u64,
        client: impl AsyncFnOnce(&VirtualClock, &SimProvider<VirtualClock>) -> usize,
    ) -> Score {
        let clock = VirtualClock::with_seed(seed);
        let provider = SimProvider::new(clock.clone(), seed, self.profile(1));
        let (from, until) = (Duration::from_secs(30), Duration::from_secs(60));
        let (upset, part_lost) = match self.upset {
            Upset::None => (self.profile(1), 0.0),
            Upset::Halving => (self.profile(2), 0.5),
            Upset::Outage => {
                (self.profile(1).outage(from..until, SimError::Throttled(self.retry_after)), 1.0)
            }
        };
        provider.change_after(from, upset);
        provider.change_after(until, self.profile(1));

        let done = clock.block_on(client(&clock, &provider));
        let upset_time = (clock.now().clamp(from, until) - from).as_secs_f64();
        let possible = self.throughput() * (clock.now().as_secs_f64() - part_lost * upset_time);
        let counts = provider.counts();
        Score {
            lost: self.tasks - done,
            refused: counts.refused as f64 / counts.calls as f64,
            capacity: done as f64 / possible,
        }
    }

    /// With default settings, and a resource only if there is a `rate` or several runners.
    pub(crate) fn fanlane(&self, seed: u64, rate: Option<Rate>) -> Score {
        let resource = (rate.is_some() || self.runners > 1)
            .then(|| Resource::new("provider", self.lanes).rate(rate.unwrap_or(Rate::UNLIMITED)));
        self.score(seed, async |clock, provider| {
            let run = |_| {
                let runner = clock.runner().concurrency(self.lanes / self.runners);
                let runner = resource.iter().fold(runner, |runner, it| runner.using(it));
                runner.parallel((0..self.tasks / self.runners).map(|_| provider.task("call")))
            };
            let runs = fanlane::map(0..self.runners, self.runners, |n| run(n).into_future()).await;
            runs.iter().flatten().filter(|task| task.is_ok()).count()
        })
    }
}
