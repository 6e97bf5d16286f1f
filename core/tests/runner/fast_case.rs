//! Tasks that pass their gates and succeed at once: their times and permits must be exact too.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use fanlane::testing::VirtualClock;
use fanlane::work::{Attempted, Call, Commit, Committed};
use fanlane::{
    CancelToken, Clock, FailureKind, Resource, Runner, Task, Usage, Verdict, Work, task,
};
use fastrand::Rng;
use futures_lite::future::{or, poll_once};

use crate::support::{FAIL, RETRY, Reply, STOP, Service, secs, throttled};

const STAGES: [&str; 3] = ["first", "second", "third"];

type Outcome = (String, Result<u32, FailureKind>, u32, [Duration; 2], Usage);

/// Every outcome of a random pipeline, unless it was dropped, and when each call started.
fn history(seed: u64, is_observed: bool) -> (Vec<Outcome>, [Vec<Duration>; 3]) {
    let (mut random, service) = (Rng::with_seed(seed), &Service::default());
    let (resource, token) = (Resource::new("service", random.usize(1..6)), CancelToken::new());
    let runner =
        if random.u8(..4) > 0 { service.runner().boxed() } else { Runner::untimed().boxed() };
    let mut runner = runner.concurrency(random.usize(1..6)).cancel_on(&token);
    runner = if random.bool() { runner.using(&resource) } else { runner };
    runner = if random.bool() { runner.timeout(secs(4)) } else { runner };
    runner = if random.u8(..6) == 0 { runner.deadline(secs(random.u64(..30))) } else { runner };
    runner = if is_observed { runner.observe(|_| {}) } else { runner };

    let other = &Resource::new("other", random.usize(1..6));
    let stage = |name| {
        let (resource, mostly_own) = (&resource, random.u8(..3) == 0);
        let mut random = random.fork();
        move |_| {
            let mut reply = || -> Reply {
                let faults = [RETRY, RETRY, FAIL, STOP, throttled(2), throttled(0)];
                (random.u64(..6), faults.get(random.usize(..40)).copied().unwrap_or(Ok(7)))
            };
            let task = service.task(name, &[reply(), reply(), (1, Ok(7))]);
            match random.u8(..12) {
                0 => task.usage(|_| Usage::tool_call()).boxed_local(),
                1 => task.timeout(secs(2)),
                2 => task.service("other"),
                3 => task.using(resource),
                4 => task.using(other.weighted(2)),
                5 => task.using(other),
                _ if mostly_own => task.using(other),
                _ => task,
            }
        }
    };
    let pipeline = runner.pipeline(0..12).stages(STAGES.map(stage));
    let interruption = async {
        service.clock.sleep(Duration::from_millis(random.u64(..200) * 1_000 + 500)).await;
        match random.u8(..3) {
            0 => return Vec::new(),
            1 => token.cancel("enough"),
            _ => token.drain("enough"),
        }
        std::future::pending().await
    };
    let outcomes = service.run(or(pipeline, interruption)).into_iter().map(|settled| {
        let result = settled.result().copied().map_err(|failure| failure.kind());
        let times = [settled.run_time(), settled.queue_time()];
        (settled.name().into(), result, settled.attempts(), times, settled.usage())
    });
    assert_eq!(
        (resource.in_use(), other.in_use(), service.in_flight.get()),
        (0, 0, 0),
        "seed {seed}"
    );
    (outcomes.collect(), STAGES.map(|name| service.starts(name)))
}

#[test]
fn an_observer_changes_no_outcome_and_no_start() {
    for seed in 0..2_000 {
        assert_eq!(history(seed, false), history(seed, true), "seed {seed}");
    }
}

#[test]
fn stages_that_block_add_up_to_their_own_items_run_time() {
    let clock = &VirtualClock::new();
    let block = |secs| {
        task("block", move |_| async move {
            clock.advance(Duration::from_secs(secs));
            Ok::<_, ()>(secs)
        })
    };
    let middle = |secs| if secs % 2 == 1 { block(secs).service("odd") } else { block(secs) };
    let runner = clock.runner();
    let settled = clock.block_on(runner.pipeline(1..5).stage(block).stage(middle).stage(block));
    let times = Vec::from_iter(settled.iter().map(|item| item.run_time()));
    assert_eq!(times, [3, 6, 9, 12].map(secs));
}

#[test]
fn permits_are_back_when_a_failed_batch_returns_although_it_is_kept() {
    let (service, resource) = (Service::default(), Resource::new("service", 3));
    let runner = service.runner().using(&resource);
    let tasks = [(9, Ok(1)), (9, Ok(2)), (1, FAIL)].map(|reply| service.task("call", &[reply]));
    let mut batch = runner.parallel(tasks).fail_fast();
    assert!(service.run(poll_once(&mut batch)).is_none());
    assert_eq!(resource.in_use(), 3);
    assert_eq!(service.run(&mut batch).unwrap_err().error(), Some(&Verdict::Fail));
    assert_eq!(resource.in_use(), 0);
}

#[test]
fn a_consumer_finds_the_permit_of_its_result_free() {
    let (service, resource) = (Service::default(), &Resource::new("service", 1));
    let runner = service.runner().concurrency(1).using(resource);
    let tasks = (0..3).map(|_| service.task("call", &[(1, Ok(1))]));
    let in_use = runner.parallel(tasks).fold(0, |sum, _, _| async move { sum + resource.in_use() });
    assert_eq!(service.run(in_use).unwrap(), 0);
}

#[test]
fn work_is_told_the_time_at_which_it_was_accepted() {
    struct Blocking<'a>(&'a VirtualClock, &'a Cell<Duration>);

    impl Work for Blocking<'_> {
        type Output = ();
        type Error = ();

        fn poll(
            self: Pin<&mut Self>,
            _: &mut Call<'_>,
            _: &mut Context<'_>,
        ) -> Poll<Attempted<(), ()>> {
            self.0.advance(secs(5));
            Poll::Ready(Ok(()))
        }

        fn poll_commit(
            self: Pin<&mut Self>,
            commit: &Commit<'_>,
            _: &mut Context<'_>,
        ) -> Poll<Committed> {
            self.1.set(commit.now());
            Poll::Ready(Ok(()))
        }
    }

    let accepted = [true, false].map(|is_observed| {
        let (clock, accepted) = (VirtualClock::new(), Cell::default());
        let runner = if is_observed { clock.runner().observe(|_| {}) } else { clock.runner() };
        _ = clock
            .block_on(runner.run(Task::new("block", Blocking(&clock, &accepted)).with_lookup()));
        accepted.get()
    });
    assert_eq!(accepted, [secs(5); 2]);
}

#[test]
fn an_input_that_may_block_finds_the_last_permit_free() {
    let (service, resource) = (Service::default(), &Resource::new("service", 1));
    let runner = service.runner().concurrency(1).using(resource);
    let in_use = std::iter::from_fn(|| Some(resource.in_use() as u32)).take(3);
    let tasks = in_use.map(|in_use| service.task("call", &[(1, Ok(in_use))]));
    assert_eq!(service.run(runner.parallel(tasks).fail_fast()).unwrap(), [0; 3]);
}

#[test]
fn a_running_task_finds_the_permits_of_ended_ones_free() {
    let (clock, resource) = (&VirtualClock::new(), &Resource::new("service", 3));
    let count = |_| {
        task("count", move |_| async move {
            clock.sleep(secs(1)).await;
            Ok::<_, ()>(resource.in_use())
        })
    };
    let counts = clock.runner().using(resource).parallel((0..3).map(count)).fail_fast();
    assert_eq!(clock.block_on(counts).unwrap(), [3, 2, 1]);
}
