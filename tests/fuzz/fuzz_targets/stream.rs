//! No response panics a client, and how it is split makes no difference.
#![no_main]

use fanlane_llm::{Completion, StopReason};
use fanlane_providers::fuzzing::read;
use fanlane_providers::reqwest::{StatusCode, header::HeaderMap};
use fanlane_providers::{ChatCompletions, Messages, Responses, response};

#[path = "../../../adapters/providers/tests/http/transcripts.rs"]
mod transcripts;

fn check(whole: Option<Completion>, split: Option<Completion>) {
    assert_eq!(whole, split);
    let Some(reply) = whole else { return };
    assert!(reply.stop != StopReason::Finished || reply.tool_calls.is_empty());
    assert!(reply.stop != StopReason::ToolCalls || !reply.tool_calls.is_empty());
    if let Some(usage) = reply.usage {
        assert!(usage.cache_read_tokens <= usage.input_tokens);
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[choice, size, high, low, dropped], inserted)) = input.split_first_chunk() else {
        return;
    };
    // The input takes the place of a stretch of a good stream, or stands alone.
    let streams = [transcripts::MESSAGES, transcripts::CHAT, transcripts::RESPONSES, "", "", ""];
    let stream = streams[usize::from(choice) % streams.len()].as_bytes();
    let (before, after) =
        stream.split_at(usize::from(u16::from_be_bytes([high, low])) % (stream.len() + 1));
    let bytes = [before, inserted, after.get(dropped.into()..).unwrap_or_default()].concat();

    let (whole, split) = ([&bytes[..]], bytes.chunks(usize::from(size) + 1));
    match choice % 3 {
        0 => check(read::<Messages>(whole), read::<Messages>(split)),
        1 => check(read::<ChatCompletions>(whole), read::<ChatCompletions>(split)),
        _ => check(read::<Responses>(whole), read::<Responses>(split)),
    }
    let message = response::error(StatusCode::BAD_REQUEST, &HeaderMap::new(), inserted).to_string();
    assert!(message.chars().count() < 500 && !message.contains(char::is_control));
});
