//! What one run knows about its journal: its session, and where each of its tasks stands.

use alloc::{format, vec::Vec};
use core::time::Duration;

use super::meter::AttemptId;
use super::origin::{self, Item, Place};
use super::session::Session;
use super::{Command, Entry, Journal, Put, Slot, State, Totals};
use crate::gate::Outcome;
use crate::report::Assumed;
use crate::sync::{Arc, Mutex};
use crate::task::Spec;
use crate::tree::Node;
use crate::{CancelToken, Event, FailureKind, Name, Step, Usage};

/// What a task hands down to the runs inside it.
pub(crate) struct Parent {
    session: Arc<Session>,
    is_replay: bool,
    /// The task's own place. If that has no item, the first slot taken inside it makes one.
    place: Mutex<Place>,
}

pub(crate) struct RunJournal {
    session: Arc<Session>,
    pub(crate) is_replay: bool,
    /// Whether one task's hit would make the others' calls needless.
    pub(crate) is_race: bool,
    /// Whether its tasks start in an order that depends on timing, and so go by their names.
    pub(crate) is_graph: bool,
    parent: Option<Arc<Parent>>,
    /// The parent's place when the run began.
    base: Place,
    /// Only the run's own poll uses it, but observers have the run by a shared reference.
    lanes: Mutex<Vec<Lane>>,
}

/// What one lane is working on. In a pipeline that is several tasks, one after another.
#[derive(Default)]
struct Lane {
    index: Option<usize>,
    /// Whether an earlier one of those tasks has settled.
    has_advanced: bool,
    /// Present once they have taken a slot.
    item: Option<Arc<Item>>,
    /// What stood in for the item when they took that slot, if they had only a position.
    first_item: Option<Arc<Item>>,
    /// Whether the journal lists the current task as a parent.
    is_listed: bool,
    /// The slot of the task's current route.
    slot: Option<Slot>,
    /// That with which the slot was taken.
    origin: Option<super::Origin>,
    /// The entries that will say how its earlier routes failed.
    routes_left: Vec<(FailureKind, Put)>,
}

/// What the runner and a task's [`Ticket`](super::Ticket) tell each other during a lookup.
pub(crate) struct LookupState {
    pub(super) session: Arc<Session>,
    pub(super) place: Place,
    pub(super) patience: Duration,
    pub(super) is_replay: bool,
    pub(super) is_race: bool,
    /// The slots of the task's outermost and innermost tickets, if it is journaled.
    pub(crate) slots: Option<(Slot, Slot)>,
    /// How this route failed when the task last ran, if it then turned to a fallback.
    pub(crate) fell_back: Option<FailureKind>,
    /// Whether an earlier run may have had the task's side effect.
    pub(crate) may_have_happened: bool,
}

impl LookupState {
    pub(super) fn note(&mut self, slot: Slot) {
        self.slots.get_or_insert((slot, slot)).1 = slot;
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
            base: parent.as_ref().map(|parent| parent.place.lock().clone()).unwrap_or_default(),
            parent,
            lanes: Mutex::default(),
        }
    }

    /// The token that stops the run if the journal fails.
    pub(crate) fn token(&self) -> &CancelToken {
        &self.session.token
    }

    /// Follows a task, to count its attempts and to be found by the runs inside it.
    pub(crate) fn observe(&self, lane: usize, event: &Event<'_>, spec: &Spec) {
        let &Event { id, index, step, .. } = event;
        let (mut lanes, shared) = (self.lanes.lock(), &*self.session.journal.shared);
        if lanes.len() <= lane {
            lanes.resize_with(lane + 1, Lane::default);
        }
        let lane = &mut lanes[lane];
        match step {
            Step::Queued if lane.index != Some(index) => {
                *lane = Lane { index: Some(index), ..Lane::default() };
            }
            Step::Started { attempt, .. } => {
                if !core::mem::replace(&mut lane.is_listed, true) {
                    let place = Mutex::new(self.place(lane, &spec.name));
                    let (session, is_replay) = (self.session.clone(), self.is_replay);
                    shared
                        .parents
                        .lock()
                        .insert(id, Arc::new(Parent { session, is_replay, place }));
                }
                if let Some(bound) = spec.estimate().filter(|_| !spec.nested && !self.is_replay) {
                    let change = shared.meter.lock().start((id, attempt), bound);
                    self.session.tell(Command::Add(change));
                }
            }
            Step::Settled { failure, .. } => {
                (lane.has_advanced, lane.slot) = (true, None);
                lane.routes_left.clear();
                let is_listed = core::mem::take(&mut lane.is_listed);
                let as_parent = if is_listed { shared.parents.lock().remove(&id) } else { None };
                if failure.is_some() {
                    let inner = as_parent.and_then(|parent| parent.place.lock().item.clone());
                    self.items(lane).chain(&inner).for_each(|item| item.note_failure());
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
        match &lane.item {
            Some(item) => Place::of(item),
            None if self.is_graph => self.base.inner(origin::position_of(name)),
            None if self.base.is_known() || lane.has_advanced => {
                self.base.inner(lane.index.unwrap_or_default() as u32)
            }
            None => Place::default(),
        }
    }

    /// The items that the lane's tasks are a part of.
    fn items<'a>(&'a self, lane: &'a Lane) -> impl Iterator<Item = &'a Arc<Item>> {
        [&self.base.item, &lane.first_item, &lane.item].into_iter().flatten()
    }

    pub(crate) fn begin_lookup(&self, lane: usize, name: &str, patience: Duration) -> LookupState {
        LookupState {
            session: self.session.clone(),
            place: self.place(&self.lanes.lock()[lane], name),
            patience,
            is_replay: self.is_replay,
            is_race: self.is_race,
            slots: None,
            fell_back: None,
            may_have_happened: false,
        }
    }

    pub(crate) fn end_lookup(&self, lane: usize, visit: &LookupState, is_miss: bool) {
        let Some((outermost, slot)) = visit.slots else { return };
        let lane = &mut self.lanes.lock()[lane];
        if lane.item.is_none() {
            let item = Item::starting_with(&self.session, outermost);
            let outer = self.parent.as_ref().map(|parent| parent.place.lock());
            if let Some(mut outer) = outer.filter(|place| place.item.is_none()) {
                *outer = Place::of(&item);
            }
            let origin = visit.place.origin(outermost.key).filter(|_| visit.place.item.is_none());
            lane.first_item = origin.map(|origin| Item::new(&self.session, origin.item));
            lane.item = Some(item);
        }
        if is_miss && visit.fell_back.is_none() && !self.is_replay {
            self.items(lane).for_each(|item| item.note_miss());
        }
        lane.slot = Some(slot).filter(|_| visit.fell_back.is_none());
        lane.origin = visit.place.origin(slot.key);
        // A ticket that covers both routes keeps the fallback's result in its own slot.
        lane.routes_left.retain(|(_, put)| put.slot != outermost);
        // Those routes' replies were paid for, so they are not asked again even if this one fails.
        self.write_routes_left(lane, |cause| cause == FailureKind::Invalid);
    }

    /// Notes that the task turns to a fallback. Without an entry that says so, a rerun would make
    /// this route's calls again before it found the fallback's result.
    pub(crate) fn leave_route(&self, lane: usize, name: &Name, cause: FailureKind) {
        let lane = &mut self.lanes.lock()[lane];
        if let Some(slot) = lane.slot.take().filter(|_| !self.is_replay) {
            let (value, origin) = (format!("{cause:?}"), lane.origin);
            let entry = Entry { state: State::FellBack, value, origin };
            lane.routes_left.push((cause, Put::new(self.session.id, slot, name, entry)));
        }
    }

    /// Call it before a task's value is committed.
    pub(crate) fn accept(&self, lane: usize) {
        self.write_routes_left(&mut self.lanes.lock()[lane], |_| true);
    }

    /// A fallback that is not journaled has no result to find, so then nothing is written.
    fn write_routes_left(&self, lane: &mut Lane, is_due: impl Fn(FailureKind) -> bool) {
        if lane.slot.is_none() {
            return;
        }
        for (cause, put) in core::mem::take(&mut lane.routes_left) {
            if is_due(cause) {
                self.session.tell(Command::Put(put));
            } else {
                lane.routes_left.push((cause, put));
            }
        }
    }

    /// What a call with this `bound` is likely to use, by the calls of earlier runs.
    pub(crate) fn expected_use(&self, bound: &Usage) -> Usage {
        let history = self.session.history.lock();
        history.as_ref().unwrap_or(&Totals::default()).expected_use(bound)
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
    let parent = Arc::new(Parent { session, is_replay: false, place: Mutex::default() });
    stand_ins.push(parent.clone());
    parent
}
