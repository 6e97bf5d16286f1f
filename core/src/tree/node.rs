//! A task's place in the tree.

use alloc::collections::BTreeMap;
use alloc::{vec, vec::Vec};
use core::ops::Bound::{Excluded, Unbounded};
use core::ops::Deref;
use core::task::Waker;

use super::{Capacity, TaskId, deadlock, loan, next_number};
use crate::Name;
use crate::gate::control::Patience;
use crate::sync::{Arc, Mutex};

/// An attempt with runs inside it, or a task that waits. Its task must [`close`](Self::close) it.
///
/// No code holds the lock of one node or capacity while it takes that of another.
#[derive(Clone)]
pub(crate) struct Node(Arc<NodeData>);

pub(crate) struct NodeData {
    pub(crate) task: TaskId,
    /// Unique, and higher for a younger node.
    pub(super) number: u64,
    pub(super) state: Mutex<State>,
    /// What the runs inside it share, for each journal that its own run does not have.
    pub(crate) journals: Mutex<Vec<Arc<crate::journal::Parent>>>,
}

#[derive(Default)]
pub(super) struct State {
    /// Whether the task has filled in the next four fields.
    is_filled_in: bool,
    pub(super) name: Name,
    parent: Option<Node>,
    holdings: Vec<Holding>,
    pub(super) wait: Option<Wait>,
    /// The inner tasks that wait, or have runs inside them in turn.
    pub(super) children: BTreeMap<u64, Node>,
    /// The inner runs that have some other task, which will end by itself.
    pub(super) busy_runs: usize,
    pub(super) order: Option<Order>,
    /// The patience of the task's run, which the runs inside it inherit.
    patience: Option<Patience>,
}

/// Something that a task has and others may wait for: permits, a reservation, or the lead of a
/// shared read.
#[derive(Clone)]
pub(crate) struct Holding {
    pub(crate) capacity: Capacity,
    pub(crate) amount: u64,
    /// Whether it is a loan that has yet to be taken up.
    pub(crate) is_promised: bool,
}

/// What a task waits for.
#[derive(Clone)]
pub(crate) struct Wait {
    pub(crate) capacity: Capacity,
    pub(crate) need: u64,
    /// The gate, or the operation of a shared read.
    pub(crate) name: Name,
    /// Whether the capacity is permits, which the task's ancestors lend it.
    pub(crate) is_lendable: bool,
    /// Whether it has yet to borrow all that it needs.
    pub(crate) wants_loan: bool,
    pub(crate) remedy: Remedy,
    /// The number of the task's run.
    pub(crate) run: u64,
    pub(crate) waker: Waker,
}

/// What a task can do to end a circle that it is in, from the cheapest to the dearest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Remedy {
    /// Give back the permits that it keeps while it waits at another gate, or a partial loan.
    LetGo,
    /// Make its own call in place of a shared one.
    CallAlone,
    Fail,
}

/// What another task has told a waiting one to do.
pub(crate) enum Order {
    /// Borrow the permits that an ancestor has free.
    Borrow,
    /// Apply its [`Remedy`], for this reason.
    EndCircle(Name),
}

impl Deref for Node {
    type Target = NodeData;

    #[inline]
    fn deref(&self) -> &NodeData {
        &self.0
    }
}

impl Node {
    /// A node that is blank until its task [opens](Self::open) it.
    pub(crate) fn new(task: TaskId) -> Self {
        Self(Arc::new(NodeData {
            task,
            number: next_number(),
            state: Mutex::default(),
            journals: Mutex::default(),
        }))
    }

    pub(crate) fn patience(&self) -> Option<Patience> {
        self.state.lock().patience
    }

    pub(crate) fn set_patience(&self, patience: Patience) {
        self.state.lock().patience = Some(patience);
    }

    /// Fills the node in and links it into the tree. That may close a circle.
    pub(crate) fn open(
        &self,
        name: &Name,
        parent: Option<&Self>,
        holdings: Vec<Holding>,
        wait: Option<Wait>,
    ) {
        let wanted = wait.as_ref().map(|wait| (wait.capacity.clone(), wait.need, wait.wants_loan));
        {
            let mut state = self.state.lock();
            (state.is_filled_in, state.name, state.parent) = (true, name.clone(), parent.cloned());
            (state.holdings, state.wait) = (holdings.clone(), wait);
        }
        for holding in &holdings {
            holding.capacity.add_holder(self, holding.amount, holding.is_promised);
        }
        if let Some(parent) = parent {
            parent.state.lock().children.insert(self.number, self.clone());
        }
        if let Some((capacity, need, wants_loan)) = wanted {
            capacity.add_waiter(self, need);
            if wants_loan {
                loan::offer(&capacity, parent);
            }
        } else {
            // The tasks inside began to wait before they could know of this one and its ancestors.
            for waiter in self.waiting_descendants(false) {
                waiter.wake();
            }
            for holding in self.and_ancestors().flat_map(|node| node.state.lock().holdings.clone())
            {
                loan::offer(&holding.capacity, Some(self));
            }
        }
        if !holdings.is_empty() {
            deadlock::check(self);
        }
    }

    /// Takes the node out of the tree. It returns what is still lent out, to tasks that have
    /// outlived this one. Those give it back to the gate themselves.
    pub(crate) fn close(&self) -> Vec<Holding> {
        let (parent, mut holdings, wait) = {
            let mut state = self.state.lock();
            state.is_filled_in = true;
            (state.parent.take(), core::mem::take(&mut state.holdings), state.wait.take())
        };
        if let Some(parent) = &parent {
            parent.state.lock().children.remove(&self.number);
        }
        for holding in &mut holdings {
            holding.amount = holding.amount.saturating_sub(holding.capacity.remove_holder(self));
        }
        if let Some(wait) = wait {
            wait.capacity.remove_waiter(self, wait.need);
            // It may have been offered a loan, or have taken only a part of one.
            if wait.wants_loan {
                loan::offer(&wait.capacity, parent.as_ref());
            }
        }
        holdings.retain(|holding| holding.amount > 0);
        holdings
    }

    /// This node, then its parent, and so on up to the root.
    pub(crate) fn and_ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        core::iter::successors(Some(self.clone()), |node| node.state.lock().parent.clone())
    }

    /// Whether this task or one around it holds something, or has yet to say.
    pub(crate) fn may_hold_anything(&self) -> bool {
        self.and_ancestors().any(|node| {
            let state = node.state.lock();
            !state.is_filled_in || !state.holdings.is_empty()
        })
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.state.lock().wait.is_some()
    }

    pub(crate) fn waits_for(&self, capacity: &Capacity) -> bool {
        self.state.lock().wait.as_ref().is_some_and(|wait| wait.capacity.is(capacity))
    }

    /// What this waiting task has been told to do, if anything.
    pub(crate) fn take_order(&self) -> Option<Order> {
        let order = self.state.lock().order.take();
        order.or_else(|| deadlock::waits_for_ancestor(self).map(Order::EndCircle))
    }

    /// Gives a waiting task an order. One to end a circle is never replaced.
    pub(super) fn give_order(&self, order: Order) {
        let mut state = self.state.lock();
        if !matches!(state.order, Some(Order::EndCircle(_))) {
            state.order = Some(order);
        }
        drop(state);
        self.wake();
    }

    pub(super) fn wake(&self) {
        let waker = self.state.lock().wait.as_ref().map(|wait| wait.waker.clone());
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    /// The child that follows the one with the number `after`.
    pub(super) fn next_child(&self, after: u64) -> Option<Self> {
        let state = self.state.lock();
        state.children.range((Excluded(after), Unbounded)).next().map(|(_, child)| child.clone())
    }

    fn previous_child(&self, before: u64) -> Option<Self> {
        self.state.lock().children.range(..before).next_back().map(|(_, child)| child.clone())
    }

    /// The waiting tasks inside this one at any depth, found as they are asked for.
    pub(super) fn waiting_descendants(
        &self,
        is_newest_first: bool,
    ) -> impl Iterator<Item = Self> + use<> {
        let start = if is_newest_first { u64::MAX } else { 0 };
        let step = if is_newest_first { Self::previous_child } else { Self::next_child };
        let mut path = vec![(self.clone(), start)];
        core::iter::from_fn(move || {
            loop {
                let (node, last_seen) = path.last_mut()?;
                let Some(child) = step(node, *last_seen) else {
                    path.pop();
                    continue;
                };
                *last_seen = child.number;
                if child.state.lock().wait.is_some() {
                    return Some(child);
                }
                path.push((child, start));
            }
        })
    }
}

/// A run's link to the task that it is inside.
pub(crate) struct InnerRun {
    pub(crate) parent: Node,
    is_busy: bool,
}

impl InnerRun {
    pub(crate) fn new(parent: Node) -> Self {
        Self { parent, is_busy: false }
    }

    /// Says whether the run can get anywhere apart from its tasks that have nodes. When no run
    /// inside a task can, that may close a circle.
    #[inline]
    pub(crate) fn set_busy(&mut self, is_busy: bool) {
        if self.is_busy != is_busy {
            self.change_busy(is_busy);
        }
    }

    fn change_busy(&mut self, is_busy: bool) {
        self.is_busy = is_busy;
        let mut state = self.parent.state.lock();
        state.busy_runs = if is_busy { state.busy_runs + 1 } else { state.busy_runs - 1 };
        let may_be_stuck = state.busy_runs == 0 && !state.children.is_empty();
        drop(state);
        if may_be_stuck {
            deadlock::check(&self.parent);
        }
    }
}

impl Drop for InnerRun {
    fn drop(&mut self) {
        self.set_busy(false);
    }
}
