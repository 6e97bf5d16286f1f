//! Each of the core's features, used once. Building this instantiates them for the target.

use alloc::{string::String, vec::Vec};
use core::future::pending;
use core::time::Duration;

use fanlane::{
    Budget, Cache, CacheKey, CancelToken, Clock, FailureKind, Hedge, Keyed, Rate, Report, Resource,
    Runner, Scope, Task, Verdict, Work, task,
};
use fanlane_llm::{LocalBoxModel, ModelError, from_fn, llm_task};

use crate::Board;
use crate::executor::Executor;

const SECOND: Duration = Duration::from_secs(1);

/// Runs the program, and returns how many attempts its batch of readings took.
///
/// # Panics
/// If a result is wrong.
pub fn run(board: &dyn Board) -> u32 {
    let executor = &Executor::new(board);
    executor.block_on(async {
        limits(executor).await;
        sharing(executor).await;
        shapes(executor).await;
        model(executor).await;
        readings(executor).await
    })
}

/// Sensor 0 answers, 1 fails once, 2 hangs once and 3 is broken.
async fn readings(clock: impl Clock) -> u32 {
    let (start, clock) = (clock.now(), &clock);
    let read = |sensor: u32| {
        task(sensor, move |attempt| async move {
            clock.sleep(SECOND).await;
            match (sensor, attempt.number()) {
                (1, 1) | (3, _) => Err("bus error"),
                (2, 1) => pending().await,
                _ => Ok(20 + sensor),
            }
        })
    };
    let runner = Runner::new(clock.clone()).concurrency(2).timeout(5 * SECOND);
    let settled = runner.parallel((0..4).map(read)).await;
    let results = settled.iter().map(|s| s.result().copied().map_err(|failure| failure.kind()));
    assert_eq!(Vec::from_iter(results), [Ok(20), Ok(21), Ok(22), Err(FailureKind::Error)]);
    assert!(clock.now() - start > 7 * SECOND);
    settled.iter().map(|settled| settled.attempts()).sum()
}

/// Gives `value` after a second.
fn slowly(clock: &impl Clock, value: u32) -> Task<impl Work<Output = u32, Error = ()>> {
    task("slowly", move |_| async move {
        clock.sleep(SECOND).await;
        Ok(value)
    })
}

async fn limits(clock: impl Clock) {
    let radios = Keyed::new(|_| Resource::new("radio", 2).rate(Rate::requests_per_minute(1)));
    let (start, budget, report) = (clock.now(), Budget::calls(2), Report::new());
    let runner = Runner::new(clock.clone()).budget(&budget).report(&report);
    let _ = runner.parallel((0..3).map(|n| slowly(&clock, n).using(radios.get("lora")))).await;
    let progress = report.progress();
    assert_eq!((progress.done, progress.failed, report.summary().total.attempts), (2, 1, 2));
    assert!(clock.now() - start >= 60 * SECOND);

    let start = clock.now();
    let busy_at_first =
        task("send", |attempt| async move { (attempt.number() > 1).then_some(()).ok_or(()) })
            .classify(|()| Verdict::Throttled(Some(30 * SECOND)));
    assert!(Runner::new(clock.clone()).run(busy_at_first).await.is_ok());
    assert!(clock.now() - start >= 30 * SECOND);

    let stop = CancelToken::new();
    stop.cancel("low battery");
    let settled = Runner::new(clock.clone()).cancel_on(&stop).run(slowly(&clock, 0)).await;
    assert_eq!(settled.result().map_err(|failure| failure.kind()), Err(FailureKind::Cancelled));
}

async fn sharing(clock: impl Clock) {
    let (runner, cache) = (Runner::new(clock.clone()), Cache::new(4, 60 * SECOND));
    let read = |n| slowly(&clock, n).cached(&cache, CacheKey::new("read", "v1", Scope::public()));
    assert_eq!(runner.parallel([1, 2].map(read)).fail_fast().await, Ok([1, 1].into()));

    let hedge = Hedge::after(SECOND / 2).max_share(1.0);
    assert_eq!(runner.run(slowly(&clock, 0).hedge(&hedge)).await.attempts(), 2);
}

async fn shapes(clock: impl Clock) {
    let (runner, clock) = (Runner::new(clock.clone()), &clock);
    assert_eq!(fanlane::map(1..=3, 2, |n| async move { n * n }).await, [1, 4, 9]);

    let stages =
        runner.pipeline([1]).stage(|n| slowly(clock, n + 1)).stage(|n| slowly(clock, n * 10));
    assert_eq!(stages.fail_fast().await, Ok([20].into()));

    let mut graph = runner.local_graph();
    let left = graph.required((), |()| slowly(clock, 1));
    let right = graph.required((), |()| slowly(clock, 2));
    let sum = graph.required((left, right), |(left, right)| slowly(clock, left + right));
    assert_eq!(graph.await.get(sum), Ok(3));

    assert_eq!(runner.first_ok([7, 7].map(|n| slowly(clock, n))).await.result(), Ok(&7));
    assert_eq!(runner.iterate(1, 9, |&n| slowly(clock, 2 * n)).accept(|&n| n > 5).await.state, 8);
}

async fn model(clock: impl Clock) {
    let model =
        LocalBoxModel::new(from_fn(|_: String| async { Ok::<_, ModelError>("Here: [1, 2,]") }));
    let settled = Runner::new(clock).run(llm_task::<[u8; 2]>("pair", model, "Two numbers.")).await;
    assert_eq!(settled.result().ok(), Some(&[1, 2]));
}
