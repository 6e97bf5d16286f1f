//! One root run's use of a journal, which the runs inside it share.

use alloc::string::ToString;
use core::time::Duration;

use super::{Command, Error, Journal, Pending, Reply, RunId, Totals};
use crate::cancel::{Force, Halt};
use crate::sync::{Arc, Mutex};
use crate::{CancelToken, Failure, FailureKind};

/// Within a session, each of several identical requests gets a slot of its own.
pub(crate) struct Session {
    pub(super) journal: Journal,
    pub(super) id: RunId,
    /// Stops all the session's runs once the journal has failed.
    pub(super) token: CancelToken,
    /// The journal's totals, once a replay has needed them for a forecast.
    pub(super) history: Mutex<Option<Totals>>,
}

impl Session {
    pub(super) fn new(journal: &Journal) -> Arc<Self> {
        let id = {
            let mut runs_begun = journal.shared.runs_begun.lock();
            *runs_begun += 1;
            *runs_begun
        };
        let (token, history) = (CancelToken::new(), Mutex::default());
        Arc::new(Self { journal: journal.clone(), id, token, history })
    }

    pub(super) fn ask(&self, command: Command, patience: Duration) -> Pending {
        let (reply, pending) = Reply::new(patience);
        self.journal.shared.store.submit(command, reply);
        pending
    }

    /// Submits a command that nobody waits for. If it fails, so will the next that somebody does.
    pub(super) fn tell(&self, command: Command) {
        self.journal.shared.store.submit(command, Reply::unheard(Duration::ZERO));
    }

    /// Starts no more calls, since their results could not be kept. Gives the task's own failure.
    pub(super) fn fail<E>(&self, error: &Error) -> Failure<E> {
        let halt = Halt::new(Force::Drain, FailureKind::Journal, error.to_string());
        let failure = halt.failure();
        self.token.raise(halt);
        failure
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.tell(Command::End(self.id));
    }
}
