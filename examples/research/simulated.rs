//! What the simulated model says. It understands nothing, and looks up the question's longest words.

use std::{cmp::Reverse, collections::BTreeSet, time::Duration};

use fanlane::testing::SimProfile;
use fanlane_llm::{Completion, Part, Request, ToolCall, ToolChoice};
use serde_json::{Value, json};

/// Slow enough to watch.
pub(crate) fn profile() -> SimProfile {
    SimProfile::new().latency(Duration::from_millis(400), 0.5).server_errors(0.03)
}

pub(crate) fn reply(request: &Request) -> Completion {
    let parts = request.messages.iter().flat_map(|message| message.parts());
    let results = Vec::from_iter(parts.filter_map(|part| match part {
        Part::ToolResult(result) => Some(result.text.as_str()),
        _ => None,
    }));
    let goal = request.messages[0].text.as_str();
    let (calls, answer) = match request.tools[0].name() {
        "research" => lead(goal, &results),
        _ => worker(goal.lines().next().unwrap_or_default(), &results),
    };
    if calls.is_empty() || request.tool_choice == ToolChoice::None {
        return answer.into();
    }
    let numbered = (results.len()..).zip(calls);
    let calls =
        numbered.map(|(n, (name, with))| ToolCall::new(format!("c{n}"), name, with.to_string()));
    calls.fold(Completion::new(""), Completion::calling)
}

/// The calls to make next, and the answer so far.
type Plan = (Vec<(&'static str, Value)>, String);

fn lead(question: &str, findings: &[&str]) -> Plan {
    if !findings.is_empty() {
        return (Vec::new(), findings.join("\n"));
    }
    let words =
        question.split(|letter: char| !letter.is_alphanumeric()).filter(|it| !it.is_empty());
    let longest = BTreeSet::from_iter(words.map(|word| (Reverse(word.len()), word)));
    let calls = longest.iter().take(4).map(|(_, word)| ("research", json!({ "task": word })));
    (calls.collect(), "Nothing was looked into.".into())
}

fn worker(word: &str, results: &[&str]) -> Plan {
    let best = results.get(1).and_then(|matches| matches.lines().next());
    let place = best.and_then(|line| line.split_once(": ")?.0.rsplit_once(':'));
    let calls = match (results.len(), place) {
        (0, _) => vec![("list", json!({}))],
        (1, _) => vec![("search", json!({ "text": word }))],
        (2, Some((path, line))) => {
            vec![("read", json!({ "path": path, "from_line": line.parse::<usize>().ok() }))]
        }
        _ => Vec::new(),
    };
    (calls, format!("{word}: {}", best.unwrap_or("not searched for")))
}
