//! What the tasks of one run share.

use alloc::collections::VecDeque;
use alloc::{boxed::Box, vec::Vec};
use core::task::Waker;

use super::Policy;
use super::convoys::Convoys;
use super::ledger::Ledger;
use super::seats::Seats;
use super::timers::Timers;
use super::trace::Span;
use crate::cancel::{Force, Halt, Watch};
use crate::clock::{NEVER, Nanos, nanos};
use crate::gate::{GateHandle, Lease, Terms};
use crate::pool::{Dry, enclosing_lanes, is_watched};
use crate::sync::Arc;
use crate::work::Call;
use crate::{Clock, FailureKind, Name, Usage};

/// A clock without its types, so that the attempt loop is compiled once for all clocks.
pub(crate) trait Dial {
    fn read(&self) -> Nanos;
    fn random_seed(&self) -> u64;
}

impl<C: Clock> Dial for C {
    #[inline]
    fn read(&self) -> Nanos {
        nanos(self.now())
    }

    fn random_seed(&self) -> u64 {
        self.seed()
    }
}

/// What a run's attempts have used, whether or not their tasks settle.
#[derive(Default)]
pub(crate) struct Meter {
    pub(super) ended: Usage,
    pub(super) running: u64,
    /// The attempts at side effects that have started and not returned an error.
    pub(crate) effects: u64,
}

impl Meter {
    /// The sum for a run that is over, where an attempt that never ended was dropped.
    pub(crate) fn total(&self) -> Usage {
        self.ended + Usage { unknown_calls: self.running, ..Usage::ZERO }
    }
}

/// One run's state. Only the run's own poll touches it, so it needs no lock.
pub(crate) struct RunState {
    pub(crate) policy: Arc<Policy>,
    pub(crate) halt: Option<Halt>,
    pub(crate) meter: Meter,
    pub(super) terms: Terms,
    pub(super) timers: Timers,
    pub(super) seats: Seats,
    pub(super) convoys: Convoys,
    /// Lanes to poll although their wakers have not fired.
    pub(super) due: VecDeque<usize>,
    /// One more than the highest lane used.
    pub(super) lanes_used: usize,
    /// The services that have given a `Verdict::Stop`.
    pub(super) dead_services: Vec<Name>,
    /// The last time read.
    pub(super) latest: Nanos,
    /// Whether no foreign code has run since.
    pub(super) is_fresh: bool,
    /// Whether the run has neither waited nor called its consumer since.
    pub(super) is_of_this_turn: bool,
    /// Whether nobody observes the run, and its gates are no more than `lease` can pass.
    pub(super) is_plain: bool,
    pub(super) lease: Lease,
    /// Whether it is for a gate that tasks name themselves.
    is_lease_own: bool,
    /// Blank ledgers of settled tasks, which save later ones an allocation.
    #[expect(clippy::vec_box, reason = "the boxes are what is kept")]
    pub(super) spare_ledgers: Vec<Box<Ledger>>,
    pub(super) begun: bool,
    /// Whether a job has moved on to another task since the pool last asked.
    pub(crate) has_advanced: bool,
    /// Whether the input has ended, or has been pending in this turn.
    pub(super) input: Option<Dry>,
    pub(super) span: Span,
    /// A settled task's handle on the policy, which saves the next one two atomic operations.
    pub(super) spare_policy: Option<Arc<Policy>>,
    watches: Vec<Watch>,
    pub(super) random: Option<fastrand::Rng>,
}

impl RunState {
    #[inline]
    pub(super) fn new(policy: Arc<Policy>) -> Self {
        Self {
            halt: None,
            meter: Meter::default(),
            terms: Terms { deadline: NEVER, patience: policy.patience, ..Terms::default() },
            timers: Timers::default(),
            seats: Seats::new(policy.concurrency),
            convoys: Convoys::default(),
            due: VecDeque::new(),
            lanes_used: 0,
            dead_services: Vec::new(),
            latest: 0,
            is_fresh: false,
            is_of_this_turn: false,
            is_plain: false,
            lease: Lease::default(),
            is_lease_own: false,
            spare_ledgers: Vec::new(),
            begun: false,
            has_advanced: false,
            input: None,
            span: Span::default(),
            spare_policy: None,
            watches: Vec::new(),
            random: None,
            policy,
        }
    }

    /// Starts the run's time, at its first poll.
    pub(super) fn begin(&mut self, clock: &dyn Dial, waker: &Waker) {
        self.begun = true;
        self.span = Span::run(&self.policy);
        self.terms.began = self.now(clock);
        self.terms.deadline =
            self.terms.deadline.min(self.latest.saturating_add(self.policy.deadline));
        self.terms.tenant = self.policy.tenant.clone();
        if !self.policy.per_tenant.is_empty() {
            Arc::make_mut(&mut self.policy).add_tenant_gates();
        }
        if let Some(lease) = self.policy.lease(None) {
            (self.is_plain, self.lease) = (true, lease);
        }
        self.terms.ancestors.extend(enclosing_lanes(waker));
        self.terms.is_inside_holder = is_watched(waker);
        self.watches.extend(self.policy.tokens.iter().cloned().map(Watch::new));
        if !self.policy.timed && self.policy.deadline != NEVER {
            self.stop(Halt::new(
                Force::Abort,
                FailureKind::NoClock,
                "an untimed runner cannot keep a deadline",
            ));
        }
    }

    /// Follows the run that this one is a task of. Call it before each poll.
    pub(crate) fn inherit(&mut self, parent: &Call<'_>) {
        if let (false, Some(now), true) = (self.begun, parent.now, parent.deadline != NEVER) {
            // As a span, since the two runs need not share a clock.
            let policy = Arc::make_mut(&mut self.policy);
            if policy.timed {
                policy.deadline = policy.deadline.min(parent.deadline.saturating_sub(now));
            }
        }
        if !self.begun {
            let outer = parent.policy.downcast_ref().expect("a runner made the call");
            Policy::inherit(&mut self.policy, outer, parent.spec);
        }
        if let Some(halt) = parent.halt {
            self.stop(halt.clone());
        }
    }

    /// Stops the run, unless it is already stopping with as much force or has nothing left to stop.
    pub(crate) fn stop(&mut self, halt: Halt) {
        let is_over = self.input == Some(Dry::Done) && self.seats.is_empty();
        if Some(halt.force) > self.force() && !is_over {
            self.halt = Some(halt);
            self.seats.recall();
            self.due.extend(0..self.lanes_used);
        }
    }

    #[inline]
    pub(super) fn share_policy(&mut self) -> Arc<Policy> {
        self.spare_policy.take().unwrap_or_else(|| self.policy.clone())
    }

    /// Says that a task's code has run, so that the exact time must be read again.
    #[inline]
    pub(crate) fn time_passed(&mut self) {
        self.is_fresh = false;
    }

    /// Says that any amount of time may have passed.
    #[inline]
    pub(super) fn forget_time(&mut self) {
        (self.is_fresh, self.is_of_this_turn) = (false, false);
    }

    /// Whether the lease is, or can now become, that of tasks which name only the gate `own`.
    #[inline(always)]
    pub(super) fn has_lease_for(&mut self, own: Option<&GateHandle>) -> bool {
        own.map_or(!self.is_lease_own, |gate| self.lease.is_for(gate)) || self.change_lease(own)
    }

    #[inline(never)]
    fn change_lease(&mut self, own: Option<&GateHandle>) -> bool {
        let lease = (!self.lease.is_in_use()).then(|| self.policy.lease(own)).flatten();
        lease.map(|lease| (self.lease, self.is_lease_own) = (lease, own.is_some())).is_some()
    }

    /// Call it before a job that is not new, or the consumer, gets to run.
    #[inline(always)]
    pub(super) fn release_spare(&mut self) {
        if self.lease.withholds() {
            self.lease.return_spare();
        }
    }

    /// Has the job in `lane` polled soon.
    pub(crate) fn wake(&mut self, lane: usize) {
        self.due.push_back(lane);
    }

    #[inline]
    pub(super) fn force(&self) -> Option<Force> {
        self.halt.as_ref().map(|halt| halt.force)
    }

    #[inline]
    pub(super) fn watch_tokens(&mut self, waker: &Waker) {
        self.watches.iter_mut().for_each(|watch| watch.register(waker));
        self.check_tokens();
    }

    #[inline]
    pub(crate) fn check_tokens(&mut self) {
        if !self.watches.is_empty() {
            self.obey_tokens();
        }
    }

    #[inline(never)]
    fn obey_tokens(&mut self) {
        for n in 0..self.policy.tokens.len() {
            let token = &self.policy.tokens[n];
            if let Some(halt) = (token.force() > self.force()).then(|| token.halt()).flatten() {
                self.stop(halt);
            }
        }
    }

    /// Compares the deadline with the last time read.
    #[inline(always)]
    pub(super) fn check_deadline(&mut self) {
        if self.latest >= self.terms.deadline {
            self.stop_for_deadline();
        }
    }

    #[cold]
    fn stop_for_deadline(&mut self) {
        self.stop(Halt::new(Force::Abort, FailureKind::Deadline, "the run's time is up"));
    }

    #[inline]
    pub(super) fn now(&mut self, clock: &dyn Dial) -> Nanos {
        if self.policy.timed {
            self.latest = self.latest.max(clock.read());
            self.timers.stamp(self.latest);
        }
        (self.is_fresh, self.is_of_this_turn) = (true, true);
        self.latest
    }
}
