//! The gates, each beside a plain count of what really went through it.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use fanlane::gate::{Entry, Gate, GateHandle, Outcome, Pass, Refusal, Request, Waiter};
use fanlane::{Budget, FailureKind, Keyed, Rate, Resource};
use fastrand::Rng;

use crate::world::World;

const PERIOD: Duration = Duration::from_secs(5);
const HOSTS: [&str; 2] = ["a", "b"];

/// The first few are plain resources, of which the last has a rate. The rest are hosts.
const PLAIN: usize = 3;
const RESOURCES: usize = PLAIN + HOSTS.len();

/// Tokens, tokens within the first, and calls.
const BUDGETS: usize = 3;

pub(crate) struct Limits {
    /// Without estimates a budget may be passed, but must still balance.
    pub(crate) has_estimates: bool,
    resources: [Resource; PLAIN],
    hosts: Keyed<Resource>,
    permits: [u32; RESOURCES],
    in_use: [Cell<u32>; RESOURCES],
    rate: Option<usize>,
    rated_starts: RefCell<Vec<Duration>>,
    budgets: [Budget; BUDGETS],
    owed: [Cell<u64>; BUDGETS],
    remote: GateHandle,
    remote_passes: Arc<AtomicU32>,
}

/// The gates that a runner or a task names.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    weights: [u32; RESOURCES],
    budgets: [bool; BUDGETS],
    remote: bool,
}

impl Needs {
    /// Each gate with the given odds.
    pub(crate) fn random(world: &World, odds: u32) -> Self {
        let weight = |_| if world.one_in(odds) { world.pick(&[1, 1, 1, 2]) } else { 0 };
        let budgets = [(); BUDGETS].map(|()| world.one_in(odds));
        let remote = world.one_in(2 * odds) && !world.is_calm;
        Self { weights: std::array::from_fn(weight), budgets, remote }
    }

    /// What an attempt passes. A task's weight replaces its runner's.
    pub(crate) fn under(mut self, runner: Self) -> Self {
        for (own, shared) in self.weights.iter_mut().zip(runner.weights) {
            *own = if *own > 0 { *own } else { shared };
        }
        self.budgets = std::array::from_fn(|n| self.budgets[n] || runner.budgets[n]);
        self.budgets[0] |= self.budgets[1];
        self
    }
}

impl Limits {
    pub(crate) fn new(random: &mut Rng, is_plain: bool, is_tight: bool, is_calm: bool) -> Self {
        let (host_permits, rate) = (random.u32(1..4), random.usize(1..12));
        let permits: [u32; RESOURCES] = std::array::from_fn(|n| {
            if n < PLAIN { random.u32(1..if is_tight { 4 } else { 6 }) } else { host_permits }
        });
        let resources = std::array::from_fn(|n| Resource::new(n, permits[n] as usize));
        let burst = PERIOD * random.u32(..2);
        if !is_calm {
            resources[PLAIN - 1].set_rate(Rate::requests(rate as u64, PERIOD).burst(burst));
        }
        _ = resources[1].clone().max_waiting(random.usize(..40));
        resources[0].set_share("a", 3);
        let scale = if is_tight { 5 } else { 1 };
        let parent = Budget::tokens(random.u64(..3_000) / scale).named("parent");
        let child = Budget::tokens(random.u64(..1_000) / scale).named("child").within(&parent);
        let remote_passes = Arc::<AtomicU32>::default();
        Self {
            has_estimates: random.u8(..4) > 0 && !is_plain,
            resources,
            hosts: Keyed::new(move |host| Resource::new(host, host_permits as usize)),
            permits,
            in_use: Default::default(),
            rate: (!is_calm).then_some(rate),
            rated_starts: RefCell::default(),
            budgets: [parent, child, Budget::calls(random.u64(..60) / scale)],
            owed: Default::default(),
            remote: GateHandle::new(Remote {
                asked: AtomicU32::new(0),
                out: remote_passes.clone(),
            }),
            remote_passes,
        }
    }

    fn resource(&self, n: usize) -> Resource {
        self.resources.get(n).cloned().unwrap_or_else(|| self.hosts.get(HOSTS[n - PLAIN]))
    }

    /// The gates of `needs`, in a random order.
    pub(crate) fn gates(&self, world: &World, needs: Needs) -> Vec<GateHandle> {
        let resources = (0..RESOURCES).filter(|&n| needs.weights[n] > 0);
        let budgets = (0..BUDGETS).filter(|&n| needs.budgets[n]);
        let mut gates: Vec<_> = (resources.map(|n| self.resource(n).weighted(needs.weights[n])))
            .chain(budgets.map(|n| self.budgets[n].as_ref().clone()))
            .chain(needs.remote.then(|| self.remote.clone()))
            .collect();
        (1..gates.len()).for_each(|n| gates.swap(n, world.below(n + 1)));
        gates
    }

    /// Counts a call as using its permits. One that awaits a run has lent them, and does not.
    pub(crate) fn use_permits(&self, needs: Needs) {
        for n in 0..RESOURCES {
            self.in_use[n].set(self.in_use[n].get() + needs.weights[n]);
            assert!(self.in_use[n].get() <= self.permits[n], "resource {n} is over its permits");
        }
    }

    pub(crate) fn free_permits(&self, needs: Needs) {
        (0..RESOURCES).for_each(|n| self.in_use[n].set(self.in_use[n].get() - needs.weights[n]));
    }

    pub(crate) fn check_none_is_idle(&self) {
        for resource in (0..RESOURCES).map(|n| self.resource(n)) {
            assert!(resource.waiting() == 0 || resource.in_use() > 0, "{resource:?} is idle");
        }
    }

    pub(crate) fn begin_call(&self, needs: Needs, now: Duration) {
        self.use_permits(needs);
        if let Some(rate) = self.rate.filter(|_| needs.weights[PLAIN - 1] > 0) {
            let mut starts = self.rated_starts.borrow_mut();
            let earlier = starts.len().checked_sub(rate).map(|n| starts[n]);
            assert!(earlier.is_none_or(|earlier| now - earlier >= PERIOD), "over the rate");
            starts.push(now);
        }
    }

    pub(crate) fn end_call(&self, needs: Needs, tokens: u64) {
        for n in (0..BUDGETS).filter(|&n| needs.budgets[n]) {
            self.owed[n].set(self.owed[n].get() + [tokens, tokens, 1][n]);
        }
    }

    pub(crate) fn audit(&self) {
        for n in 0..RESOURCES {
            let resource = self.resource(n);
            assert_eq!((self.in_use[n].get(), resource.in_use(), resource.waiting()), (0, 0, 0));
        }
        for (budget, owed) in self.budgets.iter().zip(&self.owed) {
            assert_eq!(budget.reserved(), 0, "{budget:?}");
            if self.has_estimates {
                assert_eq!(budget.spent(), owed.get(), "{budget:?}");
                assert!(budget.spent() <= budget.limit(), "{budget:?}");
            }
        }
        assert_eq!(self.remote_passes.load(Relaxed), 0);
    }
}

/// A gate that is kept elsewhere: it answers after a round trip, and sometimes refuses.
struct Remote {
    asked: AtomicU32,
    out: Arc<AtomicU32>,
}

struct RoundTrip {
    ends: Option<Duration>,
    admits: bool,
    out: Arc<AtomicU32>,
}

impl Gate for Remote {
    fn name(&self) -> &str {
        "remote"
    }

    fn enter(&self, request: &mut Request<'_>) -> Entry {
        let ends = request.now().map(|now| now + Duration::from_millis(10));
        let admits = self.asked.fetch_add(1, Relaxed) % 13 != 12;
        Entry::Ask(Box::new(RoundTrip { ends, admits, out: self.out.clone() }))
    }

    fn leave(&self, _pass: Pass, _outcome: &Outcome<'_>) {
        assert!(self.out.fetch_sub(1, Relaxed) > 0, "a pass came back twice");
    }
}

impl Waiter for RoundTrip {
    fn poll(&mut self, request: &mut Request<'_>, _cx: &mut Context<'_>) -> Poll<Entry> {
        if let Some(ends) = self.ends.filter(|&ends| request.now() < Some(ends)) {
            request.wake_at(ends);
            return Poll::Pending;
        }
        if !self.admits {
            return Poll::Ready(Entry::Refuse(Refusal::new(FailureKind::Refused, "unreachable")));
        }
        self.out.fetch_add(1, Relaxed);
        Poll::Ready(Entry::Admit(Pass(0)))
    }
}
