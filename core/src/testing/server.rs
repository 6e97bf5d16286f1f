//! The server's side of a simulated provider: what it decides about each call.

use alloc::collections::{BinaryHeap, VecDeque};
use core::cmp::Reverse;
use core::time::Duration;

use fastrand::Rng;

use super::limits::{Level, Limit};
use super::profile::scaled;
use super::{SimCounts, SimError, SimProfile};
use crate::Usage;
use crate::gate::Quota;
use crate::sync::{Arc, Mutex};

/// What a call brings with it.
#[derive(Clone, Copy, Default)]
pub(super) enum Item {
    /// It uses what the profile says.
    #[default]
    Usual,
    Sized(Usage),
    /// It gets this error, even from a server that is well.
    Bad(SimError),
}

pub(super) struct Server {
    profile: SimProfile,
    /// In order of time.
    changes: VecDeque<(Duration, SimProfile)>,
    random: Rng,
    made: Duration,
    requests: Level,
    tokens: Level,
    /// When each busy worker comes free, for a provider that queues.
    workers: BinaryHeap<Reverse<Duration>>,
    pub(super) counts: SimCounts,
}

impl Server {
    pub(super) fn new(profile: SimProfile, seed: u64, now: Duration) -> Self {
        Self {
            profile,
            changes: VecDeque::new(),
            random: Rng::with_seed(seed),
            made: now,
            requests: Level::FULL,
            tokens: Level::FULL,
            workers: BinaryHeap::new(),
            counts: SimCounts::default(),
        }
    }

    pub(super) fn change_at(&mut self, at: Duration, profile: SimProfile) {
        let position = self.changes.partition_point(|(earlier, _)| *earlier <= at);
        self.changes.insert(position, (at, profile));
    }

    /// Decides a call that arrives `now`, and says when its reply is due, if ever.
    pub(super) fn receive(
        this: &Arc<Mutex<Self>>,
        item: Item,
        now: Duration,
    ) -> (Visit, Option<Duration>) {
        let mut server = this.lock();
        server.catch_up(now);
        server.counts.calls += 1;
        let reply = server.admit(item, now);
        let due = match reply {
            Ok(_) => server.serve(now),
            Err(_) => Some(now.saturating_add(server.profile.round_trip)),
        };
        let has_headers = matches!(reply, Ok(_) | Err(SimError::Throttled(_)));
        let quota = (has_headers && server.profile.reports_quota).then(|| server.quota());
        (Visit { server: this.clone(), reply, quota, is_delivered: false }, due)
    }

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
        let age = until.saturating_sub(self.made);
        self.requests.refill(self.profile.requests.as_ref(), age);
        self.tokens.refill(self.profile.tokens.as_ref(), age);
    }

    fn limits(&mut self) -> impl Iterator<Item = (&Limit, &mut Level)> {
        let requests = self.profile.requests.as_ref().zip(Some(&mut self.requests));
        requests.into_iter().chain(self.profile.tokens.as_ref().zip(Some(&mut self.tokens)))
    }

    fn admit(&mut self, item: Item, now: Duration) -> Result<Usage, SimError> {
        let age = now.saturating_sub(self.made);
        if let Some((_, error)) = self.profile.outages.iter().find(|it| it.0.contains(&age)) {
            return Err(*error);
        }
        let usage = match item {
            Item::Usual => self.profile.usage,
            Item::Sized(usage) => usage,
            Item::Bad(error) => return Err(error),
        };
        let cost = |limit: &Limit| (limit.cost)(&usage) as f64;
        let wait = self.limits().filter_map(|(it, level)| level.wait_for(it, cost(it))).max();
        if wait.is_some() && self.profile.tells_true_wait {
            return Err(SimError::Throttled(wait));
        }
        let is_full = self.counts.concurrent >= self.profile.refuse_above;
        let is_unlucky = self.profile.refusals > 0.0 && self.random.f64() < self.profile.refusals;
        if wait.is_some() || is_full || is_unlucky {
            return Err(SimError::Throttled(self.profile.retry_after));
        }
        self.limits().for_each(|(limit, level)| level.take(cost(limit)));
        if self.random.f64() < self.profile.server_errors {
            return Err(SimError::Server);
        }
        Ok(usage)
    }

    fn quota(&self) -> Quota {
        let allowance = |limit: &Option<Limit>, level: &Level| {
            limit.as_ref().map(|limit| level.allowance(limit)).unwrap_or_default()
        };
        Quota {
            requests: allowance(&self.profile.requests, &self.requests),
            tokens: allowance(&self.profile.tokens, &self.tokens),
            ..Quota::default()
        }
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
    pub(super) quota: Option<Quota>,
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
            Err(_) => counts.server_errors += 1,
        }
    }
}
