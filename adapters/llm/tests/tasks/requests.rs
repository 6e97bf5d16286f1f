use std::collections::HashSet;

use fanlane::Scope;
use fanlane_llm::{Brief, Complete, Completion, Request, text_task};
use serde_json::json;

use crate::{Script, says};

#[test]
fn every_part_of_a_call_changes_its_cache_key() {
    let model = |name| Script::new([]).named(name);
    let base = || Request::new("a");
    let requests = [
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
    assert_eq!(key(&base().cache_system(), "one"), key(&base(), "one"));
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
    let task = text_task("ask", Script::new([says("hush")]), request.clone());
    let shown = format!("{:?}", (request, task, Completion::new("hush"), Brief::new("hush")));
    assert!(!shown.contains("hush"), "{shown}");
}
