//! Who may start now, who is woken, and who keeps a timer.
//!
//! A sleeping waiter is never given permits, since nobody may be polling it. It is called, which
//! keeps fresh arrivals off them, and takes them when it is polled. If it does not come, it is
//! passed over.

use alloc::format;
use core::task::Waker;

use super::door::InUse;
use super::queue::{Queue, Status};
use crate::clock::{NEVER, Nanos};
use crate::gate::control::LatencyWindow;
use crate::gate::control::Limits;
use crate::gate::control::{Caller, Stamp};
use crate::gate::control::{MILLISECOND, SECOND};
use crate::gate::{Ending, Outcome, Pass, Rate, Refusal};
use crate::{FailureKind, Name};

/// How long a called waiter has to come.
const GRACE: Nanos = 50 * MILLISECOND;

/// The same for a waiter with no clock: how often it yields before it takes a promised permit.
const GRACE_POLLS: u32 = if cfg!(fanlane_loom) { 1 } else { 64 };

pub(super) type Answer = Result<Stamp, Refusal>;

pub(super) struct State {
    pub(super) queue: Queue,
    pub(super) is_guarded: bool,
    name: Name,
    permits: usize,
    limits: Limits,
    /// The latest time that any runner has told.
    now: Nanos,
    passed_over_at: Option<Nanos>,
}

impl State {
    pub(super) fn new(name: Name, permits: usize) -> Self {
        let (queue, limits) = Default::default();
        Self { queue, is_guarded: false, name, permits, limits, now: 0, passed_over_at: None }
    }

    pub(super) fn set_rate(&mut self, rate: Rate) {
        self.limits.set_rate(rate, self.now);
    }

    pub(super) fn adapt_to_latency(&mut self, target: Nanos) {
        self.limits.latency = Some(LatencyWindow::new(target, self.permits));
    }

    /// Whether a free permit is all that a call needs.
    pub(super) fn is_calm(&self) -> bool {
        self.queue.len() == 0 && !self.limits.apply()
    }

    pub(super) fn is_idle(&self, now: Nanos) -> bool {
        self.queue.len() == 0 && self.limits.is_idle(now)
    }

    fn advance(&mut self, now: Option<Nanos>) {
        self.now = self.now.max(now.unwrap_or(0));
        self.limits.advance(self.now);
    }

    /// Answers a fresh request, unless it has to wait.
    pub(super) fn arrive(
        &mut self,
        caller: &Caller,
        now: Option<Nanos>,
        in_use: InUse<'_>,
    ) -> Option<Answer> {
        self.advance(now);
        if let Some(refusal) = self.refusal(caller, in_use) {
            return Some(Err(refusal));
        }
        let is_next = self.queue.head().is_none() && self.has_room_to_call(caller, in_use);
        let may_try = is_next || caller.has_waited;
        may_try.then(|| self.try_start(caller, in_use)).flatten().map(Ok)
    }

    pub(super) fn join(
        &mut self,
        caller: Caller,
        tenant: Option<&Name>,
        now: Option<Nanos>,
    ) -> usize {
        self.advance(now);
        // A refused probe goes to the back, in case the service objects to that task alone.
        let is_down = self.limits.throttle.as_ref().is_some_and(|throttle| throttle.is_down());
        let goes_first = (caller.is_retry && !is_down) || caller.has_waited;
        self.queue.join(caller, tenant, u64::from(!goes_first), self.now)
    }

    /// Answers a waiter and frees its seat, or gives the time by which to poll it again.
    pub(super) fn poll(
        &mut self,
        seat: usize,
        waker: Waker,
        now: Option<Nanos>,
        in_use: InUse<'_>,
    ) -> Result<Answer, Nanos> {
        self.advance(now);
        self.queue.attend(seat);
        let caller = self.queue[seat].caller;
        let answer = match self.refusal(&caller, in_use) {
            Some(refusal) => Some(Err(refusal)),
            None => self.take_turn(seat, &caller, in_use).map(Ok),
        };
        if let Some(answer) = answer {
            self.queue.wakers.to_drop.push(waker);
            self.queue.remove(seat);
            return Ok(answer);
        }
        let timer = if caller.is_timed { self.timer(seat, in_use) } else { NEVER };
        self.queue.park(seat, waker, timer);
        // A permit that another thread returned meanwhile may have called it while it had no waker.
        if self.queue[seat].status != Status::InLine {
            self.queue.wake(seat);
        }
        Err(timer)
    }

    pub(super) fn leave(&mut self, pass: Pass, outcome: &Outcome<'_>, in_use: InUse<'_>) {
        self.advance(Some(outcome.ended));
        // Where starts are what is scarce, a long call costs no more than a short one.
        if outcome.ending() != Ending::NotStarted && !self.limits.limit_starts() {
            let length = outcome.ended.saturating_sub(outcome.started);
            self.queue.record_length(outcome.tenant(), length);
        }
        let has_paused = self.limits.leave(pass, outcome, self.now, in_use.get());
        // By another runner's clock, a short pause may be over already.
        self.limits.advance(self.now);
        if let Some(throttle) = self.limits.throttle.as_ref().filter(|_| has_paused) {
            let now = self.now;
            self.queue
                .wake_if(|caller| caller.is_timed && throttle.objection(caller, now).is_some());
        }
    }

    /// Calls as many waiters as can start, and sees to it that somebody keeps the time.
    pub(super) fn call_waiters(&mut self, in_use: InUse<'_>) {
        let head_at = self.call_ready(in_use);
        if let Some(head) = self.queue.head().filter(|&head| self.queue[head].timer > head_at) {
            self.queue.wake(head);
        }
        // Each that is refused brings the next to be looked at.
        for seat in [self.queue.most_hurried(), self.queue.head()].into_iter().flatten() {
            if self.limits.is_too_late(&self.queue[seat].caller, self.now, in_use.get()) {
                self.queue.wake(seat);
            }
        }
        for seat in self.queue.watchers().into_iter().flatten() {
            let check_at = self.check_at(seat, head_at);
            let watcher = &self.queue[seat];
            let is_of_use = watcher.caller.is_timed || self.fits(&watcher.caller, in_use.get());
            if watcher.timer > check_at && is_of_use {
                self.queue.wake(seat);
            }
        }
    }

    /// Returns when the head can start or will give up, if only time holds it back.
    fn call_ready(&mut self, in_use: InUse<'_>) -> Nanos {
        while let Some(head) = self.queue.head() {
            let caller = self.queue[head].caller;
            if !self.has_room_to_call(&caller, in_use) {
                break;
            }
            let ready_at = self.limits.ready_at(&caller, self.now, in_use.get());
            // A runner with no clock cannot wait out a pause, nor wait behind those who do.
            let has_room = |&seat: &usize| self.has_room_to_call(&self.queue[seat].caller, in_use);
            let next = if ready_at <= self.now { Some(head) } else { self.queue.first_untimed() };
            let Some(next) = next.filter(has_room) else {
                let gives_up_at =
                    self.limits.throttle.as_ref().map(|it| it.gives_up_at(&caller, self.now));
                return ready_at.min(gives_up_at.unwrap_or(NEVER).max(self.now));
            };
            self.queue.call(next, self.now);
        }
        NEVER
    }

    /// When `seat` should look whether those ahead have come, if it is one to do so.
    fn check_at(&self, seat: usize, head_at: Nanos) -> Nanos {
        let ahead = self.queue.first_called().or(self.queue.head().map(|head| (head, head_at)));
        let run = self.queue[seat].caller.run;
        ahead
            .filter(|&(ahead, _)| {
                self.queue.watchers().contains(&Some(seat)) && self.queue[ahead].caller.run != run
            })
            .map_or(NEVER, |(_, due)| due.saturating_add(GRACE))
    }

    fn timer(&mut self, seat: usize, in_use: InUse<'_>) -> Nanos {
        let head_at = self.call_ready(in_use);
        if self.queue[seat].status != Status::InLine {
            return self.now;
        }
        // In case the newest arrival is not polled either, all look in at ever longer intervals.
        let waited = self.now - self.queue[seat].joined;
        let mut at = self.now.saturating_add(waited.saturating_mul(3).max(SECOND));
        // Whoever finds one absent keeps watch over the next.
        if self.passed_over_at == Some(self.now) {
            let due = self.queue.first_called().map_or(head_at, |(_, called_at)| called_at);
            at = at.min(due.saturating_add(GRACE));
        }
        if self.queue.head() == Some(seat) {
            at = at.min(head_at);
        }
        at.min(self.check_at(seat, head_at))
    }

    fn take_turn(&mut self, seat: usize, caller: &Caller, in_use: InUse<'_>) -> Option<Stamp> {
        while let Some((absent, _)) = self.queue.first_called().filter(|&(absent, at)| {
            at.saturating_add(GRACE) <= self.now && self.queue[absent].caller.run != caller.run
        }) {
            self.queue.pass_over(absent);
            self.passed_over_at = Some(self.now);
        }
        self.call_ready(in_use);
        let is_in_line = self.queue[seat].status == Status::InLine;
        if is_in_line && !self.has_kept_vigil(seat, in_use) {
            return None;
        }
        let stamp = self.try_start(caller, in_use);
        if stamp.is_none() && !is_in_line {
            self.queue.send_back(seat);
        }
        stamp
    }

    /// Whether a waiter with no clock has yielded long enough to one that does not come.
    fn has_kept_vigil(&mut self, seat: usize, in_use: InUse<'_>) -> bool {
        let caller = self.queue[seat].caller;
        let is_watching = !caller.is_timed && self.fits(&caller, in_use.get()) && {
            let head_at = self.call_ready(in_use);
            self.check_at(seat, head_at) != NEVER
        };
        // The head counts too: it may wait for a time that this waiter cannot sleep until.
        let ahead = self.queue.first_called().map(|(absent, _)| absent).or(self.queue.head());
        self.queue.count_vigil(seat, ahead.filter(|_| is_watching)) > GRACE_POLLS
    }

    fn fits(&self, caller: &Caller, taken: usize) -> bool {
        taken.saturating_add(caller.weight) <= self.permits
    }

    /// Limits in time are charged at the real start, so they can vouch for one call at a time.
    fn has_room_to_call(&self, caller: &Caller, in_use: InUse<'_>) -> bool {
        self.fits(caller, in_use.get() + self.queue.promised())
            && !(self.limits.apply() && self.queue.first_called().is_some())
    }

    fn try_start(&mut self, caller: &Caller, in_use: InUse<'_>) -> Option<Stamp> {
        let taken = in_use.get();
        (self.fits(caller, taken) && self.limits.ready_at(caller, self.now, taken) <= self.now)
            .then(|| self.limits.start(caller, self.now, in_use.add(caller.weight)))
    }

    fn refusal(&self, caller: &Caller, in_use: InUse<'_>) -> Option<Refusal> {
        let (name, weight, permits) = (&self.name, caller.weight, self.permits);
        if weight > permits {
            let reason = format!("the task needs {weight} permits, and `{name}` has {permits}");
            return Some(Refusal::new(FailureKind::Refused, reason));
        }
        self.limits.refusal(name, caller, self.now).or_else(|| {
            let reason = || format!("`{name}` has no slot before the deadline");
            let is_too_late = self.limits.is_too_late(caller, self.now, in_use.get());
            is_too_late.then(|| Refusal::new(FailureKind::Deadline, reason()))
        })
    }
}
