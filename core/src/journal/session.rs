//! One root run's use of a journal, which the runs inside it share.

use alloc::string::ToString;
use core::time::Duration;

use super::samples::Samples;
use super::{Command, Error, Journal, Reply, RunId, Totals};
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
    pub(super) totals: Mutex<Option<Totals>>,
    pub(super) samples: Mutex<Samples>,
}

impl Session {
    pub(super) fn new(journal: &Journal) -> Arc<Self> {
        let id = {
            let mut runs_begun = journal.shared.runs_begun.lock();
            *runs_begun += 1;
            *runs_begun
        };
        let (token, (totals, samples)) = (CancelToken::new(), Default::default());
        Arc::new(Self { journal: journal.clone(), id, token, totals, samples })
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
