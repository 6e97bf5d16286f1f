use fanlane::FailureKind::{Cancelled, Error, Fatal, Invalid, Stopped, Throttled, Timeout};
use fanlane::{CancelToken, Usage, Verdict, once};

use crate::support::{FAIL, RETRY, STOP, Service, brief, briefs, secs, throttled};

#[test]
fn the_fallback_runs_only_for_its_kinds_and_after_the_retries() {
    let service = Service::default();
    let tasks = [(0, Ok(1)), (0, RETRY), (99, Ok(1))].map(|reply| {
        service.task("first", &[reply]).fallback([Timeout], service.task("second", &[(0, Ok(2))]))
    });
    let settled = service.run(service.runner().timeout(secs(5)).parallel(tasks));
    assert_eq!(briefs(&settled), [(Ok(1), 1), (Err(Error), 3), (Ok(2), 4)]);
    assert_eq!((settled[2].name(), service.starts("second")), ("second", vec![secs(17)]));
}

#[test]
fn the_fallback_has_its_own_retries_and_inherits_what_it_leaves_unset() {
    let service = Service::default();
    let metered = |name, reply| service.task(name, &[reply]).usage(|_| Usage::tool_call());
    let first = || metered("first", (0, RETRY)).retries(1).timeout(secs(5));
    let tasks = [
        first().fallback([Error], metered("inherits", (99, Ok(0)))),
        first().fallback([Error], metered("overrides", (9, RETRY)).retries(3).timeout(secs(10))),
    ];
    let settled = service.run(service.runner().parallel(tasks));
    assert_eq!(briefs(&settled), [(Err(Timeout), 4), (Err(Error), 6)]);
    assert_eq!(settled[1].usage().tool_calls, 6);
}

#[test]
fn chains_work_however_they_are_bracketed() {
    let service = Service::default();
    let fails = |name| service.task(name, &[(0, FAIL)]);
    let last = || service.task("last", &[(0, Ok(9))]);
    let tasks = [
        fails("a").fallback([Error], fails("b")).fallback([Error], last()).boxed_local(),
        fails("a").fallback([Error], fails("b").fallback([Error], last())).boxed_local(),
        fails("a").fallback([Timeout], fails("skipped")).fallback([Error], last()).boxed_local(),
        fails("a")
            .fallback([Error], fails("b").fallback([Error], fails("c")))
            .fallback([Error], fails("d").fallback([Error], last()))
            .boxed_local(),
    ];
    let settled = service.run(service.runner().parallel(tasks));
    assert_eq!(briefs(&settled), [(Ok(9), 3), (Ok(9), 3), (Ok(9), 2), (Ok(9), 5)]);
    assert!(service.starts("skipped").is_empty());
}

#[test]
fn a_fallbacks_own_fallback_does_not_serve_the_first_task() {
    let service = Service::default();
    let second = service
        .task("second", &[(0, Ok(2))])
        .fallback([Error], service.task("third", &[(0, Ok(3))]));
    let job = service.task("first", &[(0, FAIL)]).fallback([Timeout], second);
    assert_eq!(brief(&service.run(service.runner().run(job))), (Err(Error), 1));
}

#[test]
fn an_outer_validator_judges_both_routes() {
    let service = Service::default();
    let job = service
        .task("small", &[(0, Ok(1))])
        .fallback([Invalid], service.task("large", &[(0, Ok(3)), (0, Ok(4))]))
        .validate(|n| if n % 2 == 0 { Ok(()) } else { Err("odd") });
    assert_eq!(brief(&service.run(service.runner().run(job))), (Ok(4), 5));
}

#[test]
fn throttling_turns_to_the_fallback_at_once_and_a_pause_spares_later_tasks_the_call() {
    let service = Service::default();
    let tasks = (0..5).map(|n| {
        let spare = service.task("spare", &[(0, Ok(n))]);
        service.task("busy", &[(0, throttled(60))]).fallback([Throttled], spare)
    });
    let settled = service.run(service.runner().concurrency(1).parallel(tasks));
    assert_eq!(briefs(&settled), [(Ok(0), 2), (Ok(1), 2), (Ok(2), 2), (Ok(3), 1), (Ok(4), 1)]);
    assert_eq!(service.now(), secs(0));
}

#[test]
fn stop_spares_the_run_while_a_fallback_remains() {
    let service = Service::default();
    let tasks = [Ok(0), Ok(1), STOP, Ok(3)].map(|reply| {
        let first = service.task("bad key", &[(1, STOP)]).service("main");
        first.fallback([Fatal], service.task("spare", &[(1, reply)]))
    });
    let settled = service.run(service.runner().concurrency(1).parallel(tasks));
    assert_eq!(briefs(&settled), [(Ok(0), 2), (Ok(1), 1), (Err(Fatal), 1), (Err(Stopped), 0)]);
    assert_eq!(service.starts("bad key").len(), 1);
}

#[test]
fn a_stopped_run_starts_no_fallback() {
    let (service, token) = (Service::default(), CancelToken::new());
    let spare = service.task("spare", &[(0, Ok(0))]);
    let job = service.task("first", &[(5, FAIL)]).fallback([Error, Cancelled], spare);
    let settled =
        service.run_and(service.runner().cancel_on(&token).run(job), 1, || token.drain("enough"));
    assert_eq!(brief(&settled), (Err(Cancelled), 1));
    assert_eq!(settled.result().unwrap_err().error(), Some(&Verdict::Fail));
}

#[test]
fn once_is_not_repeated_on_either_side_of_a_fallback() {
    let service = Service::default();
    let send = || once("send", service.call("send", (0, RETRY)));
    let down = || service.task("down", &[(0, RETRY)]);
    let tasks = [
        send().fallback([Error], down()).boxed_local(),
        down().fallback([Error], send()).boxed_local(),
    ];
    let settled = service.run(service.runner().parallel(tasks));
    assert_eq!((briefs(&settled), service.starts("send").len()), (vec![(Err(Error), 4); 2], 2));
}
