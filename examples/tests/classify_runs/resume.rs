use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Child;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Act, Run, Server, against, classify, labelled, lines, reply, start, tickets};

struct Output {
    folder: TempDir,
    path: String,
}

impl Output {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { path: folder.path().join("labels.jsonl").to_str().unwrap().into(), folder }
    }

    fn path(&self) -> &str {
        &self.path
    }

    fn records(&self) -> Vec<Value> {
        lines(&fs::read(self.path()).unwrap())
    }
}

fn feed(child: &mut Child, count: usize) {
    child.stdin.as_mut().unwrap().write_all(tickets(count).as_bytes()).unwrap();
}

#[test]
fn only_failed_changed_and_new_tickets_are_paid_for_again() {
    let (output, server) = (Output::new(), Server::start([reply(413, ""), labelled()]));
    let args = against(&server, &["--concurrency", "1", "--output", output.path()]);
    assert_eq!(classify(&args, tickets(5)).status, Some(1));
    let whole = fs::read(output.path()).unwrap();
    fs::write(output.path(), &whole[..whole.len() - 20]).unwrap();

    let edited = tickets(6).replace("Ticket 3", "Ticket three");
    let run = classify(&args, edited.clone());
    assert_eq!((run.column("attempts"), run.status), (json!([1, 0, 1, 0, 0, 1]), Some(0)));
    assert_eq!((server.seen().len(), output.records().len()), (8, 8));

    assert_eq!(classify(&args, edited).column("value"), run.column("value"));
    assert_eq!((server.seen().len(), output.records().len()), (8, 8));
}

#[test]
fn a_file_in_the_documented_format_resumes() {
    let (output, server) = (Output::new(), Server::start([labelled()]));
    // With no line break at the end, as an editor may leave it.
    let stored = r#"{"format":1,"id":1,"status":"ok","value":{"category":"other","priority":"high"},"attempts":1,"model":"tiny","fingerprint":"1a9966fdc6f61032bbc99dbaeced55ca","tokens_spent":70}"#;
    fs::write(output.path(), stored).unwrap();
    let run = classify(&against(&server, &["--output", output.path()]), tickets(2));
    assert_eq!(
        (run.column("attempts"), &run.records[0]["value"]["priority"]),
        (json!([0, 1]), &json!("high"))
    );
    assert_eq!(output.records()[1]["tokens_spent"], 170);
}

/// Version 0.1.0 wrote the file, in two runs on the first twelve tickets of the sample.
#[test]
fn a_file_from_before_journals_resumes_whole_with_its_spending() {
    let (output, old) = (Output::new(), include_str!("fixtures/format-1.jsonl"));
    fs::write(output.path(), old).unwrap();
    let sample = include_str!("../../classify/tickets.jsonl");
    let run = |count, budget| {
        let input = Vec::from_iter(sample.lines().take(count)).join("\n");
        classify(&["-", "--output", output.path(), "--budget-tokens", budget], input)
    };
    assert_eq!(run(12, "0").column("status"), json!(vec!["ok"; 12]));
    assert_eq!(fs::read_to_string(output.path()).unwrap(), old);

    for (budget, status) in [("1500", "budget"), ("9000", "ok"), ("0", "ok")] {
        assert_eq!(run(13, budget).records[12]["status"], status);
    }
    assert!(fs::read_to_string(output.path()).unwrap().starts_with(old));
    run(14, "0");
    let spent = Vec::from_iter(
        output.records()[14..].iter().map(|it| it["tokens_spent"].as_u64().unwrap()),
    );
    assert!(
        spent[..2] == [1_180; 2] && (1_181..1_500).contains(&spent[2]) && spent[3] == spent[2],
        "{spent:?}"
    );
}

#[test]
fn another_model_or_request_pays_for_new_answers() {
    let (output, server) = (Output::new(), Server::start([labelled()]));
    let stored = r#"{"format":1,"id":1,"status":"ok","value":{"category":"other","priority":"high"},"attempts":1,"model":"older","fingerprint":"1a9966fdc6f61032bbc99dbaeced55ca","tokens_spent":70}"#;
    fs::write(output.path(), stored).unwrap();
    for (model, cap, attempts) in [
        ("tiny", "256", [1, 1]),
        ("older", "256", [0, 1]),
        ("tiny", "300", [1, 1]),
        ("tiny", "256", [0, 0]),
    ] {
        let mut args = against(&server, &["--output", output.path(), "--max-tokens", cap]);
        *args.iter_mut().find(|word| **word == "tiny").unwrap() = model;
        assert_eq!(
            classify(&args, tickets(2)).column("attempts"),
            json!(attempts),
            "{model} {cap}"
        );
    }
}

#[test]
fn a_dry_run_says_what_is_left_and_changes_nothing() {
    let (output, server) = (Output::new(), Server::start([labelled()]));
    let dry = against(&server, &["--output", output.path(), "--dry-run"]);
    let run = classify(&dry, tickets(5));
    assert!(run.stderr.contains("0 calls kept, 5 to make"), "{}", run.stderr);
    assert_eq!((run.status, run.records.len()), (Some(0), 0));
    assert_eq!(fs::read_dir(&output.folder).unwrap().count(), 0);

    classify(&against(&server, &["--output", output.path()]), tickets(3));
    let run = classify(&dry, tickets(5));
    assert!(
        run.stderr.contains("3 calls kept, 2 to make") && run.stderr.contains("200 tokens"),
        "{}",
        run.stderr
    );
    assert_eq!((server.seen().len(), output.records().len()), (3, 3));
}

#[test]
fn a_file_whose_journal_is_missing_is_not_paid_for_again() {
    let (output, server) = (Output::new(), Server::start([labelled()]));
    let args = against(&server, &["--output", output.path()]);
    classify(&args, tickets(1));
    fs::remove_file(format!("{}.journal", output.path())).unwrap();
    let run = classify(&args, tickets(1));
    assert!(run.status == Some(2) && run.stderr.contains("labels.jsonl.journal"), "{}", run.stderr);
    assert_eq!(server.seen().len(), 1);
}

#[test]
fn the_budget_counts_earlier_runs() {
    let (output, server) = (Output::new(), Server::start([labelled()]));
    let args = against(&server, &["--budget-tokens", "2000", "--output", output.path()]);
    classify(&args, tickets(50));
    let calls = server.seen().len();
    assert_eq!(output.records().last().unwrap()["tokens_spent"], calls * 100);
    assert_eq!((classify(&args, tickets(50)).status, server.seen().len()), (Some(1), calls));
}

#[test]
fn a_kill_loses_no_success_that_waited_for_a_slower_ticket() {
    let script = [Act::Stall(""), labelled(), labelled(), labelled(), Act::Stall(""), labelled()];
    let (output, server) = (Output::new(), Server::start(script));
    let args = against(&server, &["--concurrency", "2", "--output", output.path()]);
    let mut child = start(&args);
    feed(&mut child, 5);
    // The second stall begins once the lane has settled the three calls before it.
    (0..2).for_each(|_| server.stalls.recv_blocking().unwrap());

    assert!(classify(&args, "").stderr.contains("another run"));
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(output.records().len(), 3);
    assert_eq!((classify(&args, tickets(5)).status, server.seen().len()), (Some(0), 7));
}

#[test]
fn a_file_of_other_data_or_of_simulated_results_is_refused_and_left_alone() {
    let (output, server) = (Output::new(), Server::start([labelled()]));
    classify(&["-", "--output", output.path()], tickets(1));
    let simulated = fs::read_to_string(output.path()).unwrap();
    for (content, cause) in [(tickets(1).trim_end(), "line 1"), (&simulated, "simulated")] {
        fs::write(output.path(), content).unwrap();
        let run = classify(&against(&server, &["--output", output.path()]), tickets(1));
        assert!(run.status == Some(2) && run.stderr.contains(cause), "{}", run.stderr);
        assert_eq!(fs::read_to_string(output.path()).unwrap(), content);
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_waits_for_running_calls_and_a_second_one_drops_them() {
    let (output, server) = (Output::new(), Server::start([Act::Stall("")]));
    let mut child = start(&against(&server, &["--concurrency", "2", "--output", output.path()]));
    feed(&mut child, 9);
    (0..2).for_each(|_| server.stalls.recv_blocking().unwrap());
    let pid = child.id();
    let interrupt = || {
        let command = format!("kill -INT {pid}");
        assert!(
            std::process::Command::new("sh").args(["-c", &command]).status().unwrap().success()
        );
    };

    interrupt();
    let mut notice = String::new();
    BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut notice).unwrap();
    assert!(notice.contains("Ctrl-C again") && server.stalls.is_empty(), "{notice}");
    interrupt();

    let run = Run::of(child);
    assert_eq!((run.column("status"), run.status), (json!(["cancelled", "cancelled"]), Some(1)));
    assert!(run.records.iter().all(|it| it["error"].as_str().unwrap().contains("interrupted")));
    assert_eq!((output.records().len(), server.seen().len()), (2, 2));
    assert_ne!(output.records()[1]["tokens_spent"], 0);
}
