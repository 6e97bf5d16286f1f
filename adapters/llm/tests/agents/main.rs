//! Agents against simulated models, in virtual time.

mod answers;
mod budgets;
mod context;
mod faults;
mod limits;
mod resuming;
mod side_effects;
mod tools;
mod trees;

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::time::Duration;

use fanlane::testing::VirtualClock;
use fanlane::{Clock, Usage};
use fanlane_llm::agent::code::Code;
use fanlane_llm::{Agent, Answer, Complete, Completion, Message, ModelError, ModelInfo, Part};
use fanlane_llm::{Request, Role, ToolCall, ToolChoice, ToolResult};

const SECOND: Duration = Duration::from_secs(1);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Number {
    n: u32,
}

type Reply = Result<Completion, ModelError>;

/// A provider that takes a second to reply, and bills a token for every four bytes.
struct Provider<'a> {
    clock: VirtualClock,
    info: ModelInfo,
    think: Box<dyn Fn(&Request) -> Reply + 'a>,
    requests: RefCell<Vec<Request>>,
    bill: Cell<Usage>,
}

impl<'a> Provider<'a> {
    fn new(clock: &VirtualClock, think: impl Fn(&Request) -> Completion + 'a) -> Self {
        Self::fallible(clock, move |request| Ok(think(request)))
    }

    fn fallible(clock: &VirtualClock, think: impl Fn(&Request) -> Reply + 'a) -> Self {
        let (requests, bill) = Default::default();
        let (clock, info) = (clock.clone(), ModelInfo::new("simulated"));
        Self { clock, info, think: Box::new(think), requests, bill }
    }

    /// Makes these calls, and then answers "done".
    fn calling(clock: &VirtualClock, made: &'a [(&'static str, &str)]) -> Self {
        Self::new(clock, move |request| match turn(request) {
            0 => calls(made.iter().copied()),
            _ => "done".into(),
        })
    }

    fn asked(&self) -> usize {
        self.requests.borrow().len()
    }

    fn last_request(&self) -> Request {
        self.requests.borrow().last().unwrap().clone()
    }
}

impl Complete for Provider<'_> {
    type Future = Pin<Box<dyn Future<Output = Reply>>>;

    fn complete(&self, request: Request) -> Self::Future {
        for pair in request.messages.windows(2) {
            let called = pair[0].tool_calls().map(|call| &call.id);
            assert!(called.eq(results(&pair[1]).iter().map(|result| &result.call_id)));
            assert_ne!(pair[0].role, pair[1].role);
        }
        let input =
            40 * request.tools.len() as u64 + request.messages.iter().map(tokens).sum::<u64>();
        let reply = (self.think)(&request).map(|reply| {
            let output = tokens(&reply.to_message());
            reply.used(Usage::model_call(input, output))
        });
        let billed = reply.as_ref().map_or(Usage::model_call(0, 0), |reply| reply.usage.unwrap());
        self.bill.set(self.bill.get() + billed);
        self.requests.borrow_mut().push(request);
        let wait = self.clock.sleep(SECOND);
        Box::pin(async {
            wait.await;
            reply
        })
    }

    fn info(&self) -> &ModelInfo {
        &self.info
    }
}

fn tokens(message: &Message) -> u64 {
    let arguments = message.tool_calls().map(|call| call.arguments.len()).sum::<usize>();
    let results = results(message).iter().map(|result| result.text.len()).sum::<usize>();
    4 + (message.text.len() + arguments + results) as u64 / 4
}

fn calls<S: Into<String>>(made: impl IntoIterator<Item = (&'static str, S)>) -> Completion {
    let numbered = made.into_iter().enumerate();
    let calls = numbered.map(|(n, (name, with))| ToolCall::new(format!("c{n}"), name, with));
    calls.fold(Completion::new(""), Completion::calling)
}

/// Panics without the time that a backtrace takes.
fn crash() -> ! {
    std::panic::resume_unwind(Box::new("out of range"))
}

fn number(n: usize) -> String {
    format!(r#"{{"n": {n}}}"#)
}

fn assignment(task: impl std::fmt::Display) -> String {
    format!(r#"{{"task": "{task}"}}"#)
}

/// How many turns the model has had.
fn turn(request: &Request) -> usize {
    request.messages.iter().filter(|message| message.role == Role::Assistant).count()
}

fn must_answer(request: &Request) -> bool {
    request.tool_choice == ToolChoice::None
}

fn results(message: &Message) -> Vec<&ToolResult> {
    let results = message.parts().iter().filter_map(|part| match part {
        Part::ToolResult(result) => Some(result),
        _ => None,
    });
    results.collect()
}

fn texts(message: &Message) -> Vec<&str> {
    results(message).iter().map(|result| result.text.as_str()).collect()
}

fn ask(clock: &VirtualClock, agent: &Agent<impl Code>) -> Answer<String> {
    let runner = clock.runner();
    clock.block_on(runner.run(agent.text_task(&runner, "lead", "Go."))).into_result().unwrap()
}
