use std::time::Duration;

use fanlane::testing::{SimProfile, SimProvider, VirtualClock};
use fanlane::{Clock, Hedge, Task, Work, task};
use futures_lite::future;
use opentelemetry::trace::Status;
use tracing::{Instrument, info_span};

use crate::{Trace, attribute};

const SECOND: Duration = Duration::from_secs(1);

/// Fails `failures` times. Each attempt opens a span of its own after it has been suspended, when
/// other tasks have run.
fn job(
    clock: &VirtualClock,
    name: &'static str,
    failures: u32,
) -> Task<impl Work<Output = (), Error = ()> + Send> {
    task(name, move |attempt| async move {
        clock.sleep(SECOND).await;
        clock.sleep(SECOND).instrument(info_span!("own")).await;
        if attempt.number() > failures { Ok(()) } else { Err(()) }
    })
}

#[test]
fn interleaved_tasks_keep_their_own_attempts() {
    let clock = &VirtualClock::new();
    let trace = Trace::of(|| {
        let run = clock.runner().parallel([job(clock, "a", 1), job(clock, "b", 0)]);
        let consumed = run.for_each(|_, _| async { drop(info_span!("consumer")) });
        clock.block_on(consumed.instrument(info_span!("request"))).unwrap();
    });
    assert_eq!(
        trace.paths("own"),
        ["request/run/a/#1/own", "request/run/a/#2/own", "request/run/b/#1/own"]
    );
    assert_eq!(trace.paths("consumer"), ["request/consumer"; 2]);
}

#[test]
fn runs_that_share_an_executor_task_are_separate_traces() {
    let clock = &VirtualClock::new();
    let trace = Trace::of(|| {
        let runs = ["a", "b"].map(|name| clock.runner().run(job(clock, name, 0)));
        let [first, second] = runs;
        let _ = clock.block_on(future::zip(first, second));
    });
    assert_eq!(trace.paths("own"), ["run/a/#1/own", "run/b/#1/own"]);
    let runs = trace.named("run");
    assert_ne!(runs[0].span_context.trace_id(), runs[1].span_context.trace_id());
}

#[test]
fn a_pipelines_stages_are_tasks_of_its_run() {
    let clock = &VirtualClock::new();
    let trace = Trace::of(|| {
        let flow = clock.runner().pipeline(0..2).stage(|_| job(clock, "draft", 0));
        let _ = clock.block_on(flow.stage(|()| job(clock, "check", 0)));
    });
    let [check, draft] = ["run/check/#1/own", "run/draft/#1/own"];
    assert_eq!(trace.paths("own"), [check, check, draft, draft]);
    let index = |task: &&opentelemetry_sdk::trace::SpanData| attribute(&task.attributes, "index");
    let indexes = Vec::from_iter(trace.named("task").iter().filter_map(index));
    assert_eq!(indexes, [0, 1, 0, 1].map(opentelemetry::Value::I64));
}

#[test]
fn a_nested_run_hangs_under_the_attempt_that_holds_it() {
    let clock = &VirtualClock::new();
    let trace = Trace::of(|| {
        let runner = &clock.runner();
        let mut graph = runner.graph();
        graph.required((), |()| runner.parallel([job(clock, "a", 0)]).into_task("batch"));
        graph.required((), |()| runner.first_ok([job(clock, "b", 0)]).into_task("race"));
        graph.required((), |()| {
            task("by hand", |_| async { Ok(runner.run(job(clock, "c", 0)).await.is_ok()) })
        });
        let _ = clock.block_on(graph);
    });
    assert_eq!(
        trace.paths("own"),
        ["run/batch/#1/run/a/#1/own", "run/by hand/#1/run/c/#1/own", "run/race/#1/run/b/#1/own"]
    );
}

#[test]
fn a_hedge_is_an_attempt_beside_the_first() {
    let clock = &VirtualClock::new();
    let hedge = Hedge::after(SECOND / 2).max_share(1.0);
    let trace =
        Trace::of(|| drop(clock.block_on(clock.runner().run(job(clock, "a", 0).hedge(&hedge)))));
    assert_eq!(trace.paths("own"), ["run/a/#1/own", "run/a/#2/own"]);
}

#[test]
fn each_task_has_one_settled_event_even_if_its_run_is_dropped() {
    let clock = &VirtualClock::new();
    let provider = SimProvider::new(clock.clone(), 0, SimProfile::new());
    let trace = Trace::of(|| {
        let run = clock.runner().retries(0).parallel([
            provider.task("fine").map(drop).map_err(drop).boxed(),
            job(clock, "broken", 9).boxed(),
            job(clock, "dropped", 9).retries(9).boxed(),
        ]);
        clock.block_on(future::or(async { drop(run.await) }, clock.sleep(4 * SECOND)));
    });
    let outcomes = Vec::from_iter(trace.named("task").into_iter().map(|task| {
        let [event] = &task.events[..] else { panic!("{:?}", task.events) };
        assert_eq!(event.name, "settled");
        let [ok, failure, attempts, tokens] = ["ok", "failure", "attempts", "output_tokens"]
            .map(|key| attribute(&event.attributes, key));
        assert_eq!(ok, Some((!matches!(task.status, Status::Error { .. })).into()));
        (trace.path(task), failure, attempts, tokens)
    }));
    assert_eq!(
        outcomes,
        [
            ("run/fine".into(), None, Some(1.into()), Some(20.into())),
            ("run/broken".into(), Some("failed".into()), Some(1.into()), Some(0.into())),
            ("run/dropped".into(), Some("cancelled".into()), Some(2.into()), Some(0.into())),
        ]
    );
}
