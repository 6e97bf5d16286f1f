//! The jobs' storage: blocks of lanes that never move, grown as lanes are needed.
#![allow(unsafe_code)]

use alloc::{boxed::Box, vec::Vec};
use core::ops::ControlFlow;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};

use super::wake::{BLOCK, LANES, WakeBit, Wakes};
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

    /// Adds a block, which makes four times the lanes or is full, but stays within `most` if it can.
    #[inline(never)]
    fn grow(&mut self, most: usize, parent: &Waker) {
        let wanted = (3 * self.capacity).max(FIRST_BLOCK_BYTES / size_of::<Slot<J>>());
        let room = if most > self.capacity { most - self.capacity } else { self.capacity };
        let len = wanted.min(room).clamp(1, LANES);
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

    /// The lane that the next job starts in. `most` is the number of lanes likely to be needed.
    #[inline(always)]
    pub(super) fn vacant(&mut self, most: impl FnOnce() -> usize, parent: &Waker) -> Lane<'_, J> {
        if self.vacant == NONE {
            self.grow(most(), parent);
        }
        self.get(self.vacant).expect("the vacant lane exists")
    }

    /// `None` for a number that no lane has.
    #[inline(always)]
    pub(super) fn get(&mut self, number: usize) -> Option<Lane<'_, J>> {
        let Self { first, later, wakes, vacant, busy, .. } = self;
        let block = match (number / BLOCK).checked_sub(1) {
            None => first,
            Some(n) => later.get_mut(n)?,
        };
        // SAFETY: the elements of a pinned slice are pinned. Nothing is moved here, the slot leaves
        // only behind `Pin`, and a block is only ever dropped in place.
        let slot = unsafe {
            Pin::new_unchecked(block.as_mut().get_unchecked_mut().get_mut(number % BLOCK)?)
        };
        Some(Lane { slot, bit: wakes.as_ref()?.bit(number), number, vacant, busy })
    }
}

/// `Ready` once a job has ended, with the sink's answer to its result.
type Polled = Poll<ControlFlow<()>>;

/// One lane, with the means to keep the list of vacant ones.
pub(super) struct Lane<'a, J> {
    slot: Pin<&'a mut Slot<J>>,
    bit: WakeBit<'a>,
    number: usize,
    vacant: &'a mut usize,
    busy: &'a mut usize,
}

impl<J> Lane<'_, J> {
    /// As [`Lanes::busy`].
    #[inline(always)]
    pub(super) fn busy(&self) -> usize {
        *self.busy
    }

    /// Takes the schedule's next job and polls it at once. This must be the first vacant lane, and
    /// after `Pending` it is taken.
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
        let polled = self.poll(schedule, sink, |_| next);
        if polled.is_pending() {
            *self.vacant = next;
            *self.busy += 1;
        }
        Ok(polled)
    }

    /// Polls the job, if there is one: a wake may be older than its job's end. After `Ready` this
    /// is the first vacant lane.
    #[inline(always)]
    pub(super) fn resume<S: Schedule<Job = J>>(
        &mut self,
        schedule: &mut S,
        sink: &mut impl Sink<S::Output>,
    ) -> Polled {
        self.poll(schedule, sink, |lane| {
            *lane.busy -= 1;
            core::mem::replace(lane.vacant, lane.number)
        })
    }

    /// If the job ends, its result goes to `sink`, and `vacate` gives the next vacant lane.
    #[inline(always)]
    fn poll<S: Schedule<Job = J>, K: Sink<S::Output>>(
        &mut self,
        schedule: &mut S,
        sink: &mut K,
        vacate: impl FnOnce(&mut Self) -> usize,
    ) -> Polled {
        let SlotRef::Busy { index: &mut index, job } = self.slot.as_mut().project() else {
            return Poll::Pending;
        };
        let (place, waker) = (Place { index, lane: self.number }, self.bit.waker());
        let polled = schedule.poll_job(job, place, &mut Context::from_waker(&waker));
        let Poll::Ready(output) = polled else {
            schedule.after_poll();
            return Poll::Pending;
        };
        let end = |schedule: &mut S| {
            let next = vacate(self);
            self.slot.set(Slot::Vacant { next });
            schedule.after_poll();
        };
        // A consumer must find the job gone. Any other sink goes first, which saves a copy.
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
}
