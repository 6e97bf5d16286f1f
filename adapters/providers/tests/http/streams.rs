use std::time::Duration;

use fanlane::Verdict;
use fanlane_llm::{Complete, ErrorKind, Heard, Request, StopReason, ToolCall};
use serde_json::json;
use smol::future;

use crate::{Act, CHAT, Connect, MESSAGES, RESPONSES, Server};
use crate::{answer, ask, call, in_pieces, openai, reply, transcripts};

const STREAMS: [(Connect, &str); 3] = [
    (MESSAGES, transcripts::MESSAGES),
    (CHAT, transcripts::CHAT),
    (RESPONSES, transcripts::RESPONSES),
];

fn chat_stream(chunks: &[serde_json::Value]) -> String {
    String::from_iter(chunks.iter().map(|chunk| format!("data: {chunk}\n\n"))) + "data: [DONE]\n\n"
}

#[test]
fn a_stream_reads_the_same_however_it_is_split_or_its_lines_end() {
    for (connect, stream) in STREAMS {
        let forms = [
            format!("\u{feff}\n{stream}"),
            stream.replace('\n', "\r\n"),
            stream.replace('\n', "\r"),
            stream.replace("data: ", "data:").trim_end().into(),
        ];
        let script = forms.iter().flat_map(|form| [1, 7, 10_000].map(|size| in_pieces(form, size)));
        let model = connect(&Server::start(script));
        let first = call(&model, "Hi").unwrap();
        assert_eq!((&*first.text, first.stop), ("Grüß dich", StopReason::ToolCalls));
        let calls = [
            ToolCall::new("a", "weather", r#"{"city":"Graz"}"#),
            ToolCall::new("b", "clock", "{}"),
        ];
        assert_eq!(first.tool_calls, calls);
        let usage = first.usage.unwrap();
        assert_eq!((usage.input_tokens, usage.cache_read_tokens, usage.output_tokens), (30, 20, 9));
        assert_eq!((first.id.as_deref(), first.model.as_deref()), (Some("m1"), Some("tiny-1")));
        assert!((1..3 * forms.len()).all(|_| call(&model, "Hi").unwrap() == first));
    }
}

#[test]
fn a_stream_that_is_torn_at_any_byte_is_no_success() {
    for (connect, stream) in STREAMS {
        let whole = stream.trim_end().trim_end_matches("data: [DONE]").trim_end().as_bytes();
        let model =
            connect(&Server::start((0..whole.len()).map(|end| in_pieces(&whole[..end], 10_000))));
        for end in 0..whole.len() {
            let error = call(&model, "Hi").unwrap_err();
            assert_eq!((error.kind(), error.usage()), (ErrorKind::Network, None), "{end}: {error}");
        }
    }
}

#[test]
fn a_chat_stream_needs_a_finish_reason_and_keeps_a_bad_one() {
    let said =
        |reason| json!({"choices": [{"delta": {"content": "Half"}, "finish_reason": reason}]});
    let read = |stream| call(&openai(&Server::start([reply(200, stream)])), "Hi");
    assert_eq!(read(chat_stream(&[said(None)])).unwrap_err().kind(), ErrorKind::Network);
    let patched = chat_stream(&[said(Some("length")), said(Some("stop"))]);
    assert_eq!(read(patched).unwrap().stop, StopReason::CutOff);
}

#[test]
fn an_error_counts_wherever_it_comes_in_a_stream() {
    for (connect, stream) in STREAMS {
        let middle = stream[..stream.find(" dich").unwrap()].rfind("\n\n").unwrap() + 2;
        for error in [
            "event: error\ndata: {\"error\": {\"type\": \"overloaded_error\"}}\n\n",
            "data: {\"error\": {\"code\": 429, \"message\": \"busy\"}}\n\n",
        ] {
            for at in [0, middle, stream.len()] {
                let body = [&stream[..at], error, &stream[at..]].concat();
                let error = call(&connect(&Server::start([reply(200, body)])), "Hi").unwrap_err();
                assert_eq!(error.verdict(), Verdict::Throttled(None), "{error}");
                let billed = error.usage().map(|usage| (usage.unknown_calls, usage.total_tokens()));
                let wanted = if at == middle { (1, 0) } else { (0, 39) };
                assert_eq!(billed, (at > 0).then_some(wanted));
            }
        }
    }
}

#[test]
fn a_listener_hears_text_before_the_reply_ends() {
    for (connect, stream) in STREAMS {
        let pieces = vec![stream[..stream.find(" dich").unwrap()].into()];
        let server =
            Server::start([Act::Pieces { pieces, pause: Duration::ZERO, is_closed: false }]);
        let (request, mut listener) = Request::new("Hi").max_tokens(20).listen();
        let call = async { panic!("{:?}", connect(&server).complete(request).await) };
        assert_eq!(
            smol::block_on(future::or(listener.next(), call)),
            Some(Heard::Text("Grüß".into()))
        );
        assert_eq!(server.seen()[0].body["stream"], true);
    }
}

#[test]
fn a_stream_that_is_left_open_after_its_end_is_whole() {
    let pieces = vec![transcripts::CHAT.into()];
    let server = Server::start([Act::Pieces { pieces, pause: Duration::ZERO, is_closed: false }]);
    assert_eq!(call(&openai(&server), "Hi").unwrap().text, "Grüß dich");
}

#[test]
fn only_replies_that_may_be_long_are_streamed_unasked() {
    let server = Server::start([answer("Hi")]);
    let (model, short) = (openai(&server), || Request::new("Hi").max_tokens(500));
    call(&model, short()).unwrap();
    call(&model, "Hi").unwrap();
    call(&model.clone().streaming(true), short()).unwrap();
    call(&model.streaming(false), "Hi").unwrap();
    let streamed = server.seen().into_iter().map(|seen| seen.body["stream"] == true);
    assert_eq!(Vec::from_iter(streamed), [false, true, true, false]);
}

#[test]
fn calls_are_told_apart_without_an_index_or_an_identifier() {
    let piece = |call| json!({"choices": [{"delta": {"tool_calls": [call]}}]});
    let named = |name| json!({"name": name, "arguments": "{}"});
    for calls in [
        [json!({"function": named("f")}), json!({"id": "", "function": named("g")})],
        [
            json!({"index": 0, "id": "a", "function": named("f")}),
            json!({"index": 0, "id": "b", "function": named("g")}),
        ],
        [
            json!({"index": 0, "id": "a", "function": named("f")}),
            json!({"index": 1, "id": "a", "function": named("g")}),
        ],
    ] {
        let [first, second] = calls.map(piece);
        let stream = chat_stream(&[first, second, json!({"choices": [{"finish_reason": "stop"}]})]);
        let reply = call(&openai(&Server::start([reply(200, stream)])), "Hi").unwrap();
        let [f, g] = reply.tool_calls.try_into().unwrap();
        assert_eq!((&*f.name, &*g.name, &*f.arguments, &*g.arguments), ("f", "g", "{}", "{}"));
        assert!(f.id != g.id && !f.id.is_empty() && !g.id.is_empty());
    }
}

#[test]
fn an_event_a_reply_and_a_stream_each_have_a_limit() {
    let said = |text: &str| json!({"choices": [{"delta": {"content": text}}]});
    let end = json!({"choices": [{"finish_reason": "stop"}]});
    for (stream, fits) in [
        (chat_stream(&[vec![said("0123456789"); 90], vec![end.clone()]].concat()), true),
        (chat_stream(&[vec![said("0123456789"); 110], vec![end]].concat()), false),
        (format!("data: {}", "x".repeat(1_100)), false),
        (": waiting\n\n".repeat(4_000), false),
    ] {
        let settled = ask(&openai(&Server::start([reply(200, stream)])).max_response_bytes(1_000));
        assert_eq!((settled.is_ok(), settled.attempts()), (fits, 1));
    }
}
