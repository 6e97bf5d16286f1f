//! What a job can learn through its waker about the lanes that it is polled inside.

use core::ptr;
use core::task::Waker;

use super::{Bell, VTABLE, locate};
use crate::sync::atomic::Ordering::Relaxed;

/// Identifies the lane that `waker` belongs to, and then each lane that encloses that one.
pub(crate) fn enclosing_lanes(waker: &Waker) -> impl Iterator<Item = usize> {
    lineage(waker).map(|(waker, _)| waker.data().addr())
}

/// Identifies the pool of each of the [`enclosing_lanes`], by a number that no lane has.
pub(crate) fn enclosing_pools(waker: &Waker) -> impl Iterator<Item = usize> {
    lineage(waker).map(|(_, bell)| ptr::from_ref(&bell.refs).addr())
}

/// Runs `poll` for the lane of `waker`, and says whether a job inside it called [`tell_watchers`].
pub(crate) fn watching<R>(waker: &Waker, poll: impl FnOnce() -> R) -> (R, bool) {
    let Some((_, bell)) = lineage(waker).next() else { return (poll(), false) };
    bell.has_heard.store(false, Relaxed);
    bell.is_watched.store(true, Relaxed);
    let result = poll();
    bell.is_watched.store(false, Relaxed);
    (result, bell.has_heard.load(Relaxed))
}

/// Whether this poll is inside [`watching`].
pub(crate) fn is_watched(waker: &Waker) -> bool {
    lineage(waker).any(|(_, bell)| bell.is_watched.load(Relaxed))
}

/// Tells every enclosing lane that is [`watching`].
pub(crate) fn tell_watchers(waker: &Waker) {
    lineage(waker).for_each(|(_, bell)| bell.has_heard.store(true, Relaxed));
}

fn lineage(waker: &Waker) -> impl Iterator<Item = (&Waker, &Bell)> {
    fn of_a_lane(waker: &Waker) -> Option<(&Waker, &Bell)> {
        // SAFETY: the vtable shows that this is one of our wakers, so it keeps its bell alive
        // while it is borrowed.
        let bell = || unsafe { &*(*locate(waker.data()).0).bell };
        ptr::eq(waker.vtable(), &VTABLE).then(|| (waker, bell()))
    }
    core::iter::successors(of_a_lane(waker), |(_, bell)| of_a_lane(&bell.first_parent))
}
