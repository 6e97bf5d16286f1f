//! Random runners and tasks, whose calls check the limits and go wrong at random.

use std::cell::Cell;
use std::panic::resume_unwind;
use std::rc::Rc;
use std::time::Duration;

use fanlane::FailureKind::{Budget, Error, Fatal, Invalid, Panic, Refused, Throttled, Timeout};
use fanlane::{
    Backoff, BoxClock, CacheKey, CancelToken, Clock, LocalBoxTask, Runner, Scope, Settled, Usage,
    Verdict, once, task,
};
use futures_lite::future::yield_now;

use crate::limits::Needs;
use crate::shapes;
use crate::world::World;

pub(crate) type Job<'w> = LocalBoxTask<'w, u32, Verdict>;

/// What a validator rejects.
const GARBLED: u32 = u32::MAX;

/// One run: its runner, and what its calls must respect.
pub(crate) struct Setting<'w> {
    pub(crate) world: &'w World,
    pub(crate) runner: Runner<BoxClock>,
    pub(crate) depth: u32,
    is_timed: bool,
    needs: Needs,
    token: Option<&'w CancelToken>,
    deadline: Option<Duration>,
    pub(crate) lanes: usize,
    busy_lanes: Cell<usize>,
    first_call: Cell<Option<Duration>>,
}

impl<'w> Setting<'w> {
    pub(crate) fn new(world: &'w World) -> Rc<Self> {
        let is_timed = !world.one_in(if world.is_tight { 2 } else { 10 });
        let runner =
            if is_timed { world.clock.runner().boxed() } else { Runner::untimed().boxed() };
        let runner = if world.is_plain && !world.is_verbose {
            runner
        } else {
            runner.observe(world.observer())
        };
        let mut runner = runner.retries(world.pick(&[0, 1, 2, 2, 4]));
        let needs = Needs::random(world, 8);
        runner = world.limits.gates(world, needs).into_iter().fold(runner, Runner::using);
        runner = runner.tenant(world.pick(&["a", "b", "c"]));
        runner = runner.priority(world.pick(&[0, 0, 1]));
        if world.is_calm {
            runner = runner.backoff(Backoff::NONE);
        }
        runner = runner.patience(Duration::from_secs(world.pick(&[5, 120])));
        if is_timed && world.one_in(2) {
            runner = runner.timeout(world.span() + Duration::from_millis(500));
        }
        let deadline = (is_timed && world.one_in(5)).then(|| world.span() * 3);
        runner = deadline.into_iter().fold(runner, Runner::deadline);
        let token = world.one_in(2).then(|| &world.tokens[world.below(3)]);
        runner = token.into_iter().fold(runner, Runner::cancel_on);
        let (lanes, busy_lanes, first_call) = Default::default();
        Self {
            world,
            runner,
            depth: 0,
            is_timed,
            needs,
            token,
            deadline,
            lanes,
            busy_lanes,
            first_call,
        }
        .another_run(0)
    }

    /// A run on a clone of this one's runner.
    pub(crate) fn another_run(&self, depth: u32) -> Rc<Self> {
        let lanes = self.world.pick(&[1, 2, 2, 3, 4, 8, usize::MAX]);
        let runner = self.runner.clone().concurrency(lanes);
        let (busy_lanes, first_call) = Default::default();
        Rc::new(Self { runner, depth, lanes, busy_lanes, first_call, ..*self })
    }

    /// The same, on the runner that a nested task is given.
    pub(crate) fn inside(&self, runner: Runner<BoxClock>) -> Rc<Self> {
        let (busy_lanes, first_call) = Default::default();
        Rc::new(Self { runner, busy_lanes, first_call, ..*self })
    }

    /// A task for `item`, with any policy.
    pub(crate) fn job(self: &Rc<Self>, item: &Rc<Item>) -> Job<'w> {
        let world = self.world;
        let mut job = self.route(item);
        while world.one_in(6) {
            let kinds = [Error, Fatal, Throttled, Invalid, Timeout, Panic, Budget, Refused];
            let kinds = kinds.into_iter().filter(|_| world.one_in(2)).collect::<Vec<_>>();
            let other = if world.one_in(4) { self.job(item) } else { self.route(item) };
            job = self.maybe_cached(job.fallback(kinds, other).boxed_local(), item, 12);
        }
        job.validate(|&value| if value == GARBLED { Err("garbled") } else { Ok(()) }).boxed_local()
    }

    fn maybe_cached(&self, job: Job<'w>, item: &Item, odds: u32) -> Job<'w> {
        if !self.world.one_in(odds) {
            return job;
        }
        self.world.log(format_args!("{} is cached as {}", job.name(), item.value));
        let key = CacheKey::new("call", "1", Scope::public()).arg("value", item.value);
        job.cached(&self.world.cache, key).boxed_local()
    }

    fn route(self: &Rc<Self>, item: &Rc<Item>) -> Job<'w> {
        let (world, value) = (self.world, item.value);
        let name = world.names.replace(world.names.get() + 1);
        let may_nest = self.depth < 2;
        let job = if may_nest && world.one_in(14) {
            world.log(format_args!("{name} is a nested run"));
            item.has_nested_run.set(true);
            shapes::nested(&self.another_run(self.depth + 1), name)
                .map(move |()| value)
                .boxed_local()
        } else {
            self.leaf(item, name, may_nest && world.one_in(if world.is_tight { 3 } else { 14 }))
        };
        self.maybe_cached(job, item, 4)
    }

    fn leaf(self: &Rc<Self>, item: &Rc<Item>, name: u32, awaits_a_run: bool) -> Job<'w> {
        let (world, setting, item) = (self.world, self.clone(), item.clone());
        let own = Needs::random(world, if world.is_plain { 16 } else { 5 });
        let (needs, estimate) = (own.under(self.needs), world.pick(&[0, 10, 50, 200]));
        world.log(format_args!("{name} awaits a run: {awaits_a_run}, {needs:?} for {estimate}"));
        let reports_usage = item.reports_usage;
        let begin = move || Call::begin(&setting, &item, needs, estimate).make(awaits_a_run);
        let job = if world.one_in(8) {
            once(name, async move { begin().await }).boxed_local()
        } else {
            task(name, move |_| begin()).boxed_local()
        };
        let usage = |result: Result<&(u32, u64), &(Verdict, u64)>| {
            Usage::model_call(result.map_or_else(|e| e.1, |value| value.1), 0)
        };
        let job = if reports_usage {
            job.usage(usage).service(world.pick(&["x", "y"])).boxed_local()
        } else {
            job
        };
        let mut job = job
            .map(|(value, _)| value)
            .map_err(|(verdict, _)| verdict)
            .classify(|&verdict| verdict)
            .boxed_local();
        job = world.limits.gates(world, own).into_iter().fold(job, |job, gate| job.using(gate));
        if world.limits.has_estimates {
            job = job.estimate(Usage::tokens(estimate));
        }
        match world.below(10) {
            0 | 1 if self.is_timed => job.hedge(&world.hedge),
            2 if self.is_timed => job.timeout(world.span()),
            3 => job.backoff(Backoff::NONE).retries(3),
            4 => job.idempotency_key(name),
            _ => job,
        }
    }
}

/// One input, and what has really been done for it.
#[derive(Default)]
pub(crate) struct Item {
    pub(crate) value: u32,
    reports_usage: bool,
    has_nested_run: Cell<bool>,
    running: Cell<u32>,
    started: Cell<u32>,
    answered: Cell<u32>,
}

impl Item {
    pub(crate) fn new(world: &World) -> Rc<Self> {
        let reports_usage = !world.is_plain || world.one_in(8);
        Rc::new(Self { value: world.below(5) as u32, reports_usage, ..Self::default() })
    }

    /// Compares an outcome's books with what happened.
    pub(crate) fn check_books<T>(&self, settled: &Settled<T, Verdict>) {
        assert_eq!(self.running.get(), 0, "a call outlived its task");
        if !self.has_nested_run.get() {
            let (usage, started, answered) =
                (settled.usage(), self.started.get(), self.answered.get());
            assert_eq!(settled.attempts(), started);
            assert_eq!(
                [usage.model_calls, usage.unknown_calls],
                [answered * u32::from(self.reports_usage), started - answered].map(u64::from)
            );
        }
    }

    pub(crate) fn check(&self, settled: &Settled<u32, Verdict>) {
        self.check_books(settled);
        assert!(settled.result().ok().is_none_or(|&value| value == self.value), "a wrong value");
    }
}

/// A call in flight.
struct Call<'w> {
    setting: Rc<Setting<'w>>,
    item: Rc<Item>,
    needs: Needs,
    /// The estimate, until the call has been answered.
    tokens: u64,
    is_lending: bool,
}

impl<'w> Call<'w> {
    fn begin(setting: &Rc<Setting<'w>>, item: &Rc<Item>, needs: Needs, tokens: u64) -> Self {
        let (world, now) = (setting.world, setting.world.clock.now());
        world.calls.set(world.calls.get() + 1);
        item.started.set(item.started.get() + 1);
        if item.running.replace(item.running.get() + 1) == 0 {
            setting.busy_lanes.set(setting.busy_lanes.get() + 1);
        }
        let call =
            Self { setting: setting.clone(), item: item.clone(), needs, tokens, is_lending: false };
        world.limits.begin_call(needs, now);
        assert!(setting.busy_lanes.get() <= setting.lanes, "more tasks run than there are lanes");
        assert!(item.running.get() <= 2, "more than an attempt and its hedge");
        assert!(setting.token.and_then(CancelToken::reason).is_none(), "a call after a stop");
        let first = setting.first_call.get().unwrap_or(now);
        setting.first_call.set(Some(first));
        assert!(
            setting.deadline.is_none_or(|span| now < first + span),
            "a call after the deadline"
        );
        call
    }

    /// Gives a value or a verdict, and the tokens used.
    async fn make(mut self, awaits_a_run: bool) -> Result<(u32, u64), (Verdict, u64)> {
        let world = self.setting.world;
        if awaits_a_run {
            world.limits.free_permits(self.needs);
            self.is_lending = true;
            shapes::checked(self.setting.another_run(self.setting.depth + 1)).await;
            self.is_lending = false;
            world.limits.use_permits(self.needs);
        }
        if world.one_in(4) {
            yield_now().await;
        }
        world.pause().await;
        let reply = match world.one_in(world.fault_odds).then(|| world.below(24)) {
            None => Ok(self.item.value),
            Some(0..=7) => Err(Verdict::Retry),
            Some(8..=13) if world.is_calm => Err(Verdict::Retry),
            Some(8..=9) => Err(Verdict::Throttled(Some(world.span()))),
            Some(10) => Err(Verdict::Unavailable),
            Some(11) => Err(match world.below(3) {
                0 => Verdict::Unreachable,
                1 => Verdict::MaybeFatal,
                _ => Verdict::RetryAfter(world.span()),
            }),
            Some(12..=13) => Err(Verdict::Throttled(None)),
            Some(14..=15) => Err(Verdict::Fail),
            Some(16) => Err(Verdict::Stop),
            Some(17..=19) => Ok(GARBLED),
            Some(20..=21) => resume_unwind(Box::new("injected")),
            Some(22) => Ok((world.cache.clear(), self.item.value).1),
            Some(_) => Ok((world.stop_some_runs(), self.item.value).1),
        };
        self.item.answered.set(self.item.answered.get() + 1);
        self.tokens = world.below(self.tokens as usize + 1) as u64;
        reply.map(|value| (value, self.tokens)).map_err(|verdict| (verdict, self.tokens))
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let Self { setting, item, .. } = self;
        if !self.is_lending {
            setting.world.limits.free_permits(self.needs);
        }
        setting.world.limits.end_call(self.needs, self.tokens);
        if item.running.replace(item.running.get() - 1) == 1 {
            setting.busy_lanes.set(setting.busy_lanes.get() - 1);
        }
    }
}
