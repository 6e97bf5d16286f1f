//! A simulated provider: its state, and what it decides about each call.

use alloc::collections::{BinaryHeap, VecDeque};
use core::cmp::Reverse;
use core::fmt;
use core::time::Duration;

use fastrand::Rng;

use super::profile::scaled;
use super::{SimCall, SimError, SimProfile, SimWork};
use crate::sync::{Arc, Mutex};
use crate::{Clock, Name, Task, Usage};

/// A seeded stand-in for a model's API, with the latency, limits and faults of a [`SimProfile`].
///
/// It runs on any [`Clock`]. Clones are the same provider, and keep the same
/// [counts](Self::counts).
///
/// ```
/// use core::time::Duration;
/// use fanlane::testing::{SimProfile, SimProvider, VirtualClock};
///
/// let clock = VirtualClock::new();
/// let profile = SimProfile::new().latency(Duration::from_secs(1), 0.5).rate(2.0, 5);
/// let provider = SimProvider::new(clock.clone(), 7, profile);
///
/// let runner = clock.runner().concurrency(16);
/// let settled = clock.block_on(runner.parallel((0..50).map(|_| provider.task("ask"))));
/// assert!(settled.iter().all(|task| task.is_ok()));
/// assert!(provider.counts().refused > 0);
/// assert_eq!(provider.counts().usage.output_tokens, 50 * 20);
/// ```
#[derive(Clone)]
pub struct SimProvider<C> {
    pub(super) clock: C,
    server: Arc<Mutex<Server>>,
}

/// A [`SimProvider`]'s own count. Each call is answered, refused, a server error, dropped or
/// still in flight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SimCounts {
    /// Calls that arrived.
    pub calls: u64,
    /// Calls that succeeded.
    pub answered: u64,
    /// Calls that ended in [`SimError::Throttled`].
    pub refused: u64,
    /// Calls that ended in [`SimError::Server`].
    pub server_errors: u64,
    /// Calls that were dropped before their reply.
    pub dropped: u64,
    /// Calls that are being served or are queued. One that gets an error never is.
    pub concurrent: usize,
    /// The highest that `concurrent` has been.
    pub peak_concurrent: usize,
    /// What the answered calls used.
    pub usage: Usage,
}

impl<C: Clock> SimProvider<C> {
    /// A provider that does the same each time for the same `seed` and the same calls.
    pub fn new(clock: C, seed: u64, profile: SimProfile) -> Self {
        let now = clock.now();
        let server = Server {
            profile,
            changes: VecDeque::new(),
            random: Rng::with_seed(seed),
            made: now,
            tokens: f64::INFINITY,
            refilled: now,
            workers: BinaryHeap::new(),
            counts: SimCounts::default(),
        };
        Self { clock, server: Arc::new(Mutex::new(server)) }
    }

    /// Turns to `profile` when `delay` has passed from now. Calls under way are not affected.
    pub fn change_after(&self, delay: Duration, profile: SimProfile) {
        let at = self.clock.now().saturating_add(delay);
        let mut server = self.server.lock();
        let position = server.changes.partition_point(|(earlier, _)| *earlier <= at);
        server.changes.insert(position, (at, profile));
    }

    /// One call, which arrives when it is first polled. Its value is what it used.
    pub fn call(&self) -> SimCall<C, C::Sleep> {
        SimCall::new(self.clone(), None)
    }

    /// Like [`call`](Self::call), for a call that uses `usage` in place of the profile's.
    pub fn call_with(&self, usage: Usage) -> SimCall<C, C::Sleep> {
        SimCall::new(self.clone(), Some(usage))
    }

    /// A task that makes one call for each attempt, classifies its errors and reports its usage.
    pub fn task(&self, name: impl Into<Name>) -> Task<SimWork<C, C::Sleep>> {
        Task::new(name, SimWork::new(self.clone()))
    }

    /// The counts so far.
    pub fn counts(&self) -> SimCounts {
        self.server.lock().counts
    }

    /// Decides a call that arrives now, and says when its reply is due, if ever.
    pub(super) fn receive(&self, usage: Option<Usage>) -> (Visit, Option<Duration>) {
        let now = self.clock.now();
        let mut server = self.server.lock();
        server.catch_up(now);
        server.counts.calls += 1;
        let (reply, due) = match server.admit(now) {
            Ok(()) => (Ok(usage.unwrap_or(server.profile.usage)), server.serve(now)),
            Err(error) => (Err(error), Some(now.saturating_add(server.profile.round_trip))),
        };
        (Visit { server: self.server.clone(), reply, is_delivered: false }, due)
    }
}

impl<C> fmt::Debug for SimProvider<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = self.server.lock().counts;
        f.debug_struct("SimProvider").field("counts", &counts).finish_non_exhaustive()
    }
}

struct Server {
    profile: SimProfile,
    /// In order of time.
    changes: VecDeque<(Duration, SimProfile)>,
    random: Rng,
    made: Duration,
    /// What the bucket held at `refilled`.
    tokens: f64,
    refilled: Duration,
    /// When each busy worker comes free, for a provider that queues.
    workers: BinaryHeap<Reverse<Duration>>,
    counts: SimCounts,
}

/// Lets in a client that keeps exactly to the rate, although its times are rounded.
const ROUNDING: f64 = 1e-4;

impl Server {
    fn catch_up(&mut self, now: Duration) {
        while self.changes.front().is_some_and(|(at, _)| *at <= now) {
            if let Some((at, profile)) = self.changes.pop_front() {
                self.refill(at);
                self.profile = profile;
            }
        }
        self.refill(now);
    }

    fn refill(&mut self, until: Duration) {
        let seconds = until.saturating_sub(self.refilled).as_secs_f64();
        self.refilled = self.refilled.max(until);
        self.tokens = self.profile.rate.map_or(f64::INFINITY, |bucket| {
            bucket.burst.min(self.tokens + seconds * bucket.per_second)
        });
    }

    fn admit(&mut self, now: Duration) -> Result<(), SimError> {
        let age = now.saturating_sub(self.made);
        if let Some((_, error)) = self.profile.outage.as_ref().filter(|it| it.0.contains(&age)) {
            return Err(*error);
        }
        if self.counts.concurrent >= self.profile.refuse_above || self.tokens < 1.0 - ROUNDING {
            return Err(SimError::Throttled(self.profile.retry_after));
        }
        self.tokens -= 1.0;
        if self.random.f64() < self.profile.server_errors { Err(SimError::Server) } else { Ok(()) }
    }

    fn serve(&mut self, now: Duration) -> Option<Duration> {
        self.counts.concurrent += 1;
        self.counts.peak_concurrent = self.counts.peak_concurrent.max(self.counts.concurrent);
        if self.random.f64() < self.profile.stalls {
            return None;
        }
        let load = self.counts.concurrent as f64 / self.profile.slow_above as f64;
        let latency = scaled(self.profile.draw_latency(&mut self.random), load.max(1.0));
        let Some(workers) = self.profile.queue_above else {
            return Some(now.saturating_add(latency));
        };
        let mut start = now;
        while self.workers.len() >= workers {
            start = self.workers.pop().map_or(start, |Reverse(free)| start.max(free));
        }
        let due = start.saturating_add(latency);
        self.workers.push(Reverse(due));
        Some(due)
    }
}

/// A call that has arrived. It is counted when it is dropped.
pub(super) struct Visit {
    server: Arc<Mutex<Server>>,
    reply: Result<Usage, SimError>,
    is_delivered: bool,
}

impl Visit {
    pub(super) fn deliver(mut self) -> Result<Usage, SimError> {
        self.is_delivered = true;
        self.reply
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        let counts = &mut self.server.lock().counts;
        counts.concurrent -= usize::from(self.reply.is_ok());
        match self.reply {
            _ if !self.is_delivered => counts.dropped += 1,
            Ok(usage) => {
                counts.answered += 1;
                counts.usage += usage;
            }
            Err(SimError::Throttled(_)) => counts.refused += 1,
            Err(SimError::Server) => counts.server_errors += 1,
        }
    }
}
