use fanlane::FailureKind::{Cancelled, Deadline, Fatal, Stopped};
use fanlane::{BoxClock, CancelToken, Verdict, task};
use futures_lite::future::or;
use futures_lite::stream;

use crate::support::{Gauge, Latch, TICK, alongside, later, never, outcomes, runner};

async fn cancelling_drops_attempts_and_settles_every_item(clock: BoxClock) {
    let (stop, gauge) = (CancelToken::new(), Gauge::expecting(2));
    let tasks = (0..5).map(|_| task("stuck", |_| gauge.count(never::<()>())));
    let run = runner(&clock).concurrency(2).cancel_on(&stop).parallel(tasks);
    let settled = alongside(run, async {
        gauge.reached().await;
        later(&clock, ()).await.unwrap();
        stop.cancel("the user left");
    })
    .await;
    assert_eq!(outcomes(&settled), [Err(Cancelled); 5]);
    assert_eq!(settled[0].result().unwrap_err().reason(), Some("the user left"));
    gauge.assert_ended_after(2);
}

async fn draining_lets_attempts_finish(clock: BoxClock) {
    let (stop, gauge, drained) = (CancelToken::new(), Gauge::expecting(2), Latch::default());
    let job = || async {
        drained.wait().await;
        later(&clock, ()).await
    };
    let tasks = (0..3).map(|_| task("job", |_| gauge.count(job())));
    let run = runner(&clock).concurrency(2).cancel_on(&stop).parallel(tasks);
    let settled = alongside(run, async {
        gauge.reached().await;
        stop.drain("closing");
        drained.open();
    })
    .await;
    assert_eq!(outcomes(&settled), [Ok(()), Ok(()), Err(Cancelled)]);
    gauge.assert_ended_after(2);
}

async fn a_deadline_ends_stuck_tasks_and_stuck_input(clock: BoxClock) {
    let runner = runner(&clock).deadline(TICK);
    let stuck = || task("stuck", |_| never::<()>());
    assert_eq!(outcomes(&runner.parallel([stuck(), stuck()]).await), [Err(Deadline); 2]);
    let no_input = futures_lite::StreamExt::map(stream::pending(), |()| stuck());
    assert_eq!(runner.parallel_stream(no_input).await.unwrap_err().kind(), Deadline);
}

async fn a_fatal_error_starts_nothing_new(clock: BoxClock) {
    let bad_key = |_| task("call", |_| async { Err::<(), _>("401") }).classify(|_| Verdict::Stop);
    let settled = runner(&clock).concurrency(1).parallel((0..3).map(bad_key)).await;
    assert_eq!(outcomes(&settled), [Err(Fatal), Err(Stopped), Err(Stopped)]);
}

async fn dropping_a_run_drops_its_attempts(clock: BoxClock) {
    let gauge = Gauge::expecting(4);
    let tasks = (0..9).map(|_| task("stuck", |_| gauge.count(never::<()>())));
    or(async { drop(runner(&clock).parallel(tasks).await) }, gauge.reached()).await;
    gauge.assert_ended_after(4);
}

everywhere!(
    cancelling_drops_attempts_and_settles_every_item,
    draining_lets_attempts_finish,
    a_deadline_ends_stuck_tasks_and_stuck_input,
    a_fatal_error_starts_nothing_new,
    dropping_a_run_drops_its_attempts,
);
