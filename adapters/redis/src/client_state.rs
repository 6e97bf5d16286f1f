//! One gate's state in this process: who waits, and when to call the server. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;
use std::time::{Duration, Instant};

use fanlane::FailureKind;
use fanlane::gate::{Pass, Queue, Refusal, Request, Ticket};

use crate::Error;
use crate::limit::{Asked, RemoteLimit};
use crate::link::{Call, REDIAL};

/// The most claims in one call, which bounds how long a script holds the server.
const BATCH: usize = 128;

/// While only another process can make room, calls slow from the first pace to the second.
const POLL: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(50)];

/// How long a gate that nobody holds any more goes on trying to deliver its last news.
const LAST_NEWS_TIMEOUT: Duration = Duration::from_secs(120);

/// Identifies a waiter for good. Its ticket in the queue may be another's by the time a reply comes.
pub(crate) type WaiterId = u64;

pub(crate) struct Queued<C> {
    claim: C,
    ticket: Ticket,
    pub(crate) need: u64,
    /// Whether it has been found to need more than one round trip.
    pub(crate) must_wait: bool,
    /// It has had its turn at another gate, and goes first for as long as it keeps that pass.
    has_waited: bool,
    /// When its run's patience with the outage ends, once it has heard of that.
    pub(crate) gives_up_at: Option<Instant>,
    pub(crate) waker: Option<Waker>,
}

/// A call that is on its way.
pub(crate) struct Sent<C> {
    claims: Vec<(WaiterId, Asked<C>)>,
    /// Whether it stopped short of the claims that there was room for.
    is_cut: bool,
    asking: Vec<WaiterId>,
    version: u64,
    at: Instant,
}

struct Outage {
    since: Instant,
    last_failure: Instant,
    error: Error,
}

impl Outage {
    /// Whether it is of no use to wait, whatever a run's patience.
    fn exceeds(&self, longest: Option<Duration>) -> bool {
        let length = self.last_failure - self.since;
        longest.is_some_and(|longest| length >= longest) || !self.error.is_outage()
    }
}

pub(crate) struct ClientState<B: RemoteLimit> {
    pub(crate) limit: B,
    pub(crate) waiters: BTreeMap<WaiterId, Queued<B::Claim>>,
    queue: Queue<WaiterId>,
    /// The waiters that others may be waiting for, by what they need. Once a claim has not fitted
    /// they are asked for first, since the server stops at such a claim.
    awaited: BTreeSet<(u64, WaiterId)>,
    /// For waiters that have left the queue and not yet been polled, with when they left.
    pub(crate) answers: BTreeMap<WaiterId, (Result<Pass, Refusal>, Instant)>,
    /// To be woken once the lock is released.
    pub(crate) woken: Vec<Waker>,
    name: String,
    outage_timeout: Option<Duration>,
    renewal: Duration,
    /// The waiters that have come since the last call, and keep their other passes for now.
    asking: Vec<WaiterId>,
    ids_issued: u64,
    passes_out: usize,
    /// Counts the changes that the server should hear of at once.
    version: u64,
    /// The last version that the server has heard, or rejected for good.
    heard: u64,
    /// The version of the last call that ended, and how.
    last_call: (u64, Result<(), Error>),
    last_sent: Instant,
    blocked_until: Option<Instant>,
    poll_interval: Duration,
    outage: Option<Outage>,
}

impl<B: RemoteLimit> ClientState<B> {
    pub(crate) fn new(
        name: &str,
        limit: B,
        lease: Duration,
        outage_timeout: Option<Duration>,
    ) -> Self {
        let now = Instant::now();
        Self {
            limit,
            waiters: BTreeMap::new(),
            queue: Queue::new(),
            awaited: BTreeSet::new(),
            answers: BTreeMap::new(),
            woken: Vec::new(),
            name: name.into(),
            outage_timeout,
            renewal: lease / 3,
            asking: Vec::new(),
            ids_issued: 0,
            passes_out: 0,
            version: 0,
            heard: 0,
            last_call: (0, Ok(())),
            last_sent: now,
            blocked_until: None,
            poll_interval: POLL[0],
            outage: None,
        }
    }

    /// Queues a request. It gives the least that it needs, and whether it is known to need more than a round trip.
    pub(crate) fn arrive(
        &mut self,
        request: &Request<'_>,
    ) -> Result<(WaiterId, u64, bool), Refusal> {
        let claim = self.limit.claim(&self.name, request)?;
        let (need, now) = (self.limit.need(&claim), Instant::now());
        if let Some(outage) = &self.outage
            && outage.exceeds(self.outage_timeout)
            && now < outage.last_failure + REDIAL
        {
            return Err(refusal(&outage.error));
        }
        let (has_waited, is_awaited) = (request.has_waited(), request.is_awaited());
        self.ids_issued += 1;
        let id = self.ids_issued;
        let must_wait = self.is_blocked() && !is_awaited && !has_waited;
        if !must_wait {
            self.asking.push(id);
            self.version += 1;
        }
        if is_awaited {
            self.awaited.insert((need, id));
        }
        let (ticket, waker) = (self.queue.push(request.rank(), id), None);
        let queued =
            Queued { claim, ticket, need, must_wait, has_waited, gives_up_at: None, waker };
        self.waiters.insert(id, queued);
        Ok((id, need, must_wait))
    }

    /// Takes note that others have come to wait for a waiter, as when it keeps a local permit.
    pub(crate) fn note_awaited(&mut self, id: WaiterId) {
        self.awaited.extend(self.waiters.get(&id).map(|queued| (queued.need, id)));
    }

    /// Takes a waiter out, with whatever was set aside for it.
    pub(crate) fn withdraw(&mut self, id: WaiterId) {
        if let Some((Ok(pass), _)) = self.answers.remove(&id) {
            self.give_back(|limit| limit.withdraw(pass));
        }
        self.remove(id);
    }

    /// Takes a waiter out of the queue, and wakes it.
    fn remove(&mut self, id: WaiterId) {
        if let Some(queued) = self.waiters.remove(&id) {
            self.queue.remove(queued.ticket);
            self.awaited.remove(&(queued.need, id));
            self.woken.extend(queued.waker);
        }
    }

    pub(crate) fn give_back(&mut self, release: impl FnOnce(&mut B)) {
        release(&mut self.limit);
        self.passes_out -= 1;
        self.version += 1;
    }

    /// Has the server told of a change in the limit.
    pub(crate) fn note_change(&mut self) {
        self.version += 1;
    }

    /// Asks for a call if the server lacks any news. Gives the version to wait for.
    pub(crate) fn begin_flush(&mut self) -> Option<u64> {
        (self.heard < self.version).then(|| {
            self.version += 1;
            self.version
        })
    }

    pub(crate) fn flushed(&self, version: u64) -> Option<Result<(), Error>> {
        (self.last_call.0 >= version).then(|| self.last_call.1.clone())
    }

    /// Whether the server has had no room for a task that still waits.
    pub(crate) fn is_blocked(&self) -> bool {
        self.blocked_until.is_some() && !self.queue.is_empty()
    }

    pub(crate) fn is_idle(&self) -> bool {
        let holds_nothing = self.passes_out == 0 && !self.limit.needs_lease();
        self.queue.is_empty() && holds_nothing && self.heard == self.version
    }

    /// When the next call is due, if there is reason for one.
    pub(crate) fn next_call(&self) -> Option<Instant> {
        if self.is_idle() {
            return None;
        }
        if let Some(outage) = &self.outage {
            return Some(outage.last_failure + REDIAL);
        }
        let renewal = self.last_sent + self.renewal;
        Some(match self.blocked_until {
            _ if self.heard < self.version => self.last_sent,
            _ if self.queue.is_empty() => renewal,
            Some(until) => until.min(renewal),
            None => self.last_sent,
        })
    }

    pub(crate) fn send(&mut self, call: &mut Call) -> Sent<B::Claim> {
        let has_pass =
            |id: &&WaiterId| self.waiters.get(id).is_some_and(|it| it.has_waited && !it.must_wait);
        let mut chosen = BTreeSet::new();
        let front = (self.asking.iter().filter(has_pass))
            .chain(self.awaited.iter().map(|(_, id)| id).filter(|_| self.blocked_until.is_some()))
            .chain(self.queue.in_order().map(|ticket| &self.queue[ticket]))
            .filter(|&&id| chosen.insert(id));
        let ask = |&id: &WaiterId| {
            let Queued { claim, need, .. } = self.waiters[&id];
            (id, Asked { claim, is_awaited: self.awaited.contains(&(need, id)) })
        };
        let (ids, claims): (Vec<_>, Vec<_>) = front.take(BATCH).map(ask).unzip();
        let count = self.limit.write(call, &claims);
        self.last_sent = Instant::now();
        Sent {
            is_cut: count < claims.len(),
            claims: ids.into_iter().zip(claims).take(count).collect(),
            asking: std::mem::take(&mut self.asking),
            version: self.version,
            at: self.last_sent,
        }
    }

    pub(crate) fn receive(
        &mut self,
        mut sent: Sent<B::Claim>,
        reply: Result<([u64; 3], Vec<i64>), Error>,
    ) {
        self.last_call = (sent.version, reply.as_ref().map(drop).map_err(Error::clone));
        match reply {
            Ok((times, rest)) => self.apply(&sent, times, &rest),
            Err(error @ Error::Redis(_)) => self.note_outage(&sent, error),
            Err(error) => {
                (self.heard, self.outage) = (sent.version, None);
                self.refuse_all(&refusal(&error));
            }
        }
        sent.asking.retain(|id| {
            let Some(queued) = self.waiters.get_mut(id) else { return false };
            // Two tasks that each hold what the other asks for must not keep giving way together.
            let holds_on = queued.has_waited && self.outage.is_none() && fastrand::bool();
            if self.blocked_until.is_some() && !holds_on {
                queued.must_wait = true;
                self.woken.extend(queued.waker.take());
            }
            !queued.must_wait
        });
        sent.asking.append(&mut self.asking);
        self.asking = sent.asking;
    }

    fn apply(&mut self, sent: &Sent<B::Claim>, [at, wait, _]: [u64; 3], rest: &[i64]) {
        let now = Instant::now();
        (self.heard, self.outage) = (sent.version, None);
        let verdicts = self.limit.acknowledge(rest);
        for ((id, Asked { claim, .. }), &verdict) in sent.claims.iter().zip(verdicts) {
            let answer = self.limit.answer(&self.name, claim, verdict.try_into().ok(), at);
            self.passes_out += usize::from(answer.is_ok());
            // The server has set something aside that this process turns out not to want.
            self.version += u64::from(verdict < 0 && answer.is_err());
            self.answers.insert(*id, (answer, now));
            match self.waiters.get(id) {
                Some(queued) => {
                    self.queue.call(queued.ticket);
                    self.remove(*id);
                }
                None => self.withdraw(*id),
            }
        }
        self.revise_needs();
        self.poll_interval =
            if verdicts.is_empty() { (self.poll_interval * 2).min(POLL[1]) } else { POLL[0] };
        let wait = match wait {
            0 => self.poll_interval.mul_f32(0.5 + fastrand::f32() / 2.0),
            micros => Duration::from_micros(micros).max(Duration::from_millis(1)),
        };
        self.blocked_until =
            (sent.is_cut || verdicts.len() < sent.claims.len()).then(|| now + wait);
    }

    /// The search for circles goes by what the awaited tasks need. At a budget that changes with
    /// their earmarks, and with what is learned about tasks that have no estimate.
    fn revise_needs(&mut self) {
        let mut revised = Vec::new();
        self.awaited.retain(|&(stated, id)| {
            let Some(queued) = self.waiters.get_mut(&id) else { return false };
            queued.need = self.limit.need(&queued.claim);
            if queued.need != stated {
                revised.push((queued.need, id));
                self.woken.extend(queued.waker.take());
            }
            queued.need == stated
        });
        self.awaited.extend(revised);
    }

    fn note_outage(&mut self, sent: &Sent<B::Claim>, error: Error) {
        let now = Instant::now();
        let since = self.outage.as_ref().map_or(sent.at, |outage| outage.since);
        let outage = Outage { since, last_failure: now, error };
        if outage.exceeds(self.outage_timeout) {
            self.refuse_all(&refusal(&outage.error));
        }
        for queued in self.waiters.values_mut() {
            if queued.gives_up_at.is_none_or(|at| at <= now) && self.outage_timeout.is_none() {
                self.woken.extend(queued.waker.take());
            }
        }
        (self.outage, self.blocked_until) = (Some(outage), Some(now));
    }

    /// How long the server has been away and what to say of that, if runs are to wait for it by
    /// their own patience.
    pub(crate) fn outage(&self) -> Option<(Duration, Refusal)> {
        let outage = self.outage.as_ref().filter(|it| !it.exceeds(None))?;
        self.outage_timeout.is_none().then(|| (outage.since.elapsed(), refusal(&outage.error)))
    }

    /// Whether the last call failed in a way that every later one will, until a person acts. A record
    /// that is missing or wrong does not count, since other tasks may have other gates.
    pub(crate) fn is_barred(&self) -> bool {
        let is_lasting =
            |error: &Error| !error.is_outage() && !matches!(error, Error::Record { .. });
        self.outage_timeout.is_none() && self.last_call.1.as_ref().is_err_and(is_lasting)
    }

    pub(crate) fn has_lost_hope(&self) -> bool {
        let longest = self.outage_timeout.or(Some(LAST_NEWS_TIMEOUT));
        self.outage.as_ref().is_some_and(|outage| outage.exceeds(longest))
    }

    /// Fails every waiter and flush, since nothing is left to make calls.
    pub(crate) fn abandon(&mut self) {
        self.last_call = (self.version, Err(Error::NoRuntime));
        self.refuse_all(&refusal(&Error::NoRuntime));
    }

    fn refuse_all(&mut self, refusal: &Refusal) {
        let now = Instant::now();
        for id in Vec::from_iter(self.waiters.keys().copied()) {
            self.answers.insert(id, (Err(refusal.clone()), now));
            self.remove(id);
        }
        self.asking.clear();
    }
}

fn refusal(error: &Error) -> Refusal {
    Refusal::new(FailureKind::Refused, error.to_string())
}
