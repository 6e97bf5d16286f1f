use std::io::Write;

use serde_json::json;

use crate::{Act, Run, Server, against, classify, labelled, reply, start, tickets};

#[test]
fn retries_sets_the_attempts() {
    let server = Server::start([reply(200, json!({"choices": [{"message": {"content": "Hm."}}]}))]);
    let run = classify(&against(&server, &["--retries", "4"]), tickets(1));
    assert_eq!((run.column("status"), run.column("attempts")), (json!(["invalid"]), json!([5])));
    assert_eq!(run.status, Some(1));
}

#[test]
fn the_token_budget_is_never_exceeded() {
    let server = Server::start([labelled()]);
    let run = classify(&against(&server, &["--budget-tokens", "2000"]), tickets(50));
    let refused = run.records.iter().filter(|it| it["status"] == "budget" && it["attempts"] == 0);
    assert!((10..=20).contains(&server.seen().len()), "{} calls", server.seen().len());
    assert_eq!(refused.count() + server.seen().len(), 50);
}

#[test]
fn the_rate_holds_calls_back_and_the_deadline_ends_the_wait() {
    let server = Server::start([labelled()]);
    let run = classify(&against(&server, &["--rpm", "1", "--deadline", "3"]), tickets(3));
    assert_eq!(run.column("status"), json!(["ok", "deadline", "deadline"]));
    assert_eq!(server.seen().len(), 1);
}

#[test]
fn the_deadline_drops_running_calls_although_the_input_stays_open() {
    let server = Server::start([Act::Stall("")]);
    let mut child = start(&against(&server, &["--deadline", "1.5s", "--concurrency", "2"]));
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(tickets(5).as_bytes()).unwrap();
    let run = Run::of(child);
    assert_eq!((run.column("status"), run.status), (json!(["deadline", "deadline"]), Some(1)));
}
