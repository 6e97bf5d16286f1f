//! Finding circular waits in the wait-for graph, and ending them.
//!
//! A waiting task is *stuck* if what it needs cannot be free while the stuck tasks keep what they
//! hold. A task with runs inside it is stuck if they have tasks and all of those are stuck. The
//! search assumes that every node it meets is stuck, until it finds a way for that node to go on.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::{format, string::String, vec::Vec};

use super::stall::most_held;
use super::{Capacity, Node, Order, Wait};
use crate::Name;

/// The most waits of a circle that its reason names.
const NAMED_WAITS: usize = 8;

/// Ends every circle that `node` is stuck in or behind.
pub(super) fn check(node: &Node) {
    let mut search = Search::default();
    while search.stays_stuck(node) {
        let Some((victim, reason)) = search.choose_victim() else { return };
        search.moving.insert(victim.number);
        victim.give_order(Order::EndCircle(reason));
    }
}

/// Why a waiting task can go on only when a task around it has ended, if that is so. No search is
/// needed for such a circle, and the task need not wait until its siblings are stuck too.
pub(super) fn waits_for_ancestor(node: &Node) -> Option<Name> {
    let (capacity, need, gate) = {
        let state = node.state.lock();
        let wait = state.wait.as_ref().filter(|wait| !wait.is_lendable)?;
        (wait.capacity.clone(), wait.need, wait.name.clone())
    };
    let mut left = capacity.total().checked_sub(need)?;
    for ancestor in node.and_ancestors().skip(1) {
        let Some(rest) = left.checked_sub(capacity.held_by(&ancestor)) else {
            let (task, holder) = (name_of(node), name_of(&ancestor));
            let reason =
                format!("`{task}` waits for `{gate}`, held by `{holder}`, which awaits it");
            return Some(reason.into());
        };
        left = rest;
    }
    None
}

pub(super) fn name_of(node: &Node) -> Name {
    node.state.lock().name.clone()
}

#[derive(Default)]
pub(super) struct Search {
    /// The addresses of capacities at which the search ends, and takes a wait to be stuck.
    ends: BTreeSet<usize>,
    /// The nodes that are known not to be stuck.
    moving: BTreeSet<u64>,
    /// The nodes that this pass has met, and not found to move.
    stuck: BTreeMap<u64, Node>,
    /// The first circle of this pass, in which each node waits for the next.
    circle: Vec<Node>,
}

/// A node on the search's path. The path is a `Vec`, since it may be too long for the stack.
struct PathEntry {
    node: Node,
    /// The capacity that it waits for. Without one, it waits for its children.
    capacity: Option<Capacity>,
    /// The holders whose permits it can borrow.
    lenders: Vec<u64>,
    /// How much more must be found to move, for this node to move. A child counts as 1.
    lacking: u128,
    /// The number of the holder or child that was looked at last, and what it counts for.
    last: (u64, u64),
}

impl PathEntry {
    fn new(node: &Node, ends: &BTreeSet<usize>) -> Self {
        let state = node.state.lock();
        let wait = state.wait.clone();
        let is_ending = matches!(state.order, Some(Order::EndCircle(_)));
        let is_idle_parent = state.busy_runs == 0 && !state.children.is_empty();
        drop(state);
        let (capacity, mut lenders, mut lacking) = (None, Vec::new(), is_idle_parent.into());
        let Some(wait) = wait.filter(|_| !is_ending) else {
            return Self { node: node.clone(), capacity, lenders, lacking, last: (0, 0) };
        };
        if ends.contains(&wait.capacity.address()) {
            // A task that waits has no children, so nothing is found to move for it.
            lacking = most_held(node, &wait).is_some().into();
            return Self { node: node.clone(), capacity, lenders, lacking, last: (0, 0) };
        }
        let Wait { capacity: wanted, need, is_lendable, .. } = wait;
        lacking = wanted.shortfall(need);
        if is_lendable && lacking > 0 {
            for lender in node.and_ancestors() {
                lacking = lacking.saturating_sub(wanted.held_by(&lender).into());
                lenders.push(lender.number);
            }
        }
        Self { node: node.clone(), capacity: Some(wanted), lenders, lacking, last: (0, 0) }
    }

    /// The next node that this one waits for.
    fn next(&mut self) -> Option<Node> {
        loop {
            let (node, amount) = match &self.capacity {
                Some(capacity) => capacity.next_holder(self.last.0)?,
                None => (self.node.next_child(self.last.0)?, 1),
            };
            self.last = (node.number, amount);
            if amount > 0 && !self.lenders.contains(&node.number) {
                return Some(node);
            }
        }
    }

    /// Notes that the node from [`next`](Self::next) moves.
    fn credit_last(&mut self) {
        self.lacking = self.lacking.saturating_sub(self.last.1.into());
    }
}

impl Search {
    pub(super) fn ending_at(ends: BTreeSet<usize>) -> Self {
        Self { ends, ..Self::default() }
    }

    /// Whether `start` is stuck. If so, [`stuck`](Self::stuck) gives all that it is stuck behind.
    pub(super) fn stays_stuck(&mut self, start: &Node) -> bool {
        loop {
            let known_to_move = self.moving.len();
            if !self.is_stuck(start) {
                return false;
            }
            // A node that turned out to move may have been taken for stuck earlier in the same pass.
            if self.moving.len() == known_to_move {
                return true;
            }
        }
    }

    pub(super) fn stuck(&self) -> impl Iterator<Item = &Node> {
        self.stuck.values()
    }

    /// One depth-first pass from `start`.
    fn is_stuck(&mut self, start: &Node) -> bool {
        (self.stuck, self.circle) = Default::default();
        let mut path = Vec::new();
        let mut next = Some(start.clone());
        loop {
            if let Some(node) = next.take() {
                self.meet(node, &mut path);
            }
            let Some(visit) = path.last_mut() else { return !self.moving.contains(&start.number) };
            if visit.lacking == 0 {
                self.stuck.remove(&visit.node.number);
                self.moving.insert(visit.node.number);
                path.pop();
                if let Some(waiter) = path.last_mut() {
                    waiter.credit_last();
                }
                continue;
            }
            next = visit.next();
            if next.is_none() {
                path.pop();
            }
        }
    }

    fn meet(&mut self, node: Node, path: &mut Vec<PathEntry>) {
        if self.moving.contains(&node.number) {
            if let Some(waiter) = path.last_mut() {
                waiter.credit_last();
            }
        } else if self.stuck.insert(node.number, node.clone()).is_none() {
            path.push(PathEntry::new(&node, &self.ends));
        } else if self.circle.is_empty() {
            let from_node = path.iter().skip_while(|visit| visit.node.number != node.number);
            self.circle = from_node.map(|visit| visit.node.clone()).collect();
        }
    }

    /// The stuck task with the cheapest remedy, and of those the newest. Only a task in the circle
    /// itself is failed. There is no circle if another thread has just changed the graph.
    fn choose_victim(&self) -> Option<(Node, Name)> {
        let in_circle: BTreeSet<u64> = self.circle.iter().map(|node| node.number).collect();
        let candidates = self.stuck.values().filter(|_| !in_circle.is_empty()).filter_map(|node| {
            let remedy = node.state.lock().wait.as_ref()?.remedy;
            let is_outside = !in_circle.contains(&node.number);
            Some(((remedy, is_outside, core::cmp::Reverse(node.number)), node))
        });
        let (_, victim) = candidates.min_by_key(|&(cost, _)| cost)?;
        Some((victim.clone(), self.describe_circle(victim)))
    }

    /// Names each wait of the circle and the task that it waits for, from the victim's on.
    fn describe_circle(&self, victim: &Node) -> Name {
        let first = self.circle.iter().position(|node| node.number == victim.number).unwrap_or(0);
        let nodes = || self.circle.iter().cycle().skip(first);
        let pairs = nodes().zip(nodes().skip(1)).take(self.circle.len());
        let mut waits = pairs.filter_map(|(node, holder)| {
            let gate = node.state.lock().wait.as_ref()?.name.clone();
            Some(format!("`{}` waits for `{gate}`, held by `{}`", name_of(node), name_of(holder)))
        });
        let named: Vec<String> = waits.by_ref().take(NAMED_WAITS).collect();
        let rest = if waits.next().is_some() { "; and so on" } else { "" };
        format!("tasks wait in a circle: {}{rest}", named.join("; ")).into()
    }
}
