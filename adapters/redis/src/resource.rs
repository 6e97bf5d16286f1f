//! A cap on concurrent calls and a rate limit whose state is in Redis.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fanlane::gate::{Description, Ending, GateHandle, Outcome, Pass, Refusal, Request};
use fanlane::{FailureKind, Rate, Resource, Usage};

use crate::Redis;
use crate::desk::Books;
use crate::driver::Session;
use crate::gate::SharedGate;
use crate::link::{Call, LARGEST, RESOURCE, key, micros};

/// The pause after a refusal that names no wait.
const DEFAULT_PAUSE: Duration = Duration::from_secs(1);

/// Until some usage is known, a call with no estimate is charged this part of the token limit.
const FIRST_GUESS: u64 = 60;

/// A [`Resource`] that processes share: its permits, its [`Rate`], and the pause after
/// [`Verdict::Throttled`](fanlane::Verdict::Throttled).
///
/// The server keeps the counts and each process states the limits, so they should all state the
/// same ones. Processes that compete get equal shares.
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
        let books = Permits {
            permits,
            pacer: Resource::new(name, usize::MAX),
            rate: Rate::UNLIMITED,
            held: 0,
            most_tokens: None,
            grants: HashMap::new(),
            grants_made: 0,
            corrections: Vec::new(),
            paused_until: None,
        };
        let session = Session::open(self, "resource", name, books);
        let pacer = session.with(|desk| {
            desk.books.permits = permits;
            desk.books.pacer.as_ref().clone()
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
        self.session.with(|desk| desk.books.rate = rate);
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
        let (permits, rate) = self.session.with(|desk| (desk.books.permits, desk.books.rate));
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
    /// It learns a pace from throttling and reads rate-limit headers, as any resource does.
    pacer: Resource,
    rate: Rate,
    held: u64,
    /// The most tokens that a call has used, which is what a task with no estimate is charged.
    most_tokens: Option<u64>,
    grants: HashMap<u64, Grant>,
    grants_made: u64,
    /// Each is sent at most once: the server's time of admission, whether the call ran, and the
    /// change in its tokens.
    corrections: Vec<(u64, bool, i64)>,
    paused_until: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Need {
    permits: u32,
    tokens: u64,
}

struct Grant {
    at: u64,
    need: Need,
}

impl Permits {
    fn token_limit(&self) -> u64 {
        self.rate.token_limit().map_or(LARGEST, |(limit, _)| limit.min(LARGEST))
    }

    /// `used` is how many tokens the call used, if that is known.
    fn release(&mut self, pass: Pass, has_run: bool, used: Option<u64>) {
        let Some(Grant { at, need }) = self.grants.remove(&pass.0) else { return };
        let used = used.filter(|_| self.rate.token_limit().is_some());
        let change = used.map_or(0, |used| used.min(LARGEST) as i64 - need.tokens as i64);
        if change != 0 || (!has_run && self.is_timed()) {
            self.corrections.push((at, has_run, change));
        }
    }
}

impl Books for Permits {
    type Claim = Need;

    fn claim(&mut self, name: &str, request: &Request<'_>) -> Result<(Need, u64), Refusal> {
        let too_large = |need, unit, most| {
            let reason = format!("the task needs {need} {unit}, and `{name}` has only {most}");
            Err(Refusal::new(FailureKind::Refused, reason))
        };
        let weight = request.weight();
        if u64::from(weight) > self.permits {
            return too_large(weight.into(), "permits", self.permits);
        }
        let (permits, limit) = (request.permits(), self.token_limit());
        let tokens = match request.estimate().map(Usage::total_tokens) {
            _ if self.rate.token_limit().is_none() => 0,
            Some(estimate) if estimate > limit => {
                return too_large(estimate, "tokens in a period", limit);
            }
            Some(estimate) => estimate,
            None => self.most_tokens.unwrap_or(limit / FIRST_GUESS).min(limit),
        };
        Ok((Need { permits, tokens }, permits.into()))
    }

    fn call(&self, name: &str, _session: &str) -> Call {
        RESOURCE.key(key("resource", name, ""))
    }

    fn write(&mut self, call: &mut Call, needs: &[Need]) -> usize {
        let pause = self.paused_until.map(|until| until.saturating_duration_since(Instant::now()));
        call.arg(self.permits).arg(self.held).arg(micros(pause.unwrap_or_default()));
        for limit in [self.rate.request_limit(), self.rate.token_limit()] {
            let (count, period) = limit.unwrap_or_default();
            call.arg(count.min(LARGEST)).arg(micros(period).max(1));
            call.arg(micros(self.rate.burst_span()));
        }
        call.arg(self.corrections.len()).arg(std::mem::take(&mut self.corrections));
        for need in needs {
            call.arg(need.permits).arg(need.tokens.min(self.token_limit()));
        }
        needs.len()
    }

    fn answer(&mut self, _: &str, &need: &Need, _: Option<u64>, at: u64) -> Result<Pass, Refusal> {
        self.held += u64::from(need.permits);
        self.grants_made += 1;
        self.grants.insert(self.grants_made, Grant { at, need });
        Ok(Pass(self.grants_made))
    }

    fn withdraw(&mut self, pass: Pass) {
        self.held -= self.grants.get(&pass.0).map_or(0, |grant| u64::from(grant.need.permits));
        self.release(pass, false, Some(0));
    }

    fn settle(&mut self, pass: Pass, outcome: &Outcome<'_>) {
        if let Ending::Throttled(wait) = outcome.ending() {
            // A longer wait fails this run at its pacer, and must not stop every process for good.
            let pause = Some(wait.unwrap_or(DEFAULT_PAUSE)).filter(|&it| it <= outcome.patience());
            let until = pause.and_then(|pause| Instant::now().checked_add(pause));
            self.paused_until = self.paused_until.max(until);
        }
        let used = outcome.usage().map(Usage::total_tokens);
        if outcome.ending() == Ending::Answered {
            self.most_tokens = self.most_tokens.max(Some(used.unwrap_or(0)));
        }
        self.held -= u64::from(outcome.permits());
        self.release(pass, outcome.ending() != Ending::NotStarted, used);
    }

    fn is_timed(&self) -> bool {
        self.rate.request_limit().or(self.rate.token_limit()).is_some()
    }
}
