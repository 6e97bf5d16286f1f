//! `Resource`: permits, fair shares, rates and throttling behind one gate.
//!
//! `door` has the atomics, the lock and the wakers, and `lease` is a run's short way through it.
//! Every other file is a plain state machine that is given the time: `state` decides who may start,
//! from `queue` and `limits`, which joins `meter`, `headroom`, `throttle` and `latency`.

mod door;
mod lease;
mod queue;
mod state;

use core::fmt;
use core::time::Duration;

use super::{GateHandle, Rate};
use crate::Name;
use crate::clock::nanos;
use crate::pool::check_limit;
use crate::sync::Arc;
use door::Shared;

pub(super) use door::Door;
pub(crate) use lease::Lease;

/// A named limit on calls in flight, shared between tasks, runners and threads.
///
/// It serves tenants fairly, can keep a [`Rate`], and slows down by itself when a task reports
/// [`Verdict::Throttled`](crate::Verdict::Throttled). Clones are the same resource, and every
/// setting applies to all of them.
///
/// A task that holds a permit must not await other tasks that need the same resource: once all
/// permits are held that way, none comes back. Name the resource on the inner tasks only.
///
/// ```
/// use core::time::Duration;
/// use fanlane::{Clock, Resource, task, testing::VirtualClock};
///
/// let clock = &VirtualClock::new();
/// let database = Resource::new("database", 2);
/// let queries = (0..6).map(|n| {
///     task(n as u64, move |_| async move {
///         clock.sleep(Duration::from_secs(1)).await;
///         Ok::<_, ()>(n)
///     })
///     .using(&database)
/// });
/// clock.block_on(clock.runner().concurrency(100).parallel(queries));
/// assert_eq!(clock.now(), Duration::from_secs(3));
/// ```
#[derive(Clone)]
#[must_use = "a resource limits nothing until a runner or a task uses it"]
pub struct Resource {
    shared: Arc<Shared>,
    handle: GateHandle,
}

impl Resource {
    /// A resource that lets `permits` calls run at once. `usize::MAX` means unlimited.
    ///
    /// # Panics
    /// If `permits` is 0.
    #[track_caller]
    pub fn new(name: impl Into<Name>, permits: usize) -> Self {
        check_limit(permits);
        let shared = Arc::new(Shared::new(name.into(), permits));
        Self { handle: GateHandle::of_resource(Door(shared.clone())), shared }
    }

    /// Also limits how fast calls start. It replaces an earlier rate; [`Rate::and`] joins two.
    pub fn rate(self, rate: Rate) -> Self {
        self.set_rate(rate);
        self
    }

    /// Changes the rate while tasks run. Recent starts count against the new one.
    pub fn set_rate(&self, rate: Rate) {
        self.shared.update(|state, _| state.set_rate(rate));
    }

    /// Gives `tenant` this many shares while tenants compete. The default is 1.
    ///
    /// # Panics
    /// If `shares` is 0.
    #[track_caller]
    pub fn share(self, tenant: impl Into<Name>, shares: u32) -> Self {
        self.set_share(tenant, shares);
        self
    }

    /// Changes a tenant's shares while tasks run. Setting 1 frees the setting's memory.
    ///
    /// # Panics
    /// If `shares` is 0.
    #[track_caller]
    pub fn set_share(&self, tenant: impl Into<Name>, shares: u32) {
        assert!(shares > 0, "a tenant's share must be at least 1");
        let tenant = tenant.into();
        self.shared.update(|state, _| state.queue.set_share(tenant, shares));
    }

    /// Runs fewer calls at once while most take longer than `target`, and more again, up to the
    /// permits, when they do not. For a service that queues work instead of refusing it.
    ///
    /// # Panics
    /// If `target` is zero.
    #[track_caller]
    pub fn adapt_to_latency(self, target: Duration) -> Self {
        assert!(!target.is_zero(), "a latency target must be longer than zero");
        self.shared.update(|state, _| state.adapt_to_latency(nanos(target)));
        self
    }

    /// The resource, for tasks that each take `weight` permits. A task that needs more than there
    /// are fails at once.
    #[must_use]
    pub fn weighted(&self, weight: u32) -> GateHandle {
        self.handle.weighted(weight)
    }

    /// The name in events, reports and refusals.
    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// How many permits running attempts hold. While a run makes its next task, that may include
    /// the permits of the last one, which it is about to pass on.
    pub fn in_use(&self) -> usize {
        self.shared.in_use()
    }

    /// How many attempts wait to start.
    pub fn waiting(&self) -> usize {
        self.shared.inspect(|state| state.queue.len()).unwrap_or(0)
    }
}

impl AsRef<GateHandle> for Resource {
    fn as_ref(&self) -> &GateHandle {
        &self.handle
    }
}

impl AsMut<GateHandle> for Resource {
    fn as_mut(&mut self) -> &mut GateHandle {
        &mut self.handle
    }
}

impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resource")
            .field("name", &self.name())
            .field("permits", &self.shared.permits)
            .field("in_use", &self.in_use())
            .field("waiting", &self.waiting())
            .finish_non_exhaustive()
    }
}

/// The gate that throttled tasks wait at when they name no resource.
pub(crate) fn runner_pacer() -> GateHandle {
    Resource::new("runner", usize::MAX).handle
}
