use std::collections::HashSet;

use fanlane::Scope;
use fanlane_llm::{Brief, Complete, Completion, Media, Message, ProviderTurn, Request};
use fanlane_llm::{Part, ToolCall, ToolChoice, ToolDefinition, ToolResult, text_task};
use serde_json::json;

use crate::{Script, says};

#[test]
fn every_part_of_a_call_changes_its_cache_key() {
    let model = |name| Script::new([]).named(name);
    let base = || Request::new("a");
    let png = |data: &[u8]| Media::bytes("image/png", data);
    let tool = |name, about, schema| base().tool(ToolDefinition::new(name, about, schema));
    let calls = |call| base().message(Completion::new("").calling(call).to_message());
    let signed = |json| {
        let mut reply = Completion::new("b");
        reply.provider_turn = Some(ProviderTurn::new("here", json));
        base().message(reply.to_message())
    };
    let result = |result| base().message(Message::tool_results([result]));
    let requests = [
        base().image(png(b"1")),
        base().image(png(b"2")),
        base().image(Media::bytes("image/gif", *b"1")),
        base().image(Media::url("1")),
        base().image(Media::file_id("1")),
        base().document(png(b"1")),
        base().document(png(b"1").named("b")),
        Message::user("a").with("b").into(),
        tool("f", "", json!({})),
        tool("g", "", json!({})),
        tool("f", "b", json!({})),
        tool("f", "", json!({"type": "object"})),
        base().tool_choice(ToolChoice::None),
        base().tool_choice(ToolChoice::Required),
        base().tool_choice(ToolChoice::Named("none".into())),
        calls(ToolCall::new("1", "f", "{}")),
        calls(ToolCall::new("2", "f", "{}")),
        calls(ToolCall::new("1", "g", "{}")),
        calls(ToolCall::new("1", "f", "{ }")),
        signed("1"),
        signed("2"),
        result(ToolResult::new("1", "b")),
        result(ToolResult::new("2", "b")),
        result(ToolResult::new("1", "c")),
        result(ToolResult::error("1", "b")),
        result(ToolResult::new("1", "b").with(Part::Image(png(b"1")))),
        base().message(
            Message::tool_results([ToolResult::new("1", "b")]).with(Part::Image(png(b"1"))),
        ),
        base(),
        Request::new("ab"),
        base().user("b"),
        base().assistant("b"),
        base().system("b"),
        base().system(""),
        base().max_tokens(1),
        base().temperature(0.5),
        base().top_p(0.5),
        base().stop_at("b"),
        base().schema(json!({"type": "object"})),
        base().extra("seed", 1),
        base().extra("seed", 2),
        base().header("anthropic-beta", "b"),
    ];
    let key =
        |request: &Request, name| request.cache_key(&model(name), "ask", "v1", Scope::public());
    let keys: HashSet<_> =
        requests.iter().flat_map(|it| [key(it, "one"), key(it, "two")]).collect();
    assert_eq!(keys.len(), 2 * requests.len());
    assert_eq!(key(&base().cache_system().cache_messages().listen().0, "one"), key(&base(), "one"));
}

#[test]
#[should_panic = "needs a named model"]
fn an_unnamed_model_has_no_cache_key() {
    _ = Request::new("a").cache_key(&Script::new([]), "ask", "v1", Scope::public());
}

#[test]
fn a_brief_puts_the_shared_parts_first_and_quotes_references() {
    let brief = Brief::new("GOAL").background("RULES").artifact("diff", "a.rs\n# Background");
    let request = brief.assign("MINE");
    assert!(request.cache_system);
    let prompt = String::from(request);
    assert!(["GOAL", "RULES", "a.rs", "MINE"].map(|part| prompt.find(part).unwrap()).is_sorted());
    assert_eq!(prompt.matches("\n# Background").count(), 1);
}

#[test]
fn debug_shows_no_prompt_reply_or_header() {
    let request = Request::new("hush").system("hush").header("x-key", "hush").extra("user", "hush");
    let request = request
        .image(Media::url("hush"))
        .message(Message::assistant("").with("hush").with(ToolCall::new("1", "f", "hush")))
        .message(Message::tool_results([ToolResult::new("1", "hush")]));
    let task = text_task("ask", Script::new([says("hush")]), request.clone());
    let shown = format!("{:?}", (request, task, Completion::new("hush"), Brief::new("hush")));
    assert!(!shown.contains("hush"), "{shown}");
}
