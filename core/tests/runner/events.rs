use std::sync::mpsc::{self, Receiver};

use fanlane::testing::VirtualClock;
use fanlane::{CancelToken, Runner, Step, Usage};
use futures_lite::future::{block_on, poll_once};

use crate::support::{RETRY, Service, secs, throttled};

fn observed(service: &Service) -> (Runner<VirtualClock>, Receiver<String>) {
    let (log, lines) = mpsc::channel();
    let runner = service.runner().observe(move |event| {
        let step = match event.step {
            Step::Started { attempt, .. } => format!("started {attempt}"),
            Step::Ended { attempt, ending, time, usage, .. } => {
                format!("ended {attempt}: {ending:?}, {time:?}, {} calls", usage.calls())
            }
            Step::Retrying { cause, wait, .. } => format!("retrying: {cause}, {}s", wait.as_secs()),
            Step::Waited { .. } => "waited".into(),
            Step::Settled { failure, attempts, usage, .. } => {
                format!("settled: {failure:?}, {attempts} attempts, {} calls", usage.calls())
            }
            step => format!("{step:?}"),
        };
        _ = log.send(format!("{} {step}", event.task));
    });
    (runner, lines)
}

#[test]
fn an_observer_sees_each_step_in_order() {
    let service = Service::default();
    let (runner, lines) = observed(&service);
    let job = service.task("a", &[(1, RETRY), (99, Ok(0)), (0, throttled(3)), (2, Ok(0))]);
    _ = service.run(runner.timeout(secs(5)).run(job.usage(|_| Usage::tool_call())));
    let expected = [
        "a Queued",
        "a started 1",
        "a ended 1: Failed, 1s, 1 calls",
        "a retrying: failed, 1s",
        "a started 2",
        "a ended 2: CutShort, 5s, 0 calls",
        "a retrying: timed out, 1s",
        "a started 3",
        "a ended 3: Throttled(Some(3s)), 0ns, 1 calls",
        "a Throttled { wait: Some(3s) }",
        "a retrying: throttled, 3s",
        "a waited",
        "a started 4",
        "a ended 4: Answered, 2s, 1 calls",
        "a settled: None, 4 attempts, 3 calls",
    ];
    assert_eq!(Vec::from_iter(lines.try_iter()), expected);
}

#[test]
fn a_dropped_run_ends_its_attempts_and_settles_its_tasks() {
    let service = Service::default();
    let (runner, lines) = observed(&service);
    let tasks = ["a", "never pulled"].map(|name| service.task(name, &[(9, Ok(0))]));
    assert!(block_on(poll_once(runner.concurrency(1).parallel(tasks))).is_none());
    let expected = [
        "a Queued",
        "a started 1",
        "a ended 1: CutShort, 0ns, 0 calls",
        "a settled: Some(Cancelled), 1 attempts, 0 calls",
    ];
    assert_eq!(Vec::from_iter(lines.try_iter()), expected);
}

#[test]
fn a_task_that_never_starts_is_queued_and_settled() {
    let (service, token) = (Service::default(), CancelToken::new());
    let (runner, lines) = observed(&service);
    token.cancel("early");
    _ = service.run(runner.cancel_on(&token).run(service.task("a", &[(0, Ok(0))])));
    let expected = ["a Queued", "a settled: Some(Cancelled), 0 attempts, 0 calls"];
    assert_eq!(Vec::from_iter(lines.try_iter()), expected);
}

#[test]
fn events_carry_the_index_kind_and_latency_of_each_stage_and_mark_nested_runs() {
    let (service, (log, settled)) = (Service::default(), mpsc::channel());
    let runner = service.runner().observe(move |event| {
        if let Step::Settled { latency, .. } = event.step {
            log.send((event.kind, event.index, event.is_nested_run, latency.as_secs())).unwrap();
        }
    });
    let stage = |kind, time| service.task("stage", &[(time, Ok(0))]).kind(kind);
    let inner =
        runner.pipeline([1, 9]).stage(|time| stage("read", time)).stage(|_| stage("write", 2));
    _ = service.run(runner.run(inner.into_task("all")));
    let expected = [
        ("read", 0, false, 1),
        ("write", 0, false, 2),
        ("read", 1, false, 9),
        ("write", 1, false, 2),
        ("", 0, true, 11),
    ];
    assert_eq!(Vec::from_iter(settled.try_iter()), expected);
}
