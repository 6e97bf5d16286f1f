use std::cell::RefCell;
use std::fmt::Debug;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fanlane::testing::{SimError, SimProfile, SimProvider, SimWork, VirtualClock, VirtualSleep};
use fanlane::{Clock, Resource, Runner, Settled, Task, Usage};

pub(crate) type Provider = SimProvider<VirtualClock>;
pub(crate) type SimTask = Task<SimWork<VirtualClock, VirtualSleep>>;

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) const fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub(crate) const fn throttled(seconds: u64) -> SimError {
    SimError::Throttled(Some(secs(seconds)))
}

pub(crate) const THROTTLED: SimError = SimError::Throttled(None);

/// Runs `scenario` for each seed, and names the seeds for which it fails.
pub(crate) fn family(scenario: impl Fn(&World)) {
    let seeds = std::env::var("WEATHER_SEEDS").map_or(0..4, |seeds| {
        let (first, end) = seeds.split_once("..").expect("a range, such as 100..200");
        first.parse().expect("a number")..end.parse().expect("a number")
    });
    let failures = seeds.filter_map(|seed| {
        let world = World::new(seed);
        let has_failed = catch_unwind(AssertUnwindSafe(|| scenario(&world))).is_err();
        has_failed.then(|| format!("seed {seed}: {}", world.drawn.take().join(", ")))
    });
    let failures: Vec<_> = failures.collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// How a job's tasks say which service they call.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Naming {
    Neither,
    Resource,
    Service,
    Both,
}

/// One member of a family: a clock, and the numbers that are drawn from its seed.
pub(crate) struct World {
    pub(crate) clock: VirtualClock,
    pub(crate) naming: Naming,
    seed: u64,
    random: RefCell<fastrand::Rng>,
    drawn: RefCell<Vec<String>>,
}

impl World {
    fn new(seed: u64) -> Self {
        let namings = [Naming::Neither, Naming::Resource, Naming::Service, Naming::Both];
        let naming = namings[seed as usize % namings.len()];
        let (random, drawn) =
            (fastrand::Rng::with_seed(seed).into(), vec![format!("{naming:?}")].into());
        Self { clock: VirtualClock::with_seed(seed), naming, seed, random, drawn }
    }

    /// One of `choices`: the first for seed 0.
    pub(crate) fn pick<T: Copy + Debug>(&self, name: &str, choices: &[T]) -> T {
        let index = self.random.borrow_mut().usize(..choices.len());
        let choice = choices[if self.seed == 0 { 0 } else { index }];
        self.drawn.borrow_mut().push(format!("{name} {choice:?}"));
        choice
    }

    pub(crate) fn number(&self, name: &str, range: Range<u64>) -> u64 {
        let number = self.random.borrow_mut().u64(range);
        self.drawn.borrow_mut().push(format!("{name} {number}"));
        number
    }

    /// Which of `tasks` items are marked, each with this chance.
    pub(crate) fn marks(&self, tasks: usize, share: f64) -> Vec<bool> {
        (0..tasks).map(|_| self.random.borrow_mut().f64() < share).collect()
    }

    /// A healthy provider's profile, and the mean seconds that its calls take.
    pub(crate) fn profile(&self) -> (SimProfile, f64) {
        let median = self.pick("latency", &[1.0, 0.2, 4.0]);
        let sigma: f64 = self.pick("sigma", &[0.0, 0.5]);
        let round_trip = self.pick("round trip", &[millis(20), millis(1), millis(100)]);
        let profile = SimProfile::new().latency(Duration::from_secs_f64(median), sigma);
        (profile.round_trip(round_trip), median * (sigma * sigma / 2.0).exp())
    }

    pub(crate) fn provider(&self, profile: SimProfile) -> Provider {
        SimProvider::new(self.clock.clone(), self.seed, profile)
    }

    pub(crate) fn runner(&self, lanes: usize) -> Runner<VirtualClock> {
        let runner = self.clock.runner().concurrency(lanes);
        match self.naming {
            Naming::Resource | Naming::Both => runner.using(Resource::new("backend", lanes)),
            Naming::Neither | Naming::Service => runner,
        }
    }

    pub(crate) fn named(&self, task: SimTask) -> SimTask {
        match self.naming {
            Naming::Service | Naming::Both => task.service("model"),
            Naming::Neither | Naming::Resource => task,
        }
    }

    /// Runs `tasks` items, and notes when each settles.
    pub(crate) fn run(
        &self,
        runner: &Runner<VirtualClock>,
        tasks: usize,
        item: impl Fn(usize) -> SimTask,
    ) -> Job {
        let (began, settled) = (self.clock.now(), RefCell::new(Vec::new()));
        let note = |_, task| {
            settled.borrow_mut().push((self.clock.now() - began, task));
            async {}
        };
        let input = (0..tasks).map(|index| self.named(item(index)));
        let end = self.clock.block_on(runner.parallel(input).for_each(note));
        let (took, stopped) = (self.clock.now() - began, end.err().map(|it| it.to_string()));
        Job { settled: settled.take(), took, stopped }
    }
}

pub(crate) struct Job {
    /// In the order in which they settled, with the time.
    pub(crate) settled: Vec<(Duration, Settled<Usage, SimError>)>,
    pub(crate) took: Duration,
    /// Why the run stopped, if it did.
    pub(crate) stopped: Option<String>,
}

impl Job {
    #[track_caller]
    pub(crate) fn assert_none_lost(&self) {
        let lost: Vec<_> = self.settled.iter().filter(|(_, task)| !task.is_ok()).collect();
        if let Some((at, task)) = lost.first() {
            let (attempts, failure) = (task.attempts(), task.result().unwrap_err());
            panic!("{} lost, the first at {at:.0?} in {attempts} attempts: {failure}", lost.len());
        }
    }

    pub(crate) fn successes(&self) -> usize {
        self.successes_in(Duration::ZERO..Duration::MAX)
    }

    pub(crate) fn successes_in(&self, span: Range<Duration>) -> usize {
        self.settled.iter().filter(|(at, task)| task.is_ok() && span.contains(at)).count()
    }

    /// In seconds.
    pub(crate) fn last_success(&self) -> f64 {
        self.settled.iter().rfind(|(_, task)| task.is_ok()).map_or(0.0, |(at, _)| at.as_secs_f64())
    }

    pub(crate) fn most_attempts(&self) -> u32 {
        self.settled.iter().map(|(_, task)| task.attempts()).max().unwrap_or(0)
    }
}
