//! What one run knows about its journal: its session, and where each of its tasks stands.

use alloc::{format, vec::Vec};
use core::time::Duration;

use super::session::Session;
use super::totals::Meter;
use super::{Command, Entry, Journal, Put, Slot, State, Totals};
use crate::sync::{Arc, Mutex};
use crate::task::Spec;
use crate::tree::Node;
use crate::{CancelToken, Event, FailureKind, Name, Step, Usage};

/// What a task hands down to the runs inside it.
pub(crate) struct Parent {
    session: Arc<Session>,
    is_replay: bool,
    /// The task's own origin, or else the first slot that was taken inside it.
    origin: Mutex<Option<u32>>,
}

pub(crate) struct RunJournal {
    session: Arc<Session>,
    pub(crate) is_replay: bool,
    /// Whether one task's hit would make the others' calls needless.
    pub(crate) is_race: bool,
    parent: Option<Arc<Parent>>,
    /// The parent's origin when the run began.
    base: Option<u32>,
    /// Only the run's own poll uses it, but observers have the run by a shared reference.
    items: Mutex<Items>,
}

#[derive(Default)]
struct Items {
    lanes: Vec<Item>,
    meter: Meter,
}

/// The item in one lane. In a pipeline it is several tasks, one after another.
#[derive(Default)]
struct Item {
    index: Option<usize>,
    /// Whether an earlier task of the item has settled.
    has_advanced: bool,
    /// A hash of the first slot that the item took.
    anchor: Option<u32>,
    /// Whether the journal lists the current task as a parent.
    is_listed: bool,
    /// The slot of the task's current route.
    slot: Option<Slot>,
    /// The entries that will say how its earlier routes failed.
    routes_left: Vec<(FailureKind, Put)>,
}

/// What the runner and a task's [`Ticket`](super::Ticket) tell each other during a lookup.
pub(crate) struct LookupState {
    pub(super) session: Arc<Session>,
    pub(super) origin: Option<u32>,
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
            base: parent.as_ref().and_then(|parent| *parent.origin.lock()),
            parent,
            items: Mutex::default(),
        }
    }

    /// The token that stops the run if the journal fails.
    pub(crate) fn token(&self) -> &CancelToken {
        &self.session.token
    }

    /// Follows a task, to add up what it uses and to be found by the runs inside it.
    pub(crate) fn observe(&self, lane: usize, event: &Event<'_>, spec: &Spec) {
        let &Event { id, index, step, .. } = event;
        let mut items = self.items.lock();
        let Items { lanes, meter } = &mut *items;
        lanes.resize_with(lanes.len().max(lane + 1), Item::default);
        let (item, parents) = (&mut lanes[lane], &self.session.journal.shared.parents);
        let change = match step {
            Step::Queued if item.index != Some(index) => {
                *item = Item { index: Some(index), ..Item::default() };
                None
            }
            Step::Started { attempt, .. } => {
                if !core::mem::replace(&mut item.is_listed, true) {
                    let (session, origin) = (self.session.clone(), Mutex::new(self.origin(item)));
                    let parent = Parent { session, is_replay: self.is_replay, origin };
                    parents.lock().insert(id, Arc::new(parent));
                }
                spec.estimate()
                    .filter(|_| !spec.nested)
                    .map(|bound| meter.start((id, attempt), bound))
            }
            Step::Ended { attempt, ending, usage, .. } if !spec.nested => {
                meter.end((id, attempt), ending, usage)
            }
            Step::Settled { .. } => {
                (item.has_advanced, item.slot) = (true, None);
                item.routes_left.clear();
                if core::mem::take(&mut item.is_listed) {
                    let _parent = parents.lock().remove(&id);
                }
                None
            }
            _ => None,
        };
        drop(items);
        if let Some(change) = change.filter(|_| !self.is_replay) {
            self.session.tell(Command::Add(change));
        }
    }

    /// Identical requests get their slots in the order in which they ask. That is the input's
    /// order only for the first task of each item. Later ones ask when their earlier calls end, which
    /// differs from run to run, so they say which item they are: by content if they can.
    fn origin(&self, item: &Item) -> Option<u32> {
        let position = item.index.unwrap_or_default() as u32;
        let base = self.base.or(item.has_advanced.then_some(0));
        item.anchor.or(base.map(|base| mix(base, position)))
    }

    pub(crate) fn begin_journal_lookup(&self, lane: usize, patience: Duration) -> LookupState {
        LookupState {
            session: self.session.clone(),
            origin: self.origin(&self.items.lock().lanes[lane]),
            patience,
            is_replay: self.is_replay,
            is_race: self.is_race,
            slots: None,
            fell_back: None,
            may_have_happened: false,
        }
    }

    pub(crate) fn end_journal_lookup(&self, lane: usize, visit: &LookupState) {
        let Some((outermost, slot)) = visit.slots else { return };
        let [a, b, c, d, ..] = outermost.key.0;
        let anchor = mix(u32::from_le_bytes([a, b, c, d]), outermost.sample);
        if let Some(parent) = &self.parent {
            parent.origin.lock().get_or_insert(anchor);
        }
        {
            let item = &mut self.items.lock().lanes[lane];
            item.anchor.get_or_insert(anchor);
            item.slot = Some(slot).filter(|_| visit.fell_back.is_none());
            // A ticket that covers both routes keeps the fallback's result in its own slot.
            item.routes_left.retain(|(_, put)| put.slot != outermost);
        }
        // Those routes' replies were paid for, so they are not asked again even if this one fails.
        self.write_routes_left(lane, |cause| cause == FailureKind::Invalid);
    }

    /// Notes that the task turns to a fallback. Without an entry that says so, a rerun would make
    /// this route's calls again before it found the fallback's result.
    pub(crate) fn leave_route(&self, lane: usize, name: &Name, cause: FailureKind) {
        let item = &mut self.items.lock().lanes[lane];
        if let Some(slot) = item.slot.take().filter(|_| !self.is_replay) {
            let (value, origin) = (format!("{cause:?}"), self.origin(item));
            let entry = Entry { state: State::FellBack, value, origin };
            item.routes_left.push((cause, Put::new(self.session.id, slot, name, entry)));
        }
    }

    /// Call it before a task's value is committed.
    pub(crate) fn accept(&self, lane: usize) {
        self.write_routes_left(lane, |_| true);
    }

    /// A fallback that is not journaled has no result to find, so then nothing is written.
    fn write_routes_left(&self, lane: usize, is_due: impl Fn(FailureKind) -> bool) {
        let due: Vec<_> = {
            let item = &mut self.items.lock().lanes[lane];
            if item.slot.is_none() {
                return;
            }
            let routes = core::mem::take(&mut item.routes_left).into_iter();
            let (due, rest) = routes.partition(|(cause, _)| is_due(*cause));
            item.routes_left = rest;
            due
        };
        due.into_iter().for_each(|(_, put)| self.session.tell(Command::Put(put)));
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
    let parent = Arc::new(Parent { session, is_replay: false, origin: Mutex::default() });
    stand_ins.push(parent.clone());
    parent
}

/// Stores keep the result, so this must stay as it is.
fn mix(hash: u32, number: u32) -> u32 {
    (hash.rotate_left(15) ^ number).wrapping_add(1).wrapping_mul(0x9e37_79b1)
}
