//! A second attempt beside a slow one.

use alloc::boxed::Box;
use core::task::Poll;

use super::attempt::{AttemptState, Attempts};
use super::job::Erased;
use super::machine::Machine;
use crate::Verdict;
use crate::clock::{NEVER, Nanos};

/// The state of a task that has a hedging policy.
pub(super) struct Hedging {
    pub(super) attempt: AttemptState,
    starts_at: Nanos,
    /// Whether the hedge is asking its gates.
    is_entering: bool,
}

impl Machine<'_> {
    /// Sets the time for the hedge of an attempt that has just started, if the task has a policy.
    #[inline(always)]
    pub(super) fn plan_hedge(&mut self, attempts: &mut Attempts) {
        if let Some(policy) = self.task.spec.hedge() {
            crate::seldom::cold_path();
            let mut attempt = AttemptState::default();
            attempt.is_hedge = true;
            let starts_at = attempts.main.started.saturating_add(policy.on_start());
            *attempts.hedging = Some(Box::new(Hedging { attempt, starts_at, is_entering: false }));
        }
    }

    /// Polls the attempt and its hedge. The first success wins, and a failure that a retry could
    /// mend waits for the other.
    #[cold]
    pub(super) fn poll_hedged(&mut self, attempts: &mut Attempts) -> Poll<Erased> {
        let Attempts { main, hedging } = attempts;
        let hedging = hedging.as_mut().expect("the caller has seen a hedging policy");
        let mut polled = self.poll_twin(main, hedging.attempt.is_running());
        if polled.is_pending() {
            self.launch_hedge(hedging);
            polled = self.poll_twin(&mut hedging.attempt, main.is_running());
        }
        if let (Poll::Ready(Ok(())), Some(policy)) = (&polled, self.task.spec.hedge()) {
            policy.on_success(self.run.latest.saturating_sub(main.started));
        }
        if polled.is_ready() {
            self.abort_all(attempts);
        }
        polled
    }

    /// Polls one of the two attempts, and gives its result if that decides for both.
    fn poll_twin(&mut self, attempt: &mut AttemptState, is_other_running: bool) -> Poll<Erased> {
        if !attempt.is_running() {
            return Poll::Pending;
        }
        match self.poll_attempt(attempt, true) {
            Poll::Ready(Err(failure))
                if is_other_running
                    && !matches!(failure.verdict(), Verdict::Fail | Verdict::Stop) =>
            {
                self.task.extras().last_failure = Some(failure);
                Poll::Pending
            }
            polled => polled,
        }
    }

    /// Starts the hedge if its time has come, there is credit for it, and no gate objects.
    fn launch_hedge(&mut self, hedging: &mut Hedging) {
        if self.has_reached(hedging.starts_at) {
            hedging.starts_at = NEVER;
            hedging.is_entering =
                self.task.spec.hedge().is_some_and(|it| it.try_spend(self.run.latest));
        }
        self.run.check_tokens();
        if !hedging.is_entering || self.halt().is_some() {
            return;
        }
        let Poll::Ready(admitted) = self.poll_start(&mut hedging.attempt) else { return };
        hedging.is_entering = false;
        if admitted.is_ok() {
            return self.begin_attempt(&mut hedging.attempt);
        }
        self.withdraw(&mut hedging.attempt);
        if let Some(policy) = self.task.spec.hedge() {
            policy.refund();
        }
    }
}
