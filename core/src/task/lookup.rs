//! What passes between the runner and work that keeps its results, such as a cached task.

use alloc::vec::Vec;
use core::convert::Infallible;
use core::fmt;
use core::time::Duration;

use super::work::Attempted;
use crate::journal::LookupState;
use crate::tree::Capacity;
use crate::{Failure, FailureKind, Name, Usage};

/// The answer of [`Work::poll_lookup`](crate::Work::poll_lookup).
///
/// ```
/// use core::{pin::Pin, task::{Context, Poll}};
/// use std::cell::Cell;
/// use fanlane::work::{Attempted, Call, Commit, Committed, Lookup, Signal};
/// use fanlane::{Runner, Work, task};
///
/// /// Remembers one number.
/// struct Memo<'a, W> {
///     work: Pin<Box<W>>,
///     kept: &'a Cell<Option<u32>>,
///     latest: Option<u32>,
/// }
///
/// impl<W: Work<Output = u32>> Work for Memo<'_, W> {
///     type Output = u32;
///     type Error = W::Error;
///
///     fn poll_lookup(self: Pin<&mut Self>, _: &mut Call<'_>, _: &mut Context<'_>) -> Poll<Lookup<u32, W::Error>> {
///         Poll::Ready(self.kept.get().map_or(Lookup::Missed, |value| Lookup::Found(Ok(value))))
///     }
///
///     fn poll(mut self: Pin<&mut Self>, call: &mut Call<'_>, cx: &mut Context<'_>) -> Poll<Attempted<u32, W::Error>> {
///         self.work.as_mut().poll(call, cx).map_ok(|value| *self.latest.insert(value))
///     }
///
///     fn poll_commit(self: Pin<&mut Self>, commit: &Commit<'_>, _: &mut Context<'_>) -> Poll<Committed> {
///         if commit.is_accepted() && self.latest.is_some() {
///             self.kept.set(self.latest);
///         }
///         Poll::Ready(Ok(()))
///     }
///
///     fn signal(mut self: Pin<&mut Self>, signal: &mut Signal<'_>) {
///         self.work.as_mut().signal(signal);
///     }
/// }
///
/// let kept = &Cell::new(None);
/// let answer = || task("answer", |_| async { Ok::<_, ()>(42) });
/// let remembered = || answer().wrap(|work| Memo { work: Box::pin(work), kept, latest: None }).with_lookup();
/// # futures_lite::future::block_on(async {
/// let settled = Runner::untimed().parallel([remembered(), remembered()]).await;
/// assert_eq!((settled[1].result(), settled[1].attempts()), (Ok(&42), 0));
/// # });
/// ```
#[derive(Debug)]
pub enum Lookup<T, E> {
    /// The task's result, which takes no attempt and passes no gate. If it fails as
    /// [`Invalid`](FailureKind::Invalid), as when a validator rejects it, the task makes its call.
    Found(Attempted<T, E>),
    /// Nothing is kept for this task, so it makes its call.
    Missed,
    /// There is nowhere to look. It is like `Missed`, but observers hear nothing of it.
    Skipped,
}

impl<T, E> Lookup<T, E> {
    /// Converts a result that was found.
    pub fn map<U, E2>(
        self,
        convert: impl FnOnce(Attempted<T, E>) -> Attempted<U, E2>,
    ) -> Lookup<U, E2> {
        match self {
            Self::Found(result) => Lookup::Found(convert(result)),
            Self::Missed => Lookup::Missed,
            Self::Skipped => Lookup::Skipped,
        }
    }
}

/// The answer of [`Work::poll_commit`](crate::Work::poll_commit). Its failure has a reason, and no
/// error of the task's own type.
pub type Committed = Result<(), Failure<Infallible>>;

/// What [`Work::poll_commit`](crate::Work::poll_commit) is told of the latest attempt or lookup.
pub struct Commit<'a> {
    pub(crate) failure: Option<&'a Failure<()>>,
    pub(crate) usage: &'a Usage,
    pub(crate) now: Duration,
}

impl Commit<'_> {
    /// Whether its value has passed every validator, and is the task's result.
    pub fn is_accepted(&self) -> bool {
        self.failure.is_none()
    }

    /// How it failed, if it did.
    pub fn failure(&self) -> Option<FailureKind> {
        self.failure.map(Failure::kind)
    }

    /// What all the task's attempts have used so far.
    pub fn usage(&self) -> &Usage {
        self.usage
    }

    /// The runner's time.
    pub fn now(&self) -> Duration {
        self.now
    }
}

impl fmt::Debug for Commit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Commit").field("failure", &self.failure()).finish_non_exhaustive()
    }
}

/// How a lookup makes its task depend on others, for the runner to put in the [tree](crate::tree).
#[derive(Default)]
pub(crate) struct Sharing {
    /// The shared reads that the task leads.
    pub(crate) leads: Vec<Capacity>,
    /// The one that it waits for, with the name of its operation.
    pub(crate) follows: Option<(Capacity, Name)>,
    /// Set by the runner if the leader of that one is waiting for this task.
    pub(crate) must_call_alone: bool,
    /// Set by the runner if it has a journal.
    pub(crate) journal: Option<LookupState>,
}
