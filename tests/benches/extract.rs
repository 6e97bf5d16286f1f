//! `extract` beside bare serde_json on clean replies and beside llm_json on the others, and its
//! growth on floods. Every result is checked before it is timed.

use std::collections::HashMap;
use std::fmt::Debug;
use std::hint::black_box;
use std::path::PathBuf;
use std::time::Duration;

use criterion::Criterion;
use fanlane_llm::extract;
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

struct Bench {
    criterion: Criterion,
    output: PathBuf,
    summary: Vec<String>,
}

impl Bench {
    fn new() -> Self {
        let output = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("extract");
        // Estimates of an earlier run must not stand in for cases that a filter leaves out.
        let _ = std::fs::remove_dir_all(&output);
        let criterion = Criterion::default()
            .warm_up_time(Duration::from_millis(100))
            .measurement_time(Duration::from_millis(400))
            .sample_size(20)
            .nresamples(2_000)
            .output_directory(&output)
            .configure_from_args();
        Self { criterion, output, summary: Vec::new() }
    }

    /// The median in nanoseconds, unless criterion skipped the case.
    fn time<R>(&mut self, id: &str, run: impl Fn() -> R) -> Option<f64> {
        self.criterion.bench_function(id, |bencher| bencher.iter(&run));
        let estimates = std::fs::read(self.output.join(id).join("new/estimates.json")).ok()?;
        serde_json::from_slice::<Value>(&estimates).unwrap()["median"]["point_estimate"].as_f64()
    }

    fn pair<T: DeserializeOwned + PartialEq + Debug>(
        &mut self,
        name: &str,
        (reply, json): (&str, &str),
        peer: impl Fn(&str) -> T,
    ) -> Option<(f64, f64, String)> {
        let expected: T = serde_json::from_str(json).unwrap();
        assert_eq!(extract::<T>(reply).unwrap(), expected, "{name}");
        assert_eq!(peer(reply), expected, "{name}, peer");
        let ours =
            self.time(&format!("{name}-extract"), || extract::<T>(black_box(reply)).unwrap());
        let theirs = self.time(&format!("{name}-peer"), || peer(black_box(reply)));
        let (ours, theirs) = ours.zip(theirs)?;
        Some((ours, theirs, format!("{name:24} {:7} B {ours:9.0} ns {theirs:9.0} ns", reply.len())))
    }

    fn clean<T: DeserializeOwned + PartialEq + Debug>(&mut self, name: &str, json: &str) {
        let bare = |reply: &str| serde_json::from_str::<T>(reply).unwrap();
        if let Some((ours, bare, row)) = self.pair(name, (json, json), bare) {
            self.summary
                .push(format!("{row}  {:.2}x the time of serde_json (goal 1.5)", ours / bare));
        }
    }

    fn messy<T: DeserializeOwned + PartialEq + Debug>(
        &mut self,
        name: &str,
        reply: &str,
        json: &str,
    ) {
        if let Some((ours, peer, row)) = self.pair(name, (reply, json), llm_json::<T>) {
            self.summary.push(format!("{row}  {:.2}x the speed of llm_json (goal 2)", peer / ours));
        }
    }

    /// Times a quarter of a mebibyte of `unit` and a whole one, each before a fenced answer.
    fn flood(&mut self, name: &str, unit: &str) {
        let [small, large] = [1 << 18, 1 << 20].map(|bytes| {
            let reply = unit.repeat(bytes / unit.len()) + "\n" + &fenced(LABEL);
            assert_eq!(extract::<Label>(&reply).unwrap().priority, 3, "{name}");
            self.time(&format!("{name}-{bytes}"), || extract::<Label>(black_box(&reply)))
        });
        if let Some((small, large)) = small.zip(large) {
            let (ms, growth) = (large / 1e6, large / small);
            self.summary.push(format!(
                "{name:24} {ms:6.1} ms for 1 MiB, {growth:.1}x a quarter (linear is 4)"
            ));
        }
    }
}

fn main() {
    let mut bench = Bench::new();
    let (few, many) = (findings(5), findings(500));
    let numbers = (0..10_000).collect::<Value>().to_string();
    let scores: Value = (0..10_000).map(|n| f64::from(n) / 8.0).collect();
    let padded = json!({ "label": "invoices", "priority": 3, "scores": scores }).to_string();
    let keys = (0..10_000).map(|n| (format!("key-{n}"), n)).collect::<Value>().to_string();

    bench.clean::<Label>("clean-small-struct", LABEL);
    bench.clean::<Value>("clean-small-value", LABEL);
    bench.clean::<Review>("clean-large-struct", &many);
    bench.clean::<Value>("clean-large-value", &many);
    bench.clean::<Review<Line>>("clean-mostly-ignored", &many);
    bench.clean::<Label>("clean-ignored-numbers", &padded);
    bench.clean::<Vec<u32>>("clean-numbers", &numbers);
    bench.clean::<HashMap<String, u32>>("clean-many-keys", &keys);

    bench.messy::<Label>("fenced-small", &fenced(LABEL), LABEL);
    bench.messy::<Review>("fenced-medium", &fenced(&few), &few);
    bench.messy::<Review>("fenced-large", &fenced(&many), &many);
    bench.messy::<Label>("sloppy-small", "{label: 'invoices', 'priority': 3,}", LABEL);
    bench.messy::<Review>("sloppy-medium", &sloppy(&few), &few);
    bench.messy::<Review>("sloppy-large", &sloppy(&many), &many);

    bench.flood("flood-brackets", "[x");
    bench.flood("flood-quotes", "[x,\"'");
    bench.flood("flood-fences", "```\n");
    bench.flood("flood-comments", "<think>[/*</think>");
    bench.flood("flood-candidates", "```\n[]\n```\n");

    println!("\n{}", bench.summary.join("\n"));
}
