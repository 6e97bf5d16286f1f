//! Finding the slot's entry, and waiting for a run that is making it.

use alloc::format;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use super::{Holder, Stage};
use crate::journal::line::{Found, Taken};
use crate::journal::run::LookupState;
use crate::journal::{Answer, ClaimKind, Command, Entry, Row, State, wrong_answer};
use crate::task::Spec;
use crate::{Failure, FailureKind, Name};

/// The time between looks at another run's claim grows by a quarter and this step, up to the limit.
const WATCH_STEP: Duration = Duration::from_millis(2);
const LONGEST_WATCH: Duration = Duration::from_millis(250);

impl Holder {
    /// Gives each value that the slot comes to hold once, and `None` if the task has to make its call.
    pub(in crate::journal) fn poll_lookup<T, E>(
        &mut self,
        spec: &Spec,
        visit: &mut LookupState,
        cx: &mut Context<'_>,
        decode: impl Fn(&str) -> Option<T>,
    ) -> Poll<Result<Option<T>, Failure<E>>> {
        let polled = loop {
            match self.poll_stages(spec, visit, cx).map_ok(|json| json.map(&decode)) {
                Poll::Ready(Ok(Some(None))) => {}
                polled => break polled.map_ok(Option::flatten),
            }
        };
        if polled.is_pending() {
            visit.is_waiting = self.stage == Stage::Watching;
        } else if self.owners.is_some() {
            visit.note(self.slot, self.is_new);
            visit.unfinished_at = visit.unfinished_at.or(self.unfinished_at);
        }
        polled
    }

    fn poll_stages<E>(
        &mut self,
        spec: &Spec,
        visit: &mut LookupState,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<&str>, Failure<E>>> {
        loop {
            match self.stage {
                Stage::Entering(turn) if visit.place.item.is_some_and(|item| item.is_new) => {
                    return self.yield_to(Stage::Trailing(turn), cx);
                }
                Stage::Entering(turn) => return self.yield_to(Stage::InLine(turn), cx),
                Stage::Trailing(turn) => {
                    ready!(self.session.samples.lock().poll_first_items(&self.session.journal, cx));
                    self.stage = Stage::InLine(turn);
                }
                Stage::InLine(turn) => {
                    let session = &self.session;
                    let place = (self.slot.key, turn);
                    let taken = ready!(session.samples.lock().poll(&session.journal, place, cx));
                    self.stage = Stage::Unserved;
                    self.take(taken.map_err(|error| self.session.fail(&error))?);
                }
                Stage::Reading => {
                    let Answer::Rows(mut rows) = ready!(self.poll_answer(cx))? else {
                        return Poll::Ready(Err(self.session.fail(&wrong_answer())));
                    };
                    let row = rows.pop().filter(|row| row.sample == self.slot.sample);
                    if let Some(row) = row.as_ref().filter(|_| self.lacks_id) {
                        self.meet_other_run(row);
                    }
                    self.learn(row);
                }
                Stage::Offering => {
                    self.stage = Stage::Unserved;
                    if self.found == Some(State::Done) {
                        return Poll::Ready(Ok(self.entry.as_ref().map(|entry| &*entry.value)));
                    }
                    if let Some(Entry { state: State::FellBack, value }) = &self.entry {
                        visit.fell_back =
                            spec.fallback_causes().find(|cause| format!("{cause:?}") == *value);
                        if visit.fell_back.is_some() {
                            return Poll::Ready(Ok(None));
                        }
                    }
                }
                Stage::Unserved | Stage::Hesitating => match self.rival {
                    Some(kind) if self.waits_for(kind, spec, visit) => self.watch(kind),
                    // A run learns what the task around it holds only after its first turn.
                    Some(_) if self.stage == Stage::Unserved => {
                        return self.yield_to(Stage::Hesitating, cx);
                    }
                    _ if visit.is_race || self.needs_totals() => {
                        self.stage = Stage::Lingering;
                        self.ask(Command::ReadTotals);
                    }
                    _ => self.stage = Stage::Missed,
                },
                Stage::Watching => {
                    ready!(self.poll_answer(cx))?;
                    self.read();
                }
                Stage::Lingering => {
                    if let Answer::Totals(totals) = ready!(self.poll_answer(cx))? {
                        *self.session.totals.lock() = Some(totals);
                    }
                    return self.yield_to(Stage::Missed, cx);
                }
                Stage::Missed => return Poll::Ready(self.allow_call(spec, visit).map(|()| None)),
            }
        }
    }

    /// Gives the run's other tasks a turn.
    fn yield_to<T>(&mut self, stage: Stage, cx: &Context<'_>) -> Poll<T> {
        self.stage = stage;
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn take(&mut self, Taken { sample, owners, found }: Taken) {
        (self.slot.sample, self.owners) = (sample, Some(owners));
        match found {
            Found::NoRow => (self.is_new, self.lacks_id) = (true, true),
            Found::NewRow => self.is_new = true,
            Found::Row(row) => self.learn(Some(row)),
            Found::Unread => self.read(),
        }
    }

    pub(in crate::journal) fn reopen(&mut self) -> bool {
        let can_write = self.can_write();
        if can_write {
            (self.entry, self.found) = (None, None);
            self.read();
        }
        can_write
    }

    pub(super) fn read(&mut self) {
        self.stage = Stage::Reading;
        self.ask(Command::Read { from: self.slot, most: 1 });
    }

    /// Another run has made the row since this task took its slot, so they have an item in common.
    fn meet_other_run(&mut self, row: &Row) {
        self.note_id(row.id);
        let mut samples = self.session.samples.lock();
        row.owners.iter().for_each(|owner| samples.history.meet(owner.job, row.id));
    }

    fn learn(&mut self, row: Option<Row>) {
        let (id, entry, claim) = row.map_or((None, None, None), |it| (it.id, it.entry, it.claim));
        self.unfinished_at = self.unfinished_at.or(id.filter(|_| entry.is_none()));
        (self.stage, self.rival) = (Stage::Unserved, claim.filter(|_| !self.is_replay));
        if entry != self.entry {
            self.found = entry.as_ref().map(|entry| entry.state);
            (self.stage, self.entry) = (Stage::Offering, entry);
        }
    }

    /// A task that does not wait goes on without a claim. The calls inside it still have theirs.
    fn waits_for(&self, rival: ClaimKind, spec: &Spec, visit: &LookupState) -> bool {
        // Only a claim records a side effect.
        rival == ClaimKind::Call || !visit.is_awaited || self.needs_record(spec)
    }

    fn watch(&mut self, kind: ClaimKind) {
        self.next_watch = (self.next_watch + self.next_watch / 4 + WATCH_STEP).min(LONGEST_WATCH);
        self.stage = Stage::Watching;
        self.ask(Command::Watch { slot: self.slot, kind, at_most: self.next_watch });
    }

    fn needs_totals(&self) -> bool {
        self.is_replay && self.session.totals.lock().is_none()
    }

    /// A side effect that has any entry may have happened. Only an idempotency key makes it safe
    /// to ask for again.
    fn allow_call<E>(&self, spec: &Spec, visit: &mut LookupState) -> Result<(), Failure<E>> {
        let Some(found) = self.found.filter(|_| spec.has_side_effect()) else { return Ok(()) };
        visit.may_have_happened = true;
        let reason = match found {
            _ if !spec.once => return Ok(()),
            State::Done => "an earlier run did it, and its value is now rejected",
            _ if self.rival.is_some() => "another run has begun it",
            _ => "an earlier run began it, and recorded no end",
        };
        let reason = format!("{reason}, so it is not repeated");
        let failure = Failure::new(FailureKind::Cancelled).with_reason(reason);
        Err(failure.of_task(&Name::default(), true))
    }
}
