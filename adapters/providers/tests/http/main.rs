//! Both clients against a real HTTP server on loopback.

mod errors;
mod executors;
mod faults;
mod replies;
mod requests;
mod secrets;
mod server;

use std::time::Duration;

use fanlane::{Backoff, Settled};
use fanlane_llm::{BoxModel, Complete, Completion, ModelError, Request, text_task};
use fanlane_providers::{Anthropic, OpenAi};
use serde_json::json;

use server::{Act, Server, reply};

const KEY: &str = "sk-test-0123456789";

fn anthropic(server: &Server) -> Anthropic {
    Anthropic::new(&server.url, "tiny").unwrap().api_key(KEY)
}

fn openai(server: &Server) -> OpenAi {
    OpenAi::new(&format!("{}/v1", server.url), "tiny").unwrap().api_key(KEY)
}

/// Runs `check` for each protocol, on a server of its own.
fn on_both(script: &[Act], check: impl Fn(&BoxModel<'static>, &Server)) {
    let server = Server::start(script.to_vec());
    check(&BoxModel::new(anthropic(&server)), &server);
    let server = Server::start(script.to_vec());
    check(&BoxModel::new(openai(&server)), &server);
}

/// A reply that is valid in both protocols, with 10 tokens in and 5 out.
fn answer_ending(text: &str, stop_reason: &str, finish_reason: &str) -> Act {
    let body = json!({
        "model": "tiny-2027",
        "content": [{"type": "text", "text": text}],
        "stop_reason": stop_reason,
        "choices": [{"message": {"content": text}, "finish_reason": finish_reason}],
        "usage": {"input_tokens": 10, "output_tokens": 5, "prompt_tokens": 10, "completion_tokens": 5},
    });
    reply(200, body)
}

fn answer(text: &str) -> Act {
    answer_ending(text, "end_turn", "stop")
}

fn call(model: &impl Complete, request: impl Into<Request>) -> Result<Completion, ModelError> {
    smol::block_on(model.complete(request.into()))
}

fn runner() -> fanlane_smol::Runner {
    fanlane_smol::runner().backoff(Backoff::from_fn(|_| Duration::ZERO))
}

fn ask(model: &impl Complete) -> Settled<String, ModelError> {
    smol::block_on(runner().run(text_task("ask", model, "Hi")))
}
