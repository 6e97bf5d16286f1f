//! Claiming the slot for an attempt, and keeping what comes of that.

use alloc::{format, string::String};
use core::task::{Context, Poll, ready};
use core::time::Duration;

use super::{Held, Holder};
use crate::Failure;
use crate::journal::{Answer, Claim, ClaimKind, Command, Entry, Error, State};
use crate::task::Spec;
use crate::work::{Commit, Committed};

impl Holder {
    pub(super) fn needs_record(&self, spec: &Spec) -> bool {
        spec.has_side_effect() && self.entry.is_none()
    }

    /// Asks for the claim, unless the task is going on beside a rival.
    pub(in crate::journal) fn claim(&mut self, spec: &Spec, lasts: Duration) {
        if self.rival.is_some() {
            return;
        }
        let kind = if spec.nested { ClaimKind::Nested } else { ClaimKind::Call };
        let held = Held { kind, lasts, has_record: self.needs_record(spec) };
        let record = held.has_record.then(|| Entry { state: State::Begun, value: String::new() });
        self.ask(self.claim_command(held, record.clone()));
        (self.claim, self.entry) = (Some(held), record.or(self.entry.take()));
    }

    fn claim_command(&self, Held { kind, lasts, .. }: Held, entry: Option<Entry>) -> Command {
        let (run, row, expected) = (self.session.id, self.row(), self.entry.clone());
        Command::Claim(Claim { run, row, expected, entry, kind, lasts })
    }

    /// Says whether the task may start. If not, another run has been first, and it must look again.
    pub(in crate::journal) fn poll_claim(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<bool, Failure<()>>> {
        if ready!(self.poll_answer(cx))? != Answer::Refused {
            return Poll::Ready(Ok(true));
        }
        self.release(false);
        self.read();
        Poll::Ready(Ok(false))
    }

    /// Tells other runs that the attempt now awaits an inner run.
    pub(in crate::journal) fn enclose(&mut self) {
        if let Some(held) = self.claim.as_mut().filter(|held| held.kind == ClaimKind::Call) {
            held.kind = ClaimKind::Nested;
            let held = *held;
            self.session.tell(self.claim_command(held, None));
        }
    }

    /// Ends the claim, if there is one. The record of a side effect stays if it `may_have_happened`.
    pub(in crate::journal) fn release(&mut self, may_have_happened: bool) {
        let Some(held) = self.claim.take() else { return };
        let clears = held.has_record && !may_have_happened;
        let release = Command::Release { run: self.session.id, slot: self.slot, clears };
        if clears {
            self.entry = None;
            self.ask(release);
        } else {
            self.pending = None;
            self.session.tell(release);
        }
    }

    pub(in crate::journal) fn propose(&mut self, encode: impl FnOnce() -> Result<String, String>) {
        let name = &self.name;
        let unfit = |cause| Error::new(format!("the value of `{name}` cannot be kept: {cause}"));
        if self.can_write() {
            self.candidate = Some(encode().map_err(unfit));
        }
    }

    pub(in crate::journal) fn poll_commit(
        &mut self,
        commit: &Commit<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Committed> {
        // A rejected value was paid for too, but must not push out one that was once accepted.
        let is_wanted = commit.is_accepted() || self.found != Some(State::Done);
        if let Some(value) = self.candidate.take().filter(|_| is_wanted) {
            let value = value.map_err(|error| self.session.fail(&error))?;
            let entry = Entry { state: State::Done, value };
            // Only another attempt needs to know what is there.
            (self.claim, self.entry) = (None, (!commit.is_accepted()).then(|| entry.clone()));
            self.ask(Command::Put { run: self.session.id, row: self.row(), entry });
        }
        self.release(!commit.failure.is_some_and(Failure::rules_out_effect));
        self.poll_answer(cx).map_ok(drop)
    }
}
