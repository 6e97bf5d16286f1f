//! Servers of unknown capacity, and how a client fares against the best fixed number of lanes.
//! The overload benchmark shares this.

use std::time::Duration;

use fanlane::testing::{SimProfile, SimProvider, VirtualClock};
use fanlane::{Clock, Runner};

/// With this sigma, p90 of a log-normal latency is ten times its p10.
pub(crate) const WIDE: f64 = 0.9;

/// The most calls in flight that a client is allowed.
pub(crate) const MOST: usize = 10_000;

const CALLS_A_SLOT: usize = 300;

/// What a server does with more calls than it has slots.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Overload {
    Refuses,
    Queues,
    SlowsDown,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Case {
    pub(crate) overload: Overload,
    pub(crate) slots: usize,
    /// The slots from 100 to 200 mean latencies after the start.
    pub(crate) slots_meanwhile: usize,
    pub(crate) median: Duration,
    pub(crate) sigma: f64,
    pub(crate) seed: u64,
}

/// How a client's job went.
pub(crate) struct Effort {
    pub(crate) succeeded: usize,
    /// The time that its calls spent in flight, in all.
    pub(crate) call_time: Duration,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Score {
    pub(crate) lost: usize,
    /// As a part of the speed of the best fixed number.
    pub(crate) speed: f64,
    /// The mean calls in flight, and the mean slots, over the time of the job.
    pub(crate) in_flight: f64,
    pub(crate) slots: f64,
    /// The part of all calls that was refused.
    pub(crate) refused: f64,
}

impl Score {
    pub(crate) fn meets_goals(&self) -> bool {
        self.lost == 0
            && self.speed >= 0.9
            && self.in_flight <= 2.0 * self.slots + 4.0
            && self.refused <= 0.06
    }
}

impl Case {
    pub(crate) fn new(overload: Overload, slots: usize, seed: u64) -> Self {
        let median = Duration::from_secs(1);
        Self { overload, slots, slots_meanwhile: slots, median, sigma: WIDE, seed }
    }

    /// The job lasts about 300 mean latencies at full speed.
    pub(crate) fn calls(&self) -> usize {
        CALLS_A_SLOT * (2 * self.slots + self.slots_meanwhile) / 3
    }

    pub(crate) fn profile(&self, slots: usize) -> SimProfile {
        let profile = SimProfile::new().latency(self.median, self.sigma);
        match self.overload {
            Overload::Refuses => profile.refuse_above(slots),
            Overload::Queues => profile.queue_above(slots),
            Overload::SlowsDown => profile.slow_above(slots),
        }
    }

    /// When the capacity moves, and when it moves back.
    fn meanwhile(&self) -> (Duration, Duration) {
        let mean = self.median.mul_f64((self.sigma * self.sigma / 2.0).exp());
        (100 * mean, 200 * mean)
    }

    fn provider(&self) -> (VirtualClock, SimProvider<VirtualClock>) {
        let clock = VirtualClock::with_seed(self.seed);
        let provider = SimProvider::new(clock.clone(), self.seed, self.profile(self.slots));
        let (from, until) = self.meanwhile();
        provider.change_after(from, self.profile(self.slots_meanwhile));
        provider.change_after(until, self.profile(self.slots));
        (clock, provider)
    }

    /// How long the job takes on the best fixed number of lanes. Fewer than the slots leave some
    /// idle and more gain nothing, so that is one of the numbers of slots.
    pub(crate) fn best_time(&self) -> Duration {
        let time = |lanes| {
            let (clock, provider) = self.provider();
            clock.block_on(self.job(clock.runner().concurrency(lanes), &provider));
            clock.now()
        };
        let has_moved = self.slots_meanwhile != self.slots;
        time(self.slots).min(if has_moved { time(self.slots_meanwhile) } else { Duration::MAX })
    }

    pub(crate) fn score(
        &self,
        best_time: Duration,
        client: impl AsyncFnOnce(&VirtualClock, &SimProvider<VirtualClock>) -> Effort,
    ) -> Score {
        let (clock, provider) = self.provider();
        let effort = clock.block_on(client(&clock, &provider));
        let (time, counts, (from, until)) = (clock.now(), provider.counts(), self.meanwhile());
        let part_meanwhile = (time.clamp(from, until) - from).div_duration_f64(time);
        Score {
            lost: self.calls() - effort.succeeded,
            speed: best_time.div_duration_f64(time),
            in_flight: effort.call_time.div_duration_f64(time),
            slots: part_meanwhile * self.slots_meanwhile as f64
                + (1.0 - part_meanwhile) * self.slots as f64,
            refused: counts.refused as f64 / counts.calls as f64,
        }
    }

    pub(crate) fn automatic(&self, best_time: Duration) -> Score {
        self.score(best_time, async |clock, provider| {
            self.job(clock.runner().auto_concurrency(MOST), provider).await
        })
    }

    async fn job(
        &self,
        runner: Runner<VirtualClock>,
        provider: &SimProvider<VirtualClock>,
    ) -> Effort {
        let mut effort = Effort { succeeded: 0, call_time: Duration::ZERO };
        for settled in runner.parallel((0..self.calls()).map(|_| provider.task("call"))).await {
            effort.succeeded += usize::from(settled.is_ok());
            effort.call_time += settled.run_time();
        }
        effort
    }
}
