//! This process's shared gates. They are not kept with a connection, since a task may hold a gate
//! of one and wait at a gate of another.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use fanlane::gate::Capacity;

use crate::link::{Link, lock};

static GATES: Mutex<BTreeMap<u64, Arc<Gate>>> = Mutex::new(BTreeMap::new());

pub(super) struct Gate {
    pub(super) link: Link,
    /// `resource`, or what a budget counts.
    pub(super) kind: &'static str,
    pub(super) name: String,
    pub(super) capacity: Capacity,
}

/// Keeps a gate among those that are searched.
pub(crate) struct Registration(u64);

impl Registration {
    pub(crate) fn new(link: &Link, kind: &'static str, name: &str, capacity: &Capacity) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let number = MADE.fetch_add(1, Ordering::Relaxed);
        let gate = Gate { link: link.clone(), kind, name: name.into(), capacity: capacity.clone() };
        lock(&GATES).insert(number, Arc::new(gate));
        Self(number)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // The gate may have the last of a connection, whose drop must not run under the lock.
        let gate = lock(&GATES).remove(&self.0);
        drop(gate);
    }
}

/// The oldest first.
pub(super) fn gates() -> Vec<Arc<Gate>> {
    lock(&GATES).values().cloned().collect()
}
