//! How a run finds the task that awaits it.
//!
//! While an attempt is polled, its task's id lies in a slot. A run that begins during that poll
//! finds the id there, and leaves a new [`Node`] beside it. When the poll returns, the task finds
//! the node and fills it in. So a task that starts no run pays only for setting the slot.

use core::mem::ManuallyDrop;
use core::task::Waker;

use super::{Node, TaskId};

/// The node is only lent to the slot, and always taken back. That the slot has nothing to drop
/// makes it a faster thread-local.
struct Slot {
    task: TaskId,
    node: ManuallyDrop<Option<Node>>,
}

impl Slot {
    const EMPTY: Self = Self { task: TaskId::NONE, node: ManuallyDrop::new(None) };

    fn node(&mut self) -> Option<Node> {
        let task = self.task;
        (task != TaskId::NONE).then(|| self.node.get_or_insert_with(|| Node::new(task)).clone())
    }
}

/// Runs `poll`, which must not unwind, as the task `task`. `waker` is that of the task's lane.
#[inline(always)]
pub(crate) fn poll_as<R>(
    task: TaskId,
    node: &mut Option<Node>,
    waker: &Waker,
    poll: impl FnOnce() -> R,
) -> R {
    let outer = home::replace(waker, Slot { task, node: ManuallyDrop::new(node.take()) });
    let result = poll();
    let own = home::replace(waker, outer);
    // `node` is still empty, so there is nothing to drop.
    core::mem::forget(core::mem::replace(node, ManuallyDrop::into_inner(own.node)));
    result
}

/// The node of the task that is being polled, if any is. `waker` is the one at hand.
#[inline]
pub(crate) fn enclosing_task(waker: &Waker) -> Option<Node> {
    home::find_node(waker)
}

/// With `std` the slot is a thread-local, which any combinator in between leaves alone.
#[cfg(feature = "std")]
mod home {
    use core::cell::Cell;

    use super::{Node, Slot, Waker};

    #[cfg(not(fanlane_loom))]
    std::thread_local!(static SLOT: Cell<Slot> = const { Cell::new(Slot::EMPTY) });
    #[cfg(fanlane_loom)]
    loom::thread_local!(static SLOT: Cell<Slot> = Cell::new(Slot::EMPTY));

    #[inline(always)]
    pub(super) fn replace(_: &Waker, slot: Slot) -> Slot {
        // Unlike `with`, this is always inlined. It cannot fail, since a slot has nothing to drop.
        SLOT.try_with(|current| current.replace(slot)).unwrap_or(Slot::EMPTY)
    }

    #[inline]
    pub(super) fn find_node(waker: &Waker) -> Option<Node> {
        let mut slot = replace(waker, Slot::EMPTY);
        let node = slot.node();
        replace(waker, slot);
        node
    }
}

/// Without `std` each pool has a slot, and a waker leads to those of the pools around it. A
/// combinator with wakers of its own breaks that chain.
#[cfg(not(feature = "std"))]
mod home {
    use alloc::boxed::Box;

    use super::{Node, Slot, Waker};
    use crate::pool::pool_locals;

    pub(super) fn replace(waker: &Waker, slot: Slot) -> Slot {
        let local = pool_locals(waker).next().expect("a task is polled with its lane's waker");
        let mut local = local.lock();
        let stored = local.get_or_insert_with(|| Box::new(Slot::EMPTY)).downcast_mut();
        core::mem::replace(stored.expect("only this module uses a pool's local value"), slot)
    }

    pub(super) fn find_node(waker: &Waker) -> Option<Node> {
        pool_locals(waker).find_map(|local| local.lock().as_mut()?.downcast_mut::<Slot>()?.node())
    }
}
