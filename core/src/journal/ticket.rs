//! How a task's work reaches its slot in the journal.

use alloc::string::String;
use core::task::{Context, Poll, ready};

use serde::de::DeserializeOwned;

use super::holder::Holder;
use super::{Content, Key};
use crate::sync::{Arc, Mutex};
use crate::work::{Call, Commit, Committed, Lookup};
use crate::{Failure, FailureKind, Name};

/// The means for a [`Work`](crate::Work) to keep its results in its runner's journal, as model
/// tasks do. Most code needs only `Task::journaled`.
///
/// The task must be [marked](crate::Task::with_journal). Its work passes its lookups and commits
/// on to the ticket, and [proposes](Self::propose) each value. Without a journal it all does nothing.
#[derive(Default)]
pub struct Ticket(Option<Arc<Mutex<Holder>>>);

impl Ticket {
    /// Gives the value that is kept, unless it no longer fits its type. If it is of no use, ask again.
    ///
    /// `describe` adds all that the value depends on, apart from the tenant, or says why it cannot.
    pub fn poll_lookup<T: DeserializeOwned, E>(
        &mut self,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
        describe: impl FnOnce(&mut Content) -> Result<(), String>,
    ) -> Poll<Lookup<T, E>> {
        let Some(sharing) = &mut call.sharing else { return Poll::Ready(Lookup::Skipped) };
        let Some(visit) = &mut sharing.journal else { return Poll::Ready(Lookup::Skipped) };
        visit.is_awaited |= !sharing.leads.is_empty();
        let holder = match &mut self.0 {
            Some(holder) => holder,
            vacant => match key(call.policy.tenant.as_ref(), describe) {
                Ok(key) => vacant.insert(Arc::new(Mutex::new(Holder::new(key, call.spec, visit)))),
                Err(reason) => {
                    let failure = Failure::new(FailureKind::Journal).with_reason(reason);
                    return Poll::Ready(Lookup::Found(Err(failure)));
                }
            },
        };
        let decode = |json: &str| serde_json::from_str(json).ok();
        Poll::Ready(match ready!(holder.lock().poll_lookup(call.spec, visit, cx, decode)) {
            Ok(Some(value)) => Lookup::Found(Ok(value)),
            Ok(None) => {
                visit.missed.push(holder.clone());
                Lookup::Missed
            }
            Err(failure) => Lookup::Found(Err(failure)),
        })
    }

    /// Notes an attempt's value, as JSON, for the commit that follows. If `encode` fails, so does that.
    pub fn propose(&mut self, encode: impl FnOnce() -> Result<String, String>) {
        if let Some(holder) = &self.0 {
            holder.lock().propose(encode);
        }
    }

    /// Which of the identical requests this one is, from 0, once a lookup has found that out.
    pub fn sample(&self) -> Option<u32> {
        self.0.as_ref().and_then(|holder| holder.lock().sample())
    }

    /// Readies the ticket for another task of the same run, whose lookup reads its slot again. So a
    /// value can be kept later than its own task ends.
    ///
    /// Returns `false` if nothing would be kept: no lookup has found a slot, or this is a replay.
    pub fn reopen(&mut self) -> bool {
        self.0.as_ref().is_some_and(|holder| holder.lock().reopen())
    }

    /// Waits until the proposed value is safe.
    pub fn poll_commit(&mut self, commit: &Commit<'_>, cx: &mut Context<'_>) -> Poll<Committed> {
        self.0.as_ref().map_or(Poll::Ready(Ok(())), |holder| holder.lock().poll_commit(commit, cx))
    }
}

fn key(
    tenant: Option<&Name>,
    describe: impl FnOnce(&mut Content) -> Result<(), String>,
) -> Result<Key, String> {
    let mut content = Content::new();
    content.raw(&[tenant.is_some().into()]).part(tenant.map_or("", |tenant| tenant));
    describe(&mut content).map(|()| content.finish())
}

opaque_debug!(Ticket);
