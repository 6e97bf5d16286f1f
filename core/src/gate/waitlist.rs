//! Who may start at a local gate now, who is woken, and who keeps a timer.
//!
//! A sleeping waiter is never admitted, since nobody may be polling it: it can be in a stream whose
//! reader is busy. It is *called* instead. That promises it room and wakes it, and it claims the room
//! when it is polled. If it does not come, a waiter of another run passes it over.

use alloc::collections::BTreeSet;
use alloc::format;
use core::task::Waker;

use smallvec::SmallVec;

use super::control::{MILLISECOND, SECOND};
use super::{Pass, Queue, Rank, Refusal, Request, Ticket};
use crate::FailureKind;
use crate::clock::{NEVER, Nanos};

/// How long a called waiter has to come.
const GRACE: Nanos = 50 * MILLISECOND;

/// The same for a waiter with no clock: how often it yields before it takes promised room.
const GRACE_POLLS: u32 = if cfg!(fanlane_loom) { 1 } else { 64 };

/// How many runs with no clock look out for a waiter that does not come. Each costs a poll whenever
/// room comes free, so it cannot be all of them.
const WATCHING_RUNS: usize = 8;

/// The arithmetic of a local gate. It knows nothing of queues or wakers.
pub(super) trait Limit: Send + 'static {
    /// What it keeps of a request.
    type Claim: Copy + Send;

    /// Moves on to the time `now`, which never goes back.
    fn advance(&mut self, _now: Nanos) {}

    /// How much room to promise the claim when it is called.
    fn amount(&self, claim: &Self::Claim) -> u64;

    /// The least room with which the claim could ever start.
    fn least(&self, claim: &Self::Claim) -> u64 {
        self.amount(claim)
    }

    /// Why the claim should not wait at all, at the gate of this name.
    fn refusal(&self, claim: &Self::Claim, gate: &str, now: Nanos) -> Option<Refusal>;

    fn is_refused(&self, claim: &Self::Claim, now: Nanos) -> bool {
        self.refusal(claim, "", now).is_some()
    }

    /// When the claim can start, beside the waiters that have been `promised` room.
    fn room(&mut self, claim: &Self::Claim, promised: CalledRoom, now: Nanos) -> Room;

    /// Brings a waiter's claim up to date with its run.
    fn renew(_claim: &mut Self::Claim, _request: &Request<'_>) {}

    /// As [`Waiter::frees_lane`](super::Waiter::frees_lane).
    fn frees_lane(&self, _claim: &Self::Claim) -> bool {
        false
    }

    /// A random number, if the next waiter is to be drawn by lot.
    fn lottery(&self) -> Option<u64> {
        None
    }

    /// Whether the claim cannot fit until some task that itself only waits has ended.
    fn is_out_of_reach(&self, claim: &Self::Claim) -> bool;

    /// Admits a claim that has room.
    fn admit(&mut self, claim: &Self::Claim, now: Nanos) -> Pass;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Room {
    Now,
    /// Only time holds the claim back. Ask again then.
    At(Nanos),
    /// A pass has to come back first.
    Full,
}

/// What the called waiters have been promised.
#[derive(Clone, Copy, Default)]
pub(super) struct CalledRoom {
    pub(super) waiters: u64,
    pub(super) amount: u128,
}

pub(super) type Answer = Result<Pass, Refusal>;

/// Wakers to wake or to drop once the lock is released, since either runs foreign code.
#[derive(Default)]
pub(super) struct Wakers {
    pub(super) to_wake: SmallVec<[Waker; 2]>,
    to_drop: SmallVec<[Waker; 2]>,
}

/// What the waitlist keeps of a request, beside the limit's claim.
#[derive(Clone, Copy)]
pub(super) struct Applicant<C> {
    pub(super) claim: C,
    run: u64,
    deadline: Nanos,
    is_timed: bool,
    is_awaited: bool,
    has_waited: bool,
}

impl<C> Applicant<C> {
    pub(super) fn new(claim: C, request: &Request<'_>) -> Self {
        Self {
            claim,
            run: request.terms.run,
            deadline: request.terms.deadline,
            is_timed: request.is_timed(),
            is_awaited: request.is_awaited(),
            has_waited: request.has_waited(),
        }
    }
}

struct Enqueued<C> {
    applicant: Applicant<C>,
    status: Status,
    /// The least that it needs, by which it is found among the `awaited` and the `untimed`.
    size: u64,
    /// Counts up as waiters join.
    age: u64,
    joined: Nanos,
    /// When it will be polled at the latest.
    timer: Nanos,
    /// The age of the waiter ahead that it last found absent, and how often in a row.
    absences: (u64, u32),
    /// Whether it has been told to give up its lane.
    frees_lane: bool,
    waker: Option<Waker>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    InLine,
    /// Woken at this time, and promised this amount.
    Called(Nanos, u64),
    /// Woken with no promise: it did not come when it was called, or it is about to be refused.
    Aside,
    /// Turned away because too many wait.
    Shed,
}

/// Waiters in the order of some number, and then of their ages.
type Sorted = BTreeSet<(u64, u64, Ticket)>;

/// The waiters that only time holds back, each with the time at which to ask again.
type Timed = SmallVec<[(Ticket, Nanos); 2]>;

/// A [`Limit`] with its waiters.
pub(super) struct Waitlist<L: Limit> {
    pub(super) limit: L,
    pub(super) wakers: Wakers,
    pub(super) max_waiting: usize,
    queue: Queue<Enqueued<L::Claim>>,
    promised: CalledRoom,
    /// By the time of the call.
    called: Sorted,
    /// Those in line that others may wait for, by size.
    awaited: Sorted,
    /// Those in line whose runners have no clock, by size.
    untimed: Sorted,
    /// The same, by run.
    untimed_by_run: Sorted,
    /// Those in line whose runs have a deadline, by that.
    deadlines: Sorted,
    /// Runs with a waiter that was passed over and has not come since. They get no promises.
    absent_runs: BTreeSet<u64>,
    passed_over_at: Option<Nanos>,
    shed: usize,
    joins: u64,
    /// The latest time that any runner has told.
    now: Nanos,
}

impl<L: Limit> Waitlist<L> {
    pub(super) fn new(limit: L) -> Self {
        let (wakers, queue, promised, called, awaited, untimed, deadlines) = Default::default();
        let (untimed_by_run, absent_runs, passed_over_at, shed, joins, now) = Default::default();
        Self {
            limit,
            wakers,
            max_waiting: usize::MAX,
            queue,
            promised,
            called,
            awaited,
            untimed,
            untimed_by_run,
            deadlines,
            absent_runs,
            passed_over_at,
            shed,
            joins,
            now,
        }
    }

    pub(super) fn waiting(&self) -> usize {
        self.queue.len() - self.shed
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    #[inline]
    pub(super) fn has_wakers(&self) -> bool {
        !self.wakers.to_wake.is_empty() || !self.wakers.to_drop.is_empty()
    }

    pub(super) fn now(&self) -> Nanos {
        self.now
    }

    /// For the settings and statistics by which tenants share the gate.
    pub(super) fn queue(&mut self) -> &mut Queue<impl Sized + use<L>> {
        &mut self.queue
    }

    #[inline]
    pub(super) fn advance(&mut self, now: Option<Nanos>) {
        self.now = self.now.max(now.unwrap_or(0));
        self.limit.advance(self.now);
    }

    /// Answers a fresh request, unless it has to wait.
    #[inline]
    pub(super) fn arrive(&mut self, applicant: &Applicant<L::Claim>, gate: &str) -> Option<Answer> {
        let claim = &applicant.claim;
        if let Some(refusal) = self.limit.refusal(claim, gate, self.now) {
            return Some(Err(refusal));
        }
        let promised = if applicant.has_waited { CalledRoom::default() } else { self.promised };
        let is_next = match self.queue.head() {
            Some(head) => applicant.has_waited || self.may_pass(applicant, head),
            None => true,
        };
        (is_next && self.limit.room(claim, promised, self.now) == Room::Now)
            .then(|| Ok(self.limit.admit(claim, self.now)))
    }

    /// Whether `applicant` need not stay behind `head`.
    fn may_pass(&mut self, applicant: &Applicant<L::Claim>, head: Ticket) -> bool {
        let head = self.queue[head].applicant.claim;
        match self.limit.room(&head, self.promised, self.now) {
            Room::Now => false,
            // A runner with no clock cannot wait out a pause, nor wait behind those who do.
            Room::At(_) => !applicant.is_timed,
            Room::Full => {
                self.limit.amount(&applicant.claim) == 0
                    || (applicant.is_awaited && self.limit.is_out_of_reach(&head))
            }
        }
    }

    pub(super) fn join(&mut self, applicant: Applicant<L::Claim>, rank: Rank) -> Ticket {
        self.joins += 1;
        let waiting = Enqueued {
            applicant,
            status: Status::Aside,
            size: self.limit.least(&applicant.claim),
            age: self.joins,
            joined: self.now,
            timer: NEVER,
            absences: (0, 0),
            frees_lane: false,
            waker: None,
        };
        let ticket = self.queue.push(rank, waiting);
        self.set_status(ticket, Status::InLine);
        if self.queue.in_line() > self.max_waiting {
            self.call_ready();
            self.shed_excess();
        }
        ticket
    }

    /// Turns waiters away until no more than `max_waiting` are in line.
    pub(super) fn shed_excess(&mut self) {
        while self.queue.in_line() > self.max_waiting {
            let Some(last) = self.queue.last_of_longest() else { return };
            self.set_status(last, Status::Shed);
            self.wake(last);
        }
    }

    /// Brings a waiter up to date, and says whether it should give up its lane.
    pub(super) fn renew(&mut self, ticket: Ticket, request: &Request<'_>) -> bool {
        let waiting = &mut self.queue[ticket];
        L::renew(&mut waiting.applicant.claim, request);
        waiting.frees_lane = self.limit.frees_lane(&waiting.applicant.claim);
        waiting.frees_lane
    }

    /// Answers a waiter and removes it, or gives the time by which to poll it again.
    pub(super) fn poll(
        &mut self,
        ticket: Ticket,
        waker: Waker,
        gate: &str,
    ) -> Result<Answer, Nanos> {
        let waiting = &mut self.queue[ticket];
        let (applicant, status) = (waiting.applicant, waiting.status);
        // It is being polled, and so needs no wake.
        self.wakers.to_drop.extend(waiting.waker.take());
        self.absent_runs.remove(&applicant.run);
        let answer = if status == Status::Shed {
            let reason = format!("{} tasks wait for `{gate}` already", self.max_waiting);
            Some(Err(Refusal::new(FailureKind::Overloaded, reason)))
        } else if let Some(refusal) = self.limit.refusal(&applicant.claim, gate, self.now) {
            Some(Err(refusal))
        } else {
            self.claim_room(ticket, &applicant).map(Ok)
        };
        if let Some(answer) = answer {
            self.wakers.to_drop.push(waker);
            self.remove(ticket);
            return Ok(answer);
        }
        let timer = if applicant.is_timed { self.timer(ticket) } else { NEVER };
        let waiting = &mut self.queue[ticket];
        (waiting.waker, waiting.timer) = (Some(waker), timer);
        // A permit that another thread returned meanwhile may have called it while it had no waker.
        if waiting.status != Status::InLine {
            self.wake(ticket);
        }
        Err(timer)
    }

    pub(super) fn remove(&mut self, ticket: Ticket) {
        self.set_status(ticket, Status::Aside);
        let waiting = self.queue.remove(ticket);
        self.absent_runs.remove(&waiting.applicant.run);
        self.wakers.to_drop.extend(waiting.waker);
    }

    /// Wakes every waiter that would now be refused.
    pub(super) fn wake_refused(&mut self) {
        for (_, waiting) in self.queue.iter_mut() {
            if self.limit.is_refused(&waiting.applicant.claim, self.now) {
                self.wakers.to_wake.extend(waiting.waker.take());
            }
        }
    }

    /// Wakes every waiter that should now give up its lane.
    pub(super) fn wake_lane_holders(&mut self) {
        for (_, waiting) in self.queue.iter_mut() {
            if !waiting.frees_lane && self.limit.frees_lane(&waiting.applicant.claim) {
                self.wakers.to_wake.extend(waiting.waker.take());
            }
        }
    }

    /// Calls as many waiters as can start, and sees to it that somebody keeps the time.
    pub(super) fn call_waiters(&mut self) {
        let timed = self.call_ready();
        for &(ticket, at) in &timed {
            if self.queue[ticket].timer > at {
                self.wake(ticket);
            }
        }
        if self.next_due(&timed).is_none() {
            return;
        }
        for watcher in self.watchers().collect::<SmallVec<[Ticket; 2]>>() {
            let applicant = self.queue[watcher].applicant;
            if self.queue[watcher].timer > self.check_at(watcher, &timed)
                && (applicant.is_timed || self.has_room_alone(&applicant))
            {
                self.wake(watcher);
            }
        }
    }

    fn call_ready(&mut self) -> Timed {
        'next: loop {
            let mut timed = Timed::new();
            let Some(head) = self.queue.head() else { return timed };
            let first = |sorted: &Sorted| sorted.first().map(|&(.., ticket)| ticket);
            // The run with the nearest deadline is the first for which it becomes too late.
            let most_hurried = first(&self.deadlines);
            let passing = [first(&self.awaited), first(&self.untimed)];
            for ticket in [Some(head), most_hurried].into_iter().chain(passing).flatten() {
                let applicant = self.queue[ticket].applicant;
                if self.limit.is_refused(&applicant.claim, self.now) {
                    self.set_status(ticket, Status::Aside);
                    self.wake(ticket);
                    continue 'next;
                }
                let may_start = ticket == head
                    || (passing.contains(&Some(ticket)) && self.may_pass(&applicant, head));
                if !may_start {
                    continue;
                }
                match self.limit.room(&applicant.claim, self.promised, self.now) {
                    Room::Now => {
                        let ticket = self.draw_lot().unwrap_or(ticket);
                        let applicant = self.queue[ticket].applicant;
                        self.call(ticket, &applicant);
                        continue 'next;
                    }
                    Room::At(at) => timed.push((ticket, at)),
                    Room::Full => {}
                }
            }
            return timed;
        }
    }

    /// The waiter to call in place of the head, if the limit wants one drawn by lot.
    fn draw_lot(&mut self) -> Option<Ticket> {
        let ticket = self.queue.draw(self.limit.lottery()?)?;
        let claim = self.queue[ticket].applicant.claim;
        (self.limit.room(&claim, self.promised, self.now) == Room::Now).then_some(ticket)
    }

    fn call(&mut self, ticket: Ticket, applicant: &Applicant<L::Claim>) {
        if self.absent_runs.contains(&applicant.run) {
            self.set_status(ticket, Status::Aside);
        } else {
            self.queue.call(ticket);
            self.set_status(ticket, Status::Called(self.now, self.limit.amount(&applicant.claim)));
        }
        self.wake(ticket);
    }

    /// Admits a waiter that is being polled, if its turn has come.
    fn claim_room(&mut self, ticket: Ticket, applicant: &Applicant<L::Claim>) -> Option<Pass> {
        while let Some(&(called_at, _, absent)) = self.called.first() {
            let run = self.queue[absent].applicant.run;
            if run == applicant.run || self.now < called_at.saturating_add(GRACE) {
                break;
            }
            self.set_status(absent, Status::Aside);
            self.absent_runs.insert(run);
            self.passed_over_at = Some(self.now);
        }
        let timed = self.call_ready();
        if self.queue[ticket].status == Status::InLine && !self.has_yielded_enough(ticket, &timed) {
            return None;
        }
        if self.has_room_alone(applicant) {
            return Some(self.limit.admit(&applicant.claim, self.now));
        }
        self.set_status(ticket, Status::InLine);
        None
    }

    fn has_room_alone(&mut self, applicant: &Applicant<L::Claim>) -> bool {
        self.limit.room(&applicant.claim, CalledRoom::default(), self.now) == Room::Now
    }

    /// The waiter that should be the next to come, and when it was or will be due.
    fn next_due(&self, timed: &Timed) -> Option<(Ticket, Nanos)> {
        self.called.first().map(|&(at, _, ticket)| (ticket, at)).or(timed.first().copied())
    }

    /// The waiters that look whether the one ahead has come. The newest is the likeliest to be polled.
    /// Should it be absent too, a waiter with a clock looks in by itself in time. One without cannot,
    /// so each of the newest such runs has a watcher.
    fn watchers(&self) -> impl Iterator<Item = Ticket> {
        let by_run = &self.untimed_by_run;
        let of_earlier_run =
            |&&(run, _, ticket): &&(u64, u64, Ticket)| by_run.range(..(run, 0, ticket)).next_back();
        let untimed = core::iter::successors(by_run.last(), of_earlier_run).take(WATCHING_RUNS);
        self.queue.newest().into_iter().chain(untimed.map(|&(.., ticket)| ticket))
    }

    /// When `ticket` should look whether the waiter ahead has come. Only a watcher does so, and only
    /// for one of another run.
    fn check_at(&self, ticket: Ticket, timed: &Timed) -> Nanos {
        let run_of = |ticket| self.queue[ticket].applicant.run;
        match self.next_due(timed) {
            Some((ahead, due))
                if run_of(ahead) != run_of(ticket) && self.watchers().any(|it| it == ticket) =>
            {
                due.saturating_add(GRACE)
            }
            _ => NEVER,
        }
    }

    /// Whether a waiter with no clock has yielded long enough to one that does not come.
    fn has_yielded_enough(&mut self, ticket: Ticket, timed: &Timed) -> bool {
        let applicant = self.queue[ticket].applicant;
        let is_watching = !applicant.is_timed
            && self.check_at(ticket, timed) != NEVER
            && self.has_room_alone(&applicant);
        let Some((absent, _)) = self.next_due(timed).filter(|_| is_watching) else { return false };
        let absent = self.queue[absent].age;
        let (known, count) = &mut self.queue[ticket].absences;
        (*count, *known) = (if *known == absent { count.saturating_add(1) } else { 1 }, absent);
        *count > GRACE_POLLS
    }

    /// When a waiter that has to go on waiting should be polled again.
    fn timer(&mut self, ticket: Ticket) -> Nanos {
        let timed = self.call_ready();
        if self.queue[ticket].status != Status::InLine {
            return self.now;
        }
        let mut at = next_stall_check(self.queue[ticket].joined, self.now);
        // Whoever has just found one waiter absent watches the next.
        if let Some((_, due)) =
            self.next_due(&timed).filter(|_| self.passed_over_at == Some(self.now))
        {
            at = at.min(due.saturating_add(GRACE));
        }
        if let Some(&(_, ready_at)) = timed.iter().find(|&&(timed, _)| timed == ticket) {
            at = at.min(ready_at);
        }
        at.min(self.check_at(ticket, &timed))
    }

    fn wake(&mut self, ticket: Ticket) {
        self.wakers.to_wake.extend(self.queue[ticket].waker.take());
    }

    /// Every change of status goes through here, which keeps the sorted sets and the sums right.
    fn set_status(&mut self, ticket: Ticket, status: Status) {
        let waiting = &mut self.queue[ticket];
        let (old, Enqueued { applicant, size, age, .. }) =
            (core::mem::replace(&mut waiting.status, status), &*waiting);
        let sets = [
            (&mut self.awaited, *size, applicant.is_awaited),
            (&mut self.untimed, *size, !applicant.is_timed),
            (&mut self.untimed_by_run, applicant.run, !applicant.is_timed),
            (&mut self.deadlines, applicant.deadline, applicant.deadline != NEVER),
        ];
        for (sorted, key, _) in sets.into_iter().filter(|&(.., belongs)| belongs) {
            match status {
                Status::InLine => sorted.insert((key, *age, ticket)),
                _ => sorted.remove(&(key, *age, ticket)),
            };
        }
        if let Status::Called(at, amount) = old {
            self.called.remove(&(at, *age, ticket));
            self.promised.waiters -= 1;
            self.promised.amount -= u128::from(amount);
        }
        if let Status::Called(at, amount) = status {
            self.called.insert((at, *age, ticket));
            self.promised.waiters += 1;
            self.promised.amount += u128::from(amount);
        }
        self.shed =
            self.shed + usize::from(status == Status::Shed) - usize::from(old == Status::Shed);
        match status {
            Status::InLine => self.queue.put_back(ticket),
            _ => self.queue.set_aside(ticket),
        }
    }
}

/// When a task that has waited `since` some time should look whether those ahead of it are still
/// being polled. The intervals grow, so that a long wait costs few polls.
pub(crate) fn next_stall_check(since: Nanos, now: Nanos) -> Nanos {
    now.saturating_add(now.saturating_sub(since).saturating_mul(3).max(SECOND))
}
