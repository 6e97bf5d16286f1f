//! Tool calls and reasoning on their way back to the model.

use fanlane_llm::{Completion, Message, Request, ToolCall, ToolChoice, ToolDefinition, ToolResult};
use serde_json::{Value, json};

use crate::{CHAT, Connect, MESSAGES, RESPONSES, Server, answer, call, reply, transcripts};

fn question() -> Request {
    Request::new("Hi").tool(ToolDefinition::new("weather", "Looks out.", json!({"type": "object"})))
}

fn followed_up(turn: &Completion) -> Request {
    let results = [ToolResult::new("a", "Wet"), ToolResult::error("b", "Stopped")];
    question().message(turn.to_message()).message(Message::tool_results(results))
}

/// The second request, after the model's turn came as `first`.
fn second_request(connect: Connect, first: impl ToString) -> Value {
    let server = Server::start([reply(200, first), answer("ok")]);
    let model = connect(&server);
    let turn = call(&model, question()).unwrap();
    call(
        &model,
        followed_up(&turn).tool_choice(ToolChoice::Named("weather".into())).cache_messages(),
    )
    .unwrap();
    server.seen()[1].body.clone()
}

#[test]
fn a_turn_goes_back_to_anthropic_with_its_signature() {
    let turn = json!([
        {"type": "thinking", "thinking": "Two cities.", "signature": "sealed"},
        {"type": "text", "text": "Grüß dich"},
        {"type": "tool_use", "id": "a", "name": "weather", "input": {"city": "Graz"}},
        {"type": "tool_use", "id": "b", "name": "clock", "input": {}},
    ]);
    let sent = second_request(MESSAGES, transcripts::MESSAGES);
    assert_eq!(sent, second_request(MESSAGES, json!({"content": turn, "stop_reason": "tool_use"})));
    assert_eq!(sent["messages"][1], json!({"role": "assistant", "content": turn}));
    let results = json!([
        {"type": "tool_result", "tool_use_id": "a", "content": "Wet"},
        {"type": "tool_result", "tool_use_id": "b", "content": "Stopped", "is_error": true, "cache_control": {"type": "ephemeral"}},
    ]);
    assert_eq!(sent["messages"][2], json!({"role": "user", "content": results}));
    assert_eq!(
        sent["tools"],
        json!([{"name": "weather", "description": "Looks out.", "input_schema": {"type": "object"}}])
    );
    assert_eq!(sent["tool_choice"], json!({"type": "tool", "name": "weather"}));
}

#[test]
fn a_turn_goes_back_to_a_chat_server_with_its_reasoning() {
    let turn = json!({
        "role": "assistant",
        "content": "Grüß dich",
        "reasoning_content": "Two cities.",
        "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "Two cities.", "signature": "sealed"}],
        "tool_calls": [
            {"id": "a", "type": "function", "function": {"name": "weather", "arguments": "{\"city\":\"Graz\"}"}},
            {"id": "b", "type": "function", "function": {"name": "clock", "arguments": "{}"}},
        ],
    });
    let sent = second_request(CHAT, transcripts::CHAT);
    assert_eq!(sent, second_request(CHAT, json!({"choices": [{"message": turn}]})));
    let messages = json!([
        {"role": "user", "content": "Hi"},
        turn,
        {"role": "tool", "tool_call_id": "a", "content": "Wet"},
        {"role": "tool", "tool_call_id": "b", "content": "Error: Stopped"},
    ]);
    assert_eq!(sent["messages"], messages);
    let function =
        json!({"name": "weather", "description": "Looks out.", "parameters": {"type": "object"}});
    assert_eq!(sent["tools"], json!([{"type": "function", "function": function}]));
    assert_eq!(sent["tool_choice"], json!({"type": "function", "function": {"name": "weather"}}));
}

#[test]
fn a_signature_goes_back_on_its_call() {
    let seal = json!({"google": {"thought_signature": "sealed"}});
    let call = json!({"id": "", "function": {"name": "weather", "arguments": "{}"}, "extra_content": seal});
    let sent = second_request(CHAT, json!({"choices": [{"message": {"tool_calls": [call]}}]}));
    let call = &sent["messages"][1]["tool_calls"][0];
    assert_eq!((&call["extra_content"], &call["id"]), (&seal, &json!("call_1_0")));
}

#[test]
fn a_turn_goes_back_to_responses_item_by_item() {
    let items = [
        json!({"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "sealed"}),
        json!({"type": "message", "role": "assistant", "phase": "commentary", "content": [{"type": "output_text", "text": "Grüß dich"}]}),
        json!({"type": "function_call", "id": "x", "call_id": "a", "name": "weather", "arguments": "{\"city\":\"Graz\"}"}),
        json!({"type": "function_call", "id": "y", "call_id": "b", "name": "clock", "arguments": "{}"}),
    ];
    let sent = second_request(RESPONSES, transcripts::RESPONSES);
    assert_eq!(sent, second_request(RESPONSES, json!({"status": "completed", "output": items})));
    let input = sent["input"].as_array().unwrap();
    assert_eq!(input[1..5], items);
    assert_eq!(
        input[6],
        json!({"type": "function_call_output", "call_id": "b", "output": "Error: Stopped"})
    );
    let tool = json!({"type": "function", "name": "weather", "description": "Looks out.", "parameters": {"type": "object"}, "strict": false});
    assert_eq!(sent["tools"], json!([tool]));
    assert_eq!(sent["tool_choice"], json!({"type": "function", "name": "weather"}));
}

#[test]
fn another_provider_gets_the_text_and_the_calls_of_a_turn() {
    let turn = call(&CHAT(&Server::start([reply(200, transcripts::CHAT)])), question()).unwrap();
    crate::on_each(&[answer("ok")], |model, server| {
        call(model, followed_up(&turn)).unwrap();
        let sent = server.seen()[0].body.to_string();
        assert!(
            ["Grüß dich", "Graz", "clock", "Wet"].iter().all(|part| sent.contains(part)),
            "{sent}"
        );
        assert!(!sent.contains("sealed"), "{sent}");
    });
}

#[test]
fn broken_arguments_go_back_inside_an_object() {
    let turn = Completion::new("").calling(ToolCall::new("a", "weather", "{city: Gr"));
    crate::on_each(&[answer("ok")], |model, server| {
        call(model, followed_up(&turn)).unwrap();
        let sent = server.seen()[0].body.to_string().replace('\\', "");
        assert!(sent.contains(r#"{"invalid_arguments":"{city: Gr"}"#), "{sent}");
    });
}

#[test]
fn a_providers_own_tools_join_the_requests() {
    crate::on_each(&[answer("ok")], |model, server| {
        call(model, question().extra("tools", json!([{"type": "web_search"}]))).unwrap();
        assert_eq!(server.seen()[0].body["tools"][1], json!({"type": "web_search"}));
    });
}
