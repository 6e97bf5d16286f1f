use std::cell::Cell;

use fanlane::FailureKind::{Cancelled, Deadline, Error, Fatal, Stopped};
use fanlane::{CancelToken, Usage, task};

use crate::support::{RETRY, STOP, Service, brief, briefs, secs};

#[test]
fn a_nested_run_has_no_retry_or_timeout_of_its_own_and_is_counted_once() {
    let service = Service::default();
    let runner = service.runner().timeout(secs(5));
    let inner = [Ok(0), RETRY]
        .map(|reply| service.task("inner", &[(4, reply)]).usage(|_| Usage::tool_call()));
    let settled = service.run(runner.run(runner.parallel(inner).fail_fast().into_task("outer")));
    assert_eq!((brief(&settled), service.calls()), ((Err(Error), 1), 4));
    assert_eq!((settled.usage().tool_calls, settled.result().unwrap_err().task()), (4, "inner"));
}

#[test]
fn the_usage_of_a_nested_run_that_fails_fast_includes_the_tasks_it_drops() {
    let service = Service::default();
    let metered = |replies| service.task("inner", replies).usage(|_| Usage::tool_call());
    let inner = [metered(&[(1, RETRY), (99, Ok(0))]), metered(&[(5, RETRY)]).retries(0)];
    let runner = service.runner();
    let usage =
        service.run(runner.run(runner.parallel(inner).fail_fast().into_task("outer"))).usage();
    assert_eq!((usage.tool_calls, usage.unknown_calls), (2, 1));
}

#[test]
fn a_nested_run_inherits_cancellation_and_draining() {
    for (drains, running, end) in [(false, Err(Cancelled), 1), (true, Ok(0), 5)] {
        let (service, token) = (Service::default(), CancelToken::new());
        let inner = (0..2).map(|n| service.task("inner", &[(5, Ok(n))]));
        let nested = service.runner().concurrency(1).parallel(inner).into_task("outer");
        let stop = || if drains { token.drain("enough") } else { token.cancel("enough") };
        let settled = service.run_and(service.runner().cancel_on(&token).run(nested), 1, stop);
        assert_eq!(briefs(settled.result().unwrap()), [(running, 1), (Err(Cancelled), 0)]);
        assert_eq!(service.now(), secs(end));
    }
}

#[test]
fn a_nested_run_inherits_what_is_left_of_the_deadline() {
    let (service, left) = (&Service::default(), &Cell::new(None));
    let inner = task("inner", |attempt| {
        left.set(attempt.time_left());
        service.call("inner", (99, Ok(0)))
    });
    let nested =
        service.runner().parallel([inner]).fail_fast().into_task("outer").map(|all| all[0]);
    let tasks = [service.task("before", &[(4, Ok(0))]), nested.boxed_local()];
    let settled = service.run(service.runner().concurrency(1).deadline(secs(10)).parallel(tasks));
    assert_eq!(
        (brief(&settled[1]).0, left.get(), service.now()),
        (Err(Deadline), Some(secs(6)), secs(10))
    );
}

#[test]
fn a_fatal_error_that_fails_a_nested_run_stops_the_outer_one() {
    let service = Service::default();
    let runner = service.runner().concurrency(1);
    let nested =
        |_| runner.parallel([service.task("bad key", &[(1, STOP)])]).fail_fast().into_task("outer");
    let settled = service.run(runner.parallel((0..2).map(nested)));
    assert_eq!(briefs(&settled), [(Err(Fatal), 1), (Err(Stopped), 0)]);
}
