//! What a gate is told before an attempt.

use alloc::string::String;
use core::fmt;
use core::time::Duration;

use super::control::{History, LONG_PATIENCE, Patience};
use super::next_stall_check;
use super::{Earmark, Label, Rank, Refusal};
use crate::clock::{NEVER, Nanos, ReadClock, nanos};
use crate::{Name, Usage};

/// What holds for every request of one run.
#[derive(Debug)]
pub(crate) struct Terms {
    /// Tells the run from every other. Its tasks are polled together or not at all.
    pub(crate) run: u64,
    pub(crate) began: Nanos,
    pub(crate) deadline: Nanos,
    pub(crate) patience: Duration,
    /// Whether the run leaves it to the gates to find how many calls to keep in flight.
    pub(crate) is_automatic: bool,
    /// As in [`Patience`].
    pub(crate) job_began: Nanos,
    pub(crate) is_default_patience: bool,
    pub(crate) has_many_tasks: bool,
}

impl Terms {
    pub(crate) const DEFAULT: Self = Self {
        run: 0,
        began: 0,
        deadline: NEVER,
        patience: Duration::from_secs(120),
        is_automatic: false,
        job_began: 0,
        is_default_patience: true,
        has_many_tasks: false,
    };

    pub(crate) fn patience(&self) -> Patience {
        Patience {
            span: nanos(self.patience),
            began: self.job_began,
            is_default: self.is_default_patience,
            has_many_tasks: self.has_many_tasks,
        }
    }

    /// Makes these the terms of a job with many tasks.
    pub(crate) fn lengthen(&mut self) {
        self.has_many_tasks = true;
        if self.is_default_patience {
            self.patience = Duration::from_nanos(LONG_PATIENCE);
        }
    }

    /// Makes these the terms of a run inside one with the patience `outer`.
    pub(crate) fn inherit(&mut self, outer: Patience) {
        if self.is_default_patience {
            // The two runs need not share a clock.
            self.job_began = outer.began.min(self.began);
            (self.patience, self.is_default_patience) =
                (Duration::from_nanos(outer.span), outer.is_default);
        }
        if self.has_many_tasks || outer.has_many_tasks {
            self.lengthen();
        }
    }
}

/// One attempt's request to one gate.
///
/// A runner makes these. To test a gate, make one with [`new`](Self::new):
///
/// ```
/// use fanlane::gate::{Ending, Entry, Outcome, Request};
/// use fanlane::{Budget, Usage};
///
/// let budget = Budget::tokens(100);
/// let (gate, estimate) = (budget.as_ref().gate(), Usage::tokens(60));
/// let enter = || gate.enter(&mut Request::new().with_estimate(&estimate));
///
/// let Entry::Admit(pass) = enter() else { panic!("there is room") };
/// assert!(matches!(enter(), Entry::Wait(_)));
/// gate.leave(pass, &Outcome::new(Ending::Answered).with_usage(&Usage::tokens(50)));
/// assert!(matches!(enter(), Entry::Refuse(_)));
/// ```
pub struct Request<'a> {
    pub(crate) terms: &'a Terms,
    /// Absent on an untimed runner, and in a test.
    pub(crate) clock: Option<&'a dyn ReadClock>,
    /// The time, once it has been read.
    pub(crate) now: Option<Nanos>,
    pub(crate) wake_at: Nanos,
    /// How long the gate has said that its server has been away.
    pub(crate) outage: Option<Nanos>,
    pub(crate) tenant: Option<&'a Name>,
    pub(crate) estimate: Option<&'a Usage>,
    pub(crate) label: Label<'a>,
    pub(crate) earmark: Option<&'a (Earmark, Usage)>,
    /// When the attempt first had to wait, or `u64::MAX`.
    pub(crate) arrival: u64,
    pub(crate) weight: u32,
    pub(crate) borrowed: u32,
    pub(crate) priority: i32,
    pub(crate) is_retry: bool,
    pub(crate) has_waited: bool,
    pub(crate) avoids_throttling: bool,
    /// As in a [`Caller`](super::control::Caller).
    pub(crate) avoids_errors: bool,
    pub(crate) names_service: bool,
    pub(crate) history: Option<&'a History>,
    pub(crate) is_awaited: bool,
}

impl<'a> Request<'a> {
    /// A request for testing a gate: a first attempt of weight 1, on an untimed runner.
    pub fn new() -> Self {
        Self {
            terms: &Terms::DEFAULT,
            clock: None,
            now: None,
            wake_at: NEVER,
            outage: None,
            tenant: None,
            estimate: None,
            label: Label::default(),
            earmark: None,
            arrival: u64::MAX,
            weight: 1,
            borrowed: 0,
            priority: 0,
            is_retry: false,
            has_waited: false,
            avoids_throttling: false,
            avoids_errors: false,
            names_service: false,
            history: None,
            is_awaited: false,
        }
    }

    /// The same, on a runner whose clock reads `now`.
    #[must_use]
    pub fn at(self, now: Duration) -> Self {
        Self { now: Some(nanos(now)), ..self }
    }

    /// The same, for a task of this weight.
    #[must_use]
    pub fn with_weight(self, weight: u32) -> Self {
        Self { weight, ..self }
    }

    /// The same, for a task with this estimate.
    #[must_use]
    pub fn with_estimate(self, estimate: &'a Usage) -> Self {
        Self { estimate: Some(estimate), ..self }
    }

    /// The same, for a task with this bound and no estimate.
    #[must_use]
    pub fn with_bound(self, bound: &'a Usage) -> Self {
        Self { estimate: Some(bound), label: Label { is_bound: true, ..self.label }, ..self }
    }

    /// The same, for this tenant.
    #[must_use]
    pub fn with_tenant(self, tenant: &'a Name) -> Self {
        Self { tenant: Some(tenant), ..self }
    }

    /// The same, at this priority.
    #[must_use]
    pub fn with_priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// The same, for a task that has made an attempt before.
    #[must_use]
    pub fn retrying(self) -> Self {
        Self { is_retry: true, ..self }
    }

    /// Reads the runner's clock, if it has one.
    pub fn now(&mut self) -> Option<Duration> {
        self.read_clock().map(Duration::from_nanos)
    }

    pub(crate) fn read_clock(&mut self) -> Option<Nanos> {
        self.now = self.now.or_else(|| self.clock.map(ReadClock::read));
        self.now
    }

    pub(crate) fn is_timed(&self) -> bool {
        self.clock.is_some() || self.now.is_some()
    }

    /// Has the waiter polled again by the time `at`. Say it again in each poll that needs it.
    pub fn wake_at(&mut self, at: Duration) {
        self.wake_at = self.wake_at.min(nanos(at));
    }

    /// The earliest time that was given to [`wake_at`](Self::wake_at), for a test to check.
    pub fn wakes_at(&self) -> Option<Duration> {
        (self.wake_at != NEVER).then(|| Duration::from_nanos(self.wake_at))
    }

    /// How much the attempt counts for; see [`GateHandle::weighted`](super::GateHandle::weighted).
    #[inline]
    pub fn weight(&self) -> u32 {
        self.weight
    }

    /// How many permits it takes from a gate of [permits](super::Description::permits): its weight,
    /// less what it has borrowed from the tasks that await it.
    #[inline]
    pub fn permits(&self) -> u32 {
        self.weight - self.borrowed
    }

    /// The most that one attempt uses: the caller's [estimate](crate::Task::estimate), or else the
    /// task's [bound](crate::Task::bound).
    pub fn estimate(&self) -> Option<&Usage> {
        self.estimate
    }

    /// The runner's tenant.
    pub fn tenant(&self) -> Option<&Name> {
        self.tenant
    }

    /// The runner's [priority](crate::Runner::priority).
    pub fn priority(&self) -> i32 {
        self.priority
    }

    /// Its place in a [`Queue`](super::Queue).
    pub fn rank(&self) -> Rank {
        let Self { priority, is_retry, arrival, weight, .. } = *self;
        Rank { priority, tenant: self.tenant.cloned(), is_retry, arrival, weight }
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
        Duration::from_nanos(self.terms.began)
    }

    /// The time of the run's deadline. A wait known to outlast it should be refused with
    /// [`Deadline`](crate::FailureKind::Deadline).
    pub fn deadline(&self) -> Option<Duration> {
        Some(self.terms.deadline).filter(|&at| at != NEVER).map(Duration::from_nanos)
    }

    /// How long the run bears with a service that only fails. See
    /// [`Runner::patience`](crate::Runner::patience).
    pub fn patience(&self) -> Duration {
        self.terms.patience
    }

    /// Tells the run's observers that the gate's own server has been away for `time`, and returns how
    /// much longer the run bears with that. Once that is zero, answer with [`give_up`](Self::give_up).
    ///
    /// A waiter says it in each poll for as long as it holds, and is polled again now and then.
    pub fn report_outage(&mut self, time: Duration) -> Duration {
        let (patience, time) = (self.terms.patience(), nanos(time));
        let now = self.read_clock().unwrap_or(time);
        let since = now.saturating_sub(time);
        self.outage = Some(time);
        if self.is_timed() {
            self.wake_at = self.wake_at.min(next_stall_check(since, now));
        }
        let end = since.max(patience.began).saturating_add(patience.at(since));
        Duration::from_nanos(end.saturating_sub(now))
    }

    /// Makes `refusal` stop the run too, unless a call that started in the last `time` has
    /// succeeded. That one did not need this gate, and tasks like it go on.
    pub fn give_up(&mut self, refusal: &Refusal, time: Duration) -> Refusal {
        let since = self.read_clock().map_or(NEVER, |now| now.saturating_sub(nanos(time)));
        Refusal::giving_up(refusal.kind(), String::from(refusal.reason()), since)
    }

    /// Whether others may be waiting for this task, because it or a task around it holds something.
    /// It should not stay behind a waiter that needs more than is
    /// [within reach](super::Capacity::within_reach), since that one may be waiting for it.
    pub fn is_awaited(&self) -> bool {
        self.is_awaited
    }
}

impl Default for Request<'_> {
    fn default() -> Self {
        Self::new()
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
