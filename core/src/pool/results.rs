//! The results' storage: each is written once, straight to its index in the final `Vec`.
#![allow(unsafe_code)]

use alloc::vec::Vec;
use core::mem::{self, ManuallyDrop, MaybeUninit};
use core::ops::ControlFlow;

use super::Sink;

/// A size hint reserves at most this much, since it may be wrong.
const MOST_RESERVED_BYTES: usize = 16 << 20;

const BITS: usize = usize::BITS as usize;

pub(super) struct Results<T> {
    slots: Vec<MaybeUninit<T>>,
    filled: Filled,
    expected: usize,
}

/// A slot is filled if it is below `in_order` or its bit in `early` is set, and only then. This is
/// apart from the slots so that it is compiled once.
#[derive(Default)]
struct Filled {
    /// How many results arrived in order from the start. Often that is all of them.
    in_order: usize,
    early: Vec<usize>,
}

impl Filled {
    /// Notes that the slot at `index` is filled, of `slots` in all.
    #[inline]
    fn set(&mut self, index: usize, slots: usize) {
        if index == self.in_order {
            self.in_order += 1;
        } else {
            if index / BITS >= self.early.len() {
                self.add_bits(slots);
            }
            self.early[index / BITS] |= 1 << (index % BITS);
        }
    }

    #[cold]
    fn add_bits(&mut self, slots: usize) {
        self.early.resize(slots.div_ceil(BITS), 0);
    }

    #[inline]
    fn bits_from(&self, index: usize) -> usize {
        self.early.get(index / BITS).map_or(0, |bits| bits >> (index % BITS))
    }

    #[inline]
    fn first_gap(&self) -> usize {
        let mut gap = self.in_order;
        while let filled @ 1.. = self.bits_from(gap).trailing_ones() {
            gap += filled as usize;
        }
        gap
    }

    /// The next filled slot after `index`, which is the first gap or later.
    #[inline]
    fn next_after(&self, index: usize) -> Option<usize> {
        (index + 1..self.early.len() * BITS).find(|&index| self.bits_from(index) & 1 == 1)
    }
}

impl<T> Results<T> {
    #[inline]
    pub(super) fn new() -> Self {
        Self { slots: Vec::new(), filled: Filled::default(), expected: 0 }
    }

    #[inline]
    pub(super) fn expect(&mut self, count: usize) {
        self.expected = count;
    }

    #[inline(never)]
    fn make_room(&mut self, index: usize) {
        let least = 2 * index + 4;
        let mut len = self.expected.min(least.max(MOST_RESERVED_BYTES / size_of::<T>().max(1)));
        // Without the memory for all that are expected, the results may still turn out to fit.
        if index >= len || self.slots.try_reserve_exact(len - self.slots.len()).is_err() {
            len = least;
            self.slots.reserve_exact(len - self.slots.len());
        }
        // SAFETY: there is room for `len` slots, and a `MaybeUninit` needs no value.
        unsafe { self.slots.set_len(len) };
    }

    /// The results up to the first gap. Any after it are dropped.
    #[inline]
    pub(super) fn take(&mut self) -> Vec<T> {
        let filled = mem::take(&mut self.filled);
        let mut slots = ManuallyDrop::new(mem::take(&mut self.slots));
        let gap = filled.first_gap();
        // The later results move up to close the gaps, so that the `Vec` can drop them.
        let (mut len, mut last) = (gap, gap);
        while let Some(index) = filled.next_after(last) {
            slots[len] = mem::replace(&mut slots[index], MaybeUninit::uninit());
            (len, last) = (len + 1, index);
        }
        // SAFETY: the first `len` slots are filled, and are no longer ours. `MaybeUninit<T>` has
        // the layout of `T`, so the allocation is that of a `Vec<T>` of this capacity.
        let mut results =
            unsafe { Vec::from_raw_parts(slots.as_mut_ptr().cast(), len, slots.capacity()) };
        results.truncate(gap);
        if gap < mem::take(&mut self.expected) {
            results.shrink_to_fit();
        }
        results
    }
}

impl<T> Sink<T> for Results<T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn put(&mut self, index: usize, result: T) -> ControlFlow<()> {
        // Only a lack of memory can interrupt this. With no cleanup to prepare for that, the
        // compiler does not copy a large result through the stack.
        let result = MaybeUninit::new(result);
        if index >= self.slots.len() {
            self.make_room(index);
        }
        self.slots[index] = result;
        self.filled.set(index, self.slots.len());
        ControlFlow::Continue(())
    }
}

impl<T> Drop for Results<T> {
    #[inline]
    fn drop(&mut self) {
        if !self.slots.is_empty() {
            self.expected = 0;
            drop(self.take());
        }
    }
}
