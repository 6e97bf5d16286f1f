//! Waits that outlast the run's deadline, and waits that only seem to.

use std::task::{Context, Poll};
use std::time::Duration;

use fanlane::gate::{Entry, Gate, GateHandle, Outcome, Pass, Refusal, Request, Waiter};
use fanlane::{FailureKind, Rate, Resource, Usage};

use crate::support::*;

const DEADLINE: Option<FailureKind> = Some(FailureKind::Deadline);

fn limited(rate: Rate) -> (World, Resource) {
    (World::default(), Resource::new("model", 1_000).rate(rate))
}

#[test]
fn a_slot_past_the_deadline_is_refused_at_once_and_one_before_it_is_waited_for() {
    let (world, resource) = limited(Rate::requests_per_minute(1));
    let call = |deadline| {
        let runner = world.runner().using(&resource).deadline(secs(deadline));
        world.clock.block_on(runner.run(world.call(secs(1))))
    };
    assert!(call(20).is_ok());
    let late = call(20);
    assert_eq!((kind(&late), late.attempts(), world.now()), (DEADLINE, 0, secs(1)));
    assert_eq!(reason(&late), "`model` has no slot before the deadline");
    assert!(call(61).is_ok());
}

#[test]
fn a_queue_is_refused_once_the_last_slot_is_used() {
    let (world, resource) = limited(Rate::requests_per_minute(6));
    let runner = world.runner().using(&resource).deadline(secs(29));
    let settled = world.clock.block_on(runner.parallel((0..50).map(|_| world.call(secs(1)))));
    assert_eq!(*world.starts.borrow(), [0, 10, 20].map(secs));
    assert!(settled[3..].iter().all(|task| kind(task) == DEADLINE));
    assert_eq!(world.now(), secs(21));
}

#[test]
fn a_waiter_is_refused_behind_others_that_have_more_time() {
    let (world, resource) = limited(Rate::requests_per_minute(1));
    let runner = world.runner().using(&resource);
    let patient = runner.parallel((0..4).map(|_| world.call(secs(1))));
    let hurried = runner.clone().deadline(secs(100)).run(world.call(secs(1)));
    let (patient, hurried) = world.clock.block_on(both(patient, hurried));
    assert!(patient.iter().all(|task| task.is_ok()));
    assert_eq!((kind(&hurried), hurried.queue_time().as_secs()), (DEADLINE, 61));
}

#[test]
fn tokens_that_a_running_call_may_give_back_are_waited_for() {
    for (used, expected) in [(10, None), (1_000, DEADLINE)] {
        let (world, resource) = limited(Rate::tokens_per_minute(1_000));
        let call = |tokens| {
            world.call(secs(5)).estimate(Usage::tokens(tokens)).usage(move |_| Usage::tokens(used))
        };
        let runner = world.runner().using(&resource).deadline(secs(20));
        let settled = world.clock.block_on(runner.parallel([1_000, 500].map(call)));
        assert_eq!((kind(&settled[1]), settled[1].queue_time()), (expected, secs(5)));
    }
}

#[test]
fn only_the_call_that_is_too_large_for_the_time_left_is_refused() {
    let (world, resource) = limited(Rate::tokens_per_minute(1_000).burst(secs(60)));
    let call = |tokens| world.call(secs(1)).estimate(Usage::tokens(tokens));
    let runner = world.runner().using(&resource).deadline(secs(20));
    let settled = world.clock.block_on(runner.parallel([600, 600, 400].map(call)));
    assert_eq!(Vec::from_iter(settled.iter().map(kind)), [None, DEADLINE, None]);
    assert_eq!(world.now(), secs(2));
}

/// Refuses after a round trip that ends at this time.
struct SlowRefusal(Duration);

impl Gate for SlowRefusal {
    fn name(&self) -> &str {
        "remote"
    }

    fn enter(&self, _: &mut Request<'_>) -> Entry {
        Entry::Ask(Box::new(Self(self.0)))
    }

    fn leave(&self, _: Pass, _: &Outcome<'_>) {}
}

impl Waiter for SlowRefusal {
    fn poll(&mut self, request: &mut Request<'_>, _: &mut Context<'_>) -> Poll<Entry> {
        if request.now() < Some(self.0) {
            request.wake_at(self.0);
            return Poll::Pending;
        }
        Poll::Ready(Entry::Refuse(Refusal::new(FailureKind::Refused, "no")))
    }
}

#[test]
fn a_slot_whose_holder_may_never_start_is_waited_for() {
    let (world, resource) = limited(Rate::requests_per_minute(1));
    let call = || world.call(secs(1)).using(&resource);
    let tasks = [call().using(GateHandle::new(SlowRefusal(secs(2)))), call()];
    let settled = world.clock.block_on(world.runner().deadline(secs(20)).parallel(tasks));
    assert_eq!(settled[1].result(), Ok(&secs(2)));
}

#[test]
fn a_pause_that_has_grown_past_the_deadline_is_not_waited_for() {
    let (world, resource) = (World::default(), Resource::new("model", 9));
    let refused = |_| world.call_if(secs(1), down_until(secs(100), Some(secs(30))));
    let runner = world.runner().using(&resource);
    let hurried = runner.clone().deadline(secs(5)).run(world.call(secs(1)));
    let hurried = async { (world.after(secs(20), hurried).await, world.now()) };
    let (_, (hurried, ended)) =
        world.clock.block_on(both(runner.parallel((0..20).map(refused)), hurried));
    assert_eq!((kind(&hurried), ended), (DEADLINE, secs(20)));
}
