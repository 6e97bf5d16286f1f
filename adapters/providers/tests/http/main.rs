//! The clients against a real HTTP server on loopback.

mod adapting;
mod errors;
mod executors;
mod faults;
mod ollama;
mod parts;
mod replies;
mod requests;
mod secrets;
mod server;
mod streams;
mod transcripts;
mod turns;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::{pin::Pin, time::Duration};

use fanlane::{Clock, Runner, Settled, Step};
use fanlane_llm::{BoxModel, Complete, Completion, ModelError, Request, text_task};
use fanlane_providers::{Anthropic, OpenAi, OpenAiResponses};
use serde_json::json;

use server::{Act, Server, in_pieces, reply};

const KEY: &str = "sk-test-0123456789";

fn anthropic(server: &Server) -> Anthropic {
    Anthropic::new(&server.url, "tiny").unwrap().api_key(KEY)
}

fn openai(server: &Server) -> OpenAi {
    OpenAi::new(&format!("{}/v1", server.url), "tiny").unwrap().api_key(KEY)
}

fn responses(server: &Server) -> OpenAiResponses {
    OpenAiResponses::new(&format!("{}/v1", server.url), "tiny").unwrap().api_key(KEY)
}

/// Makes a client of one protocol.
type Connect = fn(&Server) -> BoxModel<'static>;

const MESSAGES: Connect = |server| BoxModel::new(anthropic(server));
const CHAT: Connect = |server| BoxModel::new(openai(server));
const RESPONSES: Connect = |server| BoxModel::new(responses(server));

/// Runs `check` for each protocol, on a server of its own.
fn on_each(script: &[Act], check: impl Fn(&BoxModel<'static>, &Server)) {
    for connect in [MESSAGES, CHAT, RESPONSES] {
        let server = Server::start(script.to_vec());
        check(&connect(&server), &server);
    }
}

/// A reply that is valid in every protocol, with 10 tokens in and 5 out.
fn answer_ending(text: &str, stop_reason: &str, finish_reason: &str) -> Act {
    let body = json!({
        "model": "tiny-2027",
        "content": [{"type": "text", "text": text}],
        "stop_reason": stop_reason,
        "choices": [{"message": {"content": text}, "finish_reason": finish_reason}],
        "output": [{"type": "message", "content": [{"type": "output_text", "text": text}]}],
        "incomplete_details": {"reason": finish_reason},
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

/// A clock that skips every wait, once no call is in flight.
#[derive(Clone, Default)]
struct Skipping {
    now: Arc<Mutex<Duration>>,
    calls: Arc<AtomicUsize>,
}

impl Clock for Skipping {
    type Sleep = Pin<Box<dyn Future<Output = ()>>>;

    fn now(&self) -> Duration {
        *self.now.lock().unwrap()
    }

    fn sleep_until(&self, at: Duration) -> Self::Sleep {
        let Self { now, calls } = self.clone();
        Box::pin(async move {
            while calls.load(Relaxed) > 0 {
                smol::Timer::after(Duration::from_millis(1)).await;
            }
            let mut now = now.lock().unwrap();
            *now = at.max(*now);
        })
    }
}

fn runner() -> Runner<Skipping> {
    let clock = Skipping::default();
    let calls = clock.calls.clone();
    Runner::new(clock).observe(move |event| match event.step {
        _ if event.is_nested_run => {}
        Step::Started { .. } => _ = calls.fetch_add(1, Relaxed),
        Step::Ended { .. } => _ = calls.fetch_sub(1, Relaxed),
        _ => {}
    })
}

fn ask(model: &impl Complete) -> Settled<String, ModelError> {
    smol::block_on(runner().run(text_task("ask", model, "Hi")))
}
