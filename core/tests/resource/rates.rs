use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use fanlane::gate::Quota;
use fanlane::testing::{VirtualClock, VirtualSleep};
use fanlane::work::{Attempted, Call};
use fanlane::{Clock, FailureKind, Rate, Resource, Runner, Task, Usage, Work};

use crate::support::*;

fn limited(rate: Rate) -> (World, Resource) {
    (World::default(), Resource::new("model", 1_000).rate(rate))
}

fn run_calls(world: &World, resource: &Resource, calls: usize) -> impl IntoFuture {
    world.runner().using(resource).parallel((0..calls).map(|_| world.call(secs(1))))
}

/// The most starts in any minute, ends included.
fn busiest_minute(world: &World) -> usize {
    let starts = world.starts.borrow();
    let within = |&from| world.starts_in(from, from + secs(60) + Duration::from_nanos(1));
    starts.iter().map(within).max().unwrap()
}

#[test]
fn starts_are_spread_evenly() {
    let (world, resource) = limited(Rate::requests_per_minute(60));
    world.clock.block_on(run_calls(&world, &resource, 30));
    assert_eq!(*world.starts.borrow(), (0..30).map(secs).collect::<Vec<_>>());
}

#[test]
fn no_rolling_minute_holds_more_than_the_limit() {
    for burst in [0, 10, 60, 600] {
        let (world, resource) = limited(Rate::requests_per_minute(60).burst(secs(burst)));
        world.clock.block_on(run_calls(&world, &resource, 240));
        assert_eq!(busiest_minute(&world), 60);
        assert_eq!(world.starts_in(secs(0), millis(1)), (burst as usize + 1).min(60));
        assert!(world.now() < secs(241));
    }
}

#[test]
fn the_limit_holds_across_live_changes() {
    let rate = |per_minute| Rate::requests_per_minute(per_minute).burst(secs(60));
    let (world, resource) = limited(rate(60));
    let change = async {
        for per_minute in [30, 60, 10, 60, 60, 59, 60] {
            world.after(secs(25), async { resource.set_rate(rate(per_minute)) }).await;
        }
    };
    world.clock.block_on(both(run_calls(&world, &resource, 300), change));
    assert_eq!(busiest_minute(&world), 60);
}

#[test]
fn a_lower_rate_counts_the_starts_before_it() {
    let (world, resource) = limited(Rate::requests_per_minute(600));
    let change = world.after(secs(10), async { resource.set_rate(Rate::requests_per_minute(60)) });
    world.clock.block_on(both(run_calls(&world, &resource, 150), change));
    assert_eq!(world.starts_in(millis(10_001), secs(64)), 0);
}

#[test]
fn a_higher_rate_reaches_those_who_wait() {
    for rate in [Rate::requests_per_second(100), Rate::UNLIMITED] {
        let (world, resource) = limited(Rate::requests_per_minute(1));
        let change = world.after(millis(500), async { resource.set_rate(rate) });
        world.clock.block_on(both(run_calls(&world, &resource, 10), change));
        assert_eq!(world.starts_in(secs(0), millis(600)), 10);
    }
}

#[test]
fn a_slot_counts_from_the_real_start() {
    let (world, resource) = limited(Rate::requests_per_minute(60));
    let database = Resource::new("db", 5);
    let holder = world.runner().run(world.call(secs(10)).using(database.weighted(5)));
    let tasks = (0..3).map(|_| world.call(secs(1)).using(&resource).using(&database));
    let (holder, _) = world.clock.block_on(both(holder, world.runner().parallel(tasks)));
    assert!(holder.is_ok());
    assert_eq!(*world.starts.borrow(), [0, 10, 11, 12].map(secs));
}

#[test]
fn coarse_timers_do_not_lower_the_rate() {
    #[derive(Clone)]
    struct Coarse(VirtualClock);
    impl Clock for Coarse {
        type Sleep = VirtualSleep;
        fn now(&self) -> Duration {
            self.0.now()
        }
        fn sleep_until(&self, at: Duration) -> VirtualSleep {
            self.0.sleep_until(millis((at.as_millis() as u64 / 4 + 1).saturating_mul(4)))
        }
    }
    let (world, resource) = limited(Rate::requests_per_second(2_000));
    let runner = Runner::new(Coarse(world.clock.clone())).concurrency(64).using(&resource);
    world.clock.block_on(runner.parallel((0..4_000).map(|_| world.call(secs(0)))));
    assert!((millis(1_990)..millis(2_030)).contains(&world.now()), "{:?}", world.now());
}

/// The seconds that 200 calls of a second take at 60,000 tokens a minute.
fn time_for_tokens(estimate: Option<u64>, used: u64) -> u64 {
    let (world, resource) =
        limited(Rate::tokens_per_minute(60_000).and(Rate::requests_per_second(100)));
    let call = |_| {
        let call = world.call(secs(1)).usage(move |_| Usage::tokens(used));
        estimate.into_iter().fold(call, |call, tokens| call.estimate(Usage::tokens(tokens)))
    };
    world.clock.block_on(world.runner().using(&resource).parallel((0..200).map(call)));
    world.now().as_secs()
}

#[test]
fn real_usage_corrects_the_estimate() {
    for estimate in [Some(1_000), Some(100), Some(3_000), None] {
        let time = time_for_tokens(estimate, 1_000);
        assert!((190..=212).contains(&time), "{time} s with {estimate:?}");
    }
}

#[test]
fn requests_are_limited_beside_tokens() {
    assert_eq!(time_for_tokens(Some(1), 1), 2);
}

#[test]
fn an_estimate_above_the_limit_fails_at_once() {
    let (world, resource) = limited(Rate::tokens_per_minute(1_000));
    let call = world.call(secs(1)).using(&resource).estimate(Usage::tokens(1_001));
    let settled = world.clock.block_on(world.runner().run(call));
    assert_eq!(reason(&settled), "the task expects 1001 tokens, and `model` allows 1000");
}

#[test]
fn an_untimed_runner_refuses_a_rate() {
    let (world, resource) = limited(Rate::requests_per_minute(60));
    let settled = world.clock.block_on(Runner::untimed().using(&resource).run(world.call(secs(1))));
    assert_eq!((kind(&settled), settled.attempts()), (Some(FailureKind::NoClock), 0));
}

#[test]
fn extreme_rates_do_not_overflow() {
    for period in [Duration::from_nanos(1), Duration::MAX] {
        let rate = Rate::requests(u64::MAX, period).and(Rate::tokens(u64::MAX, period));
        let (world, resource) = limited(rate.burst(Duration::MAX));
        let call =
            |_| world.call(secs(1)).estimate(Usage::tokens(1)).usage(|_| Usage::tokens(u64::MAX));
        let settled =
            world.clock.block_on(world.runner().using(&resource).parallel((0..3).map(call)));
        assert!(settled.iter().all(|task| task.is_ok()));
    }
}

#[test]
#[should_panic = "a rate must be at least 1"]
fn a_zero_rate_panics() {
    let _ = Rate::requests_per_minute(0);
}

#[test]
#[should_panic = "period must be longer than zero"]
fn a_zero_period_panics() {
    let _ = Rate::tokens(1, Duration::ZERO);
}

#[test]
#[should_panic = "one limit on requests"]
fn two_limits_on_requests_panic() {
    let _ = Rate::requests_per_minute(60).and(Rate::requests_per_second(5));
}

/// A call whose reply has rate-limit headers.
struct Reports(Quota);

impl Work for Reports {
    type Output = ();
    type Error = ();

    fn poll(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        _: &mut Context<'_>,
    ) -> Poll<Attempted<(), ()>> {
        call.report_quota(self.0);
        Poll::Ready(Ok(()))
    }
}

/// When four calls of 100 tokens start, after a reply with these headers.
fn starts_after(headers: impl FnOnce(&mut Quota)) -> Vec<Duration> {
    let (world, mut quota) = (World::default(), Quota::default());
    headers(&mut quota);
    let runner = world.runner();
    assert!(world.clock.block_on(runner.run(Task::new("first", Reports(quota)))).is_ok());
    let call = |_| world.call(secs(1)).estimate(Usage::tokens(100));
    world.clock.block_on(runner.parallel((0..4).map(call)));
    world.starts.take()
}

#[test]
fn no_more_starts_than_the_headers_say_remains() {
    let starts = starts_after(|quota| {
        (quota.requests.remaining, quota.requests.reset) = (Some(2), Some(secs(30)));
    });
    assert_eq!(starts, [0, 0, 30, 30].map(secs));
}

#[test]
fn an_allowance_of_known_size_refills_evenly() {
    let starts = starts_after(|quota| {
        (quota.tokens.limit, quota.tokens.remaining) = (Some(3_100), Some(100));
        quota.tokens.reset = Some(secs(60));
    });
    assert_eq!(starts, [0, 2, 4, 6].map(secs));
}

#[test]
fn an_allowance_that_comes_back_after_the_deadline_is_not_waited_for() {
    let (world, mut quota) = (World::default(), Quota::default());
    (quota.requests.remaining, quota.requests.reset) = (Some(0), Some(secs(30)));
    let runner = world.runner().deadline(secs(20));
    assert!(world.clock.block_on(runner.run(Task::new("first", Reports(quota)))).is_ok());
    let settled = world.clock.block_on(runner.run(world.call(secs(1))));
    assert_eq!((kind(&settled), world.now()), (Some(FailureKind::Deadline), secs(0)));
}

#[test]
fn an_absurd_header_holds_calls_back_for_the_patience_at_most() {
    let starts = starts_after(|quota| {
        (quota.requests.remaining, quota.requests.reset) = (Some(0), Some(Duration::MAX));
    });
    assert_eq!(starts, [secs(120); 4]);
}
