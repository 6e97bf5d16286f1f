use std::cell::Cell;
use std::time::Duration;

use fanlane::FailureKind::{Cancelled, Deadline, Stopped};
use fanlane::{Backoff, CancelToken, Clock, Verdict};
use futures_lite::future::{block_on, poll_once};
use futures_lite::{StreamExt, stream};

use crate::support::{RETRY, STOP, Service, brief, briefs, secs, throttled};

const LONG_BACKOFF: Backoff = Backoff::exponential(Duration::from_secs(99), Duration::MAX);

#[test]
fn cancelling_drops_attempts_at_once_and_draining_lets_them_finish() {
    for drains in [false, true] {
        let (service, token) = (Service::default(), CancelToken::new());
        let single = fanlane::Resource::new("single", 1);
        let tasks = [
            service.task("done", &[(1, Ok(0))]),
            service.task("running", &[(9, Ok(1))]).using(&single),
            service.task("fails later", &[(7, RETRY)]),
            service.task("backing off", &[(1, RETRY)]).backoff(LONG_BACKOFF),
            service.task("throttled", &[(1, throttled(60))]),
            service.task("queued", &[(1, Ok(5))]).using(&single),
        ];
        let run = service.runner().cancel_on(&token).parallel(tasks);
        let stop = || if drains { token.drain("enough") } else { token.cancel("enough") };
        let settled = service.run_and(run, 5, stop);
        let (cut, running) = (Err(Cancelled), if drains { Ok(1) } else { Err(Cancelled) });
        assert_eq!(
            briefs(&settled),
            [(Ok(0), 1), (running, 1), (cut, 1), (cut, 1), (cut, 1), (cut, 0)]
        );
        assert_eq!((service.now(), service.in_flight.get()), (secs(if drains { 9 } else { 5 }), 0));
        let waiting = settled[3].result().unwrap_err();
        assert_eq!((waiting.reason(), waiting.error()), (Some("enough"), Some(&Verdict::Retry)));
    }
}

#[test]
fn a_drain_can_still_be_cancelled_or_meet_the_deadline() {
    for (cancel_at, kind, end) in [(5, Cancelled, 5), (50, Deadline, 10)] {
        let (service, token) = (Service::default(), CancelToken::new());
        let runner = service.runner().cancel_on(&token).deadline(secs(10));
        let run = async { (runner.run(service.task("job", &[(99, Ok(0))])).await, service.now()) };
        let drain = async {
            service.clock.sleep(secs(1)).await;
            token.drain("first");
        };
        let both = futures_lite::future::zip(run, drain);
        let ((settled, ended), ()) = service.run_and(both, cancel_at, || token.cancel("second"));
        assert_eq!((brief(&settled).0, ended), (Err(kind), secs(end)));
    }
}

#[test]
fn cancelling_reaches_every_lane_of_a_wide_run() {
    let (service, token) = (Service::default(), CancelToken::new());
    let tasks = (0..3_000).map(|_| service.task("job", &[(99, Ok(0))]));
    let run = service.runner().concurrency(2_000).cancel_on(&token).parallel(tasks);
    let settled = service.run_and(run, 1, || token.cancel("enough"));
    assert!(settled.iter().all(|s| brief(s) == (Err(Cancelled), (s.index() < 2_000).into())));
    assert_eq!((settled.len(), service.now()), (3_000, secs(1)));
}

#[test]
fn a_task_can_cancel_its_own_run() {
    let (service, token) = (Service::default(), &CancelToken::new());
    let job = |n| {
        service.task("job", &[(if n == 2 { 1 } else { 9 }, Ok(n))]).map(|_| token.cancel("found"))
    };
    let settled = service.run(service.runner().cancel_on(token).parallel((0..1_000).map(job)));
    assert_eq!(settled.iter().filter(|settled| settled.is_ok()).count(), 1);
    assert_eq!((service.calls(), service.now()), (4, secs(1)));
}

#[test]
fn a_stopped_run_delivers_what_it_pulled_and_lets_the_consumer_finish() {
    let (service, token, pulled) = (&Service::default(), CancelToken::new(), Cell::new(0));
    let tasks = (0..).map(|n| {
        pulled.set(n + 1);
        service.task("job", &[(if n == 1 { 99 } else { 1 }, Ok(n))])
    });
    let run = service.runner().concurrency(3).cancel_on(&token).parallel(tasks).in_order(4);
    let run = run.fold(Vec::new(), |mut seen, index, settled| async move {
        service.clock.sleep(secs(10)).await;
        seen.push((index, settled.is_ok()));
        seen
    });
    let stopped = service.run_and(run, 8, || token.cancel("enough")).unwrap_err();
    assert_eq!((stopped.kind(), stopped.reason()), (Cancelled, "enough"));
    assert!(pulled.get() >= 6);
    assert_eq!(
        stopped.into_inner(),
        Vec::from_iter((0..pulled.get() as usize).map(|n| (n, n != 1)))
    );
}

#[test]
fn a_stream_of_outcomes_ends_and_says_why() {
    let service = Service::default();
    let tasks = (0..).map(|n| service.task("job", &[(3, Ok(n))]));
    let mut outcomes =
        service.runner().concurrency(1).deadline(secs(7)).parallel(tasks).into_stream();
    assert_eq!(outcomes.stopped(), None);
    let kinds: Vec<_> =
        service.run((&mut outcomes).map(|(_, settled)| brief(&settled).0).collect());
    assert_eq!(kinds, [Ok(0), Ok(1), Err(Deadline), Err(Deadline)]);
    assert_eq!(outcomes.stopped().unwrap().kind(), Deadline);
}

#[test]
fn a_run_that_waits_for_input_still_stops() {
    for cause in ["token", "deadline", "verdict", "condition"] {
        let (service, token) = (Service::default(), CancelToken::new());
        let first = service.task("job", &[(1, if cause == "verdict" { STOP } else { Ok(0) })]);
        let runner = service.runner().cancel_on(&token);
        let runner = if cause == "deadline" { runner.deadline(secs(2)) } else { runner };
        let run = runner.parallel_stream(stream::once(first).chain(stream::pending()));
        let run = run.stop_when(|_| cause == "condition");
        let stopped = match cause {
            "token" => service.run_and(run, 2, || token.drain("enough")),
            _ => service.run(run),
        };
        assert_eq!(stopped.unwrap_err().into_inner().len(), 1, "{cause}");
    }
}

#[test]
fn fail_fast_on_a_stream_does_not_pass_off_a_part_as_the_whole() {
    let service = Service::default();
    let tasks = stream::once(service.task("job", &[(1, Ok(0))])).chain(stream::pending());
    let run = service.runner().deadline(secs(5)).parallel_stream(tasks).fail_fast();
    assert_eq!(service.run(run).unwrap_err().kind(), Deadline);
}

#[test]
fn a_stop_that_comes_after_the_last_outcome_stops_nothing() {
    let service = &Service::default();
    let tasks = (0..2).map(|n| service.task("job", &[(1, Ok(n))]));
    let run = service.runner().deadline(secs(5)).parallel(tasks);
    assert_eq!(service.run(run.for_each(|_, _| service.clock.sleep(secs(10)))), Ok(()));
}

#[test]
fn stop_when_drains_at_the_first_outcome_that_meets_it() {
    let (service, mut shown) = (Service::default(), Vec::new());
    let tasks =
        [(5, 0), (1, 1), (1, 2), (1, 3)].map(|(time, n)| service.task("job", &[(time, Ok(n))]));
    let run = service.runner().concurrency(2).parallel(tasks).stop_when(|settled| {
        shown.push(settled.index());
        settled.result() == Ok(&2)
    });
    assert_eq!(briefs(&service.run(run)), [(Ok(0), 1), (Ok(1), 1), (Ok(2), 1), (Err(Stopped), 0)]);
    assert_eq!(shown, [1, 2, 3, 0]);
}

#[test]
fn dropping_a_run_drops_its_attempts() {
    let service = Service::default();
    let mut run = service.runner().parallel((0..9).map(|_| service.task("job", &[(9, Ok(0))])));
    assert!(block_on(poll_once(&mut run)).is_none());
    assert_eq!(service.in_flight.get(), 4);
    drop(run);
    assert_eq!((service.in_flight.get(), service.calls()), (0, 4));
}

#[test]
fn any_of_a_runners_tokens_and_their_ancestors_stops_it() {
    for which in 0..3 {
        let (service, root, other) = (Service::default(), CancelToken::new(), CancelToken::new());
        let leaf = root.child().child();
        let runner = service.runner().cancel_on(&leaf).cancel_on(&other);
        let run = runner.run(service.task("job", &[(9, Ok(0))]));
        let settled = service.run_and(run, 1, || [&root, &leaf, &other][which].cancel("enough"));
        assert_eq!((brief(&settled).0, service.now()), (Err(Cancelled), secs(1)));
    }
}

#[test]
fn a_child_stops_alone_and_the_first_reason_of_the_most_force_stands() {
    let parent = CancelToken::new();
    let (child, sibling) = (parent.child(), parent.child());
    child.drain("slowly");
    assert_eq!((child.is_cancelled(), child.reason()), (false, Some("slowly".into())));
    assert_eq!((parent.reason(), sibling.reason()), (None, None));
    parent.cancel("now");
    parent.cancel("again");
    parent.drain("too late");
    assert_eq!((child.is_cancelled(), child.reason()), (true, Some("now".into())));
    assert!(parent.child().is_cancelled());
}

#[test]
fn outside_work_hears_of_a_cancel_but_not_of_a_drain() {
    let (service, token) = (Service::default(), CancelToken::new());
    let mut cancelled = token.child().cancelled();
    token.drain("slowly");
    assert_eq!(block_on(poll_once(&mut cancelled)), None);
    assert_eq!(&*service.run_and(cancelled, 3, || token.cancel("now")), "now");
}

#[test]
fn a_long_line_of_children_is_dropped_without_overflow() {
    let root = CancelToken::new();
    let leaf = (0..200_000).fold(root.clone(), |token, _| token.child());
    root.cancel("all");
    assert!(leaf.is_cancelled());
}

#[test]
fn finished_runs_leave_nothing_on_a_long_lived_token() {
    let (service, token) = (Service::default(), CancelToken::new());
    let runner = service.runner();
    let request = || {
        let job = fanlane::once("job", async {
            service.clock.sleep(secs(1)).await;
            Ok::<_, ()>(())
        });
        assert!(service.run(runner.clone().cancel_on(&token.child()).run(job)).is_ok());
    };
    request();
    assert_eq!(allocation_counter::measure(|| (0..100).for_each(|_| request())).bytes_current, 0);
}
