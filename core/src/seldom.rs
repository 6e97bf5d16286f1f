//! Keeping what seldom happens out of the way of what usually does.

use core::mem::ManuallyDrop;
use core::ops::{Deref, DerefMut};

/// Tells the compiler to lay the branch that calls this out of the way. It does nothing.
#[cold]
#[inline]
pub(crate) fn cold_path() {}

/// An `Option` that is cheap to drop while it is empty.
///
/// A large value's drop code is a call even for `None`, and a task has several such fields. Here
/// an empty one costs a comparison.
#[derive(Clone, Debug)]
pub(crate) struct Seldom<T>(ManuallyDrop<Option<T>>);

impl<T> Seldom<T> {
    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        #[cold]
        #[inline(never)]
        fn drop_out_of_line<T>(_: Option<T>) {}
        if self.is_some() {
            drop_out_of_line(self.take());
        }
    }
}

impl<T> Default for Seldom<T> {
    #[inline(always)]
    fn default() -> Self {
        Self(ManuallyDrop::new(None))
    }
}

impl<T> Deref for Seldom<T> {
    type Target = Option<T>;

    #[inline(always)]
    fn deref(&self) -> &Option<T> {
        &self.0
    }
}

impl<T> DerefMut for Seldom<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Option<T> {
        &mut self.0
    }
}

impl<T> Drop for Seldom<T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.clear();
    }
}
