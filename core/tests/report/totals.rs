use core::time::Duration;

use fanlane::gate::{Entry, Gate, GateHandle, Outcome, Pass, Request, Waiter};
use fanlane::report::Progress;
use fanlane::testing::{SimCounts, SimError, SimProfile, VirtualClock};
use fanlane::{
    CancelToken, Clock, FailureKind, Hedge, Money, Report, Runner, Settled, Usage, task,
};
use futures_lite::future;

use crate::{SECOND, simulate};

fn priced_call() -> Usage {
    Usage::model_call(100, 20).with_cost(Money::micros(600))
}

fn faulty() -> SimProfile {
    SimProfile::new()
        .latency(SECOND, 0.5)
        .rate(8.0, 8)
        .server_errors(0.2)
        .stalls(0.1)
        .usage(priced_call())
}

fn reporting(clock: &VirtualClock) -> (Runner<VirtualClock>, Report) {
    let report = Report::new();
    (clock.runner().concurrency(16).timeout(3 * SECOND).report(&report), report)
}

fn states(progress: Progress) -> [u64; 4] {
    [progress.waiting, progress.running, progress.done, progress.failed]
}

#[track_caller]
fn assert_sums<T, E>(report: &Report, settled: &[Settled<T, E>]) {
    let summary = report.summary();
    assert_eq!(summary.total.usage, settled.iter().map(Settled::usage).sum());
    assert_eq!(summary.total.usage, summary.kinds.values().map(|kind| kind.usage).sum());
    assert_eq!(
        summary.total.attempts,
        settled.iter().map(|it| u64::from(it.attempts())).sum::<u64>()
    );
    assert_eq!(
        summary.queue_waits.values().map(|waits| waits.total).sum::<Duration>(),
        settled.iter().map(Settled::queue_time).sum()
    );
}

#[track_caller]
fn assert_agrees(report: &Report, counts: SimCounts) {
    let total = report.summary().total;
    assert_eq!(
        (total.attempts, total.throttled, total.server_errors, total.cut_short),
        (counts.calls, counts.refused, counts.server_errors, counts.dropped)
    );
    assert_eq!(total.errors, counts.server_errors);
    let mut expected = counts.usage;
    (expected.model_calls, expected.unknown_calls) =
        (counts.calls - counts.dropped, counts.dropped);
    assert_eq!(total.usage, expected);
    let failed = total.tasks - total.succeeded - report.progress().discarded;
    assert_eq!(states(report.progress()), [0, 0, total.succeeded, failed]);
}

#[test]
fn a_batch_adds_up_under_faults_and_hedging() {
    for seed in 0..20 {
        let (clock, provider) = simulate(seed, faulty());
        let (runner, report) = reporting(&clock);
        let hedge = Hedge::after(SECOND).max_share(0.5);
        let tasks = (0..100).map(|_| provider.task("ask").hedge(&hedge));
        let settled = clock.block_on(runner.parallel(tasks));

        assert_sums(&report, &settled);
        assert_agrees(&report, provider.counts());
        let total = report.summary().total;
        assert_eq!(total.succeeded, settled.iter().filter(|it| it.is_ok()).count() as u64);
        assert_eq!(total.attempts, 100 + total.retries + total.hedges);
        assert!(total.throttled > 0 && total.server_errors > 0 && total.cut_short > 0);
    }
}

#[test]
fn a_pipeline_counts_each_stage_under_its_kind() {
    let (clock, provider) = simulate(1, faulty());
    let (runner, report) = reporting(&clock);
    let pipeline = runner
        .pipeline(0..100)
        .stage(|_| provider.task("draft").kind("draft"))
        .stage(|_| provider.task("check").kind("check"));
    let settled = clock.block_on(pipeline);

    assert_sums(&report, &settled);
    assert_agrees(&report, provider.counts());
    let kinds = report.summary().kinds;
    assert_eq!((kinds["draft"].tasks, kinds["check"].tasks), (100, kinds["draft"].succeeded));
    assert_eq!(kinds["check"].succeeded, settled.iter().filter(|it| it.is_ok()).count() as u64);
}

#[test]
fn nested_runs_count_once_whichever_runner_has_the_report() {
    for inner_reports in [false, true] {
        let (clock, provider) = simulate(2, faulty());
        let (outer, report) = reporting(&clock);
        let inner = clock.runner().timeout(3 * SECOND);
        let inner = if inner_reports { inner.report(&report) } else { inner };
        let leaves = || inner.parallel((0..5).map(|_| provider.task("ask"))).into_task("leaves");
        let branch = |_| inner.parallel([leaves(), leaves()]).into_task("branch");
        let settled = clock.block_on(outer.clone().report(&report).parallel((0..6).map(branch)));

        let summary = report.summary();
        assert_eq!((summary.total.tasks, summary.nested_runs.tasks), (60, 18));
        let twice = (2 * summary.total.usage.total_tokens()).to_string();
        assert!(!summary.to_string().contains(&twice), "{summary}");
        assert_eq!(summary.total.usage, settled.iter().map(Settled::usage).sum());
        assert_agrees(&report, provider.counts());
    }
}

#[test]
fn graphs_races_and_loops_add_up() {
    for seed in 0..20 {
        let (clock, provider) = &simulate(seed, faulty());
        let (runner, report) = &reporting(clock);
        let ask = move || provider.task("ask");
        let workflow = |_| {
            let mut graph = runner.graph();
            let race = graph
                .required((), move |()| runner.first_ok([ask(), ask(), ask()]).into_task("race"));
            let aside = graph.optional((), move |()| ask());
            let last = graph.required((race, aside), move |(first, _)| {
                runner.iterate(first, 3, move |_| ask()).accept(|_| false).into_task("loop")
            });
            graph.into_task("graph", last)
        };
        let settled = clock.block_on(runner.parallel((0..8).map(workflow)));

        assert_eq!(report.summary().total.usage, settled.iter().map(Settled::usage).sum());
        assert_agrees(report, provider.counts());
        assert!(report.progress().discarded > 0);
    }
}

#[test]
fn a_cancelled_or_drained_run_agrees_with_the_provider() {
    for seed in 0..40 {
        let (clock, provider) = simulate(seed, faulty());
        let (runner, report) = reporting(&clock);
        let stop = CancelToken::new();
        let run = runner.cancel_on(&stop).parallel((0..200).map(|_| provider.task("ask")));
        let (settled, ()) = clock.block_on(future::zip(run, async {
            clock.sleep(SECOND / 7 * (seed as u32 + 1)).await;
            if seed % 2 == 0 { stop.cancel("enough") } else { stop.drain("enough") }
        }));

        assert_sums(&report, &settled);
        assert_agrees(&report, provider.counts());
        assert_eq!(report.summary().total.tasks, 200);
    }
}

#[test]
fn a_dropped_run_shows_its_calls_as_unknown_usage() {
    for seed in 0..40 {
        let (clock, provider) = simulate(seed, faulty());
        let (runner, report) = reporting(&clock);
        let batch = |_| runner.parallel((0..9).map(|_| provider.task("ask"))).into_task("batch");
        let run = async { drop(runner.parallel((0..50).map(batch)).await) };
        clock.block_on(future::or(run, clock.sleep(SECOND / 7 * (seed as u32 + 1))));

        assert_agrees(&report, provider.counts());
        assert!(report.summary().total.failures[&FailureKind::Cancelled] > 0);
    }
}

#[test]
fn progress_follows_tasks_through_a_retry() {
    let clock = &VirtualClock::new();
    let (runner, report) = reporting(clock);
    let nap = |(secs, result): (u32, Result<(), ()>)| {
        task("nap", move |_| async move {
            clock.sleep(secs * SECOND).await;
            result
        })
    };
    let run = runner.parallel([(1, Ok(())), (2, Err(())), (3, Ok(()))].map(nap));
    let (_, midway) = clock.block_on(future::zip(run, async {
        clock.sleep(SECOND * 2 + SECOND / 100).await;
        report.progress()
    }));
    assert_eq!((states(midway), states(report.progress())), ([1, 1, 1, 0], [0, 0, 2, 1]));
}

#[test]
fn percentiles_leave_out_tasks_that_never_started() {
    let clock = &VirtualClock::new();
    let report = Report::new();
    let runner = clock.runner().concurrency(1).deadline(5_050 * SECOND + SECOND / 2);
    let nap = |secs| {
        task("nap", move |_| async move {
            clock.sleep(secs * SECOND).await;
            Ok::<_, ()>(())
        })
    };
    let _ = clock.block_on(runner.report(&report).parallel((1..1_000).map(nap)));
    let latency = report.summary().total.latency;
    assert_eq!((latency.count, latency.max), (101, 100 * SECOND));
    for (found, exact) in [(latency.p50, 50), (latency.p95, 95), (latency.p99, 99)] {
        assert!((exact * SECOND..exact * SECOND * 1_016 / 1_000).contains(&found), "{found:?}");
    }
}

#[test]
fn rejected_output_and_hedges_show_as_waste() {
    let (clock, provider) = simulate(0, SimProfile::new().usage(priced_call()));
    let (runner, report) = reporting(&clock);
    let mut verdicts = [Err("not JSON"), Ok(())].into_iter();
    let picky = provider.task("ask").kind("picky").validate(|_| verdicts.next().unwrap());
    let _ = clock.block_on(runner.run(picky));
    let hedge = Hedge::after(SECOND / 2).max_share(1.0);
    let _ = clock.block_on(runner.run(provider.task("ask").kind("hedged").hedge(&hedge)));

    let summary = report.summary();
    assert_eq!(summary.kinds["picky"].discarded, priced_call());
    assert_eq!(summary.kinds["hedged"].duplicated.unknown_calls, 1);
    assert_eq!(
        summary.to_string(),
        "\
kind    tasks  succeeded    p50    p95    p99  tokens  cost/success
hedged      1     100.0%  1.00s  1.00s  1.00s     120      0.000600
picky       1     100.0%  2.00s  2.00s  2.00s     240       0.00120
all         2     100.0%  1.01s  2.00s  2.00s     360      0.000900

attempts    4 in all, 1 retried, 1 hedged
setbacks    1 invalid, 1 cut short
calls       3 to models, 1 of unknown usage
tokens      300 in, 60 out
cost        0.0018
duplicated  1 call
discarded   2 calls, 120 tokens, costing 0.0006"
    );
}

#[test]
fn a_report_for_tasks_with_no_model_calls_has_no_token_or_cost_column() {
    let heading = |usage: Usage| {
        let clock = VirtualClock::new();
        let (runner, report) = reporting(&clock);
        let fetch = task("fetch", |_| async { Ok::<_, ()>(()) }).usage(move |_| usage);
        let _ = clock.block_on(runner.run(fetch));
        let text = report.summary().to_string();
        text.lines().next().unwrap().split_whitespace().skip(6).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(heading(Usage::ZERO), "");
    assert_eq!(heading(Usage::tool_call()), "");
    assert_eq!(heading(Usage::tool_call().with_cost(Money::cents(1))), "cost/success");
    assert_eq!(heading(Usage::tokens(5)), "tokens");
    assert_eq!(heading(Usage::model_call(0, 0)), "tokens cost/success");
}

#[test]
fn one_failed_call_is_one_discarded_call() {
    for error in [SimError::Server, SimError::Reset] {
        let (clock, provider) = simulate(0, SimProfile::new());
        let (runner, report) = reporting(&clock);
        let _ = clock.block_on(runner.retries(0).run(provider.bad_task("ask", error)));
        let text = report.summary().to_string();
        assert!(text.contains("attempts    1 in all\n"), "{text}");
        assert!(text.ends_with("discarded   1 call"), "{text}");
    }
}

/// A gate at which every attempt has to ask once.
struct Host(String);

impl Gate for Host {
    fn name(&self) -> &str {
        &self.0
    }

    fn enter(&self, _: &mut Request<'_>) -> Entry {
        Entry::Ask(Box::new(Host(String::new())))
    }

    fn leave(&self, _: Pass, _: &Outcome<'_>) {}
}

impl Waiter for Host {
    fn poll(
        &mut self,
        _: &mut Request<'_>,
        _: &mut core::task::Context<'_>,
    ) -> core::task::Poll<Entry> {
        Entry::Admit(Pass(0)).into()
    }
}

#[test]
fn many_hosts_share_one_row_and_their_names_stay_on_one_line() {
    let (clock, provider) = simulate(0, SimProfile::new());
    let (runner, report) = reporting(&clock);
    let fetch = |n| provider.task("get").using(GateHandle::new(Host(format!("host\n{n}"))));
    let _ = clock.block_on(runner.parallel((0..5_000).map(fetch)));

    let summary = report.summary();
    assert_eq!((summary.queue_waits.len(), summary.queue_waits["(others)"].count), (33, 4_968));
    assert!(summary.to_string().contains("\nhost\\n31 "));
}

#[cfg(feature = "serde")]
#[test]
fn a_summary_serializes_with_seconds_and_named_failures() {
    let (clock, provider) = simulate(0, SimProfile::new().stalls(1.0));
    let (runner, report) = reporting(&clock);
    let _ = clock.block_on(runner.run(provider.task("ask").kind("stuck").retries(0)));

    let json = serde_json::to_value(report.summary()).unwrap();
    assert_eq!(json["kinds"]["stuck"]["failures"], serde_json::json!({ "timeout": 1 }));
    assert_eq!(json["total"]["latency"]["p95_secs"], 3.0);
    assert_eq!(json["total"]["usage"]["unknown_calls"], 1);
}
