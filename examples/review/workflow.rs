//! The graph:
//!
//! ```text
//! documentation check (optional) ─┐
//! test plan (optional) ───────────┼─ synthesis ─ review
//! repository analysis ────────────┘
//!   └ for each file: inspect ─ verify
//! ```

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use fanlane::{Clock, Runner, Settled};
use fanlane_llm::{BoxModel, ModelError, structured_task};

use crate::folder::{File, Folder};
use crate::prompts::{Analysis, Approval, Notes, Prompts, Summary};
use crate::report::Report;

pub(crate) async fn review<C: Clock<Sleep: Send> + Send + Sync>(
    runner: &Runner<C>,
    model: &BoxModel<'_>,
    prompts: &Prompts,
    folder: &Folder,
    docs_timeout: Duration,
) -> Report {
    let mut graph = runner.graph();

    let docs = graph
        .optional((), |()| {
            structured_task::<Notes>("documentation check", model, prompts.check_docs(folder))
                .timeout(docs_timeout)
                .retries(0)
        })
        .covers(["whether the documentation fits the code"]);

    let tests = graph
        .optional((), |()| structured_task::<Notes>("test plan", model, prompts.plan_tests(folder)))
        .covers(["what should be tested"]);

    let code = graph
        .required((), |()| {
            runner
                .pipeline(&folder.sources)
                .stage(|file| structured_task::<Notes>("inspect", model, prompts.inspect(file)))
                .finish_early(
                    |notes| if notes.points.is_empty() { Break(notes) } else { Continue(notes) },
                )
                .stage_with_item(|file, notes| {
                    structured_task::<Notes>("verify", model, prompts.verify(file, &notes))
                })
                .into_task("repository analysis")
                .try_map(|settled| analysis(folder, settled))
        })
        .covers(["faults in the code"])
        .uncertainty(|analysis| analysis.doubts.clone());

    let summary = graph
        .required((&code, &docs, &tests), |(code, docs, tests)| {
            structured_task::<Summary>("synthesis", model, prompts.sum_up(&code, &docs, &tests))
        })
        .named("synthesis")
        .covers(["the summary"]);

    let approval = graph
        .required((&summary, &code, &docs, &tests), |(summary, code, docs, tests)| {
            let request = prompts.approve(&summary, &code, &docs, &tests);
            structured_task::<Approval>("review", model, request)
        })
        .named("review")
        .covers(["whether the findings bear the summary out"]);

    let outcome = graph.await;
    Report {
        summary: outcome.get(summary).ok(),
        approval: outcome.get(approval).ok(),
        code: outcome.get(code).ok(),
        docs: outcome.get(docs).ok().and_then(|branch| branch.into_result().ok()),
        tests: outcome.get(tests).ok().and_then(|branch| branch.into_result().ok()),
        outcome,
    }
}

/// A file that failed is a doubt. Only if all failed is there no analysis.
fn analysis(folder: &Folder, settled: Vec<Settled<Notes, ModelError>>) -> Result<Analysis, String> {
    let (mut files, mut failures) = (Vec::new(), Vec::new());
    for (File { path, .. }, settled) in folder.sources.iter().zip(settled) {
        match settled.into_result() {
            Ok(notes) => files.push((path.clone(), notes)),
            Err(failure) => failures.push(format!("{path:?} was not reviewed ({failure})")),
        }
    }
    if files.is_empty() {
        return Err(format!("no file could be reviewed; {}", failures[0]));
    }
    Ok(Analysis { files, doubts: [failures, folder.omissions.clone()].concat() })
}
