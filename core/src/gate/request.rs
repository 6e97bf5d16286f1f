//! What a gate is told before an attempt.

use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use crate::clock::{NEVER, Nanos, nanos};
use crate::{Name, Usage};

/// What a run lends to a gate while it asks.
pub(crate) trait Host {
    fn now(&mut self) -> Option<Nanos>;
    fn wake_at(&mut self, at: Nanos);
    fn terms(&self) -> &Terms;
}

/// What holds for every request of one run.
#[derive(Debug, Default)]
pub(crate) struct Terms {
    pub(crate) tenant: Option<Name>,
    pub(crate) began: Nanos,
    pub(crate) deadline: Nanos,
    pub(crate) patience: Duration,
    pub(crate) ancestors: Vec<usize>,
    pub(crate) is_inside_holder: bool,
}

/// One attempt's request to one gate.
pub struct Request<'a> {
    pub(crate) host: &'a mut dyn Host,
    pub(crate) estimate: Option<&'a Usage>,
    pub(crate) holder: usize,
    pub(crate) weight: u32,
    pub(crate) is_retry: bool,
    pub(crate) has_waited: bool,
    pub(crate) avoids_throttling: bool,
}

impl Request<'_> {
    /// Reads the runner's clock, if it has one.
    pub fn now(&mut self) -> Option<Duration> {
        self.host.now().map(Duration::from_nanos)
    }

    /// Has the waiter polled again by the time `at`. Say it again in each poll that needs it.
    pub fn wake_at(&mut self, at: Duration) {
        self.host.wake_at(nanos(at));
    }

    /// How many permits the attempt takes.
    #[inline]
    pub fn weight(&self) -> u32 {
        self.weight
    }

    /// What the task expects one attempt to use.
    pub fn estimate(&self) -> Option<&Usage> {
        self.estimate
    }

    /// The runner's tenant.
    pub fn tenant(&self) -> Option<&Name> {
        self.host.terms().tenant.as_ref()
    }

    /// Whether the task has made an attempt before. Retries should go first.
    pub fn is_retry(&self) -> bool {
        self.is_retry
    }

    /// Whether the attempt has just had its turn at another gate. It should then get free
    /// capacity ahead of this gate's queue, or two tasks could keep making way for each other.
    pub fn has_waited(&self) -> bool {
        self.has_waited
    }

    /// Whether the attempt is a hedge or has a fallback, and would rather be refused with
    /// [`Throttled`](crate::FailureKind::Throttled) than be held back by throttling.
    pub fn avoids_throttling(&self) -> bool {
        self.avoids_throttling
    }

    /// When the run was first polled.
    pub fn run_began(&self) -> Duration {
        Duration::from_nanos(self.host.terms().began)
    }

    /// The time of the run's deadline. A wait known to outlast it should be refused with
    /// [`Deadline`](crate::FailureKind::Deadline).
    pub fn deadline(&self) -> Option<Duration> {
        Some(self.host.terms().deadline).filter(|&at| at != NEVER).map(Duration::from_nanos)
    }

    /// How long the run bears with a service that only throttles. See
    /// [`Runner::patience`](crate::Runner::patience).
    pub fn patience(&self) -> Duration {
        self.host.terms().patience
    }

    /// Tells this task from every other unsettled one in the process.
    pub fn holder(&self) -> usize {
        self.holder
    }

    /// The [holders](Self::holder) that this run is awaited inside. What they hold cannot come
    /// back before this task has settled.
    pub fn ancestors(&self) -> &[usize] {
        &self.host.terms().ancestors
    }

    /// Whether one of the [ancestors](Self::ancestors) holds a reservation, at any gate.
    pub fn is_inside_holder(&self) -> bool {
        self.host.terms().is_inside_holder
    }
}

impl fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("weight", &self.weight)
            .field("estimate", &self.estimate)
            .finish_non_exhaustive()
    }
}
