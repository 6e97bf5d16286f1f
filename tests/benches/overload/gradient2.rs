//! The Gradient2 law of Netflix's concurrency-limits, as a client of the simulated provider.
//!
//! The arithmetic and the defaults are those of its `Gradient2Limit`, fed one sample for each call.

use std::time::Duration;

use fanlane::Clock;
use fanlane::testing::{SimProvider, VirtualClock};
use futures_buffered::FuturesUnordered;
use futures_lite::StreamExt;

use crate::family::Effort;

const FIRST_LIMIT: f64 = 20.0;
const TOLERANCE: f64 = 1.5;
const SMOOTHING: f64 = 0.2;
const QUEUE: f64 = 4.0;
/// The long-term latency is a plain mean for the first samples, and then a moving one.
const WARM_UP: f64 = 10.0;
const LONG_WINDOW: f64 = 600.0;

/// The law leaves refusals to the caller. This one waits so long in its slot, and never gives up.
const RETRY_WAIT: Duration = Duration::from_millis(250);

pub(crate) struct Gradient2 {
    bounds: (f64, f64),
    limit: f64,
    long_term: f64,
    samples: f64,
}

impl Gradient2 {
    /// The least and the most limit that it has by default.
    pub(crate) const DEFAULT_BOUNDS: (f64, f64) = (20.0, 200.0);

    pub(crate) fn new(bounds: (f64, f64)) -> Self {
        Self { bounds, limit: FIRST_LIMIT, long_term: 0.0, samples: 0.0 }
    }

    /// `in_flight` is the number when the call started.
    fn record(&mut self, latency: f64, in_flight: usize) {
        self.samples += 1.0;
        let weight =
            if self.samples <= WARM_UP { 1.0 / self.samples } else { 2.0 / (LONG_WINDOW + 1.0) };
        self.long_term += weight * (latency - self.long_term);
        let ratio = self.long_term / latency;
        if ratio > 2.0 {
            self.long_term *= 0.95;
        }
        if in_flight as f64 >= self.limit / 2.0 {
            let wanted = self.limit * (TOLERANCE * ratio).clamp(0.5, 1.0) + QUEUE;
            self.limit += SMOOTHING * (wanted - self.limit);
            self.limit = self.limit.clamp(self.bounds.0, self.bounds.1);
        }
    }

    pub(crate) async fn run(
        mut self,
        calls: usize,
        clock: &VirtualClock,
        provider: &SimProvider<VirtualClock>,
    ) -> Effort {
        let call = |in_flight| async move {
            let started = clock.now();
            let is_answered = provider.call().await.is_ok();
            let latency = clock.now() - started;
            if !is_answered {
                clock.sleep(RETRY_WAIT).await;
            }
            (is_answered, latency, in_flight)
        };
        let mut effort = Effort { succeeded: 0, call_time: Duration::ZERO };
        let mut running = FuturesUnordered::new();
        loop {
            while running.len() < (self.limit as usize).min(calls - effort.succeeded) {
                running.push(call(running.len() + 1));
            }
            let Some((is_answered, latency, in_flight)) = running.next().await else {
                return effort;
            };
            effort.call_time += latency;
            if is_answered {
                effort.succeeded += 1;
                self.record(latency.as_secs_f64(), in_flight);
            }
        }
    }
}
