use std::time::Duration;

use fanlane::FailureKind::{Deadline, Error, Timeout};
use fanlane::{Clock, Verdict, task};

use crate::support::{RETRY, Service, brief, briefs, secs};

#[test]
fn a_timeout_drops_the_attempt_and_backs_off() {
    let service = Service::default();
    let tasks =
        [service.task("hangs", &[(99, Ok(0))]), service.task("mends", &[(99, Ok(0)), (1, Ok(1))])];
    let run = service.runner().timeout(secs(5)).parallel(tasks);
    let settled = service.run_and(run, 10, || assert_eq!(service.in_flight.get(), 1));
    assert_eq!(briefs(&settled), [(Err(Timeout), 3), (Ok(1), 2)]);
    assert_eq!(service.starts("hangs"), [0, 6, 12].map(secs));
    assert_eq!((settled[0].run_time(), settled[0].usage().unknown_calls), (secs(15), 3));
}

#[test]
fn a_timeout_starts_with_the_attempt_and_not_in_the_queue() {
    let service = Service::default();
    let tasks = (0..10).map(|n| service.task("job", &[(4, Ok(n))]));
    let run = service.runner().concurrency(1).retries(0).timeout(secs(5)).parallel(tasks);
    assert_eq!(service.run(run.fail_fast()), Ok(Vec::from_iter(0..10)));
}

#[test]
fn each_task_times_out_by_its_own_setting() {
    let service = Service::default();
    let timeouts = [secs(50), secs(2), Duration::MAX, secs(9), secs(1), secs(70), secs(3)];
    let tasks = timeouts.map(|timeout| service.task("job", &[(60, Ok(0))]).timeout(timeout));
    let runner = service.runner().concurrency(2).retries(0).timeout(secs(5));
    let times = service.run(runner.parallel(tasks)).into_iter().map(|settled| settled.run_time());
    assert_eq!(Vec::from_iter(times), timeouts.map(|timeout| timeout.min(secs(60))));
}

#[test]
fn slow_input_or_a_blocking_consumer_takes_nothing_from_a_timeout() {
    let service = Service::default();
    let tasks = (0..4).map(|n| {
        service.clock.advance(secs(100));
        service.task("job", &[(4 * u64::from(n % 2), Ok(n))])
    });
    let run = service.runner().concurrency(1).retries(0).timeout(secs(5)).parallel(tasks);
    let run = run.for_each(|_, settled| {
        service.clock.advance(secs(100));
        async move { assert!(settled.is_ok()) }
    });
    service.run(run).unwrap();
}

#[test]
fn a_deadline_drops_running_attempts_and_settles_the_rest() {
    let service = Service::default();
    let tasks = [3, 20, 20, 1].map(|time| service.task("job", &[(time, Ok(0))]));
    let settled = service.run(service.runner().concurrency(2).deadline(secs(10)).parallel(tasks));
    let cut = Err(Deadline);
    assert_eq!(briefs(&settled), [(Ok(0), 1), (cut, 1), (cut, 1), (cut, 0)]);
    assert_eq!((service.now(), service.in_flight.get()), (secs(10), 0));
}

#[test]
fn a_deadline_starts_at_each_runs_first_poll() {
    let service = Service::default();
    let runner = service.runner().deadline(secs(10));
    let runs = [(); 3].map(|()| runner.run(service.task("job", &[(9, Ok(0))])));
    service.clock.advance(secs(100));
    assert!(runs.into_iter().all(|run| service.run(run).is_ok()));
}

#[test]
fn a_retry_that_cannot_start_before_the_deadline_is_not_waited_for() {
    let service = Service::default();
    let runner = service.runner().deadline(secs(10) + secs(1) / 2);
    let tasks =
        [service.task("late", &[(10, RETRY)]), service.task("spent", &[(10, RETRY)]).retries(0)];
    let settled = service.run(runner.parallel(tasks));
    assert_eq!(briefs(&settled), [(Err(Deadline), 1), (Err(Error), 1)]);
    assert_eq!(settled[0].result().unwrap_err().error(), Some(&Verdict::Retry));
    assert_eq!(service.now(), secs(10));
}

#[test]
fn a_deadline_holds_for_tasks_that_never_wait() {
    let service = Service::default();
    let clock = &service.clock;
    let blocking = |_| {
        task("blocks", move |_| async move {
            clock.advance(secs(1));
            Ok::<_, ()>(())
        })
    };
    let settled = service.run(service.runner().deadline(secs(3)).parallel((0..9).map(blocking)));
    assert_eq!((brief(&settled[2]), brief(&settled[3])), ((Ok(()), 1), (Err(Deadline), 0)));
    assert_eq!(clock.now(), secs(3));
}
