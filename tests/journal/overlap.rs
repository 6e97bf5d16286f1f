//! Runs that overlap in time.

use std::cell::Cell;
use std::future::{pending, ready};
use std::pin::pin;
use std::time::Duration;

use fanlane::{CancelToken, FailureKind, Journal, Report, Resource, Settled, once, task};
use fanlane_llm::{Complete, Request, from_fn, text_task};
use futures_lite::future::{or, yield_now, zip};

use super::support::{Provider, runner, until, values};

/// Polls `run` until `is_so`, and then leaves it alone.
async fn drive(run: impl Future, is_so: impl Fn() -> bool) {
    let ended = async {
        run.await;
        panic!("the run has ended");
    };
    or(until(is_so), ended).await;
}

/// Gives the other futures some turns, and the store the time to answer them.
async fn let_others_ask(journal: &Journal) {
    for _ in 0..8 {
        journal.spending().await.unwrap();
        yield_now().await;
    }
}

/// A task whose call never ends, and a run of it that has begun that call.
async fn stuck(journal: &Journal, patience: Duration) -> impl Future {
    let has_started = std::rc::Rc::new(Cell::new(false));
    let flag = has_started.clone();
    let call = move |_| {
        flag.set(true);
        pending::<Result<u32, ()>>()
    };
    let mut run = Box::pin(runner(journal).patience(patience).run(task("ask", call).journaled(1)));
    drive(&mut run, || has_started.get()).await;
    run
}

async fn ask(runner: fanlane::Runner<fanlane::NoClock>) -> Settled<u32, ()> {
    runner.run(task("ask", |_| ready(Ok(2))).journaled(1)).await
}

const HOUR: Duration = Duration::from_secs(3_600);

pub(crate) async fn two_runs_share_the_work_and_pay_once(journal: &Journal) {
    let (provider, started) = (Provider::default(), &Cell::new(0));
    let inner = &provider.model("m");
    // No call ends until both runs have all their lanes in use.
    let model = from_fn(|request: Request| async move {
        started.set(started.get() + 1);
        until(|| started.get() >= 16).await;
        inner.complete(request).await
    });
    let model = model.named("m");
    let ask = |n: u32| text_task("ask", &model, (n / 2).to_string());
    let run = || runner(journal).parallel((0..60).map(ask));
    let (first, second) = zip(run(), run()).await;
    assert_eq!(provider.new_calls(), 60);
    assert_eq!(values(first), values(second));
    assert_eq!(journal.spending().await.unwrap().total().model_calls, 60);
}

/// After the first item the runs take them in opposite orders, and all the items send the same second request.
pub(crate) async fn two_runs_agree_on_each_items_sample(journal: &Journal) {
    let provider = Provider::default();
    let (inner, sorter) = (&provider.model("m"), provider.scripted("m", |_, _| Ok("a".into())));
    let model = from_fn(|request: Request| async move {
        let_others_ask(journal).await;
        inner.complete(request).await
    });
    let model = model.named("m");
    let run = async |items: Vec<u32>| {
        let pipeline = runner(journal)
            .pipeline(items)
            .stage(|n| text_task("sort", &sorter, n.to_string()).map(move |kind| (n, kind)))
            .stage(|(n, kind)| text_task("draft", &model, kind).map(move |text| (n, text)))
            .stage(|(n, draft)| text_task("adapt", &model, format!("{draft} for {n}")));
        values(pipeline.await)
    };
    let backwards = [0].into_iter().chain((1..24).rev()).collect();
    let (first, mut second) = zip(run((0..24).collect()), run(backwards)).await;
    second[1..].reverse();
    assert_eq!((provider.new_calls(), first), (72, second));
}

pub(crate) async fn a_waiter_takes_over_from_a_run_that_fails_or_is_dropped(journal: &Journal) {
    let owner = stuck(journal, HOUR).await;
    let is_dropped = &Cell::new(false);
    let waiter = async { (ask(runner(journal)).await, is_dropped.get()) };
    let dropping = async {
        let_others_ask(journal).await;
        is_dropped.set(true);
        drop(owner);
    };
    let ((settled, has_waited), ()) = zip(waiter, dropping).await;
    assert_eq!((settled.result(), settled.attempts(), has_waited), (Ok(&2), 1, true));

    journal.forget("ask").await.unwrap();
    let stage = &Cell::new("");
    let failing = task("ask", |_| async {
        stage.set("calling");
        let_others_ask(journal).await;
        stage.set("failed");
        Err::<u32, ()>(())
    });
    let waiter = async {
        until(|| stage.get() == "calling").await;
        (ask(runner(journal)).await, stage.get())
    };
    let (_, (settled, stage)) =
        zip(runner(journal).retries(0).run(failing.journaled(1)), waiter).await;
    assert_eq!((settled.result(), stage), (Ok(&2), "failed"));
}

pub(crate) async fn a_waiter_can_be_stopped_and_a_replay_does_not_wait(journal: &Journal) {
    let _owner = stuck(journal, HOUR).await;
    for stop in [CancelToken::drain, CancelToken::cancel] {
        let token = CancelToken::new();
        let stopping = async {
            let_others_ask(journal).await;
            stop(&token, "enough");
        };
        let (settled, ()) = zip(ask(runner(journal).cancel_on(&token)), stopping).await;
        assert_eq!((settled.is_ok(), settled.attempts()), (false, 0));
    }
    let replayed = ask(runner(&journal.replay_only())).await;
    assert_eq!(replayed.result().unwrap_err().kind(), FailureKind::NotKept);
}

/// Only for a store that has a clock.
pub(crate) async fn the_claim_of_a_run_that_is_not_polled_lapses(journal: &Journal) {
    let (began, patience) = (std::time::Instant::now(), Duration::from_millis(300));
    let _owner = stuck(journal, patience).await;
    assert_eq!(ask(runner(journal)).await.result(), Ok(&2));
    assert!(began.elapsed() >= patience - Duration::from_millis(2));
}

pub(crate) async fn a_task_that_waits_at_a_gate_holds_up_no_other_run(journal: &Journal) {
    let (gate, is_held, report) = (Resource::new("api", 1), &Cell::new(false), Report::new());
    let call = || task("ask", |_| ready(Ok::<_, ()>(1))).using(&gate).journaled(1);
    let holder = task("holder", |_| async {
        is_held.set(true);
        let_others_ask(journal).await;
        runner(journal).report(&report).run(call()).await.into_result()
    });
    let queued = async {
        until(|| is_held.get()).await;
        runner(journal).report(&report).run(call()).await
    };
    let (holder, queued) = zip(runner(journal).run(holder.using(&gate)), queued).await;
    assert_eq!((holder.is_ok(), queued.is_ok(), report.summary().total.attempts), (true, true, 1));
}

pub(crate) async fn a_journaled_run_is_waited_for(journal: &Journal) {
    let calls = &Cell::new(0);
    let call = |_| async {
        calls.set(calls.get() + 1);
        let_others_ask(journal).await;
        Ok::<_, ()>(calls.get())
    };
    let run = async || {
        let batch = runner(journal).parallel([task("plain", call)]).fail_fast();
        runner(journal).run(batch.into_task("batch").map(drop).journaled(1)).await.is_ok()
    };
    assert_eq!((zip(run(), run()).await, calls.get()), ((true, true), 1));
}

/// Each run has claimed the task that the other goes on to need.
pub(crate) async fn claims_form_no_circle_with_each_other(journal: &Journal) {
    let entered = &Cell::new(0);
    let run = async |outer: u32, inner: u32| {
        let enclosing = task("step", move |_| async move {
            entered.set(entered.get() + 1);
            until(|| entered.get() == 2).await;
            let step = task("step", |_| ready(Ok::<_, ()>(()))).journaled(inner);
            runner(journal).run(step).await.into_result()
        });
        runner(journal).run(enclosing.journaled(outer)).await.is_ok()
    };
    assert_eq!(zip(run(1, 2), run(2, 1)).await, (true, true));
}

/// The claimed task needs a permit, which a task around the waiter holds.
pub(crate) async fn claims_form_no_circle_with_a_gate(journal: &Journal) {
    let (provider, gate) = (Provider::default(), Resource::new("api", 1));
    let (model, is_held, is_claimed) = (provider.model("m"), &Cell::new(false), &Cell::new(false));
    let step = || {
        let step = runner(journal).nested("step", async |inner| {
            is_claimed.set(true);
            until(|| is_held.get()).await;
            inner.run(text_task("ask", &model, "hi").using(&gate)).await.into_result()
        });
        runner(journal).run(step.journaled(1))
    };
    let holder = task("holder", |_| async {
        is_held.set(true);
        until(|| is_claimed.get()).await;
        step().await.into_result()
    });
    let (first, second) = zip(step(), runner(journal).run(holder.using(&gate))).await;
    assert_eq!((first.result().ok(), provider.new_calls()), (second.result().ok(), 1));
}

pub(crate) async fn a_side_effect_that_is_under_way_is_waited_for(journal: &Journal) {
    let sends = &Cell::new(0);
    let send = async || {
        sends.set(sends.get() + 1);
        let_others_ask(journal).await;
        Ok::<_, ()>(sends.get())
    };
    let mail = || runner(journal).run(once("mail", send()).journaled("ada"));
    let mut first = pin!(mail());
    drive(&mut first, || sends.get() == 1).await;
    let (first, second) = zip(first, mail()).await;
    assert_eq!((first.result(), second.result(), sends.get()), (Ok(&1), Ok(&1), 1));
}
