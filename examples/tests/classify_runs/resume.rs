use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Child;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{Act, Run, Server, against, classify, labelled, lines, reply, start, tickets};

struct Output(NamedTempFile);

impl Output {
    fn new() -> Self {
        Self(NamedTempFile::new().unwrap())
    }

    fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    fn records(&self) -> Vec<Value> {
        lines(&fs::read(self.path()).unwrap())
    }
}

fn feed(child: &mut Child, count: usize) {
    child.stdin.as_mut().unwrap().write_all(tickets(count).as_bytes()).unwrap();
}

#[test]
fn only_failed_changed_torn_and_new_tickets_are_paid_for_again() {
    let (output, server) = (Output::new(), Server::start([reply(413, ""), labelled()]));
    let args = against(&server, &["--concurrency", "1", "--output", output.path()]);
    assert_eq!(classify(&args, tickets(5)).status, Some(1));
    let whole = fs::read(output.path()).unwrap();
    fs::write(output.path(), &whole[..whole.len() - 20]).unwrap();

    let edited = tickets(6).replace("Ticket 3", "Ticket three");
    let run = classify(&args, edited.clone());
    assert_eq!((run.column("attempts"), run.status), (json!([1, 0, 1, 0, 1, 1]), Some(0)));
    assert_eq!((server.seen().len(), output.records().len()), (9, 8));

    assert_eq!(classify(&args, edited).column("value"), run.column("value"));
    assert_eq!((server.seen().len(), output.records().len()), (9, 8));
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
