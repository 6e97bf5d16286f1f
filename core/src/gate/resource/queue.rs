//! Who waits, and whose turn it is.
//!
//! Each tenant has a line, and lines take turns by self-clocked fair queueing: a line's next turn
//! is the present one plus what its head will cost, divided by the tenant's shares.

use alloc::collections::{BTreeMap, BTreeSet};
use core::ops::Index;
use core::task::Waker;

use slab::Slab;

use super::door::Wakers;
use crate::Name;
use crate::clock::{NEVER, Nanos};
use crate::gate::control::Caller;
use crate::gate::control::Mean;

/// The cost of a call of weight 1 and ordinary length, to a tenant with one share.
const TURN: f64 = (1u64 << 40) as f64;

/// How far a tenant's cost can stray from the ordinary because its calls are long or short.
const MAX_LENGTH_RATIO: f64 = 64.0;

#[derive(Default)]
pub(super) struct Queue {
    pub(super) wakers: Wakers,
    seats: Slab<Seat>,
    lines: Slab<Line>,
    by_tenant: BTreeMap<Option<Name>, usize>,
    shares: BTreeMap<Name, u32>,
    /// The lines that are not empty.
    turns: BTreeSet<(Turn, usize)>,
    present_turn: u128,
    /// The first seat of the line whose turn is next. It is read far more often than it changes.
    head: Option<usize>,
    /// Seats that have been promised permits, oldest first.
    called: BTreeMap<Key, usize>,
    promised: usize,
    /// The seats in line whose runners have no clock.
    untimed: BTreeMap<Key, usize>,
    /// The seats whose runs have a deadline, by that and then by age.
    deadlines: BTreeMap<Key, usize>,
    /// The seats of nested runs with no clock, by depth and then by age.
    nested: BTreeMap<Key, usize>,
    newest: Option<usize>,
    counter: u64,
    call_length: Mean,
}

/// A turn, and a number that breaks ties by age.
type Turn = (u128, u64);
/// A rank, a time or a depth, and a number that breaks ties by age.
type Key = (u64, u64);

pub(super) struct Seat {
    pub(super) caller: Caller,
    pub(super) status: Status,
    pub(super) joined: Nanos,
    /// When it will be polled at the latest.
    pub(super) timer: Nanos,
    /// The called seat that it last found absent, by age, and how often in a row.
    vigil: (u64, u32),
    waker: Option<Waker>,
    line: usize,
    place: Key,
    older: Option<usize>,
    newer: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    InLine,
    /// Woken, with permits set aside since this time.
    Called(Nanos),
    /// Woken, but it did not come. It is in no line until it does.
    PassedOver,
}

struct Line {
    tenant: Option<Name>,
    waiting: BTreeMap<Key, usize>,
    /// Its seats of any status. The line goes with the last.
    seats: usize,
    turn: Turn,
    call_length: Mean,
    /// How many more to pass over with the next one who does not come.
    suspects: usize,
}

impl Line {
    fn first(&self) -> Option<usize> {
        self.waiting.first_key_value().map(|(_, &seat)| seat)
    }
}

impl Queue {
    pub(super) fn len(&self) -> usize {
        self.seats.len()
    }

    pub(super) fn promised(&self) -> usize {
        self.promised
    }

    pub(super) fn head(&self) -> Option<usize> {
        self.head
    }

    fn find_head(&mut self) {
        self.head = self.turns.first().and_then(|&(_, line)| self.lines[line].first());
    }

    pub(super) fn first_untimed(&self) -> Option<usize> {
        self.untimed.values().next().copied()
    }

    /// The seat whose run has the first deadline.
    pub(super) fn most_hurried(&self) -> Option<usize> {
        self.deadlines.first_key_value().map(|(_, &seat)| seat)
    }

    /// The seats that are the likeliest to be polled. One is the newest. With no clock to bring the
    /// others back, so is the deepest: a run's waiter may lack a lane until a run inside it ends.
    pub(super) fn watchers(&self) -> [Option<usize>; 2] {
        [self.newest, self.nested.last_key_value().map(|(_, &seat)| seat)]
    }

    /// The seat that was called longest ago, and when.
    pub(super) fn first_called(&self) -> Option<(usize, Nanos)> {
        self.called.first_key_value().map(|(&(at, _), &seat)| (seat, at))
    }

    pub(super) fn set_share(&mut self, tenant: Name, shares: u32) {
        match shares {
            1 => self.shares.remove(&tenant),
            _ => self.shares.insert(tenant, shares),
        };
    }

    /// Notes how long a call held its permits, so that tenants share time and not merely starts.
    pub(super) fn record_length(&mut self, tenant: Option<&Name>, length: Nanos) {
        self.call_length.add(length as f64);
        if self.lines.len() > 1 {
            if let Some(&line) = self.by_tenant.get(&tenant.cloned()) {
                self.lines[line].call_length.add(length as f64);
            }
        }
    }

    /// Within its tenant's line, it stands behind all of a lower or equal `rank`.
    pub(super) fn join(
        &mut self,
        caller: Caller,
        tenant: Option<&Name>,
        rank: u64,
        now: Nanos,
    ) -> usize {
        let line = *self.by_tenant.entry(tenant.cloned()).or_insert_with(|| {
            let (waiting, seats, turn, call_length, suspects) = Default::default();
            let tenant = tenant.cloned();
            self.lines.insert(Line { tenant, waiting, seats, turn, call_length, suspects })
        });
        self.lines[line].seats += 1;
        self.counter += 1;
        let seat = self.seats.insert(Seat {
            caller,
            status: Status::InLine,
            joined: now,
            timer: NEVER,
            vigil: (0, 0),
            waker: None,
            line,
            place: (rank, self.counter),
            older: self.newest,
            newer: None,
        });
        if let Some(older) = self.newest.replace(seat) {
            self.seats[older].newer = Some(seat);
        }
        if caller.deadline != NEVER {
            self.deadlines.insert((caller.deadline, self.counter), seat);
        }
        if !caller.is_timed && caller.depth > 0 {
            self.nested.insert((caller.depth, self.counter), seat);
        }
        self.enter_line(seat, false);
        seat
    }

    pub(super) fn remove(&mut self, seat: usize) {
        self.detach(seat);
        let Seat { caller, place, waker, line, older, newer, .. } = self.seats.remove(seat);
        self.deadlines.remove(&(caller.deadline, place.1));
        self.nested.remove(&(caller.depth, place.1));
        self.wakers.to_drop.extend(waker);
        if let Some(older) = older {
            self.seats[older].newer = newer;
        }
        match newer {
            Some(newer) => self.seats[newer].older = older,
            None => self.newest = older,
        }
        self.lines[line].seats -= 1;
        if self.lines[line].seats == 0 {
            self.by_tenant.remove(&self.lines.remove(line).tenant);
        }
        if self.seats.is_empty() && self.seats.capacity() > 64 {
            (self.seats, self.lines) = Default::default();
        }
    }

    /// Promises permits to `seat`, and moves the turn on.
    pub(super) fn call(&mut self, seat: usize, now: Nanos) {
        let line = self.seats[seat].line;
        self.present_turn = self.present_turn.max(self.lines[line].turn.0);
        self.detach(seat);
        if self.turns.remove(&(self.lines[line].turn, line)) {
            self.schedule(line, false);
            self.find_head();
        }
        let called = &mut self.seats[seat];
        called.status = Status::Called(now);
        self.promised += called.caller.weight;
        self.called.insert((now, called.place.1), seat);
        self.wake(seat);
    }

    /// Puts a seat that was called or passed over back in its place, with the next turn.
    pub(super) fn send_back(&mut self, seat: usize) {
        self.detach(seat);
        self.enter_line(seat, true);
    }

    /// Withdraws a promise. Whole streams go unpolled, so each time this takes twice as many from
    /// the same line with it. They are woken, and lose nothing if they come.
    pub(super) fn pass_over(&mut self, seat: usize) {
        self.detach(seat);
        let (line, run) = (self.seats[seat].line, self.seats[seat].caller.run);
        let suspects = self.lines[line].suspects;
        self.lines[line].suspects = (2 * suspects + 1).min(self.seats.len());
        for _ in 0..suspects {
            let next = self.lines[line].first();
            let Some(next) = next.filter(|&next| self.seats[next].caller.run == run) else { break };
            self.detach(next);
            self.wake(next);
        }
    }

    /// Notes that `seat` is being polled, and so needs no wake.
    pub(super) fn attend(&mut self, seat: usize) {
        let seat = &mut self.seats[seat];
        self.wakers.to_drop.extend(seat.waker.take());
        if seat.status == Status::PassedOver {
            self.lines[seat.line].suspects = 0;
        }
    }

    /// How often in a row `seat` has now found the same one `absent`.
    pub(super) fn count_vigil(&mut self, seat: usize, absent: Option<usize>) -> u32 {
        let Some(absent) = absent.map(|absent| self.seats[absent].place.1) else { return 0 };
        let vigil = &mut self.seats[seat].vigil;
        *vigil = (absent, if vigil.0 == absent { vigil.1.saturating_add(1) } else { 1 });
        vigil.1
    }

    pub(super) fn park(&mut self, seat: usize, waker: Waker, timer: Nanos) {
        (self.seats[seat].waker, self.seats[seat].timer) = (Some(waker), timer);
    }

    pub(super) fn wake(&mut self, seat: usize) {
        self.wakers.to_wake.extend(self.seats[seat].waker.take());
    }

    pub(super) fn wake_if(&mut self, is_due: impl Fn(&Caller) -> bool) {
        let due = self.seats.iter_mut().filter(|(_, seat)| is_due(&seat.caller));
        self.wakers.to_wake.extend(due.filter_map(|(_, seat)| seat.waker.take()));
    }

    /// Takes a seat out of its line, or from among the called.
    fn detach(&mut self, seat: usize) {
        let seat = &mut self.seats[seat];
        match core::mem::replace(&mut seat.status, Status::PassedOver) {
            Status::InLine => {
                let line = &mut self.lines[seat.line];
                line.waiting.remove(&seat.place);
                self.untimed.remove(&seat.place);
                if line.waiting.is_empty() {
                    self.turns.remove(&(line.turn, seat.line));
                }
                self.find_head();
            }
            Status::Called(at) => {
                self.called.remove(&(at, seat.place.1));
                self.promised -= seat.caller.weight;
            }
            Status::PassedOver => {}
        }
    }

    fn enter_line(&mut self, seat: usize, is_owed_a_turn: bool) {
        self.seats[seat].status = Status::InLine;
        let Seat { line, place, caller, .. } = self.seats[seat];
        if !caller.is_timed {
            self.untimed.insert(place, seat);
        }
        self.lines[line].waiting.insert(place, seat);
        if is_owed_a_turn || self.lines[line].waiting.len() == 1 {
            self.turns.remove(&(self.lines[line].turn, line));
            self.schedule(line, is_owed_a_turn);
        }
        self.find_head();
    }

    fn schedule(&mut self, index: usize, is_owed_a_turn: bool) {
        let line = &mut self.lines[index];
        let Some(head) = line.first() else { return };
        let shares = line.tenant.as_ref().and_then(|tenant| self.shares.get(tenant)).unwrap_or(&1);
        let length = match line.call_length.0 / self.call_length.0 {
            ratio if ratio > 0.0 => ratio.clamp(1.0 / MAX_LENGTH_RATIO, MAX_LENGTH_RATIO),
            _ => 1.0,
        };
        let weight = self.seats[head].caller.weight.max(1) as f64;
        let cost = if is_owed_a_turn { 0.0 } else { TURN * weight * length / f64::from(*shares) };
        self.counter += 1;
        line.turn = (self.present_turn + cost as u128, self.counter);
        self.turns.insert((line.turn, index));
    }
}

impl Index<usize> for Queue {
    type Output = Seat;

    fn index(&self, seat: usize) -> &Seat {
        &self.seats[seat]
    }
}
