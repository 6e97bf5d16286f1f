//! One service's controller: what its failures show, and who may call it when.
//!
//! It exists from a failure until the service has gone without one for a while, so that a healthy
//! service costs nothing.

use super::breaker::Breaker;
use super::clusters::Clusters;
use super::congestion::Congestion;
use super::fault::{Ended, Fault, History};
use super::outage::{LONG_PATIENCE, Outage};
use super::pace::SECOND;
use super::record::Record;
use super::sizes::Size;
use super::timeouts::Timeouts;
use super::turns::Turns;
use super::visit::Caller;
use super::witnesses::Witnesses;
use crate::clock::{NEVER, Nanos};
use crate::mean::Mean;

/// How many different tasks must fail in a row to open the breaker, where none fails by chance.
pub(super) const STREAK: u32 = 3;
/// How long a failure is remembered, beyond the wait that it asked for.
const MEMORY: Nanos = 120 * SECOND;

pub(crate) struct Controller {
    pub(super) breaker: Breaker,
    pub(super) outage: Option<Outage>,
    pub(super) congestion: Option<Congestion>,
    pub(super) turns: Turns,
    pub(super) record: Record,
    witnesses: Witnesses,
    /// The tasks whose first failure started before this have turned out to be bad items,
    /// unless the service is later proven down.
    pub(super) blamed_before: Nanos,
    /// When a probe last failed that showed the service to be down.
    pub(super) proven_down_at: Option<Nanos>,
    clusters: Clusters,
    timeouts: Option<Timeouts>,
    failure_time: Mean,
    has_worked: bool,
    /// The position of the latest call to start.
    latest: i64,
    remembers_until: Nanos,
}

impl Controller {
    /// At the first failure, when the call at position `latest` was the last to start.
    pub(super) fn new(has_worked: bool, latest: i64, now: Nanos) -> Self {
        Self {
            breaker: Breaker::default(),
            outage: None,
            congestion: None,
            turns: Turns::new(now),
            record: Record::default(),
            witnesses: Witnesses::default(),
            blamed_before: 0,
            proven_down_at: None,
            clusters: Clusters::default(),
            timeouts: None,
            failure_time: Mean::default(),
            has_worked,
            latest,
            remembers_until: now,
        }
    }

    /// Whether no call has succeeded since the last failure.
    pub(crate) fn is_failing(&self) -> bool {
        self.outage.is_some()
    }

    pub(super) fn is_forgotten(&self, now: Nanos) -> bool {
        now >= self.remembers_until
            && self.congestion.as_ref().is_none_or(|it| it.is_forgotten(now))
            && self.timeouts.as_ref().is_none_or(|it| it.is_forgotten(now))
    }

    /// Lifts the limits that no longer hold anybody back.
    pub(super) fn advance(&mut self, now: Nanos) {
        if !self.breaker.is_open() {
            self.congestion.take_if(|it| it.is_forgotten(now));
        }
        self.timeouts.take_if(|it| it.is_forgotten(now));
    }

    /// When `caller` may start, beside the calls that hold `in_use` permits.
    pub(super) fn ready_at(&mut self, caller: &Caller, now: Nanos, in_use: usize) -> Nanos {
        let turn =
            caller.turn.map_or(0, |turn| self.turns.ready_at(caller.relative_size(), turn, now));
        if self.breaker.is_open() {
            return self.next_probe(caller).max(turn);
        }
        if self.timeouts.as_mut().is_some_and(|it| !it.has_room(now, in_use, caller.weight)) {
            return NEVER;
        }
        match &mut self.congestion {
            Some(congestion) if turn <= now => congestion.ready_at(now, in_use, caller.weight),
            Some(congestion) => {
                congestion.suspend(turn);
                turn
            }
            None => turn,
        }
    }

    /// Returns whether `level`, which includes this call, is the highest since the last cut.
    pub(super) fn start(
        &mut self,
        position: i64,
        now: Nanos,
        level: usize,
        has_turn: bool,
    ) -> bool {
        let failure_time = self.failure_time.0 as Nanos;
        self.latest = position;
        self.clusters.start(self.congestion.as_ref().is_some_and(Congestion::is_safe));
        self.turns.start(now, has_turn);
        let is_probe = self.breaker.start(position, now, failure_time);
        let Some(congestion) = &mut self.congestion else { return true };
        if is_probe && self.breaker.failed_probes() > 0 {
            congestion.restart(position, now);
        }
        congestion.start(now, level, failure_time)
    }

    /// Takes back the start of a call that another gate held up.
    pub(super) fn not_started(&mut self, call: &Ended) {
        self.latest -= 1;
        self.turns.not_accepted(call);
        self.breaker.inconclusive(call);
        if let Some(congestion) = &mut self.congestion {
            congestion.not_started(call.ended);
        }
    }

    /// Takes a call that says nothing about the service, such as one with bad input.
    pub(super) fn inconclusive(&mut self, call: &Ended) {
        self.breaker.inconclusive(call);
    }

    pub(super) fn timed_out(&mut self, call: &Ended, is_first: bool, in_use: usize) {
        self.breaker.inconclusive(call);
        self.timeouts.get_or_insert_with(Timeouts::new).timed_out(call, is_first, in_use);
    }

    pub(super) fn answered(&mut self, call: &Ended, size: Size, task: &History) {
        self.has_worked = true;
        if task.has_turn {
            self.remembers_until = self.remembers_until.max(call.ended.saturating_add(MEMORY));
        }
        self.breaker.answered(call);
        self.record.answered(call, task);
        self.witnesses.answered(call, task);
        self.turns.answered(call, size, task);
        if let Some(timeouts) = &mut self.timeouts {
            timeouts.answered(call);
        }
        match &mut self.outage {
            Some(outage) if self.breaker.is_open() || call.started < outage.since() => {
                outage.restart(call.ended);
            }
            _ => self.outage = None,
        }
    }

    /// Returns whether a pause begins. Other calls hold `in_use` permits.
    pub(super) fn failed(
        &mut self,
        call: &Ended,
        (fault, asked): (Fault, Nanos),
        size: Size,
        task: &History,
        in_use: usize,
    ) -> bool {
        let is_news = self.is_news(task);
        let task = &History { is_suspect: self.suspects(task), ..*task };
        let until = call.ended.saturating_add(asked.min(LONG_PATIENCE) + MEMORY);
        self.remembers_until = self.remembers_until.max(until);
        self.failure_time.add(call.length() as f64);
        self.record.failed(call, task);
        self.witnesses.failed(call, fault, task, in_use);
        self.turns.not_accepted(call);
        if fault == Fault::Throttled && task.is_suspect && !self.breaker.is_open() {
            self.turns.refused(call, size, task);
        }

        let outage = self.outage.get_or_insert(Outage::new(fault, call, self.has_worked));
        outage.add(fault, asked, call, task);
        self.weigh_load(call, is_news);
        let is_explained = self.congestion.as_ref().is_some_and(|it| it.explains(call));
        let is_witness = is_news && !task.is_suspect && !is_explained;
        let needed = STREAK + (30.0 * self.clusters.background()) as u32;
        let begins_pause = self.breaker.failed(call, is_witness, asked, needed);
        if !task.is_suspect && self.witnesses.are_all_bad_items() {
            self.blame_the_tasks();
            return false;
        }
        if self.is_proven_down() {
            (self.proven_down_at, self.blamed_before) = (Some(call.ended), 0);
        }
        begins_pause
    }

    /// Makes suspects of the tasks that have failed, and takes back the pause and the pace that they caused.
    fn blame_the_tasks(&mut self) {
        self.blamed_before = self.record.succeeded_before;
        self.breaker.close();
        self.congestion = None;
    }

    /// Slows the service down if the failure completes a cluster.
    fn weigh_load(&mut self, call: &Ended, is_witness: bool) {
        let Some(congestion) = &mut self.congestion else {
            let cluster = is_witness.then(|| self.clusters.failed(*call, false, false)).flatten();
            self.congestion = cluster.and_then(|cluster| Congestion::new(&cluster, self.latest));
            if let (Some(cluster), Some(_)) = (cluster, &self.congestion) {
                self.clusters.clear(&cluster, false);
            }
            return;
        };
        let is_witness = is_witness && !self.breaker.is_open();
        if !congestion.failed(call, is_witness) || !is_witness {
            return;
        }
        let is_safe = congestion.is_safe() && congestion.has_accepted_before(call);
        // Where calls fail by chance, one of them is no reason to lower a pace that was sustained.
        let may_be_chance = is_safe && congestion.is_paced() && self.clusters.background() > 0.0;
        let is_testing = congestion.is_binding(call.started) && !may_be_chance;
        if let Some(cluster) = self.clusters.failed(*call, is_safe, is_testing) {
            self.clusters.clear(&cluster, is_safe);
            congestion.cut(&cluster, self.latest, self.clusters.background() > 0.0);
        }
    }
}
