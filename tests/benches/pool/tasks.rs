//! `parallel` and `pipeline` beside the helper crates that do the same job, on tokio.

use std::cell::Cell;
use std::future::ready;
use std::hint::black_box;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use fanlane::{Clock, Name, Report, Resource, Runner, Settled, task};
use futures::{FutureExt, StreamExt};
use roughage::AsyncPipeline;
use tokio::sync::Semaphore;

use crate::harness::Bench;
use crate::jobs::{Job, Ready, Wait, WakesItself, answer, inputs};
use crate::peers::{self, Gather, InOrder, Sum};
use crate::{goal, metered, sizes};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) fn rows(bench: &mut Bench) {
    let tokio = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    parallel::<Ready, 0>(bench, &tokio, "parallel ready small");
    parallel::<WakesItself, 0>(bench, &tokio, "parallel self-wake small");
    parallel::<WakesItself, 1024>(bench, &tokio, "parallel self-wake 1KB");
    metered::rows::<Ready>(bench, &tokio, "metered ready small");
    metered::rows::<WakesItself>(bench, &tokio, "metered self-wake small");
    pipeline::<Ready, 0>(bench, &tokio, "pipeline ready small");
    pipeline::<WakesItself, 0>(bench, &tokio, "pipeline self-wake small");
    pipeline::<WakesItself, 1024>(bench, &tokio, "pipeline self-wake 1KB");
}

pub(crate) fn call<W: Wait, const BYTES: usize>(
    input: u64,
) -> impl Future<Output = Result<u64, ()>> {
    Job::<W, BYTES>::new(input).map(Ok)
}

/// The runner's default retry policy.
pub(crate) fn retried<F: Future<Output = Result<u64, ()>>>(
    attempt: impl FnMut() -> F,
) -> impl Future<Output = u64> {
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(500))
        .with_max_delay(Duration::from_secs(8));
    // A fixed seed spares backon a random one for each job.
    attempt.retry(backoff.with_max_times(2).with_jitter().with_jitter_seed(1)).map(Result::unwrap)
}

fn value(settled: Settled<u64, ()>) -> u64 {
    settled.into_result().unwrap()
}

/// A run's outcomes, which equal the answers if every task gave its own.
pub(crate) struct Outcomes(pub(crate) Vec<Settled<u64, ()>>);

impl PartialEq<Vec<u64>> for Outcomes {
    fn eq(&self, answers: &Vec<u64>) -> bool {
        self.0.iter().map(Settled::result).eq(answers.iter().map(Ok))
    }
}

/// The least that a runner's outcome holds: the result, the task's name, its index and a time.
struct Timed(Vec<(Result<u64, ()>, Name, usize, Duration)>);

impl PartialEq<Vec<u64>> for Timed {
    fn eq(&self, answers: &Vec<u64>) -> bool {
        self.0.iter().map(|(result, ..)| *result).eq(answers.iter().copied().map(Ok))
    }
}

/// The least that a timed runner does: plain `map`, with a permit, one reading of the clock and an outcome
/// for each job. It has no retries, timeouts or waits.
async fn floor<W: Wait>(
    inputs: &[u64],
    lanes: usize,
) -> Vec<(Result<u64, ()>, Name, usize, Duration)> {
    let in_use = &AtomicUsize::new(0);
    let job = |(index, &input)| async move {
        in_use.fetch_add(1, Acquire);
        let result = call::<W, 0>(input).await;
        let ended = fanlane_tokio::TokioClock.now();
        in_use.fetch_sub(1, Release);
        (result, Name::from("job"), index, ended)
    };
    fanlane::map(inputs.iter().enumerate(), lanes, job).await
}

/// The three forms of the batch `$batch`, beside the peers that `$peers` adds for a `Gather`.
macro_rules! forms {
    ($bench:expr, $tokio:expr, $work:expr, $size:expr, $answers:expr, $goal:expr, $batch:expr, $peers:ident) => {{
        let ((count, lanes), answers): (_, Vec<u64>) = ($size, $answers);
        let sum = answers.iter().copied().fold(0, u64::wrapping_add);
        let row = $bench.row(format!("{} await {count}x{lanes}", $work), count, answers);
        $peers!(row.ours(|| Outcomes($tokio.block_on($batch))), InOrder).goal($goal);
        let fold = || {
            $tokio
                .block_on(
                    $batch.fold(0_u64, |sum, _, settled| ready(sum.wrapping_add(value(settled)))),
                )
                .unwrap()
        };
        let stream = || {
            $tokio.block_on(peers::gather::<Sum>(
                count,
                $batch.into_stream().map(|(_, settled)| value(settled)),
            ))
        };
        let row = $bench.row(format!("{} sum {count}x{lanes}", $work), count, sum);
        $peers!(row.form("fold", fold).form("stream", stream), Sum).goal(2.0);
    }};
}

/// Each job has a retry policy, a timeout, and a permit from a limit that is shared between runs.
fn parallel<W: Wait, const BYTES: usize>(
    bench: &mut Bench,
    tokio: &tokio::runtime::Runtime,
    work: &str,
) {
    for (count, lanes) in sizes() {
        let inputs = inputs(count);
        let resource = Resource::new("service", lanes as _);
        let runner = fanlane_tokio::runner().concurrency(lanes).timeout(TIMEOUT).using(&resource);
        let permits = &Semaphore::new(lanes);
        let attempt = |input| async move {
            let _permit = permits.acquire().await;
            tokio::time::timeout(TIMEOUT, call::<W, BYTES>(input)).await.unwrap_or(Err(()))
        };
        let jobs = || inputs.iter().map(|&input| retried(move || attempt(input)));
        // Beyond this, two of the pools spin whenever tokio's cooperative budget runs out.
        let is_narrow = count.min(lanes) <= peers::MOST_QUADRATIC_LANES;
        macro_rules! helpers {
            ($row:expr, $gather:ty) => {
                $row.peer("futures-buffered + helpers", || {
                    tokio.block_on(peers::buffered_unordered::<$gather>(jobs(), lanes))
                })
                .peer_if(is_narrow, "unicycle + helpers", || {
                    tokio.block_on(peers::unicycle::<$gather>(jobs(), lanes))
                })
                .peer_if(is_narrow, "futures + helpers", || {
                    tokio.block_on(peers::buffer_unordered::<$gather>(jobs(), lanes))
                })
            };
        }
        let tasks = || inputs.iter().map(|&input| task("job", move |_| call::<W, BYTES>(input)));
        let batch = || runner.parallel(tasks());
        let answers: Vec<u64> = inputs.iter().copied().map(answer).collect();
        if (BYTES, count, lanes) == (0, 100_000, 64) {
            let bare = fanlane_tokio::runner().concurrency(lanes).timeout(TIMEOUT);
            let (observed, reported) =
                (runner.clone().observe(|_| {}), runner.clone().report(&Report::new()));
            let run =
                |runner: &fanlane_tokio::Runner| Outcomes(tokio.block_on(runner.parallel(tasks())));
            let own_gate = || {
                Outcomes(tokio.block_on(bare.parallel(tasks().map(|task| task.using(&resource)))))
            };
            let row = bench
                .row(format!("{work} {count}x{lanes}"), count, answers.clone())
                .form("own gate", own_gate)
                .form("observed", || run(&observed))
                .form("reported", || run(&reported));
            helpers!(row, InOrder).goal(2.0);
            let floor = || Timed(tokio.block_on(floor::<W>(&inputs, lanes)));
            let row = bench.row(format!("{work} floor {count}x{lanes}"), count, answers.clone());
            helpers!(row.ours(floor), InOrder).goal(3.0);
        }
        forms!(
            bench,
            tokio,
            work,
            (count, lanes),
            answers,
            goal(3.0, BYTES == 0, count, lanes),
            batch(),
            helpers
        );
    }
}

/// What a peer keeps of an item, as a `Settled` does.
#[derive(Default)]
struct Log {
    attempts: Cell<u32>,
    run_time: Cell<Duration>,
}

impl Log {
    /// One stage, whose attempts are counted and timed.
    fn stage<W: Wait, const BYTES: usize>(&self, input: u64) -> impl Future<Output = u64> {
        retried(move || async move {
            let began = Instant::now();
            let result = call::<W, BYTES>(input).await;
            self.run_time.set(self.run_time.get() + began.elapsed());
            self.attempts.set(self.attempts.get() + 1);
            result
        })
    }
}

/// Three stages, each with a retry policy. A bare row has no policy and no clock on either side.
fn pipeline<W: Wait, const BYTES: usize>(
    bench: &mut Bench,
    tokio: &tokio::runtime::Runtime,
    work: &str,
) {
    for (count, lanes) in sizes() {
        let inputs = inputs(count);
        let answers = || inputs.iter().map(|&input| answer(answer(answer(input)))).collect();
        let stage = |input| task("stage", move |_| call::<W, BYTES>(input));

        // The same work with no pipeline crate: one future takes an item through every stage.
        let chain = |&input: &u64| async move {
            let (log, mut value) = (Log::default(), input);
            for _ in 0..3 {
                value = log.stage::<W, BYTES>(value).await;
            }
            black_box((log.attempts.get(), log.run_time.get()));
            value
        };
        macro_rules! helpers {
            ($row:expr, $gather:ty) => {
                $row.peer("futures-buffered + backon", || {
                    let chains = inputs.iter().map(chain);
                    tokio.block_on(peers::buffered_unordered::<$gather>(chains, lanes))
                })
            };
        }
        let runner = fanlane_tokio::runner().concurrency(lanes);
        let batch =
            || runner.pipeline(inputs.iter().copied()).stage(stage).stage(stage).stage(stage);
        forms!(bench, tokio, work, (count, lanes), answers(), 2.0, batch(), helpers);

        if (BYTES, count, lanes) == (0, 100_000, 64) {
            let step = |input| retried(move || call::<W, BYTES>(input));
            let chain = |&input: &u64| async move { step(step(step(input).await).await).await };
            bench
                .row(format!("{work} beside no log {count}x{lanes}"), count, answers())
                .ours(|| Outcomes(tokio.block_on(batch())))
                .peer("roughage + backon", || {
                    tokio.block_on(roughage::<InOrder, _>(&inputs, lanes, step))
                })
                .peer("futures-buffered + backon", || {
                    let chains = inputs.iter().map(chain);
                    tokio.block_on(peers::buffered_unordered::<InOrder>(chains, lanes))
                })
                .goal(1.0);
        }

        let runner = Runner::untimed().retries(0).concurrency(lanes);
        bench
            .row(format!("{work} bare {count}x{lanes}"), count, answers())
            .ours(|| {
                Outcomes(tokio.block_on(
                    runner.pipeline(inputs.iter().copied()).stage(stage).stage(stage).stage(stage),
                ))
            })
            .peer("roughage", || {
                tokio.block_on(roughage::<InOrder, _>(&inputs, lanes, Job::<W, BYTES>::new))
            })
            .goal(2.0);
    }
}

async fn roughage<G: Gather, F: Future<Output = u64>>(
    inputs: &[u64],
    lanes: usize,
    step: impl Fn(u64) -> F + Copy,
) -> G::Output {
    let stage = move |(index, input): (usize, u64)| step(input).map(move |output| (index, output));
    let mut gathered = G::new(inputs.len());
    AsyncPipeline::from_iter(inputs.iter().copied().enumerate())
        .map_unordered(stage, lanes)
        .map_unordered(stage, lanes)
        .map_unordered(stage, lanes)
        .for_each(async |(index, result)| gathered.put(G::tag(index, result)))
        .await;
    gathered.finish()
}
