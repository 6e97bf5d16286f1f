//! The jobs' storage: blocks of lanes that never move, grown as lanes are needed.
#![allow(unsafe_code)]

use alloc::{boxed::Box, vec::Vec};
use core::ops::ControlFlow;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};

use super::wake::{BLOCK, LentWaker, Wakes};
use super::{Next, Schedule, Sink};

/// The first block stays within this many bytes, so that a few large jobs take little memory.
const FIRST_BLOCK_BYTES: usize = 4096;

/// Ends the list of vacant lanes.
const NONE: usize = usize::MAX;

pin_project_lite::pin_project! {
    #[project = SlotRef]
    enum Slot<J> {
        Vacant { next: usize },
        Busy { index: usize, #[pin] job: J },
    }
}

/// Which job is being polled, and where.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// The job's position in the input.
    pub(crate) index: usize,
    /// `block * BLOCK + offset`. Blocks may be short, so not every number is a lane.
    pub(crate) lane: usize,
}

type Block<J> = Pin<Box<[Slot<J>]>>;

pub(super) struct Lanes<J> {
    /// Apart from the rest, which saves most pools an allocation.
    first: Block<J>,
    later: Vec<Block<J>>,
    /// Present once there is a block.
    wakes: Option<Wakes>,
    capacity: usize,
    vacant: usize,
    busy: usize,
}

impl<J> Lanes<J> {
    #[inline]
    pub(super) fn new() -> Self {
        let first = Box::into_pin(Box::default());
        Self { first, later: Vec::new(), wakes: None, capacity: 0, vacant: NONE, busy: 0 }
    }

    #[inline]
    pub(super) fn busy(&self) -> usize {
        self.busy
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.vacant == NONE
    }

    #[inline]
    pub(super) fn set_parent(&mut self, parent: &Waker) {
        if let Some(wakes) = &mut self.wakes {
            wakes.set_parent(parent);
        }
    }

    /// The next woken lane. When this round has none left, another starts if `may_renew`.
    #[inline(always)]
    pub(super) fn next_woken(&mut self, may_renew: impl FnOnce() -> bool) -> Option<usize> {
        let wakes = self.wakes.as_mut()?;
        wakes.next().or_else(|| {
            may_renew().then(|| wakes.take())?;
            wakes.next()
        })
    }

    /// Adds a block, doubling the lanes up to a full block but staying within `most` if it can.
    #[inline(never)]
    pub(super) fn grow(&mut self, most: usize, parent: &Waker) {
        let wanted = self.capacity.max(FIRST_BLOCK_BYTES / size_of::<Slot<J>>());
        let room = if most > self.capacity { most - self.capacity } else { self.capacity };
        let len = wanted.min(room).clamp(1, BLOCK);
        let base = if self.wakes.is_some() { (self.later.len() + 1) * BLOCK } else { 0 };
        let slots =
            (1..len + 1).map(|n| Slot::Vacant { next: if n < len { base + n } else { NONE } });
        let block = Box::into_pin(slots.collect());
        if let Some(wakes) = &mut self.wakes {
            wakes.add_block();
            self.later.push(block);
        } else {
            self.wakes = Some(Wakes::new(parent));
            self.first = block;
        }
        self.capacity += len;
        self.vacant = base;
    }

    /// The lane that the next job starts in. The lanes must not be full.
    #[inline(always)]
    pub(super) fn vacant(&mut self) -> Vacancy<'_, J> {
        let Self { first, later, wakes, vacant, busy, .. } = self;
        let (Some(slot), Some(wakes)) = (slot(first, later, *vacant), wakes) else {
            unreachable!("no lane is vacant")
        };
        Vacancy { slot, waker: wakes.waker(*vacant), lane: *vacant, vacant, busy }
    }

    /// Polls the job in `lane`, if there is one: a wake may be older than its job's end.
    #[inline(always)]
    pub(super) fn resume<S: Schedule<Job = J>>(
        &mut self,
        lane: usize,
        schedule: &mut S,
        sink: &mut impl Sink<S::Output>,
    ) -> Polled {
        let Self { first, later, wakes, vacant, busy, .. } = self;
        let (Some(slot), Some(wakes)) = (slot(first, later, lane), wakes) else {
            return Poll::Pending;
        };
        drive(slot, lane, &wakes.waker(lane), schedule, sink, || {
            *busy -= 1;
            core::mem::replace(vacant, lane)
        })
    }
}

/// `Ready` once a job has ended, with the sink's answer to its result.
pub(super) type Polled = Poll<ControlFlow<()>>;

/// Polls the job in `slot`. If it ends, its result goes to `sink`, and the slot is linked to the
/// vacant lane that `vacate` gives.
#[inline(always)]
fn drive<S: Schedule, K: Sink<S::Output>>(
    mut slot: Pin<&mut Slot<S::Job>>,
    lane: usize,
    waker: &Waker,
    schedule: &mut S,
    sink: &mut K,
    vacate: impl FnOnce() -> usize,
) -> Polled {
    let SlotRef::Busy { index: &mut index, job } = slot.as_mut().project() else {
        return Poll::Pending;
    };
    let polled = schedule.poll_job(job, Place { index, lane }, &mut Context::from_waker(waker));
    let Poll::Ready(output) = polled else {
        schedule.after_poll(false);
        return Poll::Pending;
    };
    // A consumer must find the job gone. Any other sink goes first, which saves copying the result.
    let end = |schedule: &mut S| {
        slot.set(Slot::Vacant { next: vacate() });
        schedule.after_poll(true);
    };
    Poll::Ready(if K::IS_CONSUMER {
        end(schedule);
        schedule.time_passed();
        sink.put(index, output)
    } else {
        let flow = sink.put(index, output);
        end(schedule);
        flow
    })
}

/// The first vacant lane. It stays that while its jobs are ready at their first poll.
pub(super) struct Vacancy<'a, J> {
    slot: Pin<&'a mut Slot<J>>,
    waker: LentWaker<'a>,
    lane: usize,
    vacant: &'a mut usize,
    busy: &'a mut usize,
}

impl<J> Vacancy<'_, J> {
    /// Takes the schedule's next job and polls it at once. After `Pending` the lane is taken.
    #[inline(always)]
    pub(super) fn start<S: Schedule<Job = J>>(
        &mut self,
        index: usize,
        schedule: &mut S,
        sink: &mut impl Sink<S::Output>,
        cx: &mut Context<'_>,
    ) -> Next<Polled> {
        let Slot::Vacant { next } = *self.slot else {
            panic!("a batch was polled after it panicked")
        };
        // Written with no drop, so that nothing can unwind between making the job and storing
        // it. The compiler then builds it in place.
        let job = schedule.next(cx)?;
        // SAFETY: the slot is vacant, so nothing pinned is overwritten or left undropped.
        unsafe {
            core::ptr::write(self.slot.as_mut().get_unchecked_mut(), Slot::Busy { index, job });
        }
        let polled = drive(self.slot.as_mut(), self.lane, &self.waker, schedule, sink, || next);
        if polled.is_pending() {
            *self.vacant = next;
            *self.busy += 1;
        }
        Ok(polled)
    }
}

#[inline(always)]
fn slot<'a, J>(
    first: &'a mut Block<J>,
    later: &'a mut [Block<J>],
    lane: usize,
) -> Option<Pin<&'a mut Slot<J>>> {
    let block = match (lane / BLOCK).checked_sub(1) {
        None => first,
        Some(n) => later.get_mut(n)?,
    };
    // SAFETY: the elements of a pinned slice are pinned. Nothing is moved here, the slot leaves
    // only behind `Pin`, and a block is only ever dropped in place.
    unsafe {
        let slots = block.as_mut().get_unchecked_mut();
        Some(Pin::new_unchecked(slots.get_mut(lane % BLOCK)?))
    }
}
