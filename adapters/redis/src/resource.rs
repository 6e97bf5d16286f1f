//! A cap on concurrent calls and a rate limit whose state is in Redis.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use fanlane::gate::{
    CallSize, Capacity, Description, Ending, GateHandle, Outcome, Pass, Refusal, Request,
    TokenCounter,
};
use fanlane::{FailureKind, Rate, Resource, Usage};

use crate::Redis;
use crate::driver::Session;
use crate::gate::SharedGate;
use crate::limit::{Asked, RemoteLimit};
use crate::link::{Call, LARGEST, RESOURCE, key, micros};

/// A [`Resource`] that processes share: its permits and its [`Rate`].
///
/// The server keeps the counts and each process states the limits, so they should all state the
/// same ones. Processes that compete get equal shares.
///
/// Each process judges the service's failures as it would behind a local resource, so that one's bad
/// items hold up no other. A task waits for the shared rate until its run's deadline, even when no slot
/// will come by then. Calls reach a provider a little after they are admitted, so a rate's period
/// is lengthened by 4%, at most 250 ms.
///
/// ```no_run
/// use fanlane::Rate;
/// # fn example(redis: fanlane_redis::Redis) {
/// let rate = Rate::requests_per_minute(4_000).and(Rate::tokens_per_minute(400_000));
/// let runner = fanlane_tokio::runner().using(redis.resource("anthropic", 32).rate(rate));
/// # }
/// ```
#[derive(Clone)]
#[must_use = "a resource limits nothing until a runner or a task uses it"]
pub struct SharedResource {
    session: Arc<Session<Permits>>,
    handle: GateHandle,
}

impl Redis {
    /// The resource called `name`, which lets `permits` calls run at once over all processes.
    /// `usize::MAX` means unlimited. Asking again gives the same resource, with its rate and with
    /// these permits.
    ///
    /// # Panics
    /// If `permits` is 0.
    #[track_caller]
    pub fn resource(&self, name: &str, permits: usize) -> SharedResource {
        assert!(permits > 0, "concurrency limit must be at least 1");
        let permits = (permits as u64).min(LARGEST);
        let limit = Permits {
            permits,
            pacer: Resource::new(name, usize::MAX),
            rate: Rate::UNLIMITED,
            held: 0,
            capacity: Capacity::new(u64::MAX),
            counter: TokenCounter::default(),
            asked: VecDeque::new(),
            grants: HashMap::new(),
            grants_made: 0,
            corrections: Vec::new(),
        };
        let session = Session::open(self, "resource", name, limit);
        let pacer = session.with(|client| {
            client.limit.permits = permits;
            client.limit.capacity = session.capacity.clone();
            client.limit.pacer.as_ref().clone()
        });
        let description = Description::new().permits(&session.capacity).within(pacer);
        let handle = GateHandle::new(SharedGate { session: session.clone(), description });
        SharedResource { session, handle }
    }
}

impl SharedResource {
    /// Also limits how fast calls start. It replaces an earlier rate; [`Rate::and`] joins two.
    pub fn rate(self, rate: Rate) -> Self {
        self.set_rate(rate);
        self
    }

    /// Changes the rate that this process keeps to, while tasks run.
    pub fn set_rate(&self, rate: Rate) {
        self.session.with(|client| client.limit.rate = rate);
    }

    /// As [`Resource::weighted`].
    #[must_use]
    pub fn weighted(&self, weight: u32) -> GateHandle {
        self.handle.weighted(weight)
    }

    /// The name in events, reports and refusals.
    pub fn name(&self) -> &str {
        &self.session.name
    }
}

impl AsRef<GateHandle> for SharedResource {
    fn as_ref(&self) -> &GateHandle {
        &self.handle
    }
}

impl AsMut<GateHandle> for SharedResource {
    fn as_mut(&mut self) -> &mut GateHandle {
        &mut self.handle
    }
}

impl fmt::Debug for SharedResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (permits, rate) = self.session.with(|client| (client.limit.permits, client.limit.rate));
        f.debug_struct("SharedResource")
            .field("name", &self.session.name)
            .field("permits", &permits)
            .field("rate", &rate)
            .finish_non_exhaustive()
    }
}

/// This process's part of a resource.
struct Permits {
    permits: u64,
    /// It judges failures and reads rate-limit headers, as any resource does.
    pacer: Resource,
    rate: Rate,
    held: u64,
    /// The session's, which knows how many of those are held by tasks that await a run.
    capacity: Capacity,
    counter: TokenCounter,
    /// The charge for each claim in the last call. More may be learned before the answer comes.
    asked: VecDeque<Usage>,
    grants: HashMap<u64, Grant>,
    grants_made: u64,
    /// Each is sent at most once.
    corrections: Vec<Correction>,
}

#[derive(Clone, Copy)]
struct Need {
    permits: u32,
    size: CallSize,
}

struct Grant {
    /// The server's time of admission.
    at: u64,
    permits: u32,
    charged: Usage,
}

/// What a call was charged, and what it used. One that never ran gives back its request too.
struct Correction {
    grant: Grant,
    used: Usage,
    has_run: bool,
}

impl Permits {
    /// What each limit on tokens takes of `usage`.
    fn amounts<'a>(&self, usage: &'a Usage) -> impl Iterator<Item = i64> + use<'a> {
        let limits = self.rate.token_limits();
        limits.map(|(counted, limit, _)| counted.of(usage).min(limit).min(LARGEST) as i64)
    }

    fn correct(&mut self, grant: Grant, used: Usage, has_run: bool) {
        let has_changed = self.amounts(&used).ne(self.amounts(&grant.charged));
        if has_changed || (!has_run && self.is_timed()) {
            self.corrections.push(Correction { grant, used, has_run });
        }
    }
}

impl RemoteLimit for Permits {
    type Claim = Need;

    fn claim(&mut self, name: &str, request: &Request<'_>) -> Result<Need, Refusal> {
        let (weight, most) = (request.weight(), self.permits);
        if u64::from(weight) > most {
            let reason = format!("the task needs {weight} permits, and `{name}` has only {most}");
            return Err(Refusal::new(FailureKind::Refused, reason));
        }
        let (permits, size) = (request.permits(), CallSize::of(request));
        TokenCounter::check(&self.rate, &size, name)?;
        Ok(Need { permits, size })
    }

    fn need(&self, need: &Need) -> u64 {
        need.permits.into()
    }

    fn call(&self, name: &str, _session: &str) -> Call {
        RESOURCE.key(key("resource", name, ""))
    }

    fn write(&mut self, call: &mut Call, needs: &[Asked<Need>]) -> usize {
        let enclosing = self.permits.saturating_sub(self.capacity.within_reach()).min(self.held);
        call.arg(self.permits).arg(self.held).arg(enclosing);
        let limit = |call: &mut Call, name: &str, count: u64, period: Duration| {
            call.arg(name).arg(count.min(LARGEST)).arg(micros(period).max(1));
            call.arg(micros(self.rate.burst_span()));
        };
        let (count, period) = self.rate.request_limit().unwrap_or_default();
        limit(call, "requests", count, period);
        call.arg(self.rate.token_limits().count());
        for (counted, count, period) in self.rate.token_limits() {
            limit(call, counted.as_str(), count, period);
        }
        call.arg(self.corrections.len());
        for Correction { grant, used, has_run } in std::mem::take(&mut self.corrections) {
            call.arg(grant.at).arg(has_run);
            for (used, charged) in self.amounts(&used).zip(self.amounts(&grant.charged)) {
                call.arg(used - charged);
            }
        }
        self.asked.clear();
        for Asked { claim: need, is_awaited } in needs {
            let charge = self.counter.charge(&self.rate, &need.size);
            call.arg(need.permits).arg(is_awaited).arg(Vec::from_iter(self.amounts(&charge)));
            self.asked.push_back(charge);
        }
        needs.len()
    }

    fn answer(&mut self, _: &str, need: &Need, _: Option<u64>, at: u64) -> Result<Pass, Refusal> {
        let charged = self.asked.pop_front().unwrap_or_default();
        self.held += u64::from(need.permits);
        self.grants_made += 1;
        self.grants.insert(self.grants_made, Grant { at, permits: need.permits, charged });
        Ok(Pass(self.grants_made))
    }

    fn withdraw(&mut self, pass: Pass) {
        if let Some(grant) = self.grants.remove(&pass.0) {
            self.held -= u64::from(grant.permits);
            self.correct(grant, Usage::ZERO, false);
        }
    }

    fn settle(&mut self, pass: Pass, outcome: &Outcome<'_>) {
        self.counter.learn(outcome);
        self.held -= u64::from(outcome.permits());
        if let Some(grant) = self.grants.remove(&pass.0) {
            let used = self.counter.used(&self.rate, &grant.charged, outcome);
            self.correct(grant, used, outcome.ending() != Ending::NotStarted);
        }
    }

    fn is_timed(&self) -> bool {
        self.rate.request_limit().is_some() || self.rate.token_limits().next().is_some()
    }
}
