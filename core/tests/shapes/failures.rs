//! Graphs whose nodes fail, or whose run is stopped.

use fanlane::FailureKind::{self, Cancelled, Deadline, Discarded, Panic, Skipped};
use fanlane::graph::{Branch, Outcome, SendGraph};
use fanlane::testing::VirtualClock;
use fanlane::{Budget, CancelToken, Clock, Runner, Usage, Verdict};

use crate::{Error, after, interrupted, kind, observed, runner, secs};

fn kinds(outcome: &Outcome<Error>) -> Vec<Option<FailureKind>> {
    outcome.nodes().map(kind).collect()
}

/// Three nodes in a row, of 2 seconds each.
fn chain<'a>(
    clock: &'a VirtualClock,
    runner: &Runner<VirtualClock>,
) -> SendGraph<'a, VirtualClock, Error> {
    let mut graph = runner.graph();
    let a = graph.required((), |()| after(clock, "a", 2, Ok(())));
    let b = graph.required(a, |()| after(clock, "b", 2, Ok(())));
    graph.required(b, |()| after(clock, "c", 2, Ok(())));
    graph
}

#[test]
fn a_required_failure_skips_its_dependants_and_discards_the_rest() {
    let clock = &VirtualClock::new();
    let (runner, seen) = observed(runner(clock));
    let mut graph = runner.graph();
    let done = graph.required((), |()| after(clock, "done", 1, Ok(7)));
    let scan = graph.required((), |()| after(clock, "scan", 2, Err::<(), _>("denied")));
    let slow = graph.required((), |()| after(clock, "slow", 60, Ok(())));
    let near = graph.optional((&done, scan), |_| after(clock, "near", 1, Ok(()))).named("near");
    let far = graph.required(near, |_| after(clock, "far", 1, Ok(())));
    graph.required(slow, |()| after(clock, "aside", 1, Ok(())));
    let outcome = clock.block_on(graph);

    assert_eq!((clock.now(), outcome.get(done)), (secs(2), Ok(7)));
    let failed = [FailureKind::Error, Discarded, Skipped, Skipped, Discarded];
    assert_eq!(kinds(&outcome)[1..], failed.map(Some));
    assert_eq!(outcome.failure().unwrap().to_string(), "scan: failed: denied");
    assert_eq!(
        outcome.get(far).unwrap_err().to_string(),
        "node 4: skipped: required node `scan` has no value: failed"
    );
    assert_eq!(outcome.critical_path()[0].name(), "scan");
    assert_eq!(outcome.usage().unknown_calls, 1);

    let mut seen = seen.lock().unwrap().clone();
    seen.sort_by_key(|&(_, index, _)| index);
    let settled = outcome.nodes().map(|node| (node.name().into(), node.index(), kind(node)));
    assert_eq!(seen, Vec::from_iter(settled));
    assert_eq!(seen[3], ("near".into(), 3, Some(Skipped)));
    assert_eq!(outcome.into_result(()).unwrap_err().into_error(), Some("denied"));
}

#[test]
fn a_join_runs_once_and_sees_why_each_branch_is_missing() {
    let clock = &VirtualClock::new();
    let mut graph = runner(clock).timeout(secs(5)).graph();
    let late = graph.optional((), |()| after(clock, "docs", 60, Ok(1))).covers(["README", "API"]);
    let broken = graph.optional((), |()| after(clock, "lint", 1, Err::<u8, _>("down")));
    let join = graph.required((late, broken), |branches| after(clock, "join", 1, Ok(branches)));
    let outcome = clock.block_on(graph);

    let Ok((Branch::TimedOut(late), Branch::Failed(broken))) = outcome.get(join) else {
        panic!("{outcome:?}")
    };
    assert_eq!(late.to_string(), "docs: timed out: no result in 5s; not covered: README, API");
    assert_eq!(broken.to_string(), "lint: failed; not covered: lint");
    assert_eq!(Vec::from_iter(outcome.gaps()), [late, broken]);
    assert_eq!((outcome.failure(), clock.now()), (None, secs(6)));
    assert!(outcome.nodes().all(|node| node.attempts() == 1));
}

#[test]
fn a_panic_while_making_a_task_fails_that_node_and_costs_nothing() {
    let (clock, budget) = (&VirtualClock::new(), Budget::calls(1));
    let mut graph = runner(clock).budget(&budget).graph();
    let time = || -> u64 { panic!("no prompt") };
    let bad = graph.optional((), move |()| after(clock, "bad", time(), Ok(())));
    let join = graph.required(bad, |bad| after(clock, "join", 1, Ok(bad)));
    let gap = clock.block_on(graph).get(join).unwrap().into_result().unwrap_err();
    assert_eq!((gap.kind, gap.reason.as_deref()), (Panic, Some("no prompt")));
}

#[test]
fn a_cancelled_graph_settles_every_node() {
    let (clock, token) = (&VirtualClock::new(), CancelToken::new());
    let graph = chain(clock, &runner(clock).cancel_on(&token));
    let outcome = interrupted(clock, graph, 3, || token.cancel("user left"));
    assert_eq!(
        (kinds(&outcome), clock.now()),
        (vec![None, Some(Cancelled), Some(Cancelled)], secs(3))
    );
    assert_eq!(outcome.stopped().unwrap().reason(), "user left");
    assert_eq!(outcome.critical_path().last().unwrap().name(), "b");
}

#[test]
fn a_graph_cancelled_beforehand_attempts_nothing() {
    let (clock, token) = (&VirtualClock::new(), CancelToken::new());
    token.cancel("too late");
    let outcome = clock.block_on(chain(clock, &runner(clock).cancel_on(&token)));
    assert_eq!(kinds(&outcome), [Some(Cancelled); 3]);
    assert!(outcome.nodes().all(|node| node.attempts() == 0));
}

#[test]
fn a_drained_graph_lets_running_nodes_finish() {
    let (clock, token) = (&VirtualClock::new(), CancelToken::new());
    let mut graph = chain(clock, &runner(clock).cancel_on(&token));
    graph.required((), |()| after(clock, "long", 9, Ok(())));
    let outcome = interrupted(clock, graph, 3, || token.drain("deploy"));
    assert_eq!(kinds(&outcome), [None, None, Some(Cancelled), None]);
}

#[test]
fn the_deadline_keeps_what_has_finished() {
    let clock = &VirtualClock::new();
    let outcome = clock.block_on(chain(clock, &runner(clock).deadline(secs(3))));
    assert_eq!(
        (kinds(&outcome), clock.now()),
        (vec![None, Some(Deadline), Some(Deadline)], secs(3))
    );
}

#[test]
fn a_fatal_error_drains_the_graph_and_skips_its_dependants() {
    let clock = &VirtualClock::new();
    let mut graph = chain(clock, &runner(clock));
    let key = graph
        .required((), |()| after(clock, "key", 1, Err::<(), _>("401")).classify(|_| Verdict::Stop));
    graph.required(key, |()| after(clock, "use", 1, Ok(())));
    let outcome = clock.block_on(graph);
    let (fatal, stopped) = (Some(FailureKind::Fatal), Some(FailureKind::Stopped));
    assert_eq!(kinds(&outcome), [None, stopped, stopped, fatal, Some(Skipped)]);
    assert_eq!(outcome.failure().unwrap().error(), Some(&"401"));
}

#[test]
fn a_budget_binds_nodes() {
    let (clock, budget) = (&VirtualClock::new(), Budget::tokens(15));
    let step = |name| after(clock, name, 1, Ok(())).estimate(Usage::tokens(10));
    let mut graph = runner(clock).budget(&budget).graph();
    let first = graph.required((), |()| step("first"));
    graph.required(first, |()| step("second"));
    assert_eq!(kinds(&clock.block_on(graph)), [None, Some(FailureKind::Budget)]);
}

#[test]
fn a_failure_at_the_head_of_a_long_chain_needs_no_deep_stack() {
    let clock = &VirtualClock::new();
    let mut graph = runner(clock).graph();
    let mut last = graph.required((), |()| after(clock, "head", 1, Err("down")));
    for _ in 0..100_000 {
        last = graph.required(last, |()| after(clock, "link", 1, Ok(())));
    }
    assert_eq!(clock.block_on(graph).get(last).unwrap_err().kind(), Skipped);
}
