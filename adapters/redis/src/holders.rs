//! Which tasks of this process hold reservations, at whichever shared budgets.
//!
//! Tasks that await inner runs could wait in a circle across budgets. So a task inside any holder
//! never waits for a reservation whose own inner task has had to wait. A budget's account sees only
//! its own holders, and this list shows it the others.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::link::lock;

pub(crate) trait Lender: Send + Sync {
    /// Says that a task inside `holder` waits.
    fn enclose(self: Arc<Self>, holder: usize);
}

/// An entry for each pass. It is one for the process, as a circle may run through several servers.
static LENDERS: Mutex<BTreeMap<usize, Vec<Arc<dyn Lender>>>> = Mutex::new(BTreeMap::new());

pub(crate) fn add(holder: usize, lender: Arc<dyn Lender>) {
    lock(&LENDERS).entry(holder).or_default().push(lender);
}

pub(crate) fn remove(holder: usize, lender: &dyn Lender) {
    let mut all = lock(&LENDERS);
    let Some(lenders) = all.get_mut(&holder) else { return };
    if let Some(at) = lenders.iter().position(|it| std::ptr::addr_eq(&**it, lender)) {
        lenders.swap_remove(at);
    }
    if lenders.is_empty() {
        all.remove(&holder);
    }
}

pub(crate) fn any_among(ancestors: &[usize]) -> bool {
    ancestors.iter().any(|holder| lock(&LENDERS).contains_key(holder))
}

/// Tells every budget at which one of `ancestors` holds a reservation that a task inside it waits.
pub(crate) fn enclose(ancestors: &[usize]) {
    for &holder in ancestors {
        let lenders = lock(&LENDERS).get(&holder).cloned();
        lenders.into_iter().flatten().for_each(|lender| lender.enclose(holder));
    }
}
