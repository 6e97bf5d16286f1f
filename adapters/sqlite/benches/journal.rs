//! The journal's speed and memory, with results of 1.5 KB on 256 lanes.
//!
//! `hits N` prints the hits a second among N entries, of model tasks and of other journaled tasks,
//! for `against_diskcache.py`. `large` writes a million entries, which takes 2 GB of disk, and replays
//! them in a new process.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use fanlane::{Task, Usage, Work, task};
use fanlane_llm::{Complete, Completion, ModelError, from_fn, text_task};
use fanlane_sqlite::Journal;
use futures_lite::future::block_on;
use tempfile::TempDir;

const LANES: usize = 256;

fn reply(prompt: &str) -> String {
    let mut text = [prompt, &" It says that all is well.".repeat(60)].concat();
    text.truncate(1_500);
    text
}

fn prompt(n: u32) -> String {
    format!("Sum up document {n}.")
}

/// Opens the journal and runs `count` tasks, which must all hit or all miss. Gives the results a second.
fn run_tasks<W: Work<Output = String>>(
    path: &Path,
    count: u32,
    are_hits: bool,
    task: impl Fn(u32) -> Task<W>,
) -> f64 {
    let began = Instant::now();
    let runner = fanlane_smol::runner().concurrency(LANES).journal(&Journal::open(path).unwrap());
    let checked = runner.parallel((0..count).map(task)).for_each(|_, settled| {
        assert_eq!(
            (settled.result().ok().map(String::len), settled.is_cache_hit()),
            (Some(1_500), are_hits)
        );
        async {}
    });
    block_on(checked).unwrap();
    drop(runner);
    f64::from(count) / began.elapsed().as_secs_f64()
}

fn run(path: &Path, count: u32, are_hits: bool) -> f64 {
    let model = from_fn(|prompt: String| async move {
        Ok::<_, ModelError>(Completion::new(reply(&prompt)).used(Usage::model_call(9, 400)))
    });
    let model = model.named("instant");
    run_tasks(path, count, are_hits, |n| text_task("ask", &model, prompt(n)))
}

fn run_journaled(path: &Path, count: u32, are_hits: bool) -> f64 {
    let ask = |n| task("ask", move |_| async move { Ok::<_, ()>(reply(&prompt(n))) });
    run_tasks(path, count, are_hits, |n| ask(n).journaled(prompt(n)))
}

/// The plain way to be as safe: the same settings, and a commit for each result.
fn commit_each(path: &Path, count: u32) -> f64 {
    let connection = rusqlite::Connection::open(path).unwrap();
    let setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
                 CREATE TABLE results (key BLOB PRIMARY KEY, value TEXT)";
    connection.execute_batch(setup).unwrap();
    let mut insert = connection.prepare("INSERT INTO results VALUES (?1, ?2)").unwrap();
    let began = Instant::now();
    for n in 0..count {
        insert.execute((fastrand::u128(..).to_le_bytes(), reply(&n.to_string()))).unwrap();
    }
    f64::from(count) / began.elapsed().as_secs_f64()
}

fn median(mut rates: Vec<f64>) -> f64 {
    rates.sort_by(f64::total_cmp);
    rates[rates.len() / 2]
}

/// The system's temporary folder may be in memory, where a sync costs nothing.
fn folder() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn compare_writes(count: u32) {
    let rounds = (0..5).map(|_| {
        let folder = folder();
        (
            commit_each(&folder.path().join("plain"), 500),
            run(&folder.path().join("j"), count, false),
        )
    });
    let (plain, grouped) = rounds.unzip();
    let (plain, grouped) = (median(plain), median(grouped));
    let ratio = grouped / plain;
    println!(
        "{count} new results: {grouped:.0}/s; one commit each: {plain:.0}/s; {ratio:.1}x (goal 20x)"
    );
}

fn hits(count: u32, run: fn(&Path, u32, bool) -> f64) -> f64 {
    let folder = folder();
    let path = folder.path().join("j");
    run(&path, count, false);
    median((0..5).map(|_| run(&path, count, true)).collect())
}

fn replay_in_new_processes() {
    let folder = folder();
    let path = folder.path().join("j");
    println!("1000000 new results: {:.0}/s", run(&path, 1_000_000, false));
    for count in ["10000", "100000", "1000000"] {
        let mut command = Command::new(std::env::current_exe().unwrap());
        assert!(command.arg("replay").arg(&path).arg(count).status().unwrap().success());
    }
}

fn replay(path: &Path, count: u32) {
    let began = Instant::now();
    let journal = Journal::open(path).unwrap();
    let opening = began.elapsed();
    drop(journal);
    let rate = run(path, count, true);
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or("unknown").trim();
    println!("opened in {opening:.1?}; {count} hits: {rate:.0}/s; peak memory {peak}");
}

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|it| it != "--bench"));
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["hits", count] => {
            let count = count.parse().unwrap();
            println!("{:.0} {:.0}", hits(count, run), hits(count, run_journaled));
        }
        ["large"] => replay_in_new_processes(),
        ["replay", path, count] => replay(path.as_ref(), count.parse().unwrap()),
        _ => {
            [5_000, 50_000].into_iter().for_each(compare_writes);
            println!("50000 hits: {:.0}/s", hits(50_000, run));
        }
    }
}
