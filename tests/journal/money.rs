//! Usage across runs, and dry runs.

use std::cell::Cell;
use std::future::pending;
use std::sync::mpsc::{Sender, channel};

use fanlane::journal::{Command, Reply, Store};
use fanlane::{Budget, FailureKind, Journal, Money, Report, Runner, Usage, once, task};
use fanlane_llm::{ErrorKind, ModelError, Request, llm_task, text_task};
use futures_lite::future::{or, yield_now};

use super::support::{Provider, runner, until};

pub(crate) async fn usage_adds_up_across_runs(journal: &Journal) {
    let (provider, budget) = (Provider::default(), Budget::tokens(u64::MAX));
    let runner = runner(journal).budget(&budget);
    let model = provider.model("m");
    for _ in 0..2 {
        assert!(!runner.run(llm_task::<[u8; 2]>("never valid", &model, "hi")).await.is_ok());
        let worker = runner.nested("worker", async |inner| {
            inner.run(text_task("ask", &model, "hello")).await.into_result()
        });
        assert!(runner.run(worker).await.is_ok());
    }
    let spending = journal.spending().await.unwrap();
    assert_eq!((spending.reported.model_calls, provider.new_calls()), (7, 7));
    assert_eq!((spending.reported.cost.as_nanos(), spending.assumed), (175_000, Usage::ZERO));

    // A call counts with its bound while it runs, which is what a kill leaves, and if it is dropped.
    let has_started = &Cell::new(false);
    let stuck = task("stuck", |_| {
        has_started.set(true);
        pending::<Result<(), ()>>()
    });
    let watch = async {
        until(|| has_started.get()).await;
        assert_eq!(journal.spending().await.unwrap().assumed.total_tokens(), 1_000);
    };
    or(async { drop(runner.run(stuck.estimate(Usage::tokens(1_000))).await) }, watch).await;
    assert_eq!(journal.spending().await.unwrap().total().total_tokens(), 1_175);
    assert_eq!(budget.spent(), 1_175);
}

/// A store whose commands stay in the process until they are passed on.
struct Outbox(Sender<(Command, Reply)>);

impl Store for Outbox {
    fn submit(&self, command: Command, reply: Reply) {
        _ = self.0.send((command, reply));
    }
}

/// The kill comes as the call starts, and what is still in the outbox is lost.
pub(crate) async fn a_call_starts_only_once_its_bound_is_written(journal: &Journal) {
    for (is_journaled, spent) in [(true, 1_000), (false, 2_000)] {
        let ((sender, outbox), has_started) = (channel(), &Cell::new(false));
        let runner = runner(&Journal::new(Outbox(sender)));
        let call = task("call", |_| {
            has_started.set(true);
            pending::<Result<(), ()>>()
        });
        let call = call.estimate(Usage::tokens(1_000));
        let run = async {
            match is_journaled {
                true => drop(runner.run(call.journaled(1)).await),
                false => drop(runner.run(call).await),
            }
        };
        let pass_on = async {
            while !has_started.get() {
                if let Ok((command, reply)) = outbox.try_recv() {
                    reply.send(journal.submit(command).await);
                }
                yield_now().await;
            }
        };
        or(run, pass_on).await;
        assert_eq!(journal.spending().await.unwrap().total().total_tokens(), spent);
    }
}

pub(crate) async fn unknown_usage_is_what_a_budget_charges(journal: &Journal) {
    let provider = Provider::default();
    let model = provider.scripted("m", |prompt, _| match prompt {
        "reset" => Err(ModelError::new(ErrorKind::Network, "")),
        "gateway" => Err(ModelError::new(ErrorKind::Server, "").with_status(504)),
        "refused" => Err(ModelError::new(ErrorKind::BadRequest, "")),
        _ => Ok("fine".into()),
    });
    let (tokens, cost) = (Budget::tokens(u64::MAX), Budget::cost(Money::cents(1_000)));
    let limited = runner(journal).retries(0).budget(&tokens).budget(&cost);
    let spent = async || {
        let total = journal.spending().await.unwrap().total();
        (total.total_tokens(), total.cost)
    };
    let prompts = ["hi", "reset", "gateway", "refused"];
    for prompt in prompts {
        _ = limited.run(text_task("ask", &model, prompt)).await;
        assert_eq!(spent().await, (tokens.spent(), cost.spent()), "{prompt}");
    }
    // A run with no budget counts in the same way.
    journal.forget("ask").await.unwrap();
    for prompt in prompts {
        _ = runner(journal).retries(0).run(text_task("ask", &model, prompt)).await;
    }
    assert_eq!(spent().await, (2 * tokens.spent(), cost.spent() + cost.spent()));
}

pub(crate) async fn a_dry_run_says_what_the_real_one_costs(journal: &Journal) {
    let provider = Provider::default();
    let model = provider.model("m");
    let ask = |n: u32| text_task("ask", &model, Request::new(n.to_string()).max_tokens(100));
    runner(journal).parallel((10..40).map(ask)).await;
    let before = (provider.new_calls(), journal.spending().await.unwrap());

    let report = Report::new();
    let rehearsal = runner(&journal.replay_only()).report(&report);
    let settled = rehearsal.parallel((10..90).map(ask)).await;
    assert_eq!(settled[30].result().unwrap_err().kind(), FailureKind::NotKept);
    assert_eq!((provider.new_calls(), journal.spending().await.unwrap()), (0, before.1));

    let summary = report.summary();
    let dry_run = summary.dry_run.unwrap();
    assert_eq!((dry_run.kept, dry_run.to_make), (30, 50));
    assert!(summary.to_string().contains("30 calls kept, 50 to make"), "{summary}");
    let real: Usage =
        runner(journal).parallel((10..90).map(ask)).await.iter().map(|it| it.usage()).sum();
    assert_eq!(dry_run.expected, real);
    assert_eq!(dry_run.greatest.output_tokens, 5_000);
    assert!(dry_run.greatest.cost > real.cost);
}

pub(crate) async fn a_replay_makes_no_call_of_any_kind(journal: &Journal) {
    let (provider, live) = (Provider::default(), runner(journal));
    let (model, replay) = (provider.model("m"), runner(&journal.replay_only()));
    let ask = || text_task("ask", &model, "hi");
    live.run(ask()).await.into_result().unwrap();
    provider.new_calls();

    let rejected = replay.run(ask().validate(|_| Err("no"))).await;
    assert_eq!(rejected.result().unwrap_err().kind(), FailureKind::NotKept);
    // The inner runner has the journal that writes.
    let inner = live.parallel([ask(), ask()]).fail_fast().into_task("inner");
    assert_eq!(replay.run(inner).await.result().unwrap_err().kind(), FailureKind::NotKept);
    let unkept = Runner::untimed().parallel([ask()]).fail_fast().into_task("inner").journaled(1);
    assert!(replay.run(unkept).await.is_ok());
    assert_eq!((provider.new_calls(), journal.forget("inner").await), (0, Ok(0)));

    let mail = replay.run(once("mail", async { Err::<(), _>("it was sent") })).await;
    assert_eq!(mail.result().unwrap_err().kind(), FailureKind::NotKept);
    assert!(replay.run(task("parse", |_| async { Ok::<_, ()>(()) })).await.is_ok());
}
