//! Gates together with the runner's other features.

use std::task::{Context, Poll};
use std::time::Duration;

use fanlane::gate::{Entry, Gate, GateHandle, Outcome, Pass, Request, Waiter};
use fanlane::{Budget, Cache, CacheKey, Clock, Keyed, Rate, Resource, Scope, Usage, task};

use crate::support::{Service, secs};

/// A gate whose answer takes a round trip of 5 s.
struct Distant;

struct RoundTrip(Duration);

impl Gate for Distant {
    fn name(&self) -> &str {
        "distant"
    }

    fn enter(&self, request: &mut Request<'_>) -> Entry {
        Entry::Ask(Box::new(RoundTrip(request.now().unwrap() + secs(5))))
    }

    fn leave(&self, _pass: Pass, _outcome: &Outcome<'_>) {}
}

impl Waiter for RoundTrip {
    fn poll(&mut self, request: &mut Request<'_>, _cx: &mut Context<'_>) -> Poll<Entry> {
        request.wake_at(self.0);
        if request.now() < Some(self.0) {
            Poll::Pending
        } else {
            Poll::Ready(Entry::Admit(Pass(0)))
        }
    }
}

#[test]
fn a_rate_counts_from_the_start_that_follows_another_gates_round_trip() {
    let service = Service::default();
    let rated = Resource::new("rated", 9).rate(Rate::requests(1, secs(10)));
    let job = || service.task("job", &[(0, Ok(0))]).using(&rated);
    _ = service.run(service.runner().parallel([job().using(GateHandle::new(Distant)), job()]));
    let starts = service.starts("job");
    assert!(starts[0] == secs(5) && starts[1] >= secs(15), "{starts:?}");
}

#[test]
fn jobs_stages_and_the_consumer_can_share_one_permit() {
    let (service, only) = (&Service::default(), &Resource::new("only", 1));
    let (runner, job) = (&service.runner(), |n| service.task("job", &[(1, Ok(n))]).using(only));
    let run = runner.pipeline(0..4).stage(job).stage(job).for_each(|_, _| async move {
        assert!(runner.run(job(0)).await.is_ok());
    });
    assert_eq!((service.run(run), service.now()), (Ok(()), secs(12)));
}

#[test]
fn a_cancelled_holder_frees_its_permit_for_a_waiting_consumer() {
    let (service, only) = (&Service::default(), &Resource::new("only", 1));
    let job = |time| service.task("job", &[(time, Ok(0))]).using(only);
    let token = fanlane::CancelToken::new();
    let run = service.runner().cancel_on(&token).parallel([1, 99].map(job));
    let run =
        run.for_each(|_, _| async move { assert!(service.runner().run(job(1)).await.is_ok()) });
    assert!(service.run_and(run, 5, || token.cancel("enough")).is_err());
    assert_eq!(service.now(), secs(7));
}

#[test]
fn a_permit_is_free_while_its_task_waits_to_retry() {
    let (service, only) = (Service::default(), Resource::new("only", 1));
    let flaky = service.task("flaky", &[(1, crate::support::RETRY), (1, Ok(0))]);
    _ = service
        .run(service.runner().using(&only).parallel([flaky, service.task("next", &[(1, Ok(0))])]));
    assert_eq!((service.starts("next"), service.now()), (vec![secs(1)], secs(3)));
}

#[test]
fn a_task_does_not_wait_for_a_cached_read_that_waits_for_its_ancestors_refund() {
    let (service, cache) = (&Service::default(), &Cache::in_flight_only());
    let runner = &service.runner().budget(&Budget::tokens(100));
    let read = move || {
        let read = service.task("read", &[(1, Ok(7))]).estimate(Usage::tokens(60));
        read.cached(cache, CacheKey::new("read", "1", Scope::public())).boxed_local()
    };
    let agent = task("agent", move |_| async move {
        service.clock.sleep(secs(1)).await;
        Ok(runner.run(read()).await.attempts())
    });
    let agent = agent.estimate(Usage::tokens(60)).usage(|_| Usage::ZERO).boxed_local();
    assert_eq!(service.run(runner.parallel([agent, read()]).fail_fast()), Ok(vec![0, 7]));
    assert_eq!(service.now(), secs(2));
}

#[test]
fn a_nested_task_does_not_wait_for_a_cached_read_that_needs_its_ancestors_lane() {
    let (service, cache) = (Service::default(), Cache::in_flight_only());
    let (hosts, runner) =
        (Keyed::new(|_| Resource::new("host", 1)), service.runner().concurrency(1));
    let fetch = || service.task("fetch", &[(1, Ok(7))]).using(hosts.get("a"));
    let read = || fetch().cached(&cache, CacheKey::new("read", "1", Scope::public())).boxed_local();
    let nested = runner.parallel([read()]).fail_fast().into_task("nested").map(|all| all[0]);
    // Another run has the host, so the first read stands aside.
    let runs = (runner.run(fetch()), runner.parallel([read(), nested.boxed_local()]).fail_fast());
    assert_eq!(service.run(futures_lite::future::zip(runs.0, runs.1)).1, Ok(vec![7, 7]));
    assert_eq!(service.now(), secs(2));
}
