//! What Ollama does to a request without saying so.

use fanlane_llm::{ErrorKind, Media, StopReason};
use serde_json::Value;

use super::*;

/// Runs `check` for each protocol, on a server whose replies have these counts of input tokens.
fn on_each_counted(is_ollama: bool, counts: &[u64], check: impl Fn(&BoxModel<'static>)) {
    for (connect, id) in
        [(MESSAGES, OLLAMA_MESSAGE), (CHAT, "fp_ollama"), (RESPONSES, "resp_412345")]
    {
        let script =
            counts.iter().map(|&count| counted(if is_ollama { id } else { "other" }, count, 1));
        check(&connect(&Server::start(script)));
    }
}

const OLLAMA_MESSAGE: &str = "msg_0123456789abcdef01234567";

fn counted(mark: &str, input_tokens: u64, output_tokens: u64) -> Act {
    let Act::Reply { body, .. } = answer("Hi") else { unreachable!() };
    let mut body: Value = serde_json::from_str(&body).unwrap();
    (body["id"], body["system_fingerprint"]) = (mark.into(), mark.into());
    body["usage"] = json!({"input_tokens": input_tokens, "output_tokens": output_tokens});
    reply(200, body)
}

#[test]
fn an_answer_to_a_prompt_that_was_cut_to_fit_is_a_failure() {
    let words = |count| Request::new("word ".repeat(count));
    let history = |count| words(count).assistant("Yes.").user("And now?");
    for (is_ollama, request, tokens, is_cut) in [
        (true, words(1_800), 2_048, true),
        (true, words(4_000), 3_000, true),
        (true, words(20_000), 777, true),
        (true, history(3_000), 1_900, true),
        (false, words(6_000), 4_096, true),
        (true, words(1_800), 2_047, false),
        (true, history(3_000), 3_020, false),
        (false, words(1_800), 2_048, false),
        (false, history(20_000), 1_000, false),
    ] {
        on_each_counted(is_ollama, &[tokens], |model| {
            let settled = smol::block_on(runner().run(text_task("ask", model, request.clone())));
            let says_so =
                settled.result().is_err_and(|failure| failure.to_string().contains("context"));
            assert_eq!((says_so, settled.attempts()), (is_cut, 1), "{request:?} as {tokens}");
            assert_eq!(settled.usage().input_tokens, tokens);
        });
    }
}

#[test]
fn a_round_count_is_no_sign_once_a_longer_prompt_has_fitted() {
    on_each_counted(true, &[3_001, 2_048], |model| {
        assert!((0..2).all(|_| call(model, "a".repeat(11_000)).is_ok()));
    });
}

#[test]
fn a_response_that_fills_its_cap_is_cut_off_whatever_its_status() {
    let model = RESPONSES(&Server::start([counted("resp_1", 9, 20)]));
    let stop = |cap| call(&model, Request::new("Hi").max_tokens(cap)).unwrap().stop;
    assert_eq!((stop(20), stop(21)), (StopReason::CutOff, StopReason::Finished));
}

#[test]
fn an_answer_from_ollama_that_skipped_a_document_is_a_failure() {
    let server = Server::start([counted(OLLAMA_MESSAGE, 15, 1)]);
    let model = MESSAGES(&server);
    let request = Request::new("Sum it up.").document(Media::bytes("application/pdf", *b"%PDF"));
    for _ in 0..2 {
        assert_eq!(
            smol::block_on(model.complete(request.clone())).unwrap_err().kind(),
            ErrorKind::BadRequest
        );
    }
    assert_eq!(server.seen().len(), 1);
}

/// An Ollama whose model `tiny` sees no images, and whose context holds 6,000 bytes of messages.
fn ollama(body: &Value) -> Act {
    let messages = body.get("messages").or(body.get("input")).and_then(Value::as_array);
    let Some(mut messages) = messages.map(Vec::as_slice) else {
        return reply(
            200,
            match body["model"].as_str() {
                Some("seeing") => json!({"capabilities": ["completion", "vision"]}),
                Some("remote") => {
                    json!({"capabilities": ["completion"], "remote_host": "elsewhere"})
                }
                _ => json!({"capabilities": ["completion"]}),
            },
        );
    };
    while messages.len() > 1 && json!(messages).to_string().len() > 6_000 {
        messages = &messages[1..];
    }
    if body["_debug_render_only"] == true && body["model"] != "old" {
        return reply(
            200,
            json!({"_debug_info": {"rendered_template": json!(messages).to_string()}}),
        );
    }
    let Act::Reply { body: answer, .. } = counted(OLLAMA_MESSAGE, 601, 1) else { unreachable!() };
    let mut answer: Value = serde_json::from_str(&answer).unwrap();
    answer["system_fingerprint"] = "fp_ollama".into();
    if body.get("input").is_some() {
        answer["id"] = "resp_412345".into();
    }
    reply(200, answer)
}

fn chat(first_bytes: usize) -> Request {
    Request::new("a".repeat(first_bytes)).assistant("Yes.").user("b".repeat(5_400))
}

fn picture() -> Request {
    Request::new("What is it?").image(Media::bytes("image/png", *b"PNG"))
}

fn paths(server: &Server) -> Vec<String> {
    server.seen().into_iter().map(|seen| seen.path).collect()
}

#[test]
fn one_dropped_message_fails_the_call_and_later_ones_are_not_sent() {
    on_each(&[Act::Depending(ollama)], |model, server| {
        let first = call(model, chat(700)).unwrap_err();
        assert!(first.is_too_long() && first.usage().is_some(), "{first}");
        assert_eq!(paths(server)[1..], ["/api/show", "/v1/chat/completions"]);

        let second = call(model, chat(700)).unwrap_err();
        assert!(second.is_too_long() && second.usage().is_none() && server.seen().len() == 4);
        assert!(call(model, "a".repeat(7_000)).unwrap_err().is_too_long());
        assert!(call(model, chat(200)).is_ok());
    });
}

#[test]
fn an_image_that_the_model_cannot_see_fails_the_call() {
    on_each(&[Act::Depending(ollama)], |model, server| {
        for _ in 0..2 {
            let error = call(model, picture()).unwrap_err();
            assert!(error.to_string().contains("cannot see images") && !error.is_too_long());
        }
        assert_eq!(server.seen().len(), 2);
    });
    let server = Server::start([Act::Depending(ollama)]);
    let seeing = OpenAi::new(&format!("{}/llm/v1", server.url), "seeing").unwrap();
    assert!(call(&seeing, picture()).is_ok());
    assert_eq!(paths(&server), ["/llm/v1/chat/completions", "/llm/api/show"]);
}

#[test]
fn nothing_is_asked_where_it_is_needless_or_may_be_paid_for() {
    let requests = |act, model, request: Request| {
        let server = Server::start([act]);
        let model = OpenAi::new(&format!("{}/v1", server.url), model).unwrap();
        assert!((0..3).all(|_| call(&model, request.clone()).is_ok()));
        server.seen().len()
    };
    assert_eq!(requests(answer("Hi"), "tiny", chat(200)), 3);
    assert_eq!(requests(Act::Depending(ollama), "tiny", "Hi".into()), 3);
    assert_eq!(requests(Act::Depending(ollama), "remote", chat(200)), 4);
    assert_eq!(requests(Act::Depending(ollama), "old", chat(200)), 5);
}
