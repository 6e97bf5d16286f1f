use std::cell::Cell;

use fanlane::FailureKind::{self, Cancelled, Deadline, Discarded};
use fanlane::testing::VirtualClock;
use fanlane::{Budget, CancelToken, Clock, LocalBoxTask, Resource, Runner, Usage, task};
use futures_lite::future::or;

use crate::{Error, after, interrupted, kind, observed, runner, secs};

const SHAPES: [&str; 5] = ["parallel", "pipeline", "graph", "first_ok", "iterate"];

/// The shape as one task that makes two calls in a row, of 2 seconds and 10 tokens each.
fn nested<'a>(
    shape: &'static str,
    clock: &'a VirtualClock,
    runner: &Runner<VirtualClock>,
) -> LocalBoxTask<'a, (), Error> {
    let runner = runner.clone().concurrency(1);
    let call = move |result| after(clock, "call", 2, result).estimate(Usage::tokens(10));
    match shape {
        "parallel" => {
            let run = runner.parallel([Ok(()); 2].map(call));
            run.fail_fast().into_task(shape).map(drop).boxed_local()
        }
        "pipeline" => {
            let run = runner.pipeline([Ok(())]).stage(call).stage(move |()| call(Ok(())));
            run.fail_fast().into_task(shape).map(drop).boxed_local()
        }
        "graph" => {
            let mut graph = runner.graph();
            let first = graph.required((), move |()| call(Ok(())));
            let second = graph.required(first, move |()| call(Ok(())));
            graph.into_task(shape, second).boxed_local()
        }
        "first_ok" => {
            runner.first_ok([Err("down"), Ok(())].map(call)).into_task(shape).boxed_local()
        }
        _ => {
            let run = runner.iterate(0, 9, move |&n| call(Ok(())).map(move |()| n + 1));
            run.accept(|&n| n == 2).into_task(shape).map(drop).boxed_local()
        }
    }
}

#[test]
fn a_nested_run_has_no_permit_or_timeout_and_its_usage_counts_once() {
    for shape in SHAPES {
        let (clock, budget) = (&VirtualClock::new(), Budget::tokens(20));
        let runner = runner(clock).using(Resource::new("api", 1)).budget(&budget).timeout(secs(3));
        let middle = runner.first_ok([nested(shape, clock, &runner)]).into_task("middle");
        let settled = clock.block_on(runner.run(middle));
        assert_eq!((settled.result(), clock.now()), (Ok(&()), secs(4)), "{shape}");
        assert_eq!((settled.usage(), budget.spent()), (Usage::tokens(20), 20), "{shape}");
    }
}

#[test]
fn a_nested_run_is_not_retried() {
    let clock = &VirtualClock::new();
    let runner = runner(clock).retries(2);
    let mut graph = runner.graph();
    let node = graph.required((), |()| after(clock, "inner", 1, Err::<(), _>("down")));
    let settled = clock.block_on(runner.run(graph.into_task("outer", node)));
    assert_eq!((settled.attempts(), settled.usage().total_tokens()), (1, 30));
    assert_eq!(settled.into_result().unwrap_err().to_string(), "inner: failed: down");
}

#[test]
fn a_nested_run_inherits_cancellation() {
    for shape in SHAPES {
        let (clock, token) = (&VirtualClock::new(), CancelToken::new());
        let run = runner(clock).cancel_on(&token).run(nested(shape, clock, &runner(clock)));
        let settled = interrupted(clock, run, 3, || token.cancel("user left"));
        let failure = settled.result().unwrap_err();
        assert_eq!((failure.kind(), failure.reason()), (Cancelled, Some("user left")), "{shape}");
        let usage = settled.usage();
        assert_eq!((usage.total_tokens(), usage.unknown_calls, clock.now()), (10, 1, secs(3)));
    }
}

#[test]
fn a_nested_run_inherits_a_drain() {
    for shape in SHAPES {
        let (clock, token) = (&VirtualClock::new(), CancelToken::new());
        let run = runner(clock).cancel_on(&token).run(nested(shape, clock, &runner(clock)));
        let settled = interrupted(clock, run, 1, || token.drain("deploy"));
        let expected = (Some(Cancelled), Usage::tokens(10), secs(2));
        assert_eq!((kind(&settled), settled.usage(), clock.now()), expected, "{shape}");
    }
}

#[test]
fn a_nested_run_that_starts_late_has_the_time_that_is_left() {
    for shape in SHAPES {
        let clock = &VirtualClock::new();
        let tasks = [0, 1].map(|_| nested(shape, clock, &runner(clock)));
        let settled =
            clock.block_on(runner(clock).concurrency(1).deadline(secs(7)).parallel(tasks));
        let kinds = Vec::from_iter(settled.iter().map(kind));
        assert_eq!((kinds, clock.now()), (vec![None, Some(Deadline)], secs(7)), "{shape}");
    }
}

#[test]
fn an_inner_attempt_is_told_of_the_outer_deadline() {
    let clock = &VirtualClock::new();
    let ask = task("ask", |attempt| async move { Ok::<_, Error>(attempt.time_left()) });
    let inner = runner(clock).deadline(secs(60)).first_ok([ask]).into_task("inner");
    let settled = clock.block_on(runner(clock).deadline(secs(7)).run(inner));
    assert_eq!(settled.result(), Ok(&Some(secs(7))));
}

#[test]
fn an_inner_deadline_times_out_one_branch() {
    let clock = &VirtualClock::new();
    let mut graph = runner(clock).local_graph();
    let slow = graph.optional((), |()| nested("graph", clock, &runner(clock).deadline(secs(3))));
    let join = graph.required(slow, |slow| after(clock, "join", 1, Ok(slow)));
    let branch = clock.block_on(graph).get(join).unwrap();
    assert!(matches!(branch, fanlane::graph::Branch::TimedOut(_)), "{branch:?}");
}

#[test]
fn a_nested_run_that_loses_a_race_settles_its_tasks_and_reports_their_cost() {
    for shape in SHAPES {
        let clock = &VirtualClock::new();
        let (outer, seen) = observed(runner(clock));
        let rival = after(clock, "rival", 3, Ok(())).boxed_local();
        let race = clock.block_on(outer.first_ok([nested(shape, clock, &runner(clock)), rival]));
        assert_eq!((race.discarded().total_tokens(), race.discarded().unknown_calls), (10, 1));
        let seen = seen.lock().unwrap();
        let last = Vec::from_iter(seen[2..].iter().map(|(name, _, kind)| (name.as_str(), *kind)));
        assert_eq!(last, [("call", Some(Discarded)), (shape, Some(Discarded))]);
    }
}

#[test]
fn a_nested_batch_that_was_cut_short_wins_no_race() {
    let (clock, token) = (&VirtualClock::new(), CancelToken::new());
    let batch = runner(clock).parallel([after(clock, "call", 9, Ok(()))]).into_task("batch");
    let race = runner(clock).cancel_on(&token).first_ok([batch]);
    let race = interrupted(clock, race, 1, || token.cancel("user left"));
    assert_eq!(race.result().unwrap_err().kind(), Cancelled);
}

#[test]
fn dropping_the_outer_run_returns_the_inner_permits() {
    for shape in SHAPES {
        let (clock, api) = (&VirtualClock::new(), Resource::new("api", 1));
        let (runner, held) = (runner(clock).using(&api), Cell::new(0));
        let run = async { drop(runner.run(nested(shape, clock, &runner)).await) };
        clock.block_on(or(run, async {
            clock.sleep(secs(1)).await;
            held.set(api.in_use());
        }));
        assert_eq!((held.get(), api.in_use()), (1, 0), "{shape}");
    }
}

#[test]
fn a_nested_run_that_fail_fast_drops_counts_its_ended_calls_and_one_unknown_call() {
    let clock = &VirtualClock::new();
    let tasks =
        [nested("graph", clock, &runner(clock)), after(clock, "bad", 3, Err("down")).boxed_local()];
    let middle = runner(clock).parallel(tasks).fail_fast().into_task("middle");
    let settled = clock.block_on(runner(clock).run(middle));
    assert_eq!(kind(&settled), Some(FailureKind::Error));
    assert_eq!((settled.usage().total_tokens(), settled.usage().unknown_calls), (20, 1));
}
