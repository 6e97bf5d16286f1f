//! One process's part of the circles that may run through several.

use alloc::collections::BTreeMap;
use alloc::{format, vec::Vec};
use core::cmp::Reverse;
use core::fmt;

use super::deadlock::{Search, name_of};
use super::{Capacity, Node, Order, Remedy, Wait};

/// Permits or reservations of a gate that processes share, whose holders cannot go on until a wait
/// at such a gate has ended.
///
/// A gate that is kept elsewhere finds circles by putting the stalls of all processes together.
/// Only what is in no stall, or in one whose waits can end, will come free.
///
/// ```
/// use fanlane::gate::{Capacity, Stall};
///
/// let shared = [Capacity::new(8), Capacity::new(2)];
/// assert!(Stall::find(&shared).is_empty());
/// ```
#[non_exhaustive]
pub struct Stall {
    /// The gate that is held, as an index into what [`find`](Self::find) was given.
    pub gate: usize,
    /// How much of it is held.
    pub amount: u64,
    /// For each gate that the holders wait for: the most of it that can stay held, for a
    /// wait there to end. It is never empty, and any one wait that ends may end the stall.
    pub waits: BTreeMap<usize, u64>,
    /// A number for the newest of its holders and waits. If two readings agree in it, all that is
    /// in the second was there at the first.
    pub newest: u64,
    victim: Victim,
}

/// The waiting task that is to end a stall, and the holder that it holds up.
struct Victim {
    remedy: Remedy,
    waiter: Node,
    holder: Node,
}

impl Victim {
    /// As within one process, the cheapest remedy goes first, and then the newest task.
    fn cost(&self) -> impl Ord + use<> {
        (self.remedy, Reverse(self.holder.number), Reverse(self.waiter.number))
    }
}

impl Stall {
    /// This process's stalls, given the capacities of all its `shared` gates. Holders of
    /// one gate that have the same waits are in one stall.
    pub fn find(shared: &[Capacity]) -> Vec<Self> {
        let gates: BTreeMap<usize, usize> = shared.iter().map(Capacity::address).zip(0..).collect();
        let mut search = Search::ending_at(gates.keys().copied().collect());
        let mut stalls = BTreeMap::new();
        for (gate, capacity) in shared.iter().enumerate() {
            let next = |(holder, _): &(Node, u64)| capacity.next_holder(holder.number);
            for (holder, amount) in core::iter::successors(capacity.next_holder(0), next) {
                if amount == 0 || !search.stays_stuck(&holder) {
                    continue;
                }
                let Some(mut stall) = Self::of(gate, amount, &holder, &search, &gates) else {
                    continue;
                };
                let key = (gate, stall.waits.clone());
                if let Some(other) = stalls.remove(&key) {
                    stall.merge(other);
                }
                stalls.insert(key, stall);
            }
        }
        stalls.into_values().collect()
    }

    /// The stall of a holder that `search` has just found stuck. There is none if its circle lies
    /// within this process, or another thread has ended one of its waits since.
    fn of(
        gate: usize,
        amount: u64,
        holder: &Node,
        search: &Search,
        gates: &BTreeMap<usize, usize>,
    ) -> Option<Self> {
        let (mut waits, mut victims, mut newest) = (BTreeMap::new(), Vec::new(), 0);
        for node in search.stuck() {
            newest = newest.max(node.number);
            let Some(wait) = node.state.lock().wait.clone() else { continue };
            let wanted = gates.get(&wait.capacity.address());
            if let Some(&wanted) = wanted {
                let most = waits.entry(wanted).or_insert(0);
                *most = most_held(node, &wait)?.max(*most);
            }
            // A wait at a local gate may be beside the circle, so no task is failed there.
            if wanted.is_some() || wait.remedy < Remedy::Fail {
                let (remedy, waiter, holder) = (wait.remedy, node.clone(), holder.clone());
                victims.push(Victim { remedy, waiter, holder });
            }
        }
        let victim = victims.into_iter().min_by_key(Victim::cost)?;
        (!waits.is_empty()).then_some(Self { gate, amount, waits, newest, victim })
    }

    fn merge(&mut self, other: Self) {
        self.amount += other.amount;
        self.newest = self.newest.max(other.newest);
        if other.victim.cost() < self.victim.cost() {
            self.victim = other.victim;
        }
    }

    /// Whether [`end`](Self::end) would refuse a task. If not, a task only gives back what it keeps
    /// while it waits, or makes its own call in place of a shared one.
    pub fn would_refuse(&self) -> bool {
        self.victim.remedy == Remedy::Fail
    }

    /// Ends one of its waits, since it is in a circle through the `gates` of these names.
    pub fn end(&self, gates: &[&str]) {
        let Victim { waiter, holder, .. } = &self.victim;
        let Some(gate) = waiter.state.lock().wait.as_ref().map(|wait| wait.name.clone()) else {
            return;
        };
        let (gates, task, holder) = (gates.join("`, `"), name_of(waiter), name_of(holder));
        let reason = format!(
            "tasks wait in a circle through `{gates}`: `{task}` waits for `{gate}`, and holds up `{holder}`"
        );
        waiter.give_order(Order::EndCircle(reason.into()));
    }
}

/// The most of a capacity that can stay held, for the `wait` of `waiter` to end. There is no such
/// number if it can borrow all that it needs, or needs more than the gate has.
pub(super) fn most_held(waiter: &Node, wait: &Wait) -> Option<u64> {
    let Wait { capacity, need, is_lendable, .. } = wait;
    let lenders = waiter.and_ancestors().filter(|_| *is_lendable);
    let lent: u64 = lenders.map(|lender| capacity.held_by(&lender)).sum();
    Some(capacity.total().checked_sub(*need)? + lent).filter(|_| lent < *need)
}

impl fmt::Debug for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stall")
            .field("gate", &self.gate)
            .field("amount", &self.amount)
            .field("waits", &self.waits)
            .finish_non_exhaustive()
    }
}
