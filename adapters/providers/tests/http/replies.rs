use std::time::Duration;

use fanlane::FailureKind;
use fanlane_llm::StopReason;
use serde_json::{Value, json};

use crate::{Server, answer, answer_ending, anthropic, ask, call, on_both, openai, reply};

#[test]
fn a_cut_off_reply_fails_for_plain_text_too_and_its_usage_counts() {
    on_both(&[answer_ending("Once upon", "max_tokens", "length")], |model, server| {
        let settled = ask(model);
        assert_eq!(settled.result().unwrap_err().kind(), FailureKind::Invalid);
        assert_eq!((settled.usage().total_tokens(), server.seen().len()), (45, 3));
        assert_eq!(settled.served_by(), Some("tiny-2027"));
    });
}

#[test]
fn each_ending_has_its_stop_reason() {
    for (anthropic, openai, stop) in [
        ("stop_sequence", "eos", StopReason::Finished),
        ("model_context_window_exceeded", "length", StopReason::CutOff),
        ("refusal", "content_filter", StopReason::Declined),
        ("pause_turn", "tool_calls", StopReason::Unfinished),
    ] {
        on_both(&[answer_ending("Hm", anthropic, openai)], |model, _| {
            assert_eq!(call(model, "Hi").unwrap().stop, stop);
        });
    }
    let refusal = json!({"choices": [{"message": {"content": null, "refusal": "No."}, "finish_reason": "stop"}]});
    let completion = call(&openai(&Server::start([reply(200, refusal)])), "Hi").unwrap();
    assert_eq!((completion.stop, completion.text.as_str()), (StopReason::Declined, "No."));
}

#[test]
fn anthropic_joins_text_blocks_and_adds_cached_tokens_to_the_input() {
    let body = json!({
        "content": [
            {"type": "thinking", "thinking": "hm"},
            {"type": "text", "text": "Hel"},
            {"type": "novel", "text": "?"},
            {"type": "text", "text": "lo"},
        ],
        "usage": {"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300, "output_tokens": 4},
    });
    let completion = call(&anthropic(&Server::start([reply(200, body)])), "Hi").unwrap();
    let usage = completion.usage.unwrap();
    assert_eq!(completion.text, "Hello");
    assert_eq!(
        (usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens),
        (321, 20, 300)
    );
}

#[test]
fn openai_counts_cached_and_reasoning_tokens_once() {
    let tokens = |usage: Value| {
        let body = json!({"choices": [{"message": {"content": "Hi"}}], "usage": usage});
        let usage = call(&openai(&Server::start([reply(200, body)])), "Hi").unwrap().usage?;
        Some((usage.input_tokens, usage.cache_read_tokens, usage.output_tokens))
    };
    let full = json!({
        "prompt_tokens": 100, "completion_tokens": 30, "total_tokens": 130,
        "prompt_tokens_details": {"cached_tokens": 80},
        "completion_tokens_details": {"reasoning_tokens": 25},
    });
    assert_eq!(tokens(full), Some((100, 80, 30)));
    assert_eq!(
        tokens(json!({"prompt_tokens": 9, "completion_tokens": null, "total_tokens": 12})),
        Some((9, 0, 3))
    );
    assert_eq!(tokens(json!({"prompt_tokens": 9, "completion_tokens": null})), None);
    assert_eq!(tokens(json!({"prompt_tokens": 0, "completion_tokens": 0})), None);
}

#[test]
fn missing_optional_fields_are_no_error() {
    let body = json!({
        "content": [{"type": "text", "text": "Hi"}],
        "choices": [{"message": {"content": "Hi", "refusal": null}, "finish_reason": null}],
        "error": null,
    });
    on_both(&[reply(200, body)], |model, _| {
        let settled = ask(model);
        assert_eq!((settled.result().unwrap().as_str(), settled.usage().unknown_calls), ("Hi", 1));
        assert_eq!(settled.served_by(), Some("tiny"));
    });
}

#[test]
fn rate_limit_headers_become_a_quota() {
    let anthropic_style = answer("Hi")
        .header("date", "Sat, 02 Jan 2027 09:00:00 GMT")
        .header("anthropic-ratelimit-requests-limit", "50")
        .header("anthropic-ratelimit-requests-remaining", "49")
        .header("anthropic-ratelimit-input-tokens-reset", "2027-01-02T09:06:01.5Z");
    let openai_style = reply(429, "")
        .header("x-ratelimit-limit-requests", "50")
        .header("x-ratelimit-remaining-requests", "49")
        .header("x-ratelimit-limit-tokens", "-1")
        .header("x-ratelimit-reset-tokens", "6m1.5s");
    on_both(&[anthropic_style, openai_style, answer("Hi")], |model, _| {
        let from_reply = call(model, "Hi").unwrap().quota.unwrap();
        assert_eq!(
            (from_reply.requests.limit, from_reply.requests.remaining),
            (Some(50), Some(49))
        );
        assert_eq!(from_reply.tokens.reset, Some(Duration::from_millis(361_500)));
        assert_eq!(call(model, "Hi").unwrap_err().quota(), Some(from_reply));
        assert_eq!(call(model, "Hi").unwrap().quota, None);
    });
}
