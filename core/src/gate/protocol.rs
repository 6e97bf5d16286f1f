//! What a runner and a gate say to each other.

use alloc::boxed::Box;
use core::fmt;
use core::task::{Context, Poll};
use core::time::Duration;

use crate::clock::{NEVER, Nanos, nanos};
use crate::sync::Arc;
use crate::{Failure, FailureKind, Name, Usage};

/// A limit that is asked before each attempt and told the outcome after it.
///
/// A runner asks a task's gates in turn. If one says [`Entry::Wait`], it first gives the others'
/// passes back, so tasks can name gates in any order without deadlock.
///
/// ```
/// use std::sync::atomic::{AtomicBool, Ordering};
/// use fanlane::gate::{Entry, Gate, GateHandle, Outcome, Pass, Refusal, Request};
/// use fanlane::{FailureKind, Runner, task};
///
/// struct Switch(AtomicBool);
///
/// impl Gate for Switch {
///     fn name(&self) -> &str {
///         "switch"
///     }
///
///     fn enter(&self, _request: &mut Request<'_>) -> Entry {
///         match self.0.load(Ordering::Relaxed) {
///             true => Entry::Admit(Pass(0)),
///             false => Entry::Refuse(Refusal::new(FailureKind::Refused, "the switch is off")),
///         }
///     }
///
///     fn leave(&self, _pass: Pass, _outcome: &Outcome<'_>) {}
/// }
///
/// # futures_lite::future::block_on(async {
/// let runner = Runner::untimed().using(GateHandle::new(Switch(AtomicBool::new(false))));
/// let settled = runner.run(task("ping", |_| async { Ok::<_, ()>(()) })).await;
/// assert_eq!(settled.result().unwrap_err().reason(), Some("the switch is off"));
/// # });
/// ```
pub trait Gate: Send + Sync + 'static {
    /// The gate's name in events and reports.
    fn name(&self) -> &str;

    /// Asks for one attempt. It should not allocate when it can admit.
    fn enter(&self, request: &mut Request<'_>) -> Entry;

    /// Takes a pass back, exactly once. It may be called from `Drop`, and must not block.
    fn leave(&self, pass: Pass, outcome: &Outcome<'_>);

    /// Whether this gate holds attempts back after [`Ending::Throttled`], for at least the wait
    /// given. A throttled task comes straight back to it. For a task that has no such gate, the
    /// runner adds its own.
    fn paces(&self) -> bool {
        false
    }

    /// Whether a waiter may be waiting for a pass of this [holder](Request::holder) to come back.
    /// Tasks inside that holder then do not wait for the waiter's cached result.
    fn waits_for(&self, _holder: usize) -> bool {
        false
    }

    /// A gate that this one lies within. Whoever uses this one uses that one too, and an attempt
    /// passes it once however many of its gates lead there. The answer must not change.
    fn parent(&self) -> Option<&GateHandle> {
        None
    }

    /// Whether a new gate would do the same as this one from the time `now` on, so that
    /// [`Keyed`](crate::Keyed) may forget it. It is asked under a lock, and must be quick.
    fn is_idle(&self, _now: Duration) -> bool {
        false
    }
}

/// A gate's answer.
pub enum Entry {
    /// The attempt may start now.
    Admit(Pass),
    /// The task ends, or turns to its fallback.
    Refuse(Refusal),
    /// Not now. The task gives back its other passes, and waits.
    Wait(Box<dyn Waiter>),
    /// The answer takes a short round trip, during which the task keeps its other passes.
    Ask(Box<dyn Waiter>),
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Admit(pass) => f.debug_tuple("Admit").field(pass).finish(),
            Self::Refuse(refusal) => f.debug_tuple("Refuse").field(refusal).finish(),
            Self::Wait(_) => f.write_str("Wait"),
            Self::Ask(_) => f.write_str("Ask"),
        }
    }
}

/// An answer that is still to come. Dropping it withdraws the request, and must give back
/// whatever was set aside for it.
pub trait Waiter: Send {
    /// Like `Future::poll`. It may be polled at any time, and sleeps through
    /// [`Request::wake_at`].
    fn poll(&mut self, request: &mut Request<'_>, cx: &mut Context<'_>) -> Poll<Entry>;

    /// Whether the task should give up its lane meanwhile, because later tasks may not need
    /// this gate.
    fn frees_lane(&self) -> bool {
        false
    }
}

/// A gate's note to itself about one admission, such as the amount reserved.
#[derive(Debug, PartialEq, Eq)]
pub struct Pass(pub u64);

/// Why a gate will not admit a task.
#[derive(Clone, Debug)]
pub struct Refusal {
    kind: FailureKind,
    reason: Name,
}

impl Refusal {
    /// The task will fail with this kind and reason.
    pub fn new(kind: FailureKind, reason: impl Into<Name>) -> Self {
        Self { kind, reason: reason.into() }
    }

    pub(crate) fn into_failure<E>(self) -> Failure<E> {
        Failure::new(self.kind).with_reason(self.reason)
    }
}

/// A shared gate, with the weight that a task puts on it. `using` takes anything that lends one.
#[derive(Clone)]
pub struct GateHandle {
    gate: Arc<dyn Gate>,
    weight: u32,
    paces: bool,
    has_parent: bool,
    /// Its passes count from the time at which they are given, and are cheap to get again.
    pub(crate) renews: bool,
}

impl GateHandle {
    /// Shares `gate`, at weight 1.
    pub fn new(gate: impl Gate) -> Self {
        let (paces, has_parent) = (gate.paces(), gate.parent().is_some());
        Self {
            gate: Arc::from(Box::new(gate) as Box<dyn Gate>),
            weight: 1,
            paces,
            has_parent,
            renews: false,
        }
    }

    /// The same gate, for tasks that each count as `weight`.
    #[must_use]
    pub fn weighted(&self, weight: u32) -> Self {
        Self { weight, ..self.clone() }
    }

    /// The gate itself, for a gate that wraps others.
    #[inline]
    pub fn gate(&self) -> &dyn Gate {
        &*self.gate
    }

    #[inline]
    pub(crate) fn weight(&self) -> u32 {
        self.weight
    }

    #[inline]
    pub(crate) fn paces(&self) -> bool {
        self.paces
    }

    /// This gate, then those that it lies within.
    #[inline]
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Self> {
        core::iter::successors(Some(self), |this| this.has_parent.then(|| this.gate.parent())?)
    }

    pub(crate) fn is_only_handle(&self) -> bool {
        Arc::strong_count(&self.gate) == 1
    }

    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        core::ptr::addr_eq(self.gate(), other.gate())
    }
}

impl AsRef<Self> for GateHandle {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl AsMut<Self> for GateHandle {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

impl fmt::Debug for GateHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GateHandle")
            .field("name", &self.gate.name())
            .field("weight", &self.weight)
            .finish()
    }
}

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
    pub(crate) ancestors: alloc::vec::Vec<usize>,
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
    /// [`FailureKind::Throttled`] than be held back by throttling.
    pub fn avoids_throttling(&self) -> bool {
        self.avoids_throttling
    }

    /// When the run was first polled.
    pub fn run_began(&self) -> Duration {
        Duration::from_nanos(self.host.terms().began)
    }

    /// The time of the run's deadline. A wait known to outlast it should be refused with
    /// [`FailureKind::Deadline`].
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
}

impl fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("weight", &self.weight)
            .field("estimate", &self.estimate)
            .finish_non_exhaustive()
    }
}

/// How an admitted attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// It never started, and is refunded in full.
    NotStarted,
    /// The service answered, although the output may have been invalid.
    Answered,
    /// It returned an error.
    Failed,
    /// The service refused it, and perhaps said for how long.
    Throttled(Option<Duration>),
    /// It timed out, panicked or was dropped, so its usage is unknown.
    CutShort,
}

/// What a gate is told about an attempt that it admitted.
#[derive(Clone, Copy, Debug)]
pub struct Outcome<'a> {
    pub(crate) ending: Ending,
    pub(crate) usage: Option<&'a Usage>,
    pub(crate) reported: Option<&'a Usage>,
    pub(crate) estimate: Option<&'a Usage>,
    pub(crate) quota: Option<&'a Quota>,
    pub(crate) tenant: Option<&'a Name>,
    pub(crate) patience: &'a Duration,
    pub(crate) holder: usize,
    pub(crate) weight: u32,
    pub(crate) started: Nanos,
    pub(crate) ended: Nanos,
    pub(crate) jitter: f32,
}

impl Outcome<'_> {
    /// How the attempt ended.
    #[inline]
    pub fn ending(&self) -> Ending {
        self.ending
    }

    /// What the attempt is known to have used. Where this is `None`, charge the estimate. It is
    /// zero for an attempt that never started, and for a throttled one that reported nothing.
    pub fn usage(&self) -> Option<&Usage> {
        self.usage
    }

    /// What the attempt reported, even if it has [`unknown_calls`](Usage::unknown_calls).
    pub fn reported(&self) -> Option<&Usage> {
        self.reported
    }

    /// As in the request.
    pub fn estimate(&self) -> Option<&Usage> {
        self.estimate
    }

    /// What the service said about its limits.
    pub fn quota(&self) -> Option<&Quota> {
        self.quota
    }

    /// As in the request.
    pub fn tenant(&self) -> Option<&Name> {
        self.tenant
    }

    /// As in the request.
    pub fn patience(&self) -> Duration {
        *self.patience
    }

    /// As in the request.
    pub fn holder(&self) -> usize {
        self.holder
    }

    /// As in the request.
    #[inline]
    pub fn weight(&self) -> u32 {
        self.weight
    }

    /// When the attempt started. Zero on an untimed runner.
    pub fn started(&self) -> Duration {
        Duration::from_nanos(self.started)
    }

    /// When it ended. For a run that was dropped, this is when it started.
    pub fn ended(&self) -> Duration {
        Duration::from_nanos(self.ended)
    }

    /// After throttling, a random number in `0.0..1.0` with which to lengthen the pause, so that
    /// processes do not come back together.
    pub fn jitter(&self) -> f32 {
        self.jitter
    }
}

/// What a service said about its rate limits, as in a reply's headers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quota {
    /// The limit on requests.
    pub requests: Allowance,
    /// The limit on tokens.
    pub tokens: Allowance,
}

/// One of a service's limits. Any part may be unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allowance {
    /// The size of the allowance when it is full.
    pub limit: Option<u64>,
    /// What is left of it.
    pub remaining: Option<u64>,
    /// How long until it is full again.
    pub reset: Option<Duration>,
}
