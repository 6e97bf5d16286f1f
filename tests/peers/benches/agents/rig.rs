//! The job as rig's agents, on a transport that does no I/O and no serializing.

use std::convert::Infallible;

use futures_util::{future::join_all, stream};
use rig_agent::AgentBuilder;
use rig_agent::completion::{CompletionRequest, CompletionResponse, Usage};
use rig_agent::tool::{Tool, ToolContext};
use rig_core::driver::{Exchange, Model, Opened, Opening, Transport};
use rig_core::message::{AssistantContent, Message, Origin, ToolCall, ToolFunction, ToolName};
use rig_core::test_utils::{MOCK_API, MOCK_MODEL, MockFrame, MockScript};
use serde_json::{Value, json};

use crate::{ANSWER, GOAL, Job, Page, SYSTEM, yield_once};

impl Transport<MockScript> for Job {
    fn send(&self, request: CompletionRequest, _: Exchange) -> Opening<MockFrame> {
        let turns = self.turns;
        Opening::ready(Opened::new(stream::once(async move {
            yield_once().await;
            let is_reply = |message: &&Message| matches!(message, Message::Assistant { .. });
            let turn = request.chat_history.iter().filter(is_reply).count() + 1;
            let content = if turn < turns {
                let read =
                    ToolFunction::new(ToolName::new("read").unwrap(), json!({ "number": turn }));
                AssistantContent::ToolCall(ToolCall::from_wire(format!("c{turn}"), read))
            } else {
                AssistantContent::text(ANSWER)
            };
            let (usage, origin) =
                (Usage::new().total_tokens(110), Origin::new(MOCK_API, "instant", MOCK_MODEL));
            let response = CompletionResponse::new(vec![content], usage, origin, Value::Null);
            Ok(MockFrame::Response(Box::new(response)))
        })))
    }
}

impl Tool for Job {
    const NAME: &'static str = "read";
    type Args = Page;
    type Output = String;
    type Error = Infallible;

    fn description(&self) -> String {
        "Reads a page.".into()
    }

    fn parameters(&self) -> Value {
        json!({"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]})
    }

    async fn call(&self, _: &mut ToolContext, page: Page) -> Result<String, Infallible> {
        Ok(self.read(page))
    }
}

pub(crate) async fn run(job: Job) -> Vec<String> {
    let model = Model::new(MockScript::new("instant"), job);
    let agent =
        AgentBuilder::new(model).preamble(SYSTEM).default_max_turns(1_000).tool(job).build();
    join_all((0..job.agents).map(|_| async { agent.prompt(GOAL).await.unwrap().output() })).await
}
