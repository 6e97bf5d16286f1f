//! A simulated provider, and its own count of what it was asked.

use core::fmt;
use core::time::Duration;

use super::server::{Item, Server, Visit};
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
    /// Calls that ended in any other error.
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
        let server = Server::new(profile, seed, clock.now());
        Self { clock, server: Arc::new(Mutex::new(server)) }
    }

    /// Turns to `profile` when `delay` has passed from now. Calls under way are not affected.
    pub fn change_after(&self, delay: Duration, profile: SimProfile) {
        let at = self.clock.now().saturating_add(delay);
        self.server.lock().change_at(at, profile);
    }

    /// One call, which arrives when it is first polled. Its value is what it used.
    pub fn call(&self) -> SimCall<C, C::Sleep> {
        SimCall::new(self.clone(), Item::Usual)
    }

    /// Like [`call`](Self::call), for a call that uses `usage` in place of the profile's.
    pub fn call_with(&self, usage: Usage) -> SimCall<C, C::Sleep> {
        SimCall::new(self.clone(), Item::Sized(usage))
    }

    /// A task that makes one call for each attempt, classifies its errors and reports its usage.
    pub fn task(&self, name: impl Into<Name>) -> Task<SimWork<C, C::Sleep>> {
        Task::new(name, SimWork::new(self.clone(), Item::Usual))
    }

    /// Like [`task`](Self::task), for calls that use `usage` in place of the profile's.
    pub fn task_with(&self, name: impl Into<Name>, usage: Usage) -> Task<SimWork<C, C::Sleep>> {
        Task::new(name, SimWork::new(self.clone(), Item::Sized(usage)))
    }

    /// Like [`task`](Self::task), for a bad item: outside an outage, its calls all get `error`.
    pub fn bad_task(&self, name: impl Into<Name>, error: SimError) -> Task<SimWork<C, C::Sleep>> {
        Task::new(name, SimWork::new(self.clone(), Item::Bad(error)))
    }

    /// The counts so far.
    pub fn counts(&self) -> SimCounts {
        self.server.lock().counts
    }

    pub(super) fn receive(&self, item: Item) -> (Visit, Option<Duration>) {
        Server::receive(&self.server, item, self.clock.now())
    }
}

impl<C> fmt::Debug for SimProvider<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = self.server.lock().counts;
        f.debug_struct("SimProvider").field("counts", &counts).finish_non_exhaustive()
    }
}
