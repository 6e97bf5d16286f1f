//! Permits that a task lends to the tasks inside it.
//!
//! A task that awaits an inner run makes no call itself, and the inner tasks may need the very
//! permits that it holds. So they use its permits before they ask the gate for more.

use alloc::vec::Vec;

use super::{Capacity, Node, Order};

/// The permits of one gate that one attempt has borrowed. It must be [repaid](Self::repay).
///
/// Until the gate has admitted the attempt, the loan is only a promise, which lapses if a lender ends.
/// Once it has been [taken up](Self::take_up), the permits are the attempt's for as long as it runs.
pub(crate) struct Loan {
    capacity: Capacity,
    lenders: Vec<(Node, u32)>,
    is_taken_up: bool,
}

impl Loan {
    /// A loan of nothing yet.
    pub(crate) fn new(capacity: Capacity) -> Self {
        Self { capacity, lenders: Vec::new(), is_taken_up: false }
    }

    pub(crate) fn capacity(&self) -> &Capacity {
        &self.capacity
    }

    pub(crate) fn amount(&self) -> u32 {
        self.lenders.iter().map(|(_, lent)| lent).sum()
    }

    /// Borrows what `parent` and its ancestors have free, up to `weight` in all. It returns whether
    /// there was anything.
    pub(crate) fn top_up(&mut self, parent: &Node, weight: u32) -> bool {
        let before = self.amount();
        let mut lacking = weight - before;
        for lender in parent.and_ancestors() {
            if lacking == 0 {
                break;
            }
            let lent = self.capacity.promise(&lender, lacking);
            if lent > 0 {
                self.lenders.push((lender, lent));
                lacking -= lent;
            }
        }
        self.amount() > before
    }

    pub(crate) fn is_taken_up(&self) -> bool {
        self.is_taken_up
    }

    /// Makes the loan final, and returns `false` if it has lapsed.
    pub(crate) fn take_up(&mut self) -> bool {
        self.is_taken_up = self.capacity.take_up(&self.lenders);
        self.is_taken_up
    }

    /// Repays the lenders out of the permits that the attempt has `in_hand`, and returns how many are
    /// left for the gate. Those include what it has taken up from lenders that have ended since.
    pub(crate) fn repay(self, mut in_hand: u32) -> u32 {
        for (lender, lent) in self.lenders {
            let part = lent.min(in_hand);
            let is_repaid = self.capacity.repay(&lender, part, self.is_taken_up);
            if is_repaid || !self.is_taken_up {
                in_hand -= part;
            }
            offer(&self.capacity, Some(&lender));
        }
        in_hand
    }
}

/// Offers the free permits of `node` and its ancestors to the tasks that wait inside them.
pub(super) fn offer(capacity: &Capacity, node: Option<&Node>) {
    let Some(node) = node.filter(|_| capacity.has_waiters()) else { return };
    let run_of_borrower = |waiter: Node| {
        let state = waiter.state.lock();
        let run = state.wait.as_ref().filter(|it| it.wants_loan && it.capacity.is(capacity))?.run;
        drop(state);
        Some((waiter, run))
    };
    for lender in node.and_ancestors().filter(|lender| capacity.held_by(lender) > 0) {
        let borrower = |is_newest| lender.waiting_descendants(is_newest).find_map(run_of_borrower);
        let Some((oldest, run)) = borrower(false) else { continue };
        oldest.give_order(Order::Borrow);
        // The oldest may be in a stream that nobody polls now. The newest seldom is.
        if let Some((newest, _)) = borrower(true).filter(|&(_, other_run)| other_run != run) {
            newest.give_order(Order::Borrow);
        }
    }
}
