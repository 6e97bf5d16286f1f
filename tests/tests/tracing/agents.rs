use fanlane::Runner;
use fanlane_llm::{Agent, Completion, ModelError, Request, ToolCall, dynamic_tool, from_fn};
use futures_lite::future;
use opentelemetry::trace::Status;
use serde_json::json;

use crate::{Trace, attribute};

/// In the prompts, the arguments, the tool's error and the answers.
const SECRET: &str = "swordfish";

#[test]
fn a_tree_of_agents_and_tools_is_traced_without_their_texts() {
    let model = from_fn(|request: Request| async move {
        let call =
            ToolCall::new("c1", request.tools[0].name(), json!({"task": SECRET}).to_string());
        let is_first = request.messages.len() == 1;
        Ok::<_, ModelError>(if is_first {
            Completion::new("").calling(call)
        } else {
            SECRET.into()
        })
    });
    let grep = dynamic_tool("grep", SECRET, json!({}), |_| async { Err::<(), _>(SECRET) });
    let worker = Agent::new(&model).system(SECRET).tool(grep);
    let (lead, runner) =
        (Agent::new(&model).tool(worker.into_tool("worker", "")), Runner::untimed());
    let trace = Trace::of(|| {
        assert!(future::block_on(runner.run(lead.text_task(&runner, "lead", SECRET))).is_ok());
    });

    let path = trace.paths("execute_tool grep").concat();
    assert_eq!(
        Vec::from_iter(path.split('/').filter(|name| name.contains(' '))),
        ["invoke_agent lead", "execute_tool worker", "invoke_agent worker", "execute_tool grep"]
    );
    let (agent, call) =
        (trace.named("invoke_agent worker")[0], trace.named("execute_tool grep")[0]);
    assert_eq!(attribute(&agent.attributes, "gen_ai.agent.name"), Some("worker".into()));
    assert_eq!(attribute(&call.attributes, "gen_ai.tool.call.id"), Some("c1".into()));
    assert!(matches!(call.status, Status::Error { .. }) && agent.status == Status::Unset);
    assert!(!format!("{:?}", trace.0).contains(SECRET));
}
