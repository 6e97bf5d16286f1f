//! Numbers that are unique in the process.

use core::fmt;
use core::sync::atomic::Ordering::Relaxed;

// Loom has no atomic that can be a static, and nothing is ordered by this one.
#[cfg(all(not(target_has_atomic = "64"), not(feature = "portable-atomic")))]
use core::sync::atomic::AtomicU32 as Counter;
#[cfg(target_has_atomic = "64")]
use core::sync::atomic::AtomicU64 as Counter;
#[cfg(all(not(target_has_atomic = "64"), feature = "portable-atomic"))]
use portable_atomic::AtomicU32 as Counter;

/// A run takes this many ids at a time, so that a task needs no atomic operation for its own.
const BLOCK: u64 = 1 << 12;

/// A number that is higher than all earlier ones. On a 32-bit target it wraps after 2^32.
#[allow(clippy::useless_conversion, reason = "the counter's width depends on the target")]
pub(crate) fn next_number() -> u64 {
    static COUNTER: Counter = Counter::new(0);
    u64::from(COUNTER.fetch_add(1, Relaxed)) + 1
}

/// Tells a task from every other in the process. [Events](crate::Event) carry it.
///
/// ```
/// use std::sync::mpsc;
/// use fanlane::{Runner, Step, task};
/// # futures_lite::future::block_on(async {
/// let (log, tasks) = mpsc::channel();
/// let runner = Runner::untimed().observe(move |event| {
///     if let Step::Queued = event.step {
///         log.send((event.id, event.parent)).unwrap();
///     }
/// });
/// let inner = || task("inner", |_| async { Ok::<_, ()>(()) });
/// let _ = runner.run(task("outer", |_| async { runner.run(inner()).await.into_result() })).await;
/// let ((outer, _), (_, parent)) = (tasks.recv().unwrap(), tasks.recv().unwrap());
/// assert_eq!(parent, Some(outer));
/// # });
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(transparent))]
pub struct TaskId(pub(super) u64);

impl TaskId {
    /// Stands where there is no task.
    pub(crate) const NONE: Self = Self(0);
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The ids that one run gives to its tasks.
#[derive(Default)]
pub(crate) struct Ids {
    next: u64,
}

impl Ids {
    /// Starts with the block of a `number` from [`next_number`].
    pub(crate) fn starting_at(number: u64) -> Self {
        Self { next: number * BLOCK }
    }

    #[inline]
    pub(crate) fn next(&mut self) -> TaskId {
        let id = TaskId(self.next);
        self.next += 1;
        if self.next % BLOCK == 0 {
            *self = Self::starting_at(next_number());
        }
        id
    }
}
