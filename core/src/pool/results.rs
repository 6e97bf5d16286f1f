//! The results' storage: each is written once, straight to its index in the final `Vec`.
#![allow(unsafe_code)]

use alloc::vec::Vec;
use core::mem::{self, ManuallyDrop, MaybeUninit};
use core::ops::ControlFlow;

use super::Sink;

/// A size hint reserves at most this much, since it may be wrong.
const MOST_RESERVED_BYTES: usize = 16 << 20;

const BITS: usize = usize::BITS as usize;

/// A slot is filled if it is below `in_order` or its bit in `early` is set, and only then.
pub(super) struct Results<T> {
    slots: Vec<MaybeUninit<T>>,
    /// How many results arrived in order from the start. Often that is all of them.
    in_order: usize,
    early: Vec<usize>,
    expected: usize,
}

impl<T> Results<T> {
    #[inline]
    pub(super) fn new() -> Self {
        Self { slots: Vec::new(), in_order: 0, early: Vec::new(), expected: 0 }
    }

    #[inline]
    pub(super) fn expect(&mut self, count: usize) {
        self.expected = count;
    }

    #[inline(never)]
    fn make_room(&mut self, index: usize) {
        let least = 2 * index + 4;
        let trusted = self.expected.min(least.max(MOST_RESERVED_BYTES / size_of::<T>().max(1)));
        // Without the memory for all that are expected, the results may still turn out to fit.
        let is_reserved =
            index < trusted && self.slots.try_reserve_exact(trusted - self.slots.len()).is_ok();
        let len = if is_reserved { trusted } else { least };
        self.slots.resize_with(len, MaybeUninit::uninit);
    }

    #[cold]
    fn add_bits(&mut self) {
        self.early.resize(self.slots.len().div_ceil(BITS), 0);
    }

    /// The results up to the first gap. Any after it are dropped.
    #[inline]
    pub(super) fn take(&mut self) -> Vec<T> {
        let (slots, early) = (mem::take(&mut self.slots), mem::take(&mut self.early));
        let bits_from = |index: usize| early.get(index / BITS).map_or(0, |it| it >> (index % BITS));
        let mut len = mem::take(&mut self.in_order);
        while let filled @ 1.. = bits_from(len).trailing_ones() {
            len += filled as usize;
        }
        let after_gap = (len..early.len() * BITS).filter(|&index| bits_from(index) & 1 == 1);
        // SAFETY: these slots are filled, are read once, and lie beyond the length given below.
        let stragglers =
            Vec::from_iter(after_gap.map(|at| unsafe { slots[at].assume_init_read() }));
        let mut slots = ManuallyDrop::new(slots);
        // SAFETY: the first `len` slots are filled, and are no longer ours. `MaybeUninit<T>` has
        // the layout of `T`, so the allocation is that of a `Vec<T>` of this capacity.
        let mut results =
            unsafe { Vec::from_raw_parts(slots.as_mut_ptr().cast(), len, slots.capacity()) };
        drop(stragglers);
        if len < mem::take(&mut self.expected) {
            results.shrink_to_fit();
        }
        results
    }
}

impl<T> Sink<T> for Results<T> {
    #[inline(always)]
    fn put(&mut self, index: usize, result: T) -> ControlFlow<()> {
        // Only a lack of memory can interrupt this. With no cleanup to prepare for that, the
        // compiler does not copy a large result through the stack.
        let result = MaybeUninit::new(result);
        if index >= self.slots.len() {
            self.make_room(index);
        }
        self.slots[index] = result;
        if index == self.in_order {
            self.in_order += 1;
        } else {
            if index / BITS >= self.early.len() {
                self.add_bits();
            }
            self.early[index / BITS] |= 1 << (index % BITS);
        }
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
