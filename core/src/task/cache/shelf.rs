//! The results that a cache keeps: a bounded number, each for a bounded time.

use alloc::collections::BTreeMap;

use super::CacheKey;
use crate::clock::Nanos;
use crate::sync::Arc;

struct Kept<V> {
    value: V,
    expires: Nanos,
    last_use: u64,
}

/// Methods return the values that they remove, to be dropped outside the lock.
pub(super) struct Shelf<V> {
    capacity: usize,
    kept: BTreeMap<Arc<CacheKey>, Kept<V>>,
    by_use: BTreeMap<u64, Arc<CacheKey>>,
    uses: u64,
}

impl<V> Shelf<V> {
    pub(super) fn new(capacity: usize) -> Self {
        Self { capacity, kept: BTreeMap::new(), by_use: BTreeMap::new(), uses: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.kept.len()
    }

    pub(super) fn get(&mut self, key: &CacheKey, now: Nanos) -> Option<&V> {
        let kept = self.kept.get_mut(key).filter(|kept| now < kept.expires)?;
        let key = self.by_use.remove(&kept.last_use)?;
        self.uses += 1;
        kept.last_use = self.uses;
        self.by_use.insert(self.uses, key);
        Some(&kept.value)
    }

    /// Returns the value that is replaced or, if there is no room, the one unused for longest.
    pub(super) fn insert(&mut self, key: Arc<CacheKey>, value: V, expires: Nanos) -> Option<V> {
        let replaced = self.remove(&key);
        self.uses += 1;
        self.by_use.insert(self.uses, key.clone());
        self.kept.insert(key, Kept { value, expires, last_use: self.uses });
        if self.len() <= self.capacity {
            return replaced;
        }
        let (_, oldest) = self.by_use.pop_first()?;
        self.remove(&oldest)
    }

    pub(super) fn remove(&mut self, key: &CacheKey) -> Option<V> {
        let kept = self.kept.remove(key)?;
        self.by_use.remove(&kept.last_use);
        Some(kept.value)
    }

    pub(super) fn take(&mut self) -> Self {
        core::mem::replace(self, Self::new(self.capacity))
    }
}
