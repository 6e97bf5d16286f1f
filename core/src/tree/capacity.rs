//! A gate's side of the wait-for graph.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::fmt;
use core::ops::Bound::{Excluded, Unbounded};

use super::{Node, deadlock};
use crate::sync::{Arc, Mutex};

/// How much a gate has to give out, and how much of that is held by tasks that only wait.
///
/// A gate that counts permits or reservations makes one and puts it in its
/// [`Description`](crate::gate::Description). The runner does the rest: it notes who holds what,
/// lends permits to inner runs, and ends circular waits. Clones are the same capacity.
///
/// ```
/// use fanlane::gate::{Capacity, Description};
///
/// let connections = Capacity::new(8);
/// let description = Description::new().permits(&connections);
/// connections.set_total(16);
/// assert_eq!(connections.within_reach(), 16);
/// ```
#[derive(Clone)]
pub struct Capacity(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    total: u64,
    /// The sum of the holders' amounts. Only tasks that have a node count as holders.
    held: u128,
    /// How much the gate has given out that no running call uses. A loan that is only promised
    /// counts here for its lender, since its borrower may have no node yet.
    unused: u128,
    /// By the numbers of their nodes.
    holders: BTreeMap<u64, Holder>,
    /// The nodes that wait for some of it, by what they need and then by their numbers.
    waiters: BTreeMap<(u64, u64), Node>,
    has_keeper: bool,
}

struct Holder {
    node: Node,
    /// What it holds and has not lent.
    amount: u64,
    /// What it has lent to tasks that have yet to get their pass.
    promised: u64,
    /// Whether its amount has only been promised to it.
    is_borrower: bool,
}

impl State {
    fn within_reach(&self) -> u64 {
        u128::from(self.total).saturating_sub(self.held) as u64
    }
}

impl Capacity {
    /// A capacity of `total` permits, tokens or other units.
    pub fn new(total: u64) -> Self {
        Self(Arc::new(Mutex::new(State { total, ..State::default() })))
    }

    /// Sets what there would be if every pass came back, such as what a budget has not spent.
    ///
    /// It may be out of date while nobody waits. A smaller total can close a circle, so this may
    /// wake tasks: do not call it under a lock.
    pub fn set_total(&self, total: u64) {
        let out_of_reach: Vec<(Node, bool)> = {
            let mut state = self.0.lock();
            if core::mem::replace(&mut state.total, total) <= total {
                return;
            }
            let needs_more = (Excluded((state.within_reach(), u64::MAX)), Unbounded);
            state
                .waiters
                .range(needs_more)
                .map(|(&(need, _), node)| (node.clone(), need > total))
                .collect()
        };
        for (node, will_be_refused) in &out_of_reach {
            if *will_be_refused { node.wake() } else { deadlock::check(node) }
        }
    }

    /// The total, less what is held by tasks that wait for an inner run or at another gate.
    /// A waiter that needs more than this should not hold up one
    /// [that others may wait for](crate::gate::Request::is_awaited).
    pub fn within_reach(&self) -> u64 {
        self.0.lock().within_reach()
    }

    /// What has been given out, but only to tasks that wait.
    pub(crate) fn unused(&self) -> u64 {
        self.0.lock().unused.try_into().unwrap_or(u64::MAX)
    }

    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The right to keep some of this capacity while waiting at another gate, unless it is taken.
    pub(crate) fn keeper_slot(&self) -> Option<KeeperSlot> {
        let was_taken = core::mem::replace(&mut self.0.lock().has_keeper, true);
        (!was_taken).then(|| KeeperSlot(self.clone()))
    }

    pub(super) fn add_holder(&self, node: &Node, amount: u64, is_borrower: bool) {
        let mut state = self.0.lock();
        state.unused += if is_borrower { 0 } else { u128::from(amount) };
        state.held += u128::from(amount);
        let holder = || Holder { node: node.clone(), amount: 0, promised: 0, is_borrower };
        state.holders.entry(node.number).or_insert_with(holder).amount += amount;
        // The gate may now let its smallest waiter pass a larger one, once it looks again.
        let smallest = state.waiters.first_key_value().map(|(_, waiter)| waiter.clone());
        drop(state);
        if let Some(waiter) = smallest {
            waiter.wake();
        }
    }

    /// Returns what the node has in hand. That includes what it has only promised, which lapses.
    pub(super) fn remove_holder(&self, node: &Node) -> u64 {
        let mut state = self.0.lock();
        let Some(Holder { amount, promised, is_borrower, .. }) = state.holders.remove(&node.number)
        else {
            return 0;
        };
        state.held -= u128::from(amount);
        state.unused -= if is_borrower { 0 } else { u128::from(amount + promised) };
        amount + promised
    }

    /// What `node` holds and has not lent.
    pub(super) fn held_by(&self, node: &Node) -> u64 {
        self.0.lock().holders.get(&node.number).map_or(0, |holder| holder.amount)
    }

    /// Promises up to `wanted` of what `lender` holds, and returns how much.
    pub(super) fn promise(&self, lender: &Node, wanted: u32) -> u32 {
        let state = &mut *self.0.lock();
        let Some(holder) = state.holders.get_mut(&lender.number) else { return 0 };
        let lent = u64::from(wanted).min(holder.amount);
        holder.amount -= lent;
        holder.promised += lent;
        state.held -= u128::from(lent);
        lent as u32
    }

    /// Makes the promises of `lenders` final, unless one of them has ended.
    pub(super) fn take_up(&self, lenders: &[(Node, u32)]) -> bool {
        let mut state = self.0.lock();
        if !lenders.iter().all(|(lender, _)| state.holders.contains_key(&lender.number)) {
            return false;
        }
        for (lender, lent) in lenders {
            if let Some(holder) = state.holders.get_mut(&lender.number) {
                holder.promised -= u64::from(*lent);
            }
            state.unused -= u128::from(*lent);
        }
        true
    }

    /// Gives a loan back. It returns `false` if the lender's attempt has ended.
    pub(super) fn repay(&self, lender: &Node, lent: u32, is_taken_up: bool) -> bool {
        let state = &mut *self.0.lock();
        let Some(holder) = state.holders.get_mut(&lender.number) else { return false };
        holder.amount += u64::from(lent);
        if is_taken_up {
            state.unused += u128::from(lent);
        } else {
            holder.promised -= u64::from(lent);
        }
        state.held += u128::from(lent);
        true
    }

    /// The holder that follows the one with the number `after`, and its amount.
    pub(super) fn next_holder(&self, after: u64) -> Option<(Node, u64)> {
        let state = self.0.lock();
        let (_, holder) = state.holders.range((Excluded(after), Unbounded)).next()?;
        Some((holder.node.clone(), holder.amount))
    }

    /// How much the holders must give back before `need` fits. It is 0 for a need above the total,
    /// which the gate refuses by itself.
    pub(super) fn shortfall(&self, need: u64) -> u128 {
        let state = self.0.lock();
        if need > state.total || need == 0 {
            return 0;
        }
        (state.held + u128::from(need)).saturating_sub(state.total.into())
    }

    pub(super) fn total(&self) -> u64 {
        self.0.lock().total
    }

    pub(super) fn has_waiters(&self) -> bool {
        !self.0.lock().waiters.is_empty()
    }

    pub(super) fn add_waiter(&self, node: &Node, need: u64) {
        self.0.lock().waiters.insert((need, node.number), node.clone());
    }

    pub(super) fn remove_waiter(&self, node: &Node, need: u64) {
        self.0.lock().waiters.remove(&(need, node.number));
    }
}

impl fmt::Debug for Capacity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (total, within_reach) = (self.total(), self.within_reach());
        f.debug_struct("Capacity")
            .field("total", &total)
            .field("within_reach", &within_reach)
            .finish()
    }
}

/// The right to keep some of a capacity while waiting at another gate. Only one task has it at a
/// time, so that a crowd of such tasks cannot idle the gate.
pub(crate) struct KeeperSlot(Capacity);

impl Drop for KeeperSlot {
    fn drop(&mut self) {
        self.0.0.lock().has_keeper = false;
    }
}
