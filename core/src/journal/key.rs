//! The hash by which a result is found.

use core::fmt;

/// The first half of the SHA-256 of everything that a result depends on. `Display` gives hex.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub [u8; 16]);

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

/// Takes everything that a result depends on, and makes its [`Key`].
pub struct Content(hmac_sha256::Hash);

impl Content {
    pub(super) fn new() -> Self {
        Self(hmac_sha256::Hash::new())
    }

    /// Adds `bytes` after their length, so that they cannot run into the next part.
    pub fn part(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        self.raw(&(bytes.len() as u64).to_le_bytes()).raw(bytes)
    }

    /// Adds `bytes` as they are, for a caller that keeps its parts apart itself.
    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.update(bytes);
        self
    }

    pub(super) fn finish(self) -> Key {
        let hash = self.0.finalize();
        Key(core::array::from_fn(|position| hash[position]))
    }
}

opaque_debug!(Content);
