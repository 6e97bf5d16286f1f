//! Runs the built `classify` example.

mod input;
mod limits;
mod resume;
#[allow(dead_code, reason = "the providers' own tests use the rest")]
#[path = "../../../adapters/providers/tests/http/server.rs"]
mod server;

use std::io::Write;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use server::{Act, Server, reply};

/// Cargo builds the examples for a plain `cargo test`, but not when `--test` picks one target.
fn start(args: &[&str]) -> Child {
    let tests = std::env::current_exe().unwrap();
    Command::new(tests.ancestors().nth(2).unwrap().join("examples/classify"))
        .args(args)
        .env_remove("OPENAI_API_KEY")
        .env_remove("ANTHROPIC_API_KEY")
        .env_remove("ANTHROPIC_AUTH_TOKEN")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("run `cargo build --example classify` first")
}

struct Run {
    status: Option<i32>,
    records: Vec<Value>,
    stderr: String,
}

impl Run {
    fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let (records, stderr) = (lines(&output.stdout), String::from_utf8(output.stderr).unwrap());
        Self { status: output.status.code(), records, stderr }
    }

    fn column(&self, field: &str) -> Value {
        self.records.iter().map(|record| record[field].clone()).collect()
    }
}

fn lines(bytes: &[u8]) -> Vec<Value> {
    str::from_utf8(bytes).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn classify(args: &[&str], input: impl Into<Vec<u8>>) -> Run {
    let mut child = start(args);
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.into());
    std::thread::spawn(move || stdin.write_all(&input));
    Run::of(child)
}

/// Options that read standard input and call `server`.
fn against<'a>(server: &'a Server, more: &[&'a str]) -> Vec<&'a str> {
    [&["-", "--provider", "openai", "--base-url", &server.url, "--model", "tiny"], more].concat()
}

fn tickets(count: usize) -> String {
    (1..=count)
        .map(|id| format!("{}\n", json!({"id": id, "body": format!("Ticket {id}")})))
        .collect()
}

/// A label in both protocols, for 100 tokens.
fn labelled() -> Act {
    let text = r#"{"category": "bug", "priority": "low"}"#;
    let body = json!({
        "content": [{"type": "text", "text": text}],
        "choices": [{"message": {"content": text}}],
        "usage": {"prompt_tokens": 90, "completion_tokens": 10},
    });
    reply(200, body)
}

#[test]
fn the_sample_succeeds_in_order_on_a_model_that_says_it_is_simulated() {
    let run = classify(&[], "");
    assert_eq!(run.column("id"), (101..=160).map(|n| format!("T-{n}")).collect::<Value>());
    assert_eq!(run.records[0]["value"], json!({"category": "billing", "priority": "normal"}));
    assert!(run.records.iter().any(|record| record["attempts"] != 1));
    assert!(run.stderr.contains("simulated") && run.stderr.contains("100.0%"), "{}", run.stderr);
    assert_eq!(run.status, Some(0));
}

#[test]
fn it_says_what_concurrency_it_found_unless_it_was_given_one() {
    assert!(classify(&[], "").stderr.contains("found automatically"));
    assert!(!classify(&["--concurrency", "8"], "").stderr.contains("found automatically"));
}

#[test]
fn both_providers_are_called_at_their_own_paths() {
    for (provider, path) in [("openai", "/chat/completions"), ("anthropic", "/v1/messages")] {
        let server = Server::start([labelled()]);
        let args = ["-", "--provider", provider, "--base-url", &server.url, "--model", "tiny"];
        let value = json!({"category": "bug", "priority": "low"});
        let wanted = json!({"id": 1, "status": "ok", "attempts": 1, "value": value});
        assert_eq!(classify(&args, tickets(1)).records, [wanted]);
        assert_eq!(server.seen()[0].path, path);
    }
}

#[test]
fn a_bad_key_ends_a_large_file_after_a_few_calls() {
    let server = Server::start([reply(401, json!({"error": {"message": "wrong key"}}))]);
    let run = classify(&against(&server, &[]), tickets(10_000));
    assert!(server.seen().len() <= 8);
    assert_eq!((run.status, run.stderr.matches("wrong key").count()), (Some(1), 1));
}

#[test]
fn misuse_is_refused_with_its_cause() {
    for (args, cause) in [
        (&["--concurrency", "0"][..], "--concurrency"),
        (&["--rpm", "0"], "--rpm"),
        (&["--deadline", "soon"], "--deadline"),
        (&["--model", "tiny"], "--provider"),
        (&["--provider", "openai"], "--model"),
        (&["no-such-file.jsonl"], "no-such-file.jsonl"),
    ] {
        let run = classify(args, "");
        assert!(run.status == Some(2) && run.stderr.contains(cause), "{args:?}: {}", run.stderr);
    }
}
