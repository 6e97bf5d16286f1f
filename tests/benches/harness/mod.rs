//! Times fanlane and its peers on the same work with criterion, checks every result, and prints
//! the ratio to the best peer for each row.
//!
//! A filter after `--` is criterion's regular expression, matched against `row/contestant`.
//! Times are the median of the samples. On a busy machine, `BENCH_FASTEST=1` takes the fastest.

// Each benchmark uses its own part.
#![allow(dead_code)]

use std::fmt::Debug;
use std::path::PathBuf;
use std::time::Duration;

use criterion::{Criterion, SamplingMode};
use serde::Deserialize;

const OURS: &str = "fanlane";

pub(crate) struct Bench {
    criterion: Criterion,
    output: PathBuf,
    table: Vec<String>,
}

/// Criterion's record of one benchmark.
#[derive(Deserialize)]
struct Samples {
    iters: Vec<f64>,
    times: Vec<f64>,
}

impl Bench {
    /// Spends about `time` on each contestant, and at least ten runs.
    pub(crate) fn new(name: &str, time: Duration) -> Self {
        let output = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
        // An earlier run's samples must not stand in for cases that a filter leaves out.
        let _ = std::fs::remove_dir_all(&output);
        let criterion = Criterion::default()
            .warm_up_time(time / 4)
            .measurement_time(time)
            .sample_size(10)
            .nresamples(1_001)
            .output_directory(&output)
            .configure_from_args();
        Self { criterion, output, table: Vec::new() }
    }

    /// Starts a row whose work is `units` jobs. Each contestant must return `expected`.
    pub(crate) fn row<R>(
        &mut self,
        name: impl Into<String>,
        units: usize,
        expected: R,
    ) -> Row<'_, R> {
        Row { bench: self, name: name.into(), units, expected, ours: Vec::new(), peers: Vec::new() }
    }

    /// Nanoseconds for one call of `run`, unless the filter leaves it out. `check` is given the
    /// result of a call before the timing.
    pub(crate) fn time<R>(
        &mut self,
        row: &str,
        contestant: &str,
        mut run: impl FnMut() -> R,
        check: impl FnOnce(R),
    ) -> Option<f64> {
        let mut check = Some(check);
        let mut group = self.criterion.benchmark_group(row);
        group.sampling_mode(SamplingMode::Flat).bench_function(contestant, |bencher| {
            check.take().into_iter().for_each(|check| check(run()));
            bencher.iter(&mut run);
        });
        group.finish();
        // The only folders there are this benchmark's, under names of criterion's choosing.
        let only_entry = |folder: PathBuf| Some(folder.read_dir().ok()?.next()?.ok()?.path());
        let file =
            std::fs::read(only_entry(only_entry(self.output.clone())?)?.join("new/sample.json"))
                .ok()?;
        std::fs::remove_dir_all(&self.output).unwrap();
        let Samples { iters, times } = serde_json::from_slice(&file).unwrap();
        let mut times: Vec<f64> =
            times.iter().zip(iters).map(|(time, iters)| time / iters).collect();
        times.sort_by(f64::total_cmp);
        Some(times[if std::env::var_os("BENCH_FASTEST").is_some() { 0 } else { times.len() / 2 }])
    }

    /// Adds a line of your own to the table.
    pub(crate) fn note(&mut self, line: String) {
        self.table.push(line);
    }

    /// Prints the table.
    pub(crate) fn finish(self) {
        println!(
            "\n{:48} {:>9}  {:>9} {:26} {:>6}  goal",
            "row (ns a job)", OURS, "best peer", "", "ratio"
        );
        self.table.iter().for_each(|line| println!("{line}"));
    }
}

/// One time for each contestant, which may have run in several rounds.
fn means<N: PartialEq>(times: Vec<(f64, N)>) -> Vec<(f64, N)> {
    let mut sums: Vec<(f64, f64, N)> = Vec::new();
    for (time, name) in times {
        match sums.iter_mut().find(|(_, _, known)| *known == name) {
            Some((sum, rounds, _)) => (*sum, *rounds) = (*sum + time, *rounds + 1.0),
            None => sums.push((time, 1.0, name)),
        }
    }
    sums.into_iter().map(|(sum, rounds, name)| (sum / rounds, name)).collect()
}

#[must_use = "end a row with `goal`"]
pub(crate) struct Row<'a, R> {
    bench: &'a mut Bench,
    name: String,
    units: usize,
    expected: R,
    /// Each of our forms, with its line's label.
    ours: Vec<(f64, String)>,
    peers: Vec<(f64, &'static str)>,
}

impl<R: Debug> Row<'_, R> {
    fn time<O: PartialEq<R>>(&mut self, contestant: &str, run: impl FnMut() -> O) -> Option<f64> {
        let check =
            |result: O| assert!(result == self.expected, "{}: {contestant} is wrong", self.name);
        Some(self.bench.time(&self.name, contestant, run, check)? / self.units as f64)
    }

    pub(crate) fn ours<O: PartialEq<R>>(self, run: impl FnMut() -> O) -> Self {
        self.form("", run)
    }

    /// One of several ways to do the work with fanlane. Each gets a line, against the same peers.
    pub(crate) fn form<O: PartialEq<R>>(mut self, form: &str, run: impl FnMut() -> O) -> Self {
        let time = self.time(format!("{OURS} {form}").trim_end(), run);
        self.ours.extend(time.map(|time| (time, format!("{} {form}", self.name))));
        self
    }

    pub(crate) fn peer<O: PartialEq<R>>(
        mut self,
        peer: &'static str,
        run: impl FnMut() -> O,
    ) -> Self {
        let time = self.time(peer, run);
        self.peers.extend(time.map(|time| (time, peer)));
        self
    }

    pub(crate) fn peer_if<O: PartialEq<R>>(
        self,
        takes_part: bool,
        peer: &'static str,
        run: impl FnMut() -> O,
    ) -> Self {
        if takes_part { self.peer(peer, run) } else { self }
    }

    /// Ends the row. `goal` is how many times as fast as the best peer fanlane should be.
    pub(crate) fn goal(self, goal: f64) {
        let best = means(self.peers).into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
        for (ours, label) in means(self.ours) {
            let mut line = format!("{label:48} {ours:9.1}");
            if let Some((best, peer)) = best {
                let ratio = best / ours;
                let verdict = if ratio < goal { " missed" } else { "" };
                line += &format!("  {best:9.1} {peer:26} {ratio:5.2}x  {goal}x{verdict}");
            }
            self.bench.note(line);
        }
    }
}
