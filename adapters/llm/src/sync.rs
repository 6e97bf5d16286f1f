//! Names the crate's `Arc` and lock, so that portable-atomic swaps in at one place.

#[cfg(not(feature = "portable-atomic"))]
pub(crate) use alloc::sync::Arc;
#[cfg(feature = "portable-atomic")]
pub(crate) use portable_atomic_util::Arc;

/// A lock for short sections that run no foreign code.
pub(crate) use spin::mutex::SpinMutex as Mutex;
