//! What stands in for a thread-local where there is no `std`: one value for each pool.

use alloc::boxed::Box;
use core::any::Any;
use core::ptr;
use core::task::Waker;

use super::{Header, VTABLE, locate};
use crate::sync::Mutex;

/// A value that the pool keeps for whatever it polls, and never looks at.
pub(crate) type PoolLocal = Mutex<Option<Box<dyn Any + Send>>>;

/// The value of the pool that `waker` belongs to, and then of each pool that this one was first
/// polled in.
pub(crate) fn pool_locals(waker: &Waker) -> impl Iterator<Item = &PoolLocal> {
    fn header_of(waker: &Waker) -> Option<&Header> {
        // SAFETY: the vtable shows that this is one of our wakers, so it keeps its header alive
        // while it is borrowed.
        ptr::eq(waker.vtable(), &VTABLE).then(|| unsafe { &*(*locate(waker.data()).0).header })
    }
    core::iter::successors(header_of(waker), |header| header_of(&header.first_parent))
        .map(|header| &header.local)
}
