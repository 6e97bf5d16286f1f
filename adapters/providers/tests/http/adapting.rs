//! What a client knows of a vendor, and what it learns from a server.

use fanlane_llm::{Request, llm_task, text_task};
use fanlane_providers::{OpenAi, http_client_builder, reqwest};
use serde_json::{Value, json};

use crate::{
    Act, CHAT, MESSAGES, RESPONSES, Server, answer, ask, call, on_each, openai, reply, runner,
};

fn refusal(message: &str) -> Act {
    reply(400, json!({"error": {"type": "invalid_request_error", "message": message}}))
}

/// What a client for a vendor's host sends. The test's server is its proxy, so nothing leaves.
fn sent_to(host: &str, model: &str, request: Request) -> Value {
    let server = Server::start([answer("ok")]);
    let proxy = reqwest::Proxy::all(&server.url).unwrap();
    let http = http_client_builder().unwrap().proxy(proxy).build().unwrap();
    call(&OpenAi::new(&format!("http://{host}/v1"), model).unwrap().http_client(http), request)
        .unwrap();
    server.seen()[0].body.clone()
}

fn scored() -> Request {
    Request::new("Rate it.")
        .schema(json!({"type": "object", "properties": {"score": {"type": "integer"}}}))
}

#[test]
fn each_host_gets_the_cap_under_the_name_that_it_takes() {
    for (host, field) in [
        ("api.openai.com", "max_completion_tokens"),
        ("mine.services.ai.azure.com", "max_completion_tokens"),
        ("mine.cognitiveservices.azure.com", "max_completion_tokens"),
        ("notopenai.com", "max_tokens"),
    ] {
        assert_eq!(sent_to(host, "tiny", "Hi".into())[field], 4_096, "{host}");
    }
}

#[test]
fn a_shared_prefix_is_marked_where_the_host_takes_it() {
    let marked = |field: &str, mark| json!([{"type": "text", "text": "Rules", field: mark}]);
    let breakpoint = marked("prompt_cache_breakpoint", json!({"mode": "explicit"}));
    for (host, model, content) in [
        ("api.openai.com", "gpt-5.6-sol", breakpoint.clone()),
        ("gateway.example", "gpt-6", breakpoint),
        ("api.openai.com", "gpt-4o", json!("Rules")),
        ("openrouter.ai", "tiny", marked("cache_control", json!({"type": "ephemeral"}))),
        ("gateway.example", "tiny", json!("Rules")),
    ] {
        let sent = sent_to(host, model, Request::new("Hi").system("Rules").cache_system());
        assert_eq!(sent["messages"][0]["content"], content, "{model} at {host}");
    }
}

#[test]
fn deepseek_gets_a_schema_in_words() {
    let sent = sent_to("api.deepseek.com", "tiny", scored()).to_string();
    assert!(sent.contains("fits this schema") && !sent.contains("response_format"), "{sent}");
}

#[test]
fn a_refused_schema_goes_in_words_from_then_on() {
    let picky = Act::Depending(|body| {
        if body.to_string().contains("json_schema") {
            refusal("The schema is too complex.")
        } else {
            answer("{\"score\": 4}")
        }
    });
    on_each(&[picky], |model, server| {
        let tasks = (0..5).map(|_| llm_task::<Value>("rate", model, scored()));
        assert!(
            smol::block_on(runner().concurrency(1).parallel(tasks)).iter().all(|task| task.is_ok())
        );
        assert_eq!(server.seen().len(), 6);
        assert!(server.seen()[5].body.to_string().contains("fits this schema"));
        // Another schema may still be taken.
        assert!(call(model, Request::new("Hi").schema(json!({"type": "integer"}))).is_err());
    });
}

#[test]
fn a_field_that_a_server_refuses_is_left_out_from_then_on() {
    let scripts: [fn(&Value) -> Act; 3] = [
        |body| match body.get("max_tokens") {
            Some(_) => refusal("'max_tokens' is not supported with this model."),
            None => answer(&body["max_completion_tokens"].to_string()),
        },
        |body| match body.get("stream_options") {
            Some(_) => reply(422, json!({"detail": [{"loc": ["body", "stream_options"]}]})),
            None => answer("4096"),
        },
        |body| match body.get("stream") {
            Some(_) => refusal("You must be verified to stream this model."),
            None => answer("4096"),
        },
    ];
    for script in scripts {
        let model = openai(&Server::start([Act::Depending(script)]));
        let (first, second) = (ask(&model), ask(&model));
        assert_eq!((first.attempts(), second.attempts()), (2, 1));
        assert_eq!(second.result().unwrap(), "4096");
    }
}

#[test]
fn the_default_cap_gives_way_to_a_small_context() {
    for (message, room) in [
        (
            "The maximum context length is 2048 tokens. You requested 4196 tokens (100 in the messages, 4096 in the completion).",
            1_948,
        ),
        (
            "'max_tokens' is too large: 4096. The context length is 4096 tokens, and the request has 96 input tokens.",
            4_000,
        ),
        ("max_tokens: 4096 > 2000, which is the maximum for tiny-3-5", 2_000),
        ("input length and `max_tokens` exceed context limit: 199000 + 4096 > 200000", 1_000),
        ("max_tokens is out of range", 1_024),
    ] {
        for (connect, cap) in
            [(MESSAGES, json!(room)), (CHAT, json!(null)), (RESPONSES, json!(null))]
        {
            let server = Server::start([refusal(message), answer("Hi"), refusal(message)]);
            let model = connect(&server);
            assert!(ask(&model).is_ok(), "{message}");
            let second = &server.seen()[1].body;
            assert_eq!(
                (&second["max_tokens"], &second["max_output_tokens"]),
                (&cap, &json!(null)),
                "{message}"
            );

            let own_cap = text_task("ask", &model, Request::new("Hi").max_tokens(4_096));
            assert_eq!(smol::block_on(runner().run(own_cap)).attempts(), 1);
        }
    }
}

#[test]
fn a_request_that_is_too_long_is_told_from_other_refusals() {
    let error = |status, code: &str, message: &str| {
        reply(status, json!({"error": {"code": code, "message": message}}))
    };
    for (act, is_too_long) in [
        (refusal("prompt is too long: 201234 tokens > 200000 maximum"), true),
        (
            refusal("The input token count (9) exceeds the maximum number of tokens allowed (8)."),
            true,
        ),
        (error(400, "context_length_exceeded", "No."), true),
        (error(400, "exceed_context_size_error", "No."), true),
        (error(200, "context_length_exceeded", "No."), true),
        (error(429, "", "Request too large for tiny on tokens per min"), true),
        (reply(413, "<html>Too large</html>"), true),
        (refusal("temperature is out of range"), false),
        (error(429, "", "Your input token count for this minute is too high"), false),
    ] {
        on_each(std::slice::from_ref(&act), |model, _| {
            assert_eq!(call(model, "Hi").unwrap_err().is_too_long(), is_too_long, "{act:?}");
        });
    }
}
