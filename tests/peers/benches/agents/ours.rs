//! The job as fanlane's agents.

use std::convert::Infallible;

use fanlane::Usage;
use fanlane_llm::{Agent, Complete, Completion, ModelError, Request, ToolCall, from_fn, tool};

use crate::{ANSWER, GOAL, Job, Page, SYSTEM, yield_once};

pub(crate) async fn run(job: Job) -> Vec<String> {
    let model = from_fn(|request: Request| async move {
        yield_once().await;
        let turn = request.messages.len() / 2 + 1;
        let reply = if turn < job.turns {
            let call = ToolCall::new(format!("c{turn}"), "read", format!(r#"{{"number":{turn}}}"#));
            Completion::new("").calling(call)
        } else {
            Completion::new(ANSWER)
        };
        Ok::<_, ModelError>(reply.used(Usage::model_call(100, 10)))
    });
    let read =
        tool(
            "read",
            "Reads a page.",
            |page: Page| async move { Ok::<_, Infallible>(job.read(page)) },
        );
    let agent = Agent::new(model.named("instant")).system(SYSTEM).tool(read).max_turns(1_000);
    let runner = fanlane_tokio::runner().concurrency(job.agents);
    let tasks =
        (0..job.agents).map(|n| agent.text_task(&runner, n, GOAL).map(|answer| answer.value));
    runner.parallel(tasks).fail_fast().await.unwrap()
}
