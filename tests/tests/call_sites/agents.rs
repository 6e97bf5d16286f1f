use std::cell::Cell;
use std::rc::Rc;

use fanlane::FailureKind;
use fanlane_llm::{Agent, BoxAgent, BoxModel, Complete, Completion, ModelError, Request, ToolCall};
use fanlane_llm::{Part, dynamic_tool, from_fn, tool};
use serde_json::{Value, json};

use crate::{BoxError, Client, spawned};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Grep {
    pattern: String,
}

#[derive(Debug, PartialEq, serde::Deserialize)]
struct Findings {
    found: String,
}

/// Calls its first tool, and then answers with the result.
fn reply(request: &Request) -> Completion {
    let tool = request.tools[0].name();
    match request.messages.last().unwrap().parts() {
        [Part::ToolResult(result)] if tool == "grep" => result.text.as_str().into(),
        [Part::ToolResult(result)] => json!({"found": result.text}).to_string().into(),
        _ => {
            let arguments = r#"{"task": "Find it.", "pattern": "red fish"}"#;
            Completion::new("").calling(ToolCall::new("c1", tool, arguments))
        }
    }
}

#[tokio::test]
async fn a_tree_runs_spawned_over_borrowed_models_and_tools() {
    spawned!(|client, texts| {
        let small = from_fn(|request: Request| async move {
            client.first_word("awaited").await?;
            Ok::<_, BoxError>(reply(&request))
        });
        let large = BoxModel::new(&small);
        let search = async |pattern: &str| client.first_word(pattern).await.map(String::from);
        let (runner, goal) = (fanlane_tokio::runner(), texts().next().unwrap());

        let grep =
            tool(
                "grep",
                "Searches the files.",
                |args: Grep| async move { search(&args.pattern).await },
            );
        let worker = Agent::new(&small).system("Answer from the files.").tool(grep.repeatable());
        let lead =
            Agent::new(&large).tool(worker.into_tool("research", "Looks into one question."));
        let settled = runner.run(lead.task::<Findings>(&runner, "lead", goal)).await;
        assert_eq!(settled.result().unwrap().found, "red");

        let checked = |goal| {
            lead.task::<Findings>(&runner, "lead", goal)
                .validate(|it| if it.found.is_empty() { Err("empty") } else { Ok(()) })
        };
        assert!(runner.parallel(texts().map(checked)).fail_fast().await.is_ok());
        let pipeline = runner.pipeline(texts()).stage(|goal| lead.text_task(&runner, "lead", goal));
        assert!(pipeline.await[0].is_ok());
    });
}

#[tokio::test]
async fn hooks_fallbacks_and_listed_tools_may_borrow_too() {
    fn worker<'a>(
        model: &'a BoxModel<'static>,
        client: &'a Client,
        banned: &'a str,
    ) -> BoxAgent<'a> {
        let listed = ["grep", "find"].map(|name| {
            dynamic_tool(name, "", json!({"type": "object"}), move |_: Value| {
                client.first_word(banned)
            })
        });
        Agent::new(model).tools(listed).boxed()
    }
    spawned!(|client, texts| {
        let model = from_fn(|request: Request| async move { Ok::<_, BoxError>(reply(&request)) });
        let (model, banned) = (BoxModel::new(model), texts().next_back().unwrap());
        let lead = Agent::new(&model)
            .tool(worker(&model, client, banned).into_tool("research", ""))
            .delegate("split", "")
            .fallback([FailureKind::Error], &model)
            .before_call(|tool, _| if tool == banned { Err(banned) } else { Ok(()) });
        let runner = fanlane_tokio::runner();
        let settled = runner.run(lead.task::<Findings>(&runner, "lead", "Go.").boxed()).await;
        assert_eq!(settled.result().unwrap().found, "blue");
    });
}

#[tokio::test]
async fn a_library_can_spawn_an_agent_for_any_model() {
    async fn ask(model: impl Complete<Future: Send> + Send + Sync + 'static) -> String {
        let run = async move {
            let grep = tool("grep", "", |args: Grep| async { Ok::<_, String>(args.pattern) });
            let (agent, runner) = (Agent::new(&model).tool(grep), fanlane_tokio::runner());
            runner.run(agent.text_task(&runner, "ask", "Go.")).await
        };
        tokio::spawn(run).await.unwrap().into_result().unwrap().value
    }
    let model = from_fn(|request: Request| async move { Ok::<_, ModelError>(reply(&request)) });
    assert_eq!(ask(model).await, "red fish");
}

#[test]
fn models_tools_and_hooks_may_hold_an_rc() {
    let count = Rc::new(Cell::new(0));
    let counted = || {
        count.set(count.get() + 1);
        count.clone()
    };
    let small = from_fn(|request: Request| {
        let held = counted();
        async move { Ok::<_, ModelError>((reply(&request), held).0) }
    });
    let search = async |pattern: &str| {
        let _held = counted();
        futures_lite::future::yield_now().await;
        Ok::<_, Rc<str>>(pattern.to_uppercase())
    };
    let (large, runner, goal) = (Rc::new(small.clone()), fanlane_smol::runner(), "Go.");

    let grep =
        tool(
            "grep",
            "Searches the files.",
            |args: Grep| async move { search(&args.pattern).await },
        );
    let worker = Agent::new(&small).system("Answer from the files.").tool(grep.repeatable());
    let lead = Agent::new(&large).tool(worker.into_tool("research", "Looks into one question."));
    let settled =
        futures_lite::future::block_on(runner.run(lead.task::<Findings>(&runner, "lead", goal)));
    assert_eq!((settled.result().unwrap().found.as_str(), count.get()), ("RED FISH", 5));

    let lead = lead.before_call(|_, _| Err(counted().get())).boxed_local();
    let settled = futures_lite::future::block_on(runner.run(lead.text_task(&runner, "lead", goal)));
    assert!(settled.result().unwrap().contains("refused"));
}
