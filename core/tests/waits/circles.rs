//! Circular waits end when they close.

use fanlane::gate::GateHandle;
use fanlane::{Budget, Clock, FailureKind, Resource, Runner, Settled, Task, Usage, Work, task};
use futures_lite::future::zip;

use crate::{World, kind, reason, secs};

type Inner = Settled<std::time::Duration, ()>;

/// A task that holds `held`, and after a second awaits a call that needs `needed`.
fn holder<'a>(
    world: &'a World,
    runner: &'a Runner<impl Clock>,
    name: usize,
    (held, needed): (&'a GateHandle, &'a GateHandle),
) -> Task<impl Work<Output = Inner, Error = ()>> {
    let call = move || world.call(secs(1)).estimate(Usage::tokens(10)).usage(|_| Usage::ZERO);
    task(name, move |_| async move {
        world.clock.sleep(secs(1)).await;
        Ok(runner.run(call().using(needed)).await)
    })
    .estimate(Usage::tokens(10))
    .usage(|_| Usage::ZERO)
    .using(held)
}

#[test]
fn a_circle_of_a_permit_and_a_reservation_refuses_one_task_and_names_the_others() {
    let world = &World::default();
    let (permit, budget) = (Resource::new("db", 1), Budget::tokens(10).named("tokens"));
    let (runner, gates) = (&world.runner(), [permit.as_ref(), budget.as_ref()]);
    let tasks = [0, 1].map(|n| holder(world, runner, n, (gates[n], gates[1 - n])));
    let (inner, end) = world.run(runner.parallel(tasks).fail_fast());
    let inner = inner.unwrap();
    assert_eq!(
        (kind(&inner[0]), kind(&inner[1]), end),
        (None, Some(FailureKind::Refused), secs(2))
    );
    assert_eq!(
        reason(&inner[1]),
        "tasks wait in a circle: `call` waits for `db`, held by `0`; \
         `call` waits for `tokens`, held by `1`"
    );
}

#[test]
fn a_ring_of_any_length_loses_one_task_on_any_runner() {
    for (length, is_timed) in [(2, false), (3, true), (7, false), (3_000, true)] {
        let world = &World::default();
        let runner = if is_timed { world.runner().boxed() } else { Runner::untimed().boxed() };
        let runner = &runner.concurrency(length);
        let ring = Vec::from_iter((0..length).map(|n| Resource::new(n, 1)));
        let gates = |n: usize| (ring[n].as_ref(), ring[(n + 1) % length].as_ref());
        let tasks = (0..length).map(|n| holder(world, runner, n, gates(n)));
        let (inner, end) = world.run(runner.parallel(tasks).fail_fast());
        let refused = inner.unwrap().iter().filter(|inner| !inner.is_ok()).count();
        assert_eq!((refused, end), (1, secs(length as u64)));
    }
}

#[test]
fn a_wait_that_only_looks_like_a_circle_loses_nothing() {
    let world = &World::default();
    let (a, b) = (Resource::new("a", 2), Resource::new("b", 1));
    let (runner, gates) = (&world.runner(), [a.as_ref(), b.as_ref()]);
    let holders =
        runner.parallel([0, 1].map(|n| holder(world, runner, n, (gates[n], gates[1 - n]))));
    // The second permit of `a` comes back by itself, however late.
    let slow = runner.run(world.call(secs(5_000)).using(&a));
    let ((_, inner), end) = world.run(zip(slow, holders.fail_fast()));
    assert!(inner.unwrap().iter().all(|inner| inner.is_ok()));
    assert_eq!(end, secs(5_002));
}

#[test]
fn spending_by_a_third_task_can_close_a_circle() {
    let world = &World::default();
    let (permit, budget) = (Resource::new("db", 1), Budget::tokens(20));
    let (runner, gates) = (&world.runner(), [permit.as_ref(), budget.as_ref()]);
    let holders =
        runner.parallel([0, 1].map(|n| holder(world, runner, n, (gates[n], gates[1 - n]))));
    let spender = runner.run(world.call(secs(100)).estimate(Usage::tokens(10)).using(&budget));
    let ((_, inner), end) = world.run(zip(spender, holders.fail_fast()));
    let refused = inner.unwrap().iter().filter(|inner| !inner.is_ok()).count();
    assert_eq!((refused, end), (1, secs(101)));
}

#[test]
fn an_inner_task_that_fits_only_once_its_parent_ends_is_refused_at_once() {
    for is_behind_foreign_waker in [false, cfg!(feature = "std")] {
        let world = &World::default();
        let runner = &world.runner().budget(&Budget::tokens(100));
        let call = |length, tokens| world.call(secs(length)).estimate(Usage::tokens(tokens));
        let parent = task("parent", |_| async {
            let run = runner.parallel([call(60, 10), call(1, 50)]);
            Ok::<_, ()>(match is_behind_foreign_waker {
                true => crate::behind_foreign_waker(run).await,
                false => run.await,
            })
        });
        let (settled, end) = world.run(runner.run(parent.estimate(Usage::tokens(60))));
        let inner = settled.into_result().unwrap();
        assert_eq!((kind(&inner[0]), kind(&inner[1])), (None, Some(FailureKind::Budget)));
        assert_eq!((inner[1].queue_time(), end), (secs(0), secs(60)));
        assert!(reason(&inner[1]).contains("`parent`"), "{}", reason(&inner[1]));
    }
}

#[test]
fn an_inner_task_waits_for_another_parent_that_is_getting_on() {
    let world = &World::default();
    let (budget, other) = (Budget::tokens(10), Resource::new("other", 2));
    let (runner, gates) = (&world.runner(), [budget.as_ref(), other.as_ref()]);
    let tasks = [0, 1].map(|n| holder(world, runner, n, (gates[n], gates[1 - n])));
    let (inner, end) = world.run(runner.parallel(tasks).fail_fast());
    assert!(inner.unwrap().iter().all(|inner| inner.is_ok()));
    assert_eq!(end, secs(3));
}
