use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use fanlane_llm::{Request, llm_task};
use fanlane_providers::OpenAi;
use futures_lite::future;
use opentelemetry::Value;
use opentelemetry::trace::{SpanKind, Status};
use serde_json::json;

use crate::{Trace, attribute};

/// In the key, the prompts, the replies, the validator's complaint and the server's error.
const SECRET: &str = "swordfish";

/// Gives each reply once, and returns the base URL.
fn serve<const N: usize>(replies: [(u16, serde_json::Value); N]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (status, body) in replies {
            let mut socket = BufReader::new(listener.accept().unwrap().0);
            let head = socket.by_ref().lines().map(Result::unwrap).take_while(|it| !it.is_empty());
            let lengths = head.filter_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
            let mut request = vec![0; lengths.last().unwrap()];
            socket.read_exact(&mut request).unwrap();
            let head = format!("HTTP/1.1 {status} X\r\ncontent-type: application/json");
            write!(socket.get_mut(), "{head}\r\nconnection: close\r\n\r\n{body}").unwrap();
        }
    });
    url
}

fn completion(text: String) -> (u16, serde_json::Value) {
    let choice =
        json!({ "message": { "role": "assistant", "content": text }, "finish_reason": "stop" });
    let usage = json!({ "prompt_tokens": 31, "completion_tokens": 7 });
    (200, json!({ "id": "reply-1", "model": "small-2", "choices": [choice], "usage": usage }))
}

/// One task whose calls are unreadable, rejected, and refused for a bad key.
fn three_calls() -> Trace {
    let url = serve([
        completion(format!("{SECRET}, but no JSON")),
        completion(format!(r#"["{SECRET}"]"#)),
        (401, json!({ "error": { "message": format!("bad key sk-{SECRET} for {SECRET}") } })),
    ]);
    Trace::of(|| {
        let model = OpenAi::new(&url, "small").unwrap().api_key(&format!("sk-{SECRET}"));
        let request = Request::new(SECRET).system(SECRET).max_tokens(50).temperature(0.5);
        let ask = llm_task::<Vec<String>>("ask", &model, request)
            .validate(|words| Err(format!("{words:?} will not do")));
        let settled = future::block_on(fanlane_smol::runner().run(ask));
        assert_eq!(settled.attempts(), 3);
        assert!(settled.result().unwrap_err().to_string().contains(SECRET));
    })
}

#[test]
fn each_call_is_a_client_span_with_the_gen_ai_attributes() {
    let trace = three_calls();
    assert_eq!(trace.paths("chat small"), [1, 2, 3].map(|n| format!("run/ask/#{n}/chat small")));

    let [answered, _, refused] = trace.named("chat small")[..] else { panic!() };
    assert_eq!((&answered.span_kind, &answered.status), (&SpanKind::Client, &Status::Unset));
    for (key, value) in [
        ("gen_ai.operation.name", Value::from("chat")),
        ("gen_ai.provider.name", "openai".into()),
        ("gen_ai.request.model", "small".into()),
        ("gen_ai.request.max_tokens", 50.into()),
        ("gen_ai.request.temperature", 0.5.into()),
        ("gen_ai.response.id", "reply-1".into()),
        ("gen_ai.response.model", "small-2".into()),
        ("gen_ai.response.finish_reasons", r#"["stop"]"#.into()),
        ("gen_ai.usage.input_tokens", 31.into()),
        ("gen_ai.usage.output_tokens", 7.into()),
    ] {
        assert_eq!(attribute(&answered.attributes, key), Some(value), "{key}");
    }
    assert!(matches!(refused.status, Status::Error { .. }));
    assert_eq!(attribute(&refused.attributes, "error.type"), Some("Auth".into()));
}

#[test]
fn no_prompt_reply_or_key_is_exported() {
    let exported = format!("{:?}", three_calls().0);
    assert!(exported.contains("settled") && !exported.contains(SECRET), "{exported}");
}
