//! The workflow over a real folder, on the simulated model in virtual time.

use std::time::Duration;

use fanlane::testing::{SimProfile, SimProvider, VirtualClock};
use fanlane_examples::simulated_model;
use fanlane_llm::Request;

use crate::folder::Folder;
use crate::prompts::{Prompts, simulate};

const CALL: Duration = Duration::from_secs(2);
const PROJECT: [(&str, &str); 3] =
    [("README.md", "# Adder"), ("add.rs", "fn add() {}"), ("main.rs", "read().unwrap()")];

fn folder(files: &[(&str, &str)], most: usize) -> anyhow::Result<Folder> {
    let root = tempfile::tempdir()?;
    files.iter().try_for_each(|(name, text)| std::fs::write(root.path().join(name), text))?;
    Folder::read(root.path(), most)
}

fn report(docs_timeout: Duration, answer: fn(&Request) -> String) -> String {
    report_on(&PROJECT, docs_timeout, answer)
}

fn report_on(
    files: &[(&str, &str)],
    docs_timeout: Duration,
    answer: fn(&Request) -> String,
) -> String {
    let clock = VirtualClock::new();
    let provider = SimProvider::new(clock.clone(), 1, SimProfile::new().latency(CALL, 0.0));
    let (runner, model) = (clock.runner(), simulated_model(provider, answer));
    let (prompts, folder) = (Prompts::new(512), folder(files, 40).unwrap());
    let run = crate::workflow::review(&runner, &model, &prompts, &folder, docs_timeout);
    clock.block_on(run).to_string()
}

#[track_caller]
fn assert_has(report: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(report.contains(part), "no {part:?} in:\n{report}"));
}

#[test]
fn a_whole_report_has_every_branch_and_nothing_missing() {
    let report = report(10 * CALL, simulate);
    assert_has(&report, &["# Review\n\n## Summary\n\n- A simulated summary.\n- Approved"]);
    assert_has(&report, &[r#""add.rs": no findings"#, r#""main.rs": It contains `unwrap()`."#]);
    assert_has(&report, &["## Documentation", "## Test plan", "path\n\n- repository analysis"]);
}

#[test]
fn when_the_documentation_check_times_out_the_report_arrives_and_says_so() {
    let report = report(CALL / 2, simulate);
    let gap = "## Missing\n\n- documentation check: timed out: no result in 1s; \
               not covered: whether the documentation fits the code\n";
    assert_has(
        &report,
        &[gap, "summary of partial findings", "Approved", "## Code", "## Test plan"],
    );
    assert!(!report.contains("## Documentation") && !report.contains("## Failed"), "{report}");
}

#[test]
fn every_file_is_reviewed_although_some_replies_need_correcting() {
    let names = Vec::from_iter((0..40).map(|n| format!("{n}.rs")));
    let files = Vec::from_iter(names.iter().map(|name| (name.as_str(), "// TODO")));
    assert_eq!(report_on(&files, 10 * CALL, simulate).matches("It contains `TODO`").count(), 40);
}

#[test]
fn a_file_that_fails_is_named_and_the_others_are_reviewed() {
    let report = report(10 * CALL, |request| {
        let is_lost = request.messages[0].text.contains(r#""path":"add.rs""#);
        if is_lost { "No idea.".into() } else { simulate(request) }
    });
    let doubt = "## Uncertain\n\n- \"add.rs\" was not reviewed (inspect: invalid output";
    assert_has(&report, &[doubt, r#""main.rs": It contains"#, "Approved"]);
}

#[test]
fn an_empty_summary_fails_the_synthesis_skips_the_review_and_keeps_the_findings() {
    let report = report(10 * CALL, |request| simulate(request).replace("A simulated summary.", ""));
    assert_has(&report, &["## Failed\n\n- synthesis: invalid", "- review: skipped", "## Code"]);
}

#[test]
fn a_model_cannot_add_a_section_or_an_image() {
    let report = report(10 * CALL, |request| {
        simulate(request).replace("A simulated summary.", r"a\n## Missing ![b](c) <img>")
    });
    assert_has(&report, &[r"- a ## Missing !\[b](c) \<img>"]);
}

#[test]
fn hidden_and_ignored_files_stay_out_and_limits_are_disclosed() {
    let long = "x".repeat(20_000);
    let files =
        [(".gitignore", "a.rs"), (".b.rs", ""), ("a.rs", ""), ("c.rs", &long), ("d.rs", "")];
    let folder = folder(&files, 1).unwrap();
    assert_eq!(Vec::from_iter(folder.sources.iter().map(|file| &file.path)), ["c.rs"]);
    let omissions = [r#""c.rs" was cut after 16000 bytes"#, "source files past the limit of 1: 1"];
    assert_eq!(folder.omissions, omissions);
}

#[test]
fn a_folder_without_source_is_refused() {
    let error = folder(&PROJECT[..1], 40).err().unwrap();
    assert!(error.to_string().contains("has no readable source file"));
}
