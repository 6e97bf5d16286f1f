//! Processes that are killed, run out of disk, or share a file. Each is this program again.
//!
//! `.ci/slow/journal` runs the kills with many more items.
#![cfg(unix)]

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use fanlane::journal::Spending;
use fanlane::{Runner, Usage};
use fanlane_llm::{Complete, Completion, ModelError, from_fn, text_task};
use fanlane_sqlite::Journal;
use futures_lite::future::{block_on, pending, yield_now};
use tempfile::TempDir;

const LANES: usize = 64;

fn variable(name: &str) -> Option<String> {
    std::env::var(format!("FANLANE_TEST_{name}")).ok()
}

/// A pipeline of two stages. It logs each call, and each result that is delivered.
#[test]
#[ignore = "the other tests start it"]
fn worker() {
    let Some(folder) = variable("FOLDER").map(PathBuf::from) else { return };
    let log = File::options().create(true).append(true).open(folder.join("log")).unwrap();
    let note = |what: &str, prompt: &str| {
        (&log).write_all(format!("\n{what} {prompt};").as_bytes()).unwrap()
    };
    let model = from_fn(|prompt: String| async move {
        note("called", &prompt);
        if variable("HANGS").is_some() {
            pending().await
        }
        for _ in 0..fastrand::u8(..4) {
            yield_now().await;
        }
        Ok::<_, ModelError>(Completion::new(format!("<{prompt}>")).used(Usage::model_call(9, 1)))
    });
    let model = model.named("m");
    let (input, second) =
        (fs::read_to_string(folder.join("input")).unwrap(), variable("PROMPT").unwrap());
    let runner = Runner::untimed()
        .concurrency(LANES)
        .journal(&Journal::open(folder.join("journal")).unwrap());
    let pipeline = runner
        .pipeline(input.lines())
        .stage(|item| text_task("first", &model, item))
        .stage(|reply| {
            note("got", &reply[1..reply.len() - 1]);
            text_task("second", &model, format!("{second} {reply}"))
        })
        .stop_when(|settled| {
            settled.result().iter().for_each(|reply| note("got", &reply[1..reply.len() - 1]));
            false
        });
    let results = block_on(pipeline)
        .into_iter()
        .map(|it| it.into_result().unwrap_or_else(|it| it.to_string()));
    fs::write(folder.join("output"), Vec::from_iter(results).join("\n")).unwrap();
}

struct Job(TempDir);

impl Job {
    fn new(items: usize) -> Self {
        let job = Self(TempDir::new().unwrap());
        job.set_input((0..items).map(|item| item.to_string()));
        job
    }

    fn set_input(&self, items: impl Iterator<Item = String>) {
        fs::write(self.0.path().join("input"), Vec::from_iter(items).join("\n")).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap_or_default()
    }

    /// `setup` is shell code that runs first.
    fn command(&self, setup: &str, second_prompt: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("{setup} exec \"$0\" --ignored --exact worker")]);
        command.arg(std::env::current_exe().unwrap()).stdout(Stdio::null());
        command.env("FANLANE_TEST_FOLDER", self.0.path()).env("FANLANE_TEST_PROMPT", second_prompt);
        command
    }

    /// Runs to the end, and says how many calls that took.
    fn run(&self, second_prompt: &str) -> usize {
        let before = self.calls();
        assert!(self.command("", second_prompt).status().unwrap().success());
        self.calls() - before
    }

    fn calls(&self) -> usize {
        self.read("log").matches("\ncalled").count()
    }

    fn spending(&self) -> Spending {
        block_on(Journal::open(self.0.path().join("journal")).unwrap().spending()).unwrap()
    }

    fn assert_no_delivered_call_was_repeated(&self) {
        let (log, mut delivered) = (self.read("log"), HashSet::new());
        // A kill can tear a line.
        for (what, prompt) in log.lines().filter_map(|line| line.strip_suffix(';')?.split_once(' '))
        {
            match what {
                "got" => drop(delivered.insert(prompt)),
                _ => assert!(!delivered.contains(prompt), "{prompt} was paid for again"),
            }
        }
    }
}

#[test]
fn kills_repeat_only_the_calls_in_flight() {
    let items = variable("ITEMS").map_or(1_500, |items| items.parse().unwrap());
    let (unbroken, job) = (Job::new(items), Job::new(items));
    assert_eq!(unbroken.run("sum up"), 2 * items);

    // The longest life grows, so that the job ends on a machine of any speed.
    let (mut random, mut longest, mut kills, mut kills_in_replay) =
        (fastrand::Rng::with_seed(1), 5.0, 0, 0);
    loop {
        let (before, mut child) = (job.calls(), job.command("", "sum up").spawn().unwrap());
        std::thread::sleep(Duration::from_secs_f64(random.f64() * longest / 1e3));
        child.kill().unwrap();
        let status = child.wait().unwrap();
        if status.code().is_some() {
            assert!(status.success());
            break;
        }
        kills_in_replay += usize::from(before > 0 && job.calls() == before);
        (kills, longest) = (kills + 1, longest * 1.12);
    }
    let repeated = job.calls() - 2 * items;
    println!("{kills} kills, {kills_in_replay} of them while resuming; {repeated} calls repeated");
    assert!(job.read("output") == unbroken.read("output"));
    assert!(repeated <= (kills - kills_in_replay) * LANES);
    job.assert_no_delivered_call_was_repeated();
    assert!(job.spending().total().model_calls >= job.calls() as u64);

    job.set_input(
        (0..items).map(|item| format!("{item}{}", if item % 100 == 7 { "!" } else { "" })),
    );
    assert_eq!(job.run("sum up"), 2 * items / 100);
    assert_eq!(job.run("shorten"), items);
}

#[test]
fn a_full_disk_stops_the_run_and_a_rerun_goes_on() {
    let job = Job::new(3_000);
    // Past this size a write fails, as it does on a full disk.
    assert!(job.command("trap '' XFSZ; ulimit -f 1000;", "sum up").status().unwrap().success());
    let (output, calls) = (job.read("output"), job.calls());
    assert!(output.starts_with("<sum up <0>>") && output.contains("may be full"), "{output}");
    assert!(calls <= job.read("log").matches("\ngot").count() + LANES);

    assert!(calls + job.run("sum up") <= 6_000 + LANES);
    assert!(job.read("output").lines().all(|line| line.starts_with('<')));
    job.assert_no_delivered_call_was_repeated();
}

#[test]
fn processes_that_start_together_share_one_file() {
    let (job, prompts) = (Job::new(200), ["a", "b", "c", "d"]);
    for mut child in prompts.map(|prompt| job.command("", prompt).spawn().unwrap()) {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(job.calls(), 200 + 4 * 200);
    assert_eq!(prompts.map(|prompt| job.run(prompt)), [0; 4]);
    assert_eq!(job.spending().total().total_tokens(), 10 * job.calls() as u64);
}

#[test]
fn a_process_does_the_rest_and_takes_over_from_one_that_is_killed() {
    let job = Job::new(LANES + 10);
    let until_calls = |calls| {
        while job.calls() < calls {
            std::thread::sleep(Duration::from_millis(5));
        }
    };
    let mut stuck = job.command("export FANLANE_TEST_HANGS=1;", "sum up").spawn().unwrap();
    until_calls(LANES);
    let mut second = job.command("", "sum up").spawn().unwrap();
    until_calls(LANES + 2 * 10);
    assert_eq!(job.read("log").matches("\ncalled 0;").count(), 1);

    let killed = Instant::now();
    stuck.kill().and_then(|()| stuck.wait()).unwrap();
    assert!(second.wait().unwrap().success());
    // The claims would lapse only after half a minute.
    assert!(killed.elapsed() < Duration::from_secs(25));
    assert_eq!(job.calls(), LANES + 2 * (LANES + 10));
    assert_eq!(job.spending().total().model_calls, job.calls() as u64);
}
