use fanlane_llm::{ErrorKind, Media, Message, Part, Request, ToolCall, ToolResult};
use serde_json::{Value, json};

use crate::{CHAT, Connect, MESSAGES, RESPONSES, Server, answer, call, on_each};

fn sent(connect: Connect, request: Request) -> Value {
    let server = Server::start([answer("ok")]);
    call(&connect(&server), request).unwrap();
    server.seen()[0].body.clone()
}

fn with_files() -> Request {
    Request::new("Well?")
        .image(Media::bytes("image/png", *b"abc"))
        .image(Media::url("https://example.com/a.png"))
        .document(Media::bytes("application/pdf", *b"abcd").named("a.pdf"))
        .document(Media::file_id("f1"))
        .document(Media::bytes("text/plain", *b"Notes").named("a.txt"))
}

const NOTES: &str = "<document name=\"a.txt\">\nNotes\n</document>";

#[test]
fn anthropic_gets_images_and_documents() {
    let wanted = json!([
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "YWJj"}},
        {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}},
        {"type": "document", "title": "a.pdf", "source": {"type": "base64", "media_type": "application/pdf", "data": "YWJjZA=="}},
        {"type": "document", "source": {"type": "file", "file_id": "f1"}},
        {"type": "text", "text": NOTES},
        {"type": "text", "text": "Well?"},
    ]);
    assert_eq!(sent(MESSAGES, with_files())["messages"][0]["content"], wanted);
}

#[test]
fn a_chat_server_gets_images_and_documents() {
    let wanted = json!([
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,YWJj"}},
        {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,YWJjZA=="}},
        {"type": "file", "file": {"file_id": "f1"}},
        {"type": "text", "text": NOTES},
        {"type": "text", "text": "Well?"},
    ]);
    assert_eq!(sent(CHAT, with_files())["messages"][0]["content"], wanted);
}

#[test]
fn responses_gets_images_and_documents() {
    let wanted = json!([
        {"type": "input_image", "image_url": "data:image/png;base64,YWJj", "detail": "auto"},
        {"type": "input_image", "image_url": "https://example.com/a.png", "detail": "auto"},
        {"type": "input_file", "filename": "a.pdf", "file_data": "data:application/pdf;base64,YWJjZA=="},
        {"type": "input_file", "file_id": "f1"},
        {"type": "input_text", "text": NOTES},
        {"type": "input_text", "text": "Well?"},
    ]);
    assert_eq!(sent(RESPONSES, with_files())["input"][0]["content"], wanted);
}

#[test]
fn an_image_in_a_tools_result_reaches_every_server() {
    let shot = Part::Image(Media::bytes("image/png", *b"abc"));
    let mut results = Message::tool_results([ToolResult::new("a", "Taken").with(shot)]);
    results.text = "Go on.".into();
    on_each(&[answer("ok")], |model, server| {
        call(model, results.clone()).unwrap();
        let sent = server.seen()[0].body.to_string();
        assert!(["YWJj", "Taken", "Go on."].iter().all(|part| sent.contains(part)), "{sent}");
    });
}

#[test]
fn a_part_that_cannot_be_sent_is_refused_unsent() {
    let refuses = |model: &_, server: &Server, request| {
        assert_eq!(call(model, request).unwrap_err().kind(), ErrorKind::BadRequest);
        assert!(server.seen().is_empty());
    };
    let (base, call) = (|| Request::new("Hi"), ToolCall::new("a", "f", "{}"));
    on_each(&[answer("ok")], |model, server| {
        refuses(model, server, Message::user("").with(call.clone()).into());
        refuses(
            model,
            server,
            base().message(Message::assistant("").with(Part::Image(Media::url("a")))),
        );
        refuses(
            model,
            server,
            Message::tool_results([ToolResult::new("a", "").with(call.clone())]).into(),
        );
        refuses(model, server, base().document(Media::bytes("text/plain", [0xff])));
    });
    let server = Server::start([answer("ok")]);
    refuses(&CHAT(&server), &server, base().document(Media::url("https://example.com/a.pdf")));
    refuses(&CHAT(&server), &server, base().image(Media::file_id("f1")));
}
