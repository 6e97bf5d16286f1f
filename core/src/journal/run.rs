//! What one run knows about its journal: its session, and where each of its tasks stands.

use alloc::{format, vec::Vec};
use core::time::Duration;

use super::holder::Holder;
use super::meter::AttemptId;
use super::origin::{self, Item, Place};
use super::session::Session;
use super::start::Start;
use super::{Command, Entry, Journal, Key, NewRow, RowId, Slot, State, Totals};
use crate::gate::Outcome;
use crate::report::Assumed;
use crate::sync::{Arc, Mutex};
use crate::tree::Node;
use crate::{CancelToken, Event, FailureKind, Step, Usage};

/// What a task hands down to the runs inside it.
pub(crate) struct Parent {
    session: Arc<Session>,
    is_replay: bool,
    /// Whether the task or one around it is journaled, and so may have a claim.
    may_have_claim: bool,
    /// The task's own place. If that has no item, the first slot taken inside it makes one.
    place: Mutex<Place>,
    /// The index of the last task that failed inside it, and the slots that it left without a result.
    failed: Mutex<(usize, Vec<NewRow>)>,
}

pub(crate) struct RunJournal {
    pub(super) session: Arc<Session>,
    pub(crate) is_replay: bool,
    /// Whether one task's hit would make the others' calls needless.
    pub(crate) is_race: bool,
    /// Whether its tasks start in an order that depends on timing, and so go by their names.
    pub(crate) is_graph: bool,
    parent: Option<Arc<Parent>>,
    /// The parent's place when the run began.
    base: Place,
    /// Only the run's own poll uses it, but observers have the run by a shared reference.
    pub(super) lanes: Mutex<Vec<Lane>>,
}

/// What one lane is working on. In a pipeline that is several tasks, one after another.
#[derive(Default)]
pub(super) struct Lane {
    index: Option<usize>,
    /// Whether an earlier one of those tasks has settled.
    has_advanced: bool,
    /// Present once they have taken a slot.
    item: Option<Item>,
    /// Whether the journal lists the current task as a parent.
    is_listed: bool,
    /// Whether the task's current route has a slot for its result.
    is_route_kept: bool,
    /// The slots in which the task's current route has found nothing, the outermost first.
    pub(super) missed: Missed,
    /// Present while an attempt waits for the store, to start.
    pub(super) start: Option<Start>,
    /// How its earlier routes failed, and the rows that will say so.
    routes_left: Vec<(FailureKind, NewRow)>,
    /// The slots of all its routes that have failed.
    failed: Vec<NewRow>,
}

type Missed = Vec<Arc<Mutex<Holder>>>;

impl Lane {
    fn note_failure(&mut self) {
        self.failed.extend(self.missed.iter().map(|holder| holder.lock().row()));
    }

    fn end_route(&mut self) {
        self.is_route_kept = false;
        // Work that passes no commit on to its ticket leaves a claim behind.
        self.missed.drain(..).for_each(|holder| holder.lock().release(true));
    }
}

/// What the runner and a task's [`Ticket`](super::Ticket) tell each other during a lookup.
pub(crate) struct LookupState {
    pub(super) session: Arc<Session>,
    pub(super) place: Place,
    pub(super) patience: Duration,
    pub(super) is_replay: bool,
    pub(super) is_race: bool,
    /// Whether others may be waiting for the task.
    pub(super) is_awaited: bool,
    /// The slot of the task's outermost ticket, if it is journaled, and whether that had no row.
    pub(crate) slot: Option<(Slot, bool)>,
    /// The row of a ticket, if another run has left that without a result.
    pub(super) unfinished_at: Option<RowId>,
    pub(super) missed: Missed,
    /// Whether the task waits for another run's call.
    pub(crate) is_waiting: bool,
    /// How this route failed when the task last ran, if it then turned to a fallback.
    pub(crate) fell_back: Option<FailureKind>,
    /// Whether an earlier run may have had the task's side effect.
    pub(crate) may_have_happened: bool,
    /// The task around its run, and its index in that run.
    parent: Option<(Arc<Parent>, usize)>,
}

impl LookupState {
    /// The slot of the task that this one retries: the last to fail inside the same parent, if that had
    /// the same index and key. With another slot, a later run would miss the result and pay again.
    pub(super) fn take_failed(&self, key: Key) -> Option<NewRow> {
        let (parent, index) = self.parent.as_ref()?;
        let (failed_index, rows) = &mut *parent.failed.lock();
        let position = rows.iter().position(|row| row.slot.key == key && failed_index == index)?;
        Some(rows.swap_remove(position))
    }

    pub(super) fn note(&mut self, slot: Slot, is_new: bool) {
        self.slot.get_or_insert((slot, is_new));
    }
}

impl RunJournal {
    /// For a run that begins inside the task of `node`, or else is a root.
    pub(crate) fn new(journal: &Journal, node: Option<&Node>) -> Self {
        let parent = node.map(|node| find_parent(journal, node));
        Self {
            session: parent.as_ref().map_or_else(|| Session::new(journal), |it| it.session.clone()),
            is_replay: journal.is_replay || parent.as_ref().is_some_and(|it| it.is_replay),
            is_race: false,
            is_graph: false,
            base: parent.as_ref().map(|parent| *parent.place.lock()).unwrap_or_default(),
            parent,
            lanes: Mutex::default(),
        }
    }

    /// The token that stops the run if the journal fails.
    pub(crate) fn token(&self) -> &CancelToken {
        &self.session.token
    }

    /// Follows a task, to know its place and to be found by the runs inside it.
    pub(crate) fn observe(&self, lane: usize, event: &Event<'_>) {
        let &Event { task, id, index, step, .. } = event;
        let (mut lanes, shared) = (self.lanes.lock(), &*self.session.journal.shared);
        if lanes.len() <= lane {
            lanes.resize_with(lane + 1, Lane::default);
        }
        let lane = &mut lanes[lane];
        match step {
            Step::Queued if lane.index != Some(index) => {
                *lane = Lane { index: Some(index), ..Lane::default() };
            }
            Step::Started { .. } if !lane.is_listed => {
                lane.is_listed = true;
                let parent = Parent {
                    session: self.session.clone(),
                    is_replay: self.is_replay,
                    may_have_claim: self.is_inside_claim() || !lane.missed.is_empty(),
                    place: Mutex::new(self.place(lane, task)),
                    failed: Mutex::default(),
                };
                shared.parents.lock().insert(id, Arc::new(parent));
            }
            Step::Settled { failure, .. } => {
                if let Some(parent) = self.parent.as_ref().filter(|_| failure.is_some()) {
                    lane.note_failure();
                    *parent.failed.lock() = (index, core::mem::take(&mut lane.failed));
                }
                lane.failed.clear();
                lane.has_advanced = true;
                lane.end_route();
                lane.routes_left.clear();
                if core::mem::take(&mut lane.is_listed) {
                    shared.parents.lock().remove(&id);
                }
            }
            _ => {}
        }
    }

    /// Adds what an attempt is charged to the totals. `budgeted` is what budgets have assumed.
    pub(crate) fn end_attempt(&self, attempt: AttemptId, outcome: &Outcome<'_>, budgeted: Assumed) {
        if !self.is_replay {
            let change = self.session.journal.shared.meter.lock().end(attempt, outcome, budgeted);
            change.into_iter().for_each(|change| self.session.tell(Command::Add(change)));
        }
    }

    /// The place of the lane's current task, which is called `name`.
    fn place(&self, lane: &Lane, name: &str) -> Place {
        match lane.item {
            Some(item) => Place::of(item),
            None if self.is_graph => self.base.inner(origin::position_of(name)),
            None if self.base.is_known() || lane.has_advanced => {
                self.base.inner(lane.index.unwrap_or_default() as u32)
            }
            None => Place::default(),
        }
    }

    fn is_inside_claim(&self) -> bool {
        self.parent.as_ref().is_some_and(|parent| parent.may_have_claim)
    }

    /// `is_awaited` says that a task around this one holds something at a gate, or may.
    pub(crate) fn begin_lookup(
        &self,
        lane: usize,
        name: &str,
        patience: Duration,
        is_awaited: bool,
    ) -> LookupState {
        let lane = &self.lanes.lock()[lane];
        LookupState {
            session: self.session.clone(),
            place: self.place(lane, name),
            patience,
            is_replay: self.is_replay,
            is_race: self.is_race,
            is_awaited: is_awaited || self.is_inside_claim(),
            slot: None,
            unfinished_at: None,
            missed: Vec::new(),
            is_waiting: false,
            fell_back: None,
            may_have_happened: false,
            parent: self.parent.clone().zip(lane.index),
        }
    }

    pub(crate) fn end_lookup(&self, lane: usize, visit: &LookupState) {
        let Some((outermost, is_new)) = visit.slot else { return };
        let lane = &mut self.lanes.lock()[lane];
        let is_first = lane.item.is_none();
        let item = lane.item.get_or_insert(Item::starting_with(outermost, is_new));
        item.unfinished_at = item.unfinished_at.or(visit.unfinished_at);
        if let Some(parent) = &self.parent {
            let mut outer = parent.place.lock();
            match &mut outer.item {
                None => *outer = Place::of(*item),
                Some(outer) => {
                    outer.is_vague |= is_first && self.base.item.is_none();
                    outer.unfinished_at = outer.unfinished_at.or(visit.unfinished_at);
                }
            }
        }
        lane.missed.clear();
        // A ticket that covers both routes keeps the fallback's result in its own slot.
        lane.routes_left.retain(|(_, row)| row.slot != outermost);
        lane.is_route_kept = visit.fell_back.is_none();
        if lane.is_route_kept {
            lane.missed.clone_from(&visit.missed);
        }
        // Those routes' replies were paid for, so they are not asked again even if this one fails.
        self.write_routes_left(lane, |cause| cause == FailureKind::Invalid);
    }

    /// Notes that the task turns to a fallback. Without an entry that says so, a rerun would make
    /// this route's calls again before it found the fallback's result.
    pub(crate) fn leave_route(&self, lane: usize, cause: FailureKind) {
        let lane = &mut self.lanes.lock()[lane];
        if let Some(innermost) = lane.missed.last().filter(|_| !self.is_replay) {
            let row = innermost.lock().row();
            lane.routes_left.push((cause, row));
        }
        lane.note_failure();
        lane.end_route();
    }

    /// Call it before a task's value is committed.
    pub(crate) fn accept(&self, lane: usize) {
        self.write_routes_left(&mut self.lanes.lock()[lane], |_| true);
    }

    /// A fallback that is not journaled has no result to find, so then nothing is written.
    fn write_routes_left(&self, lane: &mut Lane, is_due: impl Fn(FailureKind) -> bool) {
        if !lane.is_route_kept {
            return;
        }
        for (cause, row) in core::mem::take(&mut lane.routes_left) {
            if is_due(cause) {
                let entry = Entry { state: State::FellBack, value: format!("{cause:?}") };
                self.session.tell(Command::Put { run: self.session.id, row, entry });
            } else {
                lane.routes_left.push((cause, row));
            }
        }
    }

    /// What a call with this `bound` is likely to use, by the calls of earlier runs.
    pub(crate) fn expected_use(&self, bound: &Usage) -> Usage {
        let totals = self.session.totals.lock();
        totals.as_ref().unwrap_or(&Totals::default()).expected_use(bound)
    }
}

/// A task whose own run has another journal, or none, is not listed. Its node stands in as the root.
fn find_parent(journal: &Journal, node: &Node) -> Arc<Parent> {
    if let Some(parent) = journal.shared.parents.lock().get(&node.task) {
        return parent.clone();
    }
    let mut stand_ins = node.journals.lock();
    if let Some(known) = stand_ins.iter().find(|parent| parent.session.journal.is(journal)) {
        return known.clone();
    }
    let session = Session::new(journal);
    let (place, failed) = Default::default();
    let parent =
        Arc::new(Parent { session, is_replay: false, may_have_claim: false, place, failed });
    stand_ins.push(parent.clone());
    parent
}
