//! Keeps a process's claims live, and times the waits for those of others.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use fanlane::journal::{Answer, Command, Reply, RunId, Slot};

use super::Session;
use super::batch::{self, Line};
use crate::link::{lock, unique_id};

/// A rerun after a kill waits this long at most, for the calls that were in flight.
pub(super) const LONGEST_LEASE: Duration = Duration::from_secs(5);

/// Watches end at multiples of this, so that their reads go out together.
const WATCH_GRAIN_MS: u128 = 20;

pub(super) struct Claims {
    /// The name under which they stand, and which has the lease.
    pub(super) claimant: String,
    held: HashSet<(RunId, Slot)>,
    is_renewing: bool,
}

impl Claims {
    pub(super) fn new() -> Self {
        Self { claimant: unique_id(), held: HashSet::new(), is_renewing: false }
    }

    /// Lets all the claims so far lapse with their lease, since the end of one may have been lost.
    pub(super) fn disown(&mut self) {
        self.claimant = unique_id();
    }
}

impl Session {
    /// Renews the lease from a claim's start to its end.
    pub(super) fn follow_claims(self: &Arc<Self>, command: &Command) {
        let mut claims = lock(&self.claims);
        match command {
            Command::Claim(claim) => _ = claims.held.insert((claim.run, claim.row.slot)),
            Command::Put { run, row, .. } => _ = claims.held.remove(&(*run, row.slot)),
            Command::Release { run, slot, .. } => _ = claims.held.remove(&(*run, *slot)),
            _ => {}
        }
        if !claims.held.is_empty() && !std::mem::replace(&mut claims.is_renewing, true) {
            drop(claims);
            self.link.runtime.spawn(renew(Arc::downgrade(self)));
        }
    }

    pub(super) fn watch(&self, at_most: Duration, reply: Reply) {
        let due = (self.began.elapsed() + at_most).as_millis().next_multiple_of(WATCH_GRAIN_MS);
        let (due, runtime) =
            (self.began + Duration::from_millis(due as u64), self.link.runtime.clone());
        self.link.runtime.spawn(async move {
            runtime.sleep_until(due).await;
            reply.send(Ok(Answer::Done));
        });
    }
}

/// It goes beside the queue of commands, so that a long queue costs no lease. It holds the session
/// only weakly, since the queue's driver gives up on a server once nobody else has it.
async fn renew(session: Weak<Session>) {
    let Some((link, lease)) = session.upgrade().map(|it| (it.link.clone(), it.lease)) else {
        return;
    };
    loop {
        link.runtime.sleep_until(Instant::now() + lease / 4).await;
        let Some((name, call)) = session.upgrade().and_then(|session| {
            let mut claims = lock(&session.claims);
            claims.is_renewing = !claims.held.is_empty();
            let sender = session.sender(0, &claims.claimant);
            claims.is_renewing.then(|| (session.name.clone(), batch::call(&sender, &[], "0")))
        }) else {
            return;
        };
        // If the server is away, the commands say so.
        _ = link.invoke::<Vec<Line>>(&name, call).await;
    }
}
