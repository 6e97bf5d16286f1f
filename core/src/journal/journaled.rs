//! The work of a journaled task.

use alloc::{format, string::String, string::ToString};
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Content, Ticket};
use crate::Task;
use crate::work::{Attempted, Call, Commit, Committed, Lookup, Signal, Work};

impl<W: Work<Output = T>, T: Serialize + DeserializeOwned> Task<W> {
    /// Keeps the value in the runner's [journal](crate::Runner::journal), if it has one, and takes it
    /// from there in later runs. Model tasks need no such call.
    ///
    /// The value is found by the task's name, the run's tenant and `key`, which must hold all else
    /// that it depends on: a string, a number, a tuple, or anything else that
    /// always serializes the same. Validators that are added after this call also check a hit.
    ///
    /// A task made by [`once`](crate::once) is recorded before it starts, and is never repeated
    /// unless its error shows that it [did not happen](crate::Failure::may_have_happened).
    ///
    /// ```
    /// use fanlane::{Runner, task, testing::MemoryJournal};
    /// # futures_lite::future::block_on(async {
    /// let runner = Runner::untimed().journal(&MemoryJournal::new());
    /// let fetch = |url: &'static str| task("fetch", move |_| async move { Ok::<_, ()>(url.len()) }).journaled(url);
    /// assert_eq!(runner.run(fetch("/a")).await.attempts(), 1);
    /// assert_eq!(runner.run(fetch("/a")).await.attempts(), 0);
    /// # });
    /// ```
    pub fn journaled<K: Serialize>(self, key: K) -> Task<Journaled<W, K>> {
        self.wrap(|work| Journaled { work, key, ticket: Ticket::default() }).with_journal()
    }
}

pin_project_lite::pin_project! {
    /// The work of [`Task::journaled`].
    pub struct Journaled<W, K> {
        #[pin]
        work: W,
        key: K,
        ticket: Ticket,
    }
}

fn encode(value: &impl Serialize) -> Result<String, String> {
    serde_json::to_string(value).map_err(|error| error.to_string())
}

impl<W: Work<Output = T>, T: Serialize + DeserializeOwned, K: Serialize> Work for Journaled<W, K> {
    type Output = T;
    type Error = W::Error;

    fn poll(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<T, W::Error>> {
        let this = self.project();
        let value = ready!(this.work.poll(call, cx))?;
        // A nested run that was stopped still has a value, but only a part of the whole.
        if !(call.spec.nested && call.halt.is_some()) {
            this.ticket.propose(|| encode(&value));
        }
        Poll::Ready(Ok(value))
    }

    fn signal(self: Pin<&mut Self>, signal: &mut Signal<'_>) {
        self.project().work.signal(signal);
    }

    fn poll_lookup(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Lookup<T, W::Error>> {
        let (this, name) = (self.project(), &call.spec.name);
        let describe = |content: &mut Content| {
            let key = encode(this.key).map_err(|cause| format!("its key is not JSON: {cause}"))?;
            content.part("task").part(&**name).part(key);
            Ok(())
        };
        let own = ready!(this.ticket.poll_lookup(call, cx, describe));
        if let Lookup::Found(_) = own {
            return Poll::Ready(own);
        }
        // The work may have a lookup of its own.
        Poll::Ready(match ready!(this.work.poll_lookup(call, cx)) {
            Lookup::Found(Ok(value)) => {
                this.ticket.propose(|| encode(&value));
                Lookup::Found(Ok(value))
            }
            Lookup::Skipped => own,
            other => other,
        })
    }

    fn poll_commit(
        self: Pin<&mut Self>,
        commit: &Commit<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Committed> {
        let this = self.project();
        // Both are submitted before either is waited for, so that they can share a sync.
        let inner = this.work.poll_commit(commit, cx)?;
        ready!(this.ticket.poll_commit(commit, cx))?;
        inner.map(Ok)
    }
}

opaque_debug!(Journaled<W, K>);
