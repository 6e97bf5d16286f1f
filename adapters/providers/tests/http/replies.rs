use std::time::Duration;

use fanlane::{FailureKind, Money};
use fanlane_llm::StopReason;
use serde_json::{Value, json};

use crate::{Server, answer, answer_ending, anthropic, ask, call, on_each, openai, reply};

#[test]
fn a_cut_off_reply_fails_for_plain_text_too_and_its_usage_counts() {
    on_each(&[answer_ending("Once upon", "max_tokens", "length")], |model, server| {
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
        ("END_TURN", "Stop", StopReason::Finished),
        ("", "", StopReason::Finished),
        ("Max_Tokens", "MAX_TOKENS", StopReason::CutOff),
        ("PROHIBITED_CONTENT", "content_filter: OTHER", StopReason::Declined),
        ("schema_enforcement_failed", "stop: maybe", StopReason::Unfinished),
        ("pause_turn", "tool_calls", StopReason::Unfinished),
    ] {
        on_each(&[answer_ending("Hm", anthropic, openai)], |model, _| {
            assert_eq!(call(model, "Hi").unwrap().stop, stop);
        });
    }
    let refusal = json!({"choices": [{"message": {"content": null, "refusal": "No."}, "finish_reason": "stop"}]});
    let completion = call(&openai(&Server::start([reply(200, refusal)])), "Hi").unwrap();
    assert_eq!((completion.stop, completion.text.as_str()), (StopReason::Declined, "No."));
}

#[test]
fn an_unknown_finish_reason_is_named_and_can_be_accepted() {
    let model = openai(&Server::start([answer_ending("Hi", "", "all_done")]));
    assert!(ask(&model).result().unwrap_err().to_string().contains("all_done"));
    assert!(ask(&model.accept_finish_reason("ALL_DONE")).is_ok());
}

#[test]
fn a_chat_reply_is_no_better_than_its_worst_sign() {
    let calls = json!([{"id": "1", "function": {"name": "f", "arguments": ""}}]);
    for (choice, stop) in [
        (
            json!({"message": {"content": "Wait.", "tool_calls": calls}, "finish_reason": "stop"}),
            StopReason::ToolCalls,
        ),
        (json!({"message": {"tool_calls": calls}, "finish_reason": "length"}), StopReason::CutOff),
        (
            json!({"message": {"content": "A"}, "finish_reason": "stop", "native_finish_reason": "MAX_TOKENS"}),
            StopReason::CutOff,
        ),
        (json!({"finish_reason": "content_filter"}), StopReason::Declined),
    ] {
        let model = openai(&Server::start([reply(200, json!({"choices": [choice]}))]));
        assert_eq!(call(&model, "Hi").unwrap().stop, stop, "{choice}");
    }
}

#[test]
fn half_a_character_does_not_lose_a_paid_reply() {
    let body = r#"{"choices": [{"message": {"content": "\ud83e\udd80 \\ud83e \ud83e!", "reasoning": "\udd80"}}]}"#;
    assert_eq!(
        call(&openai(&Server::start([reply(200, body)])), "Hi").unwrap().text,
        "🦀 \\ud83e \u{fffd}!"
    );
}

#[test]
fn each_vendors_cached_tokens_are_counted_once() {
    for (mut counts, wanted) in [
        (json!({"cached_tokens": 60}), (100, 60, 0)),
        (json!({"num_cached_tokens": "60"}), (100, 60, 0)),
        (json!({"prompt_cache_hit_tokens": 60.0, "prompt_tokens_details": null}), (100, 60, 0)),
        (json!({"cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}), (100, 60, 30)),
        (json!({"cache_read_input_tokens": 600, "total_tokens": 107}), (700, 600, 0)),
        (json!({"cache_read_input_tokens": 60, "total_tokens": 167}), (160, 60, 0)),
        (
            json!({"prompt_tokens_details": {"cached_tokens": 90, "cache_write_tokens": 90}}),
            (100, 90, 10),
        ),
    ] {
        (counts["prompt_tokens"], counts["completion_tokens"]) = (100.into(), 7.into());
        let body = json!({"choices": [{"message": {"content": "Hi"}}], "usage": counts});
        let usage = call(&openai(&Server::start([reply(200, body)])), "Hi").unwrap().usage.unwrap();
        assert_eq!(
            (usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens),
            wanted,
            "{counts}"
        );
        assert_eq!(usage.output_tokens, 7, "{counts}");
    }
}

#[test]
fn a_gateways_own_cost_is_the_cost() {
    for (is_byok, micros) in [(false, 120), (true, 2_520)] {
        let upstream = json!({"upstream_inference_cost": 0.0024});
        let usage = json!({"prompt_tokens": 9, "completion_tokens": 1, "cost": 0.00012, "is_byok": is_byok, "cost_details": upstream});
        let body = json!({"choices": [{"message": {"content": "Hi"}}], "usage": usage});
        let usage = ask(&openai(&Server::start([reply(200, body)]))).usage();
        assert_eq!((usage.cost, usage.unpriced_calls), (Money::micros(micros), 0));
    }
}

#[test]
fn anthropic_counts_every_round_and_the_writes_that_last_an_hour() {
    let last = json!({"input_tokens": 5, "output_tokens": 2, "cache_creation_input_tokens": 90, "cache_creation": {"ephemeral_1h_input_tokens": 70}});
    let mut usage = last.clone();
    usage["iterations"] =
        json!([{"type": "compaction", "input_tokens": 9_000, "output_tokens": 40}, last]);
    let body = json!({"content": [], "usage": usage});
    let completion = call(&anthropic(&Server::start([reply(200, body)])), "Hi").unwrap();
    let usage = completion.usage.unwrap();
    assert_eq!((usage.model_calls, usage.input_tokens, usage.output_tokens), (1, 9_095, 42));
    assert_eq!(completion.long_cache_write_tokens, 70);
}

#[test]
fn input_and_output_tokens_have_windows_of_their_own() {
    let act = answer("Hi")
        .header("anthropic-ratelimit-input-tokens-limit", "900")
        .header("anthropic-ratelimit-output-tokens-remaining", "80");
    let quota = call(&anthropic(&Server::start([act])), "Hi").unwrap().quota.unwrap();
    assert_eq!((quota.input_tokens.limit, quota.output_tokens.remaining), (Some(900), Some(80)));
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
        "output": [{"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}],
        "id": 7,
        "error": null,
    });
    on_each(&[reply(200, body)], |model, _| {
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
        .header("anthropic-ratelimit-tokens-reset", "2027-01-02T09:06:01.5Z");
    let openai_style = reply(429, "")
        .header("x-ratelimit-limit-requests", "50")
        .header("x-ratelimit-remaining-requests", "49")
        .header("x-ratelimit-limit-tokens", "-1")
        .header("x-ratelimit-reset-tokens", "6m1.5s");
    on_each(&[anthropic_style, openai_style, answer("Hi")], |model, _| {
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
