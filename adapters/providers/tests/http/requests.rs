use fanlane_llm::{Complete, ErrorKind, Request, ToolChoice};
use fanlane_providers::{Anthropic, OpenAi, http_client_builder};
use serde_json::json;

use crate::{KEY, Server, answer, anthropic, call, on_each, openai, responses};

fn full_request() -> Request {
    Request::new("one")
        .assistant("two")
        .user("\"three\"\n")
        .system("rules")
        .cache_system()
        .max_tokens(50)
        .temperature(0.3)
        .stop_at("END")
        .schema(json!({"type": "object", "properties": {}}))
        .header("x-trace", "7")
}

#[test]
fn anthropic_gets_every_part_of_a_request() {
    let server = Server::start([answer("ok")]);
    let request = full_request().extra("output_config", json!({"effort": "low"}));
    call(&anthropic(&server), request).unwrap();
    let seen = &server.seen()[0];
    assert_eq!(seen.path, "/v1/messages");
    let headers = ["x-api-key", "anthropic-version", "x-trace"].map(|name| &seen.headers[name]);
    assert_eq!(headers, [KEY, "2023-06-01", "7"]);
    let schema =
        json!({"type": "object", "properties": {}, "required": [], "additionalProperties": false});
    let wanted = json!({
        "model": "tiny",
        "max_tokens": 50,
        "temperature": 0.3,
        "stop_sequences": ["END"],
        "system": [{"type": "text", "text": "rules", "cache_control": {"type": "ephemeral"}}],
        "messages": [
            {"role": "user", "content": "one"},
            {"role": "assistant", "content": "two"},
            {"role": "user", "content": "\"three\"\n"},
        ],
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": schema}},
    });
    assert_eq!(seen.body, wanted);
}

#[test]
fn openai_gets_every_part_of_a_request() {
    let server = Server::start([answer("ok")]);
    call(&openai(&server).use_max_completion_tokens(true), full_request().extra("seed", 7))
        .unwrap();
    let seen = &server.seen()[0];
    assert_eq!(seen.path, "/v1/chat/completions");
    assert_eq!(seen.headers["authorization"], format!("Bearer {KEY}"));
    let schema =
        json!({"type": "object", "properties": {}, "required": [], "additionalProperties": false});
    let wanted = json!({
        "model": "tiny",
        "max_completion_tokens": 50,
        "temperature": 0.3,
        "stop": ["END"],
        "seed": 7,
        "messages": [
            {"role": "system", "content": "rules"},
            {"role": "user", "content": "one"},
            {"role": "assistant", "content": "two"},
            {"role": "user", "content": "\"three\"\n"},
        ],
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "reply", "strict": true, "schema": schema},
        },
    });
    assert_eq!(seen.body, wanted);
}

#[test]
fn responses_gets_every_part_of_a_request() {
    let server = Server::start([answer("ok")]);
    let model = responses(&server);
    let mut request = full_request().extra("text", json!({"verbosity": "low"}));
    assert!(call(&model, request.clone()).unwrap_err().to_string().contains("stop sequences"));
    request.stop_sequences.clear();
    call(&model, request).unwrap();
    let seen = &server.seen()[0];
    assert_eq!(seen.path, "/v1/responses");
    let schema =
        json!({"type": "object", "properties": {}, "required": [], "additionalProperties": false});
    let format = json!({"type": "json_schema", "name": "reply", "strict": true, "schema": schema});
    let wanted = json!({
        "model": "tiny",
        "max_output_tokens": 50,
        "temperature": 0.3,
        "store": false,
        "include": ["reasoning.encrypted_content"],
        "input": [
            {"type": "message", "role": "system", "content": "rules"},
            {"type": "message", "role": "user", "content": "one"},
            {"type": "message", "role": "assistant", "content": "two"},
            {"type": "message", "role": "user", "content": "\"three\"\n"},
        ],
        "text": {"verbosity": "low", "format": format},
    });
    assert_eq!(seen.body, wanted);
}

#[test]
fn a_bare_prompt_sends_a_cap_and_no_sampling() {
    let server = Server::start([answer("ok")]);
    call(&anthropic(&server), "Hi").unwrap();
    call(&openai(&server), "Hi").unwrap();
    let messages = json!([{"role": "user", "content": "Hi"}]);
    let mut wanted =
        json!({"model": "tiny", "max_tokens": 4096, "stream": true, "messages": messages});
    assert_eq!(server.seen()[0].body, wanted);
    wanted["stream_options"] = json!({"include_usage": true});
    assert_eq!(server.seen()[1].body, wanted);
}

#[test]
fn any_text_arrives_as_it_was_written() {
    let pieces =
        ["a", "\"", "\\", "\n", "\0", "\u{1f}", "\u{7f}", "é", "語", "🦀", " plain words "];
    let server = Server::start([answer("ok")]);
    let (model, mut random) = (openai(&server), fastrand::Rng::with_seed(1));
    for (index, length) in (0..70).chain([1_000, 3_000, 20_000]).enumerate() {
        let text = String::from_iter((0..length).map(|_| random.choice(pieces).unwrap()));
        call(&model, &text).unwrap();
        assert_eq!(server.seen()[index].body["messages"][0]["content"], text);
    }
}

#[test]
fn a_schema_that_cannot_be_expressed_goes_into_the_prompt() {
    on_each(&[answer("ok")], |model, server| {
        let map = json!({"type": "object", "additionalProperties": {"type": "integer"}});
        call(model, Request::new("Count.").schema(map)).unwrap();
        let sent = server.seen()[0].body.to_string();
        assert!(sent.contains("fits this schema") && !sent.contains("json_schema"), "{sent}");
    });
}

#[test]
fn a_request_that_would_break_its_estimate_or_http_is_not_sent() {
    on_each(&[answer("ok")], |model, server| {
        let base = || Request::new("Hi");
        for request in [
            base().extra("n", 5),
            base().extra("max_completion_tokens", 99_999),
            base().extra("max_output_tokens", 99_999),
            base().tool_choice(ToolChoice::Required),
            base().extra("model", "dearer"),
            base().extra("stream", true),
            base().temperature(f64::NAN),
            base().header("x-note", "a\r\nx-more: b"),
        ] {
            assert_eq!(call(model, request).unwrap_err().kind(), ErrorKind::BadRequest);
        }
        assert!(server.seen().is_empty());
    });
}

#[test]
fn the_usual_variables_set_the_address_and_the_headers() {
    let server = Server::start([answer("ok")]);
    let vars = |set: &'static [(&str, &str)]| {
        let url = server.url.clone();
        move |name: &str| match set.iter().find(|(known, _)| *known == name) {
            Some((_, value)) => Some(value.to_string()),
            None => name.ends_with("_BASE_URL").then(|| format!("{url}/gateway/?version=2")),
        }
    };
    let both = &[("ANTHROPIC_API_KEY", "key\n"), ("ANTHROPIC_AUTH_TOKEN", "token")];
    let token = &[("ANTHROPIC_API_KEY", ""), ("ANTHROPIC_AUTH_TOKEN", "token")];
    call(&Anthropic::from_vars("tiny", vars(both)).unwrap(), "Hi").unwrap();
    call(&Anthropic::from_vars("tiny", vars(token)).unwrap(), "Hi").unwrap();
    call(&OpenAi::from_vars("tiny", vars(&[("OPENAI_ORG_ID", "org")])).unwrap(), "Hi").unwrap();

    let seen = server.seen();
    let sent = |index: usize, name| seen[index].headers.get(name).map(String::as_str);
    assert_eq!((sent(0, "x-api-key"), sent(0, "authorization")), (Some("key"), None));
    assert_eq!((sent(1, "x-api-key"), sent(1, "authorization")), (None, Some("Bearer token")));
    assert_eq!((sent(2, "openai-organization"), sent(2, "authorization")), (Some("org"), None));
    assert_eq!(seen[2].path, "/gateway/chat/completions?version=2");
}

#[test]
fn a_missing_key_or_a_bad_address_is_an_error_that_says_so() {
    let error = Anthropic::from_vars("tiny", |_| None).unwrap_err();
    assert_eq!(error.to_string(), "ANTHROPIC_API_KEY is not set");
    for address in ["localhost:11434", "", "ftp://127.0.0.1"] {
        assert!(OpenAi::new(address, "tiny").unwrap_err().to_string().contains("base URL"));
    }
}

#[test]
fn a_callers_own_http_client_is_used() {
    let server = Server::start([answer("ok")]);
    let http = http_client_builder().unwrap().no_proxy().user_agent("mine").build().unwrap();
    let model = openai(&server).http_client(http);
    call(&model, "Hi").unwrap();
    assert_eq!(server.seen()[0].headers["user-agent"], "mine");
    assert_eq!(model.info().provider, "openai");
}
