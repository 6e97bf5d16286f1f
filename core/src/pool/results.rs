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

    fn is_filled(&self, index: usize) -> bool {
        index < self.in_order
            || self.early.get(index / BITS).is_some_and(|word| word >> (index % BITS) & 1 == 1)
    }

    /// The results up to the first gap.
    #[inline]
    pub(super) fn take(&mut self) -> Vec<T> {
        let mut len = self.in_order;
        while let Some(word) = self.early.get(len / BITS) {
            match (word >> (len % BITS)).trailing_ones() {
                0 => break,
                filled => len += filled as usize,
            }
        }
        self.drop_from(len);
        (self.in_order, self.early) = (0, Vec::new());
        let mut slots = ManuallyDrop::new(mem::take(&mut self.slots));
        // SAFETY: the first `len` slots are filled, and are no longer ours. `MaybeUninit<T>` has
        // the layout of `T`, so the allocation is that of a `Vec<T>` of this capacity.
        let mut results =
            unsafe { Vec::from_raw_parts(slots.as_mut_ptr().cast(), len, slots.capacity()) };
        if len < self.expected {
            results.shrink_to_fit();
        }
        results
    }

    /// Drops the results from `start` on, and their slots.
    #[inline]
    fn drop_from(&mut self, start: usize) {
        while mem::needs_drop::<T>() && self.slots.len() > start {
            let index = self.slots.len() - 1;
            if let Some(mut slot) = self.slots.pop().filter(|_| self.is_filled(index)) {
                // SAFETY: it is filled, and has left `slots`, so not even a panic drops it again.
                unsafe { slot.assume_init_drop() }
            }
        }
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
        self.drop_from(0);
    }
}
