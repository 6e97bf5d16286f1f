//! A quick test for a repeated key, which may raise a false alarm but never misses one.

use alloc::vec::Vec;

/// Most objects have no more keys than this, and need no allocation.
const INLINE: usize = 16;

/// The fingerprints of one object's keys.
#[derive(Default)]
pub(super) struct Keys {
    count: usize,
    /// How many of them the type ignored.
    pub(super) unused: usize,
    first: [u64; INLINE],
    rest: Vec<u64>,
}

impl Keys {
    #[inline]
    pub(super) fn push(&mut self, fingerprint: u64) {
        match self.first.get_mut(self.count) {
            Some(slot) => *slot = fingerprint,
            None => self.rest.push(fingerprint),
        }
        self.count += 1;
    }

    #[inline]
    pub(super) fn are_all_unused(&self) -> bool {
        self.count > 0 && self.unused == self.count
    }

    #[inline]
    pub(super) fn has_repeat(&mut self) -> bool {
        match self.first.get(..self.count) {
            Some(keys) => (1..keys.len()).any(|at| keys[..at].iter().any(|&key| key == keys[at])),
            None => self.many_have_repeat(),
        }
    }

    /// Sorts, since no choice of keys can make that slow.
    fn many_have_repeat(&mut self) -> bool {
        self.rest.extend(self.first);
        self.rest.sort_unstable();
        self.rest.windows(2).any(|pair| pair[0] == pair[1])
    }
}

#[inline]
pub(super) fn fingerprint(key: &[u8]) -> u64 {
    let mix =
        |hash: u64, word: u64| (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mut hash = mix(0, key.len() as u64);
    // Overlapping reads cover the key without a loop over its last bytes.
    let tail = if let Some(last) = key.last_chunk() {
        let mut rest = &key[..key.len() - 1];
        while let Some((word, after)) = rest.split_first_chunk() {
            (hash, rest) = (mix(hash, u64::from_le_bytes(*word)), after);
        }
        u64::from_le_bytes(*last)
    } else if let (Some(first), Some(last)) = (key.first_chunk(), key.last_chunk()) {
        u64::from(u32::from_le_bytes(*first)) << 32 | u64::from(u32::from_le_bytes(*last))
    } else {
        key.iter().fold(0, |word, &byte| word << 8 | u64::from(byte))
    };
    hash.rotate_left(29) ^ tail
}
