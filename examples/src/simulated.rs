//! A stand-in for a model, with a real one's bad habits.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use fanlane::testing::{SimError, SimProfile, SimProvider};
use fanlane::{Clock, Usage};
use fanlane_llm::{
    BoxModel, Complete, Completion, ErrorKind, Message, ModelError, Part, Request, StopReason,
    from_fn,
};

/// The simulated model's name.
pub const SIMULATED: &str = "simulated";

const BYTES_PER_TOKEN: usize = 4;

/// A quick provider that is slow now and then, and throttles everyone for a moment early on.
pub fn simulated_profile() -> SimProfile {
    let millis = Duration::from_millis;
    SimProfile::new()
        .latency(millis(30), 0.5)
        .slow_tail(0.03, millis(400))
        .round_trip(millis(2))
        .outage(millis(100)..millis(200), SimError::Throttled(Some(millis(100))))
}

/// A model with the timing and errors of `provider`, whose right answers come from `answer`.
///
/// It wraps some JSON answers in chatter, and gets some wrong until it is corrected. Which ones
/// depends only on the prompt.
pub fn simulated_model<C, R: Into<Completion>>(
    provider: SimProvider<C>,
    answer: impl Fn(&Request) -> R + Send + Sync + 'static,
) -> BoxModel<'static>
where
    C: Clock<Sleep: Send> + Send + Sync + 'static,
{
    let model = from_fn(move |request: Request| {
        let mut reply: Completion = answer(&request).into();
        reply.text = misbehave(&request, reply.text);
        let room = request.output_cap() as usize * BYTES_PER_TOKEN;
        if reply.text.len() > room {
            reply.text.truncate(reply.text.floor_char_boundary(room));
            reply.stop = StopReason::CutOff;
        }
        let tokens = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
        let input =
            request.messages.iter().map(tool_bytes).sum::<usize>() + String::from(request).len();
        let output = tool_bytes(&reply.to_message()) + reply.text.len();
        let usage = Usage::model_call(tokens(input), tokens(output));
        let call = provider.call_with(usage);
        async move { call.await.map(|usage| reply.used(usage)).map_err(classify) }
    });
    BoxModel::new(model.named(SIMULATED))
}

/// The size of the calls and results in a message.
fn tool_bytes(message: &Message) -> usize {
    let sizes = message.parts().iter().map(|part| match part {
        Part::ToolCall(call) => call.name.len() + call.arguments.len(),
        Part::ToolResult(result) => result.text.len(),
        _ => 0,
    });
    sizes.sum()
}

fn misbehave(request: &Request, answer: String) -> String {
    let is_corrected = request.messages.iter().any(|message| message.text.contains("was rejected"));
    let prompt = request.messages.first().map(|message| &message.text);
    match BuildHasherDefault::<DefaultHasher>::default().hash_one(prompt) % 16 {
        _ if is_corrected || !answer.starts_with(['{', '[']) => answer,
        0 => "Good question! It could go several ways.".into(),
        1 => format!(r#"{{"answer": {answer}}}"#),
        2 | 3 => format!("Sure! Here it is:\n```json\n{answer}\n```\nAnything else?"),
        4 => format!("<think>Perhaps {{}} would do? No.</think>{answer}"),
        _ => answer,
    }
}

fn classify(error: SimError) -> ModelError {
    let kind = if error == SimError::Server { ErrorKind::Server } else { ErrorKind::RateLimited };
    ModelError::new(kind, error.to_string()).with_verdict(error.verdict())
}
