use std::cell::{Cell, RefCell};
use std::time::Duration;

use fanlane::testing::{SimProfile, SimProvider, VirtualClock};
use fanlane::{FailureKind, Resource, Runner, task};
use futures_lite::StreamExt;

use crate::support::*;

const BRIEFLY: Duration = millis(1);

#[test]
fn retries_come_after_the_wait_and_spread_out() {
    let world = World::default();
    let call = |_| world.call_if(secs(1), down_until(BRIEFLY, Some(secs(5))));
    let settled = world.clock.block_on(world.runner().parallel((0..1_000).map(call)));
    assert!(
        settled.iter().all(|task| task.attempts() == 2 && *task.result().unwrap() >= millis(5_010))
    );
    let busiest = (500..2_000).map(|n| world.starts_in(millis(10 * n), millis(10 * n + 10))).max();
    assert!(busiest <= Some(20), "{busiest:?} retries in 10 ms");
    assert!(world.now() < secs(13), "{:?}", world.now());
}

#[test]
fn processes_do_not_come_back_together() {
    let first_retry = |seed| {
        let mut world = World::default();
        world.clock = VirtualClock::with_seed(seed);
        let call = |_| world.call_if(secs(1), down_until(BRIEFLY, Some(secs(5))));
        world.clock.block_on(world.runner().parallel((0..1).map(call)));
        world.starts.take()[1]
    };
    let times: Vec<_> = (0..20).map(first_retry).collect();
    assert!(*times.iter().max().unwrap() - *times.iter().min().unwrap() > millis(500));
}

#[test]
fn refusals_of_different_tasks_pause_all_who_share_the_resource_and_nobody_else() {
    let started_after = |refused: usize| {
        let (world, model, other) =
            (World::default(), Resource::new("model", 8), Resource::new("db", 8));
        let call = |_| world.call_if(secs(1), down_until(BRIEFLY, Some(secs(5)))).using(&model);
        let refused = world.runner().parallel((0..refused).map(call));
        let later =
            world.runner().parallel([&model, &other].map(|it| world.call(secs(1)).using(it)));
        let (_, later) = world.clock.block_on(both(refused, world.after(millis(100), later)));
        [0, 1].map(|task| *later[task].result().unwrap())
    };
    assert_eq!(started_after(1), [millis(100), millis(100)]);
    assert_eq!(started_after(3), [millis(260), millis(100)]);
}

#[test]
fn simultaneous_refusals_cause_one_cut() {
    let time_to_recover = |refusals| {
        let (world, resource, left) =
            (World::default(), Resource::new("model", 128), Cell::<i32>::new(64 + refusals));
        // The first 64 are accepted, and the next `refusals` are not.
        let accept = |_| match left.replace((left.get() - 1).max(0)) {
            n if (1..=refusals).contains(&n) => Err(Some(secs(1))),
            _ => Ok(()),
        };
        let call = |_| world.call_if(secs(1), accept);
        world.clock.block_on(world.runner().using(&resource).parallel((0..1_000).map(call)));
        world.now()
    };
    assert!(time_to_recover(64) < time_to_recover(1) + millis(700));
    assert!(time_to_recover(64) < secs(11));
}

#[test]
fn the_hard_maximum_is_regained_and_never_passed() {
    let (world, resource) = (World::default(), Resource::new("model", 64));
    let call = |_| world.call_if(secs(1), down_until(secs(3), None));
    world.clock.block_on(world.runner().using(&resource).parallel((0..2_000).map(call)));
    assert_eq!((world.peak.get(), world.starts_in(secs(12), secs(22))), (64, 640));
}

#[test]
fn what_was_learned_is_forgotten_in_time() {
    let world = World::default();
    let runner = world.runner();
    let first = runner.run(world.call_if(secs(1), down_until(BRIEFLY, None)));
    assert_eq!(world.clock.block_on(first).attempts(), 2);
    world.clock.advance(secs(61));
    let before = world.now();
    world.clock.block_on(runner.parallel((0..100).map(|_| world.call(secs(1)))));
    assert_eq!(world.now() - before, secs(1));
}

#[test]
fn in_an_outage_only_probes_go_out() {
    for wait in [None, Some(millis(1)), Some(secs(1))] {
        let world = World::default();
        let call = |_| world.call_if(secs(1), down_until(secs(30), wait));
        let settled =
            world.clock.block_on(world.runner().concurrency(256).parallel((0..500).map(call)));
        assert!(settled.iter().all(|task| task.is_ok()));
        assert!(world.starts_in(BRIEFLY, secs(30)) <= 31, "{wait:?}");
        assert!(world.now() < secs(43), "{:?}", world.now());
    }
}

#[test]
fn a_run_gives_up_after_its_patience_and_a_later_one_starts_afresh() {
    let (world, resource) = (World::default(), Resource::new("model", 8));
    let runner = world.runner().concurrency(16).using(&resource).patience(secs(120));
    let run =
        || runner.parallel((0..1_000).map(|_| world.call_if(secs(1), down_until(secs(200), None))));
    let settled = world.clock.block_on(run());
    assert!(settled.iter().all(|task| kind(task) == Some(FailureKind::Throttled)));
    assert_eq!(reason(&settled[999]), "`model` has refused every call for 120s");
    assert!((secs(120)..secs(121)).contains(&world.now()), "{:?}", world.now());
    assert!(world.clock.block_on(run()).iter().all(|task| task.is_ok()));
}

#[test]
fn each_run_has_its_own_patience() {
    let (world, resource) = (World::default(), Resource::new("model", 8));
    let run = |patience| {
        let runner = world.runner().using(&resource).patience(secs(patience));
        runner
            .parallel((0..20).map(|_| world.call_if(secs(1), down_until(secs(60), Some(secs(1))))))
    };
    let hasty = async { (run(10).await, world.now()) };
    let (patient, (hasty, gave_up_at)) = world.clock.block_on(both(run(120), hasty));
    assert!(patient.iter().all(|task| task.is_ok()) && !hasty.iter().any(|task| task.is_ok()));
    assert!((secs(10)..secs(12)).contains(&gave_up_at), "{gave_up_at:?}");
}

#[test]
fn calls_longer_than_the_patience_are_no_outage() {
    let (world, calls) = (World::default(), Cell::new(0));
    let accept =
        |_| if calls.replace(calls.get() + 1) % 3 == 0 { Err(Some(secs(1))) } else { Ok(()) };
    let arrivals = futures_lite::stream::iter(0..8).then(|_| world.after(secs(8), async {}));
    let tasks = arrivals.map(|()| world.call_if(secs(600), accept));
    let settled = world.clock.block_on(world.runner().patience(secs(10)).parallel_stream(tasks));
    assert_eq!(settled.unwrap().iter().filter(|task| task.is_ok()).count(), 8);
}

#[test]
fn a_wait_beyond_the_patience_fails_the_run_at_once_and_spares_later_runs() {
    for wait in [secs(3_600), Duration::MAX] {
        let world = World::default();
        let runner = world.runner().concurrency(4);
        let run = || {
            runner
                .parallel((0..100).map(|_| world.call_if(secs(1), down_until(secs(1), Some(wait)))))
        };
        let settled = world.clock.block_on(run());
        assert!(settled.iter().all(|task| reason(task).contains("asks for a wait of")));
        assert!(world.now() < secs(1) && world.starts.borrow().len() <= 8);
        assert!(world.clock.block_on(run()).iter().all(|task| task.is_ok()));
        assert!(world.now() < secs(120));
    }
}

#[test]
fn a_task_that_is_always_refused_does_not_take_the_others_with_it() {
    let world = World::default();
    let call =
        |n| world.call_if(secs(1), move |_| if n == 0 { Err(Some(secs(1))) } else { Ok(()) });
    let settled = world.clock.block_on(world.runner().concurrency(16).parallel((0..200).map(call)));
    assert_eq!(kind(&settled[0]), Some(FailureKind::Throttled));
    assert!(settled[1..].iter().all(|task| task.is_ok()));
}

#[test]
fn refusals_that_ignore_the_load_do_not_stall_the_run() {
    let (world, random) = (World::default(), RefCell::new(fastrand::Rng::with_seed(3)));
    let accept = |_| if random.borrow_mut().f64() < 0.05 { Err(None) } else { Ok(()) };
    let call = |_| world.call_if(secs(1), accept);
    let settled =
        world.clock.block_on(world.runner().concurrency(256).parallel((0..3_000).map(call)));
    assert!(settled.iter().all(|task| task.is_ok()));
    assert!(world.now() < secs(120), "{:?}", world.now());
}

#[test]
fn a_pause_past_the_deadline_is_not_waited_for() {
    let world = World::default();
    let runner = world.runner().using(Resource::new("model", 1)).deadline(secs(20));
    let call = |_| world.call_if(secs(1), down_until(secs(30), Some(secs(30))));
    let settled = world.clock.block_on(runner.parallel((0..50).map(call)));
    assert!(settled.iter().all(|task| kind(task) == Some(FailureKind::Deadline)));
    assert!(world.now() < secs(17) && world.starts.borrow().len() < 10);
}

#[test]
fn tasks_with_a_fallback_turn_to_it_during_a_pause() {
    let (world, resource) = (World::default(), Resource::new("model", 1));
    let call = |_| {
        let first = world.call_if(secs(1), down_until(secs(60), Some(secs(30)))).using(&resource);
        first.fallback([FailureKind::Throttled], world.call(secs(1)))
    };
    let settled = world.clock.block_on(world.runner().parallel((0..5).map(call)));
    assert!(settled.iter().all(|task| *task.result().unwrap() <= millis(30)));
    assert_eq!(settled.iter().map(|task| task.attempts()).sum::<u32>(), 5 + 3);
}

#[test]
fn an_untimed_runner_never_waits_out_a_pause() {
    let (world, resource) = (World::default(), Resource::new("model", 1));
    let refused = world.call_if(secs(1), down_until(BRIEFLY, Some(secs(30))));
    let timed = world.runner().using(&resource).parallel([refused]);
    let untimed = Runner::untimed().using(&resource).parallel((0..3).map(|_| world.call(secs(1))));
    let (_, untimed) = world.clock.block_on(both(timed, untimed));
    assert!(untimed.iter().all(|task| *task.result().unwrap() < secs(3)));
}

#[test]
fn a_learned_window_does_not_deadlock_nested_runs() {
    let world = &World::default();
    let provider = SimProfile::new().latency(secs(1), 0.5).refuse_above(4);
    let provider = &SimProvider::new(world.clock.clone(), 1, provider);
    let runner = &world.runner().concurrency(16);
    world.clock.block_on(runner.parallel((0..40).map(|_| provider.task("teach"))));
    let outer = |_| {
        task(
            "outer",
            move |_| async move { runner.run(provider.task("inner")).await.into_result() },
        )
    };
    assert!(
        world.clock.block_on(runner.parallel((0..16).map(outer))).iter().all(|task| task.is_ok())
    );
    assert!(world.now() < secs(120), "{:?}", world.now());
}
