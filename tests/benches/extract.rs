//! `extract` beside bare serde_json on clean replies and beside llm_json on the others, and its
//! growth on floods. Every result is checked before it is timed.

mod harness;

use std::collections::HashMap;
use std::fmt::Debug;
use std::hint::black_box;
use std::time::Duration;

use fanlane_llm::extract;
use harness::Bench;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

#[derive(Debug, PartialEq, Deserialize)]
struct Review<F = Finding> {
    findings: Vec<F>,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Finding {
    file: String,
    line: u32,
    blocking: bool,
    advice: String,
    tags: Vec<String>,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Label {
    label: String,
    priority: i64,
}

/// Leaves four of a finding's five fields unread.
#[derive(Debug, PartialEq, Deserialize)]
struct Line {
    line: u32,
}

const LABEL: &str = r#"{"label": "invoices", "priority": 3}"#;

fn findings(count: u32) -> String {
    let finding = |line| {
        json!({
            "file": format!("src/part_{line}.rs"),
            "line": line,
            "blocking": line % 3 == 0,
            "advice": "Check the length before indexing, or an empty input will panic here.",
            "tags": ["safety", "input"],
        })
    };
    // In an object, because llm_json misreads an array of objects that follows prose.
    format!("{:#}", json!({ "findings": (0..count).map(finding).collect::<Value>() }))
}

/// Single quotes, a bare key and trailing commas, which both libraries mend.
fn sloppy(json: &str) -> String {
    json.replace("\"line\"", "line").replace('"', "'").replace("\n    }", ",\n    }")
}

fn fenced(json: &str) -> String {
    format!("Here is what I found.\n\n```json\n{json}\n```\n\nAsk if anything is unclear.")
}

/// llm_json's shortest way to a `T`: `loads` would parse the text twice more.
fn llm_json<T: DeserializeOwned>(reply: &str) -> T {
    let options = llm_json::RepairOptions { skip_json_loads: true, ..Default::default() };
    serde_json::from_str(&llm_json::repair_json(reply, &options).unwrap()).unwrap()
}

/// A row of `extract` on `reply` beside `peer`. Both must give what `json` holds.
fn pair<T: DeserializeOwned + PartialEq + Debug>(
    bench: &mut Bench,
    name: &str,
    (reply, json): (&str, &str),
    (peer, parse): (&'static str, fn(&str) -> T),
    goal: f64,
) {
    bench
        .row(format!("{name} {}B", reply.len()), 1, serde_json::from_str::<T>(json).unwrap())
        .ours(|| extract::<T>(black_box(reply)).unwrap())
        .peer(peer, || parse(black_box(reply)))
        .goal(goal);
}

/// The goal is at most 1.5 times serde_json's time.
fn clean<T: DeserializeOwned + PartialEq + Debug>(bench: &mut Bench, name: &str, json: &str) {
    pair::<T>(
        bench,
        name,
        (json, json),
        ("serde_json", |json| serde_json::from_str(json).unwrap()),
        0.667,
    );
}

fn messy<T: DeserializeOwned + PartialEq + Debug>(
    bench: &mut Bench,
    name: &str,
    reply: &str,
    json: &str,
) {
    pair::<T>(bench, name, (reply, json), ("llm_json", llm_json), 2.0);
}

/// Times a quarter of a mebibyte of `unit` and a whole one, each before a fenced answer.
fn flood(bench: &mut Bench, name: &str, unit: &str) {
    let [small, large] = [1 << 18, 1 << 20].map(|bytes| {
        let reply = unit.repeat(bytes / unit.len()) + "\n" + &fenced(LABEL);
        let run = || extract::<Label>(black_box(&reply)).unwrap();
        bench.time(name, &bytes.to_string(), run, |label| assert_eq!(label.priority, 3))
    });
    if let Some((small, large)) = small.zip(large) {
        let (ms, growth) = (large / 1e6, large / small);
        bench
            .note(format!("{name:48} {ms:6.1} ms for 1 MiB, {growth:.1}x a quarter (linear is 4)"));
    }
}

fn main() {
    let mut table = Bench::new("extract", Duration::from_millis(400));
    let bench = &mut table;
    let (few, many) = (findings(5), findings(500));
    let numbers = (0..10_000).collect::<Value>().to_string();
    let scores: Value = (0..10_000).map(|n| f64::from(n) / 8.0).collect();
    let padded = json!({ "label": "invoices", "priority": 3, "scores": scores }).to_string();
    let keys = (0..10_000).map(|n| (format!("key-{n}"), n)).collect::<Value>().to_string();

    clean::<Label>(bench, "clean-small-struct", LABEL);
    clean::<Value>(bench, "clean-small-value", LABEL);
    clean::<Review>(bench, "clean-large-struct", &many);
    clean::<Value>(bench, "clean-large-value", &many);
    clean::<Review<Line>>(bench, "clean-mostly-ignored", &many);
    clean::<Label>(bench, "clean-ignored-numbers", &padded);
    clean::<Vec<u32>>(bench, "clean-numbers", &numbers);
    clean::<HashMap<String, u32>>(bench, "clean-many-keys", &keys);

    messy::<Label>(bench, "fenced-small", &fenced(LABEL), LABEL);
    messy::<Review>(bench, "fenced-medium", &fenced(&few), &few);
    messy::<Review>(bench, "fenced-large", &fenced(&many), &many);
    messy::<Label>(bench, "sloppy-small", "{label: 'invoices', 'priority': 3,}", LABEL);
    messy::<Review>(bench, "sloppy-medium", &sloppy(&few), &few);
    messy::<Review>(bench, "sloppy-large", &sloppy(&many), &many);

    flood(bench, "flood-brackets", "[x");
    flood(bench, "flood-quotes", "[x,\"'");
    flood(bench, "flood-fences", "```\n");
    flood(bench, "flood-comments", "<think>[/*</think>");
    flood(bench, "flood-markup", "<think>a</think><tr>[THINK]◁[/THINK]");
    flood(bench, "flood-candidates", "```\n[]\n```\n");

    table.finish();
}
