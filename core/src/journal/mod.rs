//! Results that outlive the process. Start at [`Journal`]; to write a store, at [`Store`].
#![cfg_attr(not(feature = "serde"), allow(dead_code, reason = "no task can be journaled"))]

#[cfg(feature = "serde")]
mod content;
mod history;
mod holder;
#[cfg(feature = "serde")]
mod journaled;
mod key;
mod line;
mod meter;
mod origin;
mod owners;
mod reply;
mod row;
mod run;
mod samples;
mod session;
mod shelf;
mod start;
mod store;
#[cfg(feature = "serde")]
mod ticket;
mod totals;

use alloc::{boxed::Box, collections::BTreeMap};
use core::fmt;
use core::time::Duration;

pub use key::Key;
pub use owners::Owners;
pub use reply::{Pending, Reply};
pub use row::{ClaimKind, Entry, NewRow, Row, RowId, Slot, State};
pub use store::{Answer, Assignment, Claim, Command, Error, RunId, Store};
pub use totals::{Spending, Totals};
#[cfg(feature = "serde")]
pub use {content::Content, journaled::Journaled, ticket::Ticket};

pub(crate) use run::{LookupState, Parent, RunJournal};

use crate::sync::{Arc, Mutex};
use crate::tree::TaskId;
use crate::{Clock, Name, Runner};
use meter::Meter;
use totals::Account;

/// How long a question from outside any run bears with a store that is busy or away.
const PATIENCE: Duration = Duration::from_secs(10);

/// Keeps results, so that no call is paid for twice. Give it to [`Runner::journal`].
///
/// `fanlane-sqlite` and `fanlane-redis` make one. Clones are the same journal.
///
/// # What is kept
///
/// A model's raw reply is kept, also one that was rejected, and is read and validated again on a
/// hit. Errors, and replies that were cut off or declined, are not kept, except that an agent's
/// turn was too long for its model. A model that has no name
/// fails its tasks, since it could be served another's answers. A task whose result came from a
/// fallback goes straight to that fallback in later runs, and a race's kept winner ends the race
/// before another entrant starts.
///
/// # Identical requests
///
/// They are separate samples, so a journal never changes what a first run does. The count covers a
/// root run and all the runs inside it, so to draw samples in a loop of [`Runner::run`], put the
/// loop in [`Runner::nested`]. A sample that failed keeps its place in a batch. In such a loop, the
/// same request after a failure is a retry, and takes that place.
///
/// A pipeline's later stages, a graph's nodes and the tasks of inner runs get the sample that their
/// own item had before, so that what was built on it is found too. An item is known by its first
/// journaled request. One that has no sample of its own gets a new one, or takes over another's:
///
/// | It takes over another item's sample if | Because it is likely to be |
/// |---|---|
/// | the run has had no item of that item's job so far | that item, after an edit of the first prompt |
/// | no third item has sent the request | that item, after an edit |
/// | it has made no journaled request before, or began with a batch of them | that item, at another position |
///
/// Identical side effects are only counted, so that no edit repeats one. If two must both happen
/// whatever else is edited, give them different keys.
///
/// If the sample's own item comes after all, it gets a new one, and pays again for the calls that it
/// built on the first.
///
/// # Runs that overlap
///
/// A task claims its request once its gates have admitted it, for one attempt. A task of another
/// run that needs the same result waits for it, without a lane or a permit, and obeys its own run's
/// cancellation and deadline. It makes the call itself if the attempt fails, is dropped or is
/// killed, or if its process is suspended for half a minute. If the owner is only no longer polled, the
/// claim lapses after the task's timeout. With none, that is an hour or the [patience](Runner::patience)
/// that you have set.
///
/// A journaled task that awaits an inner run is waited for only by tasks that hold up no others,
/// since that could close a circle. Any other runs it too, and the two share the journaled calls
/// inside it.
///
/// # Side effects
///
/// A side effect that is journaled is recorded before it starts. Of two processes that reach the
/// same [`once`](crate::once), one runs it and the other waits for its value. When you know that
/// it did not happen, [`forget`](Self::forget) its name.
///
/// | An earlier run | `once` | With an idempotency key |
/// |---|---|---|
/// | has its value | a hit | a hit |
/// | got only errors, none of them [`Unavailable`](crate::Verdict::Unavailable) | runs again | runs again |
/// | recorded no end, or its value is now rejected | is not repeated: it fails as `Cancelled`, and `may_have_happened()` | is sent again under its key; a failure `may_have_happened()` |
///
/// # Cancel safety
/// A method that is dropped still takes effect.
#[derive(Clone)]
pub struct Journal {
    shared: Arc<Shared>,
    is_replay: bool,
}

struct Shared {
    store: Box<dyn Store>,
    runs_begun: Mutex<RunId>,
    /// The tasks that have started and not settled, for the runs that begin inside them.
    parents: Mutex<BTreeMap<TaskId, Arc<Parent>>>,
    meter: Mutex<Meter>,
}

impl Journal {
    /// A journal in a store of your own.
    pub fn new(store: impl Store) -> Self {
        let (runs_begun, parents) = Default::default();
        let meter = Mutex::new(Meter::new());
        let shared = Shared { store: Box::new(store), runs_begun, parents, meter };
        Self { shared: Arc::new(shared), is_replay: false }
    }

    /// The same journal for runs that make no call, write nothing and wait for no other run: a replay
    /// for a test, or a dry run whose [report](crate::report::Summary::dry_run) says what the real
    /// one would cost.
    ///
    /// A journaled task that is not kept fails with [`NotKept`](crate::FailureKind::NotKept), and so
    /// does a side effect that is not journaled. Other tasks run as usual.
    #[must_use]
    pub fn replay_only(&self) -> Self {
        Self { is_replay: true, ..self.clone() }
    }

    /// What all runs have used so far. Forgetting entries does not lower it.
    ///
    /// # Errors
    /// If the store cannot be read.
    pub async fn spending(&self) -> Result<Spending, Error> {
        let Answer::Totals(totals) = self.submit(Command::ReadTotals).await? else {
            return Err(wrong_answer());
        };
        Ok(Spending { reported: totals.get(Account::Used), assumed: totals.get(Account::Assumed) })
    }

    /// Removes the entries of the tasks called `name`, and says how many there were.
    ///
    /// # Errors
    /// If the store cannot be written.
    pub async fn forget(&self, name: impl Into<Name>) -> Result<u64, Error> {
        self.count(Command::ForgetNamed(name.into())).await
    }

    /// Removes the entries that were written `age` ago or earlier, and says how many there were.
    ///
    /// # Errors
    /// If the store cannot be written.
    pub async fn forget_older_than(&self, age: Duration) -> Result<u64, Error> {
        self.count(Command::ForgetOlderThan(age)).await
    }

    /// Gives `command` straight to the store, as a test of a store does.
    pub fn submit(&self, command: Command) -> Pending {
        self.ask(command, PATIENCE)
    }

    fn ask(&self, command: Command, patience: Duration) -> Pending {
        let (reply, pending) = Reply::new(patience);
        self.shared.store.submit(command, reply);
        pending
    }

    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }

    /// The journal of a run that has `own`, inside a nested task of a run that has this one.
    pub(crate) fn for_inner(&self, own: Option<&Self>) -> Self {
        let own = own.unwrap_or(self);
        Self { is_replay: own.is_replay || self.is_replay, ..own.clone() }
    }

    async fn count(&self, command: Command) -> Result<u64, Error> {
        match self.submit(command).await? {
            Answer::Count(count) => Ok(count),
            _ => Err(wrong_answer()),
        }
    }
}

impl<C: Clock> Runner<C> {
    /// Keeps every model call and every journaled task in `journal`, so that a run which is repeated
    /// after a crash or an edit pays only for what is missing. Nested runs inherit it.
    ///
    /// A hit passes no gate and costs nothing. A new result is delivered only once it is safe. If the
    /// journal fails, the run starts nothing more, and ends with
    /// [`FailureKind::Journal`](crate::FailureKind::Journal).
    ///
    /// Identical requests are separate samples: the third in a run, with all the runs inside it,
    /// gets the third that was kept.
    pub fn journal(self, journal: &impl AsRef<Journal>) -> Self {
        self.with(|policy| policy.journal = Some(journal.as_ref().clone()))
    }
}

fn wrong_answer() -> Error {
    Error::new("the journal's store gave the wrong kind of answer")
}

impl AsRef<Journal> for Journal {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Journal").field("is_replay", &self.is_replay).finish_non_exhaustive()
    }
}
