use std::ops::ControlFlow::{Break, Continue};

use fanlane::FailureKind::{Cancelled, Error, Panic, Timeout};
use fanlane::{CancelToken, Runner, Usage, Verdict, task};
use futures_lite::future::block_on;

use crate::support::{FAIL, RETRY, Service, briefs, secs};

#[test]
fn each_item_goes_through_every_stage_and_types_may_change() {
    let run = Runner::untimed()
        .concurrency(2)
        .pipeline([1, 2, 3])
        .stage(|n| task("add", move |_| async move { Ok::<_, ()>(n + 1) }))
        .stage(|n| task("scale", move |_| async move { Ok(n * 10) }))
        .stage_with_item(|item, n| task("say", move |_| async move { Ok(format!("{item}: {n}")) }));
    assert_eq!(block_on(run.fail_fast()).unwrap(), ["1: 20", "2: 30", "3: 40"]);
}

#[test]
fn a_failed_stage_ends_its_item_alone_and_is_named() {
    let service = Service::default();
    let run = service
        .runner()
        .pipeline([1, 2, 3])
        .stage(|n| service.task("check", &[(1, if n == 2 { FAIL } else { Ok(n) })]))
        .stage(|n| service.task("double", &[(1, Ok(2 * n))]));
    let settled = service.run(run);
    assert_eq!(briefs(&settled), [(Ok(2), 2), (Err(Error), 1), (Ok(6), 2)]);
    let failure = settled[1].result().unwrap_err();
    assert_eq!((settled[1].name(), settled[1].index()), ("check", 1));
    assert_eq!((failure.task(), failure.error()), ("check", Some(&Verdict::Fail)));
    assert_eq!(service.starts("double").len(), 2);
}

#[test]
fn no_barrier_stands_between_stages() {
    let service = Service::default();
    let run = service
        .runner()
        .pipeline([1, 10])
        .stage(|time| service.task("first", &[(time.into(), Ok(time))]))
        .stage(|time| service.task("second", &[((11 - time).into(), Ok(time))]));
    service.run(run.fail_fast()).unwrap();
    assert_eq!((service.starts("second"), service.now()), (vec![secs(1), secs(10)], secs(11)));
}

#[test]
fn each_stage_has_its_own_retries_and_timeout_and_the_outcome_sums_them() {
    let service = Service::default();
    let stage = |name, last| {
        service.task(name, &[(4, RETRY), (4, RETRY), (last, Ok(0))]).usage(|_| Usage::tool_call())
    };
    let runner = service.runner().timeout(secs(5));
    let run = runner
        .pipeline([4, 9])
        .stage(|_| stage("a", 4))
        .stage_with_item(|last, _| stage("b", last));
    let settled = service.run(run);
    assert_eq!(briefs(&settled), [(Ok(0), 6), (Err(Timeout), 6)]);
    assert_eq!((settled[0].run_time(), settled[0].usage().tool_calls), (secs(24), 6));
    assert_eq!(service.starts("a").len(), 6);
}

#[test]
fn an_item_can_finish_early_at_any_fork() {
    let service = Service::default();
    let pass = |name| {
        let service = &service;
        move |n| service.task(name, &[(1, Ok(n))])
    };
    let leave = |at| move |n| if n == at { Break(100 + n) } else { Continue(n) };
    let run = service.runner().pipeline(0..3).stage(pass("a")).finish_early(leave(0));
    let settled = service.run(run.stage(pass("b")).finish_early(leave(1)).stage(pass("c")));
    assert_eq!(briefs(&settled), [(Ok(100), 1), (Ok(101), 2), (Ok(2), 3)]);
    assert!(settled.iter().map(|settled| settled.name()).eq(["a", "b", "c"]));
}

#[test]
fn stages_come_from_a_list_of_any_length() {
    let service = &Service::default();
    for (digits, expected) in [(&[][..], 9), (&[1], 91), (&[1, 2, 3], 9_123)] {
        let stages =
            digits.iter().map(|digit| move |n| service.task("digit", &[(1, Ok(n * 10 + digit))]));
        let settled = service.run(service.runner().pipeline([9]).stages(stages));
        assert_eq!(briefs(&settled), [(Ok(expected), digits.len() as u32)]);
    }
}

#[test]
fn map_err_joins_unlike_errors_and_keeps_the_verdict() {
    let service = Service::default();
    let run = service
        .runner()
        .pipeline(["1"])
        .stage(|text| {
            task("parse", move |_| async move { text.parse::<u32>() }).map_err(|e| e.to_string())
        })
        .stage(|_| service.task("call", &[(0, FAIL)]).map_err(|verdict| format!("{verdict:?}")));
    let settled = service.run(run).remove(0);
    assert_eq!(settled.attempts(), 2);
    assert_eq!(settled.into_result().unwrap_err().into_error().unwrap(), "Fail");
}

#[test]
fn a_panic_between_stages_fails_its_item_alone() {
    let service = Service::default();
    let stage = |culprit| {
        let service = &service;
        move |n| {
            assert_ne!(n, culprit);
            service.task("stage", &[(1, Ok(n))])
        }
    };
    let settled = service.run(service.runner().pipeline(0..3).stage(stage(0)).stage(stage(1)));
    assert_eq!(briefs(&settled), [(Err(Panic), 0), (Err(Panic), 1), (Ok(2), 2)]);
}

#[test]
fn a_drain_finishes_the_running_stage_and_starts_no_other() {
    let (service, token) = (Service::default(), CancelToken::new());
    let run = service
        .runner()
        .concurrency(2)
        .cancel_on(&token)
        .pipeline([1, 9, 1])
        .stage(|time| service.task("first", &[(time, Ok(0))]))
        .stage(|_| service.task("second", &[(5, Ok(7))]));
    let settled = service.run_and(run, 3, || token.drain("enough"));
    assert_eq!(briefs(&settled), [(Ok(7), 2), (Err(Cancelled), 1), (Err(Cancelled), 0)]);
    assert_eq!((settled[1].name(), service.now()), ("second", secs(9)));
}

#[test]
fn no_stage_starts_after_the_one_that_cancelled_the_run() {
    let (service, token) = (Service::default(), CancelToken::new());
    let run = service
        .runner()
        .cancel_on(&token)
        .pipeline([()])
        .stage(|()| service.task("first", &[(1, Ok(0))]).map(|_| token.cancel("enough")))
        .stage(|()| service.task("second", &[(0, Ok(0))]));
    assert_eq!(briefs(&service.run(run)), [(Err(Cancelled), 1)]);
}
