use fanlane::{Budget, FailureKind, Usage};
use fanlane_llm::{Completion, ErrorKind, Media, Message, ModelError, Part, ProviderTurn, Request};
use fanlane_llm::{StopReason, ToolCall, ToolDefinition, ToolResult, from_fn, text_task};
use serde_json::json;

use crate::{Script, run, says};

/// What a budget is charged for a reply without usage, which is the task's bound.
fn bound(request: Request) -> u64 {
    let budget = Budget::tokens(u64::MAX / 2);
    let model = Script::new([Ok(Completion::new("Hello"))]);
    assert!(run(text_task("ask", &model, request).using(&budget)).is_ok());
    budget.spent()
}

#[test]
fn every_part_counts_in_the_bound() {
    let (base, long) = (|| Request::new("Hi"), "x".repeat(5_000));
    let (link, text) = (Media::url("a"), Media::bytes("text/plain", long.clone()));
    let mut signed = Completion::new("");
    signed.provider_turn = Some(ProviderTurn::new("here", &long));
    let result = |result| base().message(Message::tool_results([result]));
    for (request, at_least) in [
        (base().image(link.clone()), 48_169),
        (base().document(link.clone()), 1_000_000),
        (base().document(link.clone().pages(3)), 3 * (3_000 + 4_784)),
        (base().document(text), 5_000),
        (base().tool(ToolDefinition::new("f", &long, json!({"title": long}))), 10_000),
        (base().message(Message::assistant("").with(ToolCall::new("1", "f", &long))), 5_000),
        (base().message(signed.to_message()), 5_000),
        (result(ToolResult::new("1", &long).with(Part::Image(link.clone()))), 5_000 + 48_169),
    ] {
        assert!(bound(request.clone()) - bound(base()) >= at_least, "{request:?}");
    }
    assert!(bound(base().document(link.pages(3))) < 200_000);
}

#[test]
fn a_function_of_a_string_refuses_what_a_string_cannot_hold() {
    let model = from_fn(|prompt: String| async move { Ok::<_, ModelError>(prompt) });
    for request in [
        Request::new("Hi").image(Media::url("a")),
        Request::new("Hi").tool(ToolDefinition::new("f", "", json!({}))),
    ] {
        let failure = run(text_task("ask", &model, request)).into_result().unwrap_err();
        assert_eq!(failure.error().unwrap().kind(), ErrorKind::BadRequest);
    }
    let captioned = Message::user("Two").with("One");
    assert_eq!(run(text_task("ask", &model, captioned)).result().unwrap(), "One\n\nTwo");
}

#[test]
fn a_correction_keeps_the_parts() {
    let model = Script::new([says(""), says("A cat")]);
    assert!(run(text_task("ask", &model, Request::new("What?").image(Media::url("a")))).is_ok());
    let [first, second] = model.requests().try_into().unwrap();
    assert_eq!(first.messages[0].parts(), second.messages[0].parts());
    assert!(second.messages[0].text.contains("rejected"));
}

#[test]
fn text_beside_a_tool_call_is_no_answer() {
    let call = ToolCall::new("1", "f", "{}");
    let model = Script::new([Ok(Completion::new("Let me see.").calling(call))]);
    let settled = run(text_task("ask", &model, "?"));
    assert_eq!(settled.result().unwrap_err().kind(), FailureKind::Invalid);
}

#[test]
fn a_completion_is_stored_whole() {
    let mut reply =
        Completion::new("Hm").calling(ToolCall::new("1", "f", "{")).used(Usage::model_call(3, 4));
    reply.provider_turn = Some(ProviderTurn::new("here", "[ {} ]"));
    let stored = serde_json::to_string(&reply).unwrap();
    assert_eq!(serde_json::from_str::<Completion>(&stored).unwrap(), reply);

    let least: Completion = serde_json::from_str(r#"{"text": "Hi", "stop": "cut_off"}"#).unwrap();
    assert_eq!(least, Completion::new("Hi").stopped(StopReason::CutOff));
}
