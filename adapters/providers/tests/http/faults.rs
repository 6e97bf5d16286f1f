use std::time::Duration;

use fanlane::{FailureKind, Verdict};
use fanlane_llm::{Complete, ErrorKind, Request, text_task};
use fanlane_providers::OpenAi;
use smol::future;
use socket2::{Domain, Socket, Type};

use crate::{Act, Server, answer, ask, call, on_each, openai, runner};

const HALF_A_REPLY: &str = "HTTP/1.1 200 OK\r\ncontent-length: 900\r\n\r\n{\"choices\": [";

#[test]
fn resets_garbage_and_torn_replies_are_retried_and_may_be_billed() {
    for fault in
        [Act::Reset, Act::Raw(""), Act::Raw("\0\u{1}garbage\r\n\r\n"), Act::Raw(HALF_A_REPLY)]
    {
        on_each(&[fault, answer("Hi")], |model, server| {
            let settled = ask(model);
            assert_eq!((settled.is_ok(), settled.attempts(), server.seen().len()), (true, 2, 2));
            assert_eq!(settled.usage().unknown_calls, 1);
        });
    }
}

#[test]
fn a_server_that_has_answered_is_never_taken_for_a_wrong_address() {
    on_each(&[answer("Hi"), Act::Reset], |model, _| {
        call(model, "Hi").unwrap();
        assert!((0..30).all(|_| call(model, "Hi").unwrap_err().verdict() == Verdict::Unavailable));
    });
}

#[test]
fn a_server_that_goes_down_is_an_outage() {
    let server = Server::start_for(1, [answer("Hi").header("connection", "close")]);
    let model = openai(&server);
    call(&model, "Hi").unwrap();
    assert_eq!(call(&model, "Hi").unwrap_err().verdict(), Verdict::Unreachable);
}

#[test]
fn an_address_where_nothing_listens_ends_a_large_batch() {
    // Bound but not listening, so the port is ours and refuses connections.
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&"127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap().into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    let model = OpenAi::new(&format!("http://{address}/v1"), "tiny").unwrap();

    let settled =
        smol::block_on(runner().parallel((0..10_000).map(|_| text_task("ask", &model, "Hi"))));
    let last = settled[9_999].result().unwrap_err();
    assert_eq!(last.kind(), FailureKind::Stopped);
    assert!(last.to_string().contains(&address.to_string()), "{last}");
    // Probes go on for 45 s, in case the server is only late.
    assert!(settled.iter().map(|task| task.attempts()).sum::<u32>() <= 30);
    assert!(settled.iter().all(|task| task.usage().unknown_calls == 0));
}

#[test]
fn https_to_a_plain_server_sends_no_request() {
    let server = Server::start([answer("Hi")]);
    let model = OpenAi::new(&server.url.replace("http", "https"), "tiny").unwrap();
    assert_eq!(call(&model, "Hi").unwrap_err().kind(), ErrorKind::Connect);
    assert_eq!((server.connections(), server.seen().len()), (1, 0));
}

#[test]
fn a_stall_before_or_inside_the_reply_times_out() {
    for sent in ["", HALF_A_REPLY] {
        let model = openai(&Server::start([Act::Stall(sent)])).timeout(Duration::from_millis(100));
        let error = call(&model, "Hi").unwrap_err();
        assert_eq!(error.verdict(), Verdict::Unavailable);
        assert!(error.to_string().contains("timeout"), "{error}");
    }
}

#[test]
fn a_reply_that_keeps_coming_may_outlast_the_timeout() {
    let pieces = crate::transcripts::CHAT
        .as_bytes()
        .chunks(crate::transcripts::CHAT.len() / 12)
        .map(Vec::from)
        .collect();
    let server =
        Server::start([Act::Pieces { pieces, pause: Duration::from_millis(100), is_closed: true }]);
    let model = openai(&server).timeout(Duration::from_secs(1));
    assert!(call(&model, Request::new("Hi").max_tokens(50)).is_ok());
    assert_eq!(server.seen()[0].body["stream"], true);
}

#[test]
fn the_longest_timeout_means_none() {
    assert!(call(&openai(&Server::start([answer("Hi")])).timeout(Duration::MAX), "Hi").is_ok());
}

#[test]
fn an_endless_body_is_refused_at_the_limit() {
    on_each(&[Act::Flood], |model, _| {
        let settled = ask(model);
        assert!(settled.result().unwrap_err().to_string().contains("over 8388608 bytes"));
        assert_eq!(settled.attempts(), 1);
    });
}

#[test]
fn dropping_a_call_closes_its_connection() {
    for sent in ["", HALF_A_REPLY] {
        on_each(&[Act::Stall(sent)], |model, server| {
            let call = async { panic!("{:?}", model.complete("Hi".into()).await) };
            smol::block_on(future::or(call, server.stalls.recv())).unwrap();
            smol::block_on(server.stalls.recv()).unwrap();
        });
    }
}

#[test]
fn connections_are_reused() {
    on_each(&[answer("Hi")], |model, server| {
        assert!((0..40).all(|_| call(model, "Hi").is_ok()));
        // A call may begin just before the last one's connection is back in the pool.
        assert!(server.connections() <= 10, "{} connections", server.connections());
    });
}
