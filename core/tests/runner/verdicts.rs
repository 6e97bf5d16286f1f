use std::time::Duration;

use fanlane::FailureKind::{Error, Fatal, NoClock, Stopped, Throttled};
use fanlane::{Hedge, Runner, Verdict};

use crate::support::{FAIL, RETRY, STOP, Service, brief, briefs, secs, throttled};

#[test]
fn retry_and_fail_touch_no_other_task() {
    let service = Service::default();
    let tasks = [
        service.task("retry", &[(1, RETRY)]),
        service.task("fail", &[(1, FAIL)]),
        service.task("next", &[(1, Ok(1))]),
    ];
    let settled = service.run(service.runner().concurrency(2).parallel(tasks));
    assert_eq!(briefs(&settled), [(Err(Error), 3), (Err(Error), 1), (Ok(1), 1)]);
    assert_eq!(service.starts("next"), [secs(1)]);
}

#[test]
fn stop_drains_its_own_run_and_no_other() {
    let service = Service::default();
    let runner = service.runner().concurrency(3);
    let tasks = [
        service.task("paid for", &[(5, Ok(0))]),
        service.task("backing off", &[(1, RETRY)]).backoff(fanlane::Backoff::from_fn(|_| secs(99))),
        service.task("bad key", &[(2, STOP)]),
        service.task("later", &[(1, Ok(3))]),
    ];
    let settled = service.run(runner.parallel(tasks));
    assert_eq!(
        briefs(&settled),
        [(Ok(0), 1), (Err(Stopped), 1), (Err(Fatal), 1), (Err(Stopped), 0)]
    );
    assert!(settled[3].result().unwrap_err().reason().unwrap().contains("bad key"));
    assert_eq!(service.now(), secs(5));
    assert!(service.run(runner.run(service.task("next run", &[(1, Ok(0))]))).is_ok());
}

#[test]
fn fail_fast_reports_the_error_that_stopped_the_run() {
    let service = Service::default();
    let tasks = (0..1_000).map(|n| match n {
        2 => service.task("bad key", &[(2, STOP)]),
        _ => service.task("other", &[(1 + n, RETRY)]),
    });
    let failure = service.run(service.runner().parallel(tasks).fail_fast()).unwrap_err();
    assert_eq!((failure.task(), failure.error()), ("bad key", Some(&Verdict::Stop)));
    assert_eq!((service.now(), service.in_flight.get()), (secs(2), 0));
}

#[test]
fn throttled_calls_are_counted_but_use_no_retries() {
    let service = Service::default();
    let mut replies = vec![(0, throttled(3)); 5];
    replies.extend([(0, RETRY), (0, Ok(1))]);
    let settled = service.run(service.runner().retries(1).run(service.task("busy", &replies)));
    assert_eq!(brief(&settled), (Ok(1), 7));
    assert!(service.starts("busy")[..6].windows(2).all(|pair| pair[1] - pair[0] >= secs(3)));
    assert!(settled.queue_time() >= secs(15) && settled.run_time().is_zero());
}

#[test]
fn with_no_retries_a_throttled_call_is_the_only_one() {
    let service = Service::default();
    let busy = service.task("busy", &[(0, throttled(1))]);
    assert_eq!(brief(&service.run(service.runner().retries(0).run(busy))), (Err(Throttled), 1));
}

#[test]
fn clones_of_a_runner_share_what_they_learn_about_throttling() {
    let service = Service::default();
    let runner = service.runner();
    let refused = (0..3).map(|_| service.task("first", &[(0, throttled(10))]));
    _ = service.run(runner.clone().retries(0).parallel(refused));
    _ = service.run(service.runner().run(service.task("stranger", &[(0, Ok(0))])));
    _ = service.run(runner.concurrency(9).run(service.task("clone", &[(0, Ok(0))])));
    assert_eq!(service.starts("stranger"), [secs(0)]);
    assert!(service.starts("clone")[0] > secs(0));
}

#[test]
fn an_absurd_retry_after_is_not_waited_for() {
    let service = Service::default();
    let absurd = [(0, Err(Verdict::Throttled(Some(Duration::MAX))))];
    let tasks = (0..20).map(|_| service.task("busy", &absurd));
    let settled = service.run(service.runner().parallel(tasks));
    assert!(settled.iter().all(|settled| brief(settled).0 == Err(Throttled)));
    // It takes a few different tasks to show that the wait is not one item's.
    assert!(service.now() < secs(1) && service.calls() == 5);
}

#[test]
fn endless_throttling_ends_with_the_runners_patience() {
    let service = Service::default();
    let tasks = (0..50).map(|_| service.task("busy", &[(0, throttled(1))]));
    let settled = service.run(service.runner().parallel(tasks));
    assert!(settled.iter().all(|settled| brief(settled).0 == Err(Throttled)));
    assert!((secs(100)..secs(150)).contains(&service.now()), "{:?}", service.now());
}

#[test]
fn an_untimed_runner_retries_at_once_but_not_after_throttling() {
    let service = Service::default();
    let tasks = [service.task("down", &[(0, RETRY)]), service.task("busy", &[(0, throttled(1))])];
    let settled = service.run(Runner::untimed().parallel(tasks));
    assert_eq!(briefs(&settled), [(Err(Error), 3), (Err(Throttled), 1)]);
    assert_eq!(service.now(), secs(0));
}

#[test]
fn an_untimed_runner_refuses_what_needs_time() {
    let (service, runner) = (Service::default(), Runner::untimed());
    let job = || service.task("job", &[(0, Ok(0))]);
    let runs = [
        runner.clone().timeout(secs(1)).run(job()),
        runner.clone().deadline(secs(1)).run(job()),
        runner.run(job().timeout(secs(1))),
        runner.run(job().hedge(&Hedge::after(secs(1)))),
    ];
    for run in runs {
        let settled = service.run(run);
        assert_eq!(brief(&settled), (Err(NoClock), 0));
        assert!(settled.result().unwrap_err().reason().unwrap().contains("untimed"));
    }
}
