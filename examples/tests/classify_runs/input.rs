use std::io::{BufRead, BufReader, Write};

use serde_json::json;

use crate::{Run, classify, start, tickets};

#[test]
fn a_bom_crlf_blank_lines_and_utf_16_are_ordinary() {
    let text = "\u{feff}{\"id\": 7, \"body\": \"a crash\"}\r\n\r\n  \n{\"body\": \"é\", \"id\": \"b\", \"x\": 1}";
    let utf_16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for input in [Vec::from(text), utf_16] {
        let run = classify(&["-"], input);
        assert_eq!((run.status, run.column("id")), (Some(0), json!([7, "b"])));
    }
}

#[test]
fn a_long_numeric_id_keeps_its_digits() {
    let mut child = start(&["-"]);
    let line = br#"{"id": 123456789012345678901234567890, "body": "x"}"#;
    child.stdin.take().unwrap().write_all(line).unwrap();
    let printed = child.wait_with_output().unwrap().stdout;
    assert!(printed.starts_with(br#"{"id":123456789012345678901234567890,"#));
}

#[test]
fn a_bad_line_gets_a_record_with_its_number_and_the_rest_go_on() {
    let overlong = format!(r#"{{"id": 1, "body": "{}"}}"#, "x".repeat(2 << 20));
    let input: [&[u8]; 9] = [
        b"",
        b"{\"id\": 1,",
        b"[1, \"an array\"]",
        b"{\"id\": null, \"body\": \"x\"}",
        b"{\"id\": 5}",
        b"{\"id\": 6, \"body\": \"caf\xe9\"}",
        overlong.as_bytes(),
        b"{\"body\": \"x\"}",
        b"{\"id\": 9, \"body\": \"fine\"}",
    ];
    let run = classify(&["-"], input.join(&b'\n'));
    assert_eq!(run.column("line"), json!([2, 3, 4, 5, 6, 7, 8, null]));
    assert_eq!(run.column("id"), json!([null, null, null, 5, null, null, null, 9]));
    assert!(run.records[..7].iter().all(|it| it["status"] == "bad_input" && it["attempts"] == 0));
    assert_eq!((&run.records[7]["status"], run.status), (&json!("ok"), Some(1)));
}

#[test]
fn results_arrive_while_the_input_is_still_open() {
    let mut child = start(&["-"]);
    child.stdin.as_mut().unwrap().write_all(tickets(3).as_bytes()).unwrap();
    let printed = BufReader::new(child.stdout.as_mut().unwrap()).lines().take(3);
    assert_eq!(printed.filter(|line| line.as_ref().unwrap().contains(r#""ok""#)).count(), 3);
    assert_eq!(Run::of(child).status, Some(0));
}

#[test]
fn a_closed_output_ends_the_run_without_a_panic() {
    let mut child = start(&[]);
    drop(child.stdout.take());
    let run = Run::of(child);
    assert!(run.status == Some(2) && run.stderr.contains("cannot write"), "{}", run.stderr);
}
