//! The resource as a `Gate`: one atomic word while all is calm, and a lock otherwise.

use alloc::boxed::Box;
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use smallvec::SmallVec;

use super::state::{Answer, State};
use crate::Name;
use crate::clock::{NEVER, nanos};
use crate::gate::control::{Caller, Stamp};
use crate::gate::{Ending, Entry, Gate, Outcome, Pass, Request, Waiter};
use crate::sync::atomic::{AtomicUsize, Ordering};
use crate::sync::{Arc, Mutex};

/// Set while somebody waits or time matters. Permits are then taken only under the lock.
const GUARDED: usize = 1 << (usize::BITS - 1);

pub(super) struct Shared {
    pub(super) name: Name,
    pub(super) permits: usize,
    /// The permits in use, and `GUARDED`. As `permits` is below that bit, a guarded word looks full.
    word: AtomicUsize,
    /// Made at first need, since most resources of runners never leave the calm path.
    state: Mutex<Option<Box<State>>>,
}

/// The permits in use, as seen under the lock. Other threads can only lower the count.
#[derive(Clone, Copy)]
pub(super) struct InUse<'a>(&'a AtomicUsize);

impl InUse<'_> {
    pub(super) fn get(self) -> usize {
        self.0.load(Ordering::Acquire) & !GUARDED
    }

    /// Returns the new count.
    pub(super) fn add(self, weight: usize) -> usize {
        (self.0.fetch_add(weight, Ordering::AcqRel) & !GUARDED) + weight
    }
}

/// Wakers to wake or to drop once the lock is released, since either runs foreign code.
#[derive(Default)]
pub(super) struct Wakers {
    pub(super) to_wake: SmallVec<[Waker; 2]>,
    pub(super) to_drop: SmallVec<[Waker; 2]>,
}

impl Shared {
    pub(super) fn new(name: Name, permits: usize) -> Self {
        let permits = permits.min(GUARDED - 1);
        Self { name, permits, word: AtomicUsize::new(0), state: Mutex::new(None) }
    }

    pub(super) fn in_use(&self) -> usize {
        InUse(&self.word).get()
    }

    pub(super) fn inspect<R>(&self, read: impl FnOnce(&State) -> R) -> Option<R> {
        self.state.lock().as_deref().map(read)
    }

    /// Changes the state, and then wakes whoever can go on.
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut State, InUse<'_>) -> R) -> R {
        let mut guard = self.state.lock();
        let state =
            guard.get_or_insert_with(|| Box::new(State::new(self.name.clone(), self.permits)));
        // Before the count is read, so that whoever lowers it afterwards comes for the lock.
        if !state.is_guarded {
            self.word.fetch_or(GUARDED, Ordering::AcqRel);
        }
        let result = change(state, InUse(&self.word));
        state.call_waiters(InUse(&self.word));
        state.is_guarded = !state.is_calm();
        if !state.is_guarded {
            self.word.fetch_and(!GUARDED, Ordering::AcqRel);
        }
        let wakers = core::mem::take(&mut state.queue.wakers);
        drop(guard);
        wakers.to_wake.into_iter().for_each(Waker::wake);
        result
    }
}

#[derive(Clone)]
pub(in crate::gate) struct Door(pub(super) Arc<Shared>);

impl Door {
    /// Takes permits, if they are free and all is calm.
    #[inline(always)]
    pub(super) fn try_enter(&self, weight: usize) -> Option<Pass> {
        let take = |word: usize| word.checked_add(weight).filter(|&sum| sum <= self.0.permits);
        let before = self.0.word.fetch_update(Ordering::Acquire, Ordering::Relaxed, take).ok()?;
        Some(Stamp::calm(before + weight).into())
    }

    /// A pass for permits that the caller holds already, if all is calm.
    #[inline(always)]
    pub(super) fn calm_pass(&self) -> Option<Pass> {
        let word = self.0.word.load(Ordering::Relaxed);
        (word & GUARDED == 0).then(|| Stamp::calm(word).into())
    }

    /// Returns permits, if all is calm.
    #[inline(always)]
    pub(super) fn try_leave(&self, weight: usize) -> bool {
        let give = |word: usize| (word & GUARDED == 0).then(|| word - weight);
        self.0.word.fetch_update(Ordering::Release, Ordering::Relaxed, give).is_ok()
    }

    /// Returns permits with no news of their attempts.
    pub(super) fn give_back(&self, weight: usize) {
        if !self.try_leave(weight) {
            self.0.update(|_, _| self.0.word.fetch_sub(weight, Ordering::AcqRel));
        }
    }

    #[cold]
    fn enter_guarded(&self, request: &mut Request<'_>) -> Entry {
        let (now, caller) = Caller::of(request);
        match self.0.update(|state, in_use| state.arrive(&caller, now, in_use)) {
            Some(answer) => answer.into(),
            None => Entry::Wait(Box::new(Ticket { shared: self.0.clone(), caller, seat: None })),
        }
    }

    #[cold]
    fn leave_guarded(&self, pass: Pass, outcome: &Outcome<'_>) {
        self.0.update(|state, in_use| {
            self.0.word.fetch_sub(outcome.weight() as usize, Ordering::AcqRel);
            state.leave(pass, outcome, in_use);
        });
    }
}

impl Gate for Door {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn enter(&self, request: &mut Request<'_>) -> Entry {
        let pass = self.try_enter(request.weight() as usize);
        pass.map_or_else(|| self.enter_guarded(request), Entry::Admit)
    }

    fn leave(&self, pass: Pass, outcome: &Outcome<'_>) {
        // With news, the permit goes back under the lock, so that nobody takes it ahead of that.
        let has_news =
            matches!(outcome.ending(), Ending::Throttled(_)) || outcome.quota().is_some();
        if has_news || !self.try_leave(outcome.weight() as usize) {
            self.leave_guarded(pass, outcome);
        }
    }

    fn paces(&self) -> bool {
        true
    }

    fn is_idle(&self, now: Duration) -> bool {
        self.0.in_use() == 0 && self.0.inspect(|state| state.is_idle(nanos(now))).unwrap_or(true)
    }
}

impl From<Answer> for Entry {
    fn from(answer: Answer) -> Self {
        answer.map_or_else(Self::Refuse, |stamp| Self::Admit(stamp.into()))
    }
}

/// One waiting attempt. It joins the queue at its first poll.
struct Ticket {
    shared: Arc<Shared>,
    caller: Caller,
    seat: Option<usize>,
}

impl Waiter for Ticket {
    fn poll(&mut self, request: &mut Request<'_>, cx: &mut Context<'_>) -> Poll<Entry> {
        let (now, waker) = (request.host.now(), cx.waker().clone());
        let polled = self.shared.update(|state, in_use| {
            let seat = match self.seat {
                Some(seat) => seat,
                None => *self.seat.insert(state.join(self.caller, request.tenant(), now)),
            };
            state.poll(seat, waker, now, in_use)
        });
        match polled {
            Ok(answer) => {
                self.seat = None;
                Poll::Ready(answer.into())
            }
            Err(NEVER) => Poll::Pending,
            Err(timer) => {
                request.host.wake_at(timer);
                Poll::Pending
            }
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some(seat) = self.seat {
            self.shared.update(|state, _| state.queue.remove(seat));
        }
    }
}
