use fanlane::{BoxClock, FailureKind, task};

use crate::support::{Latch, TICK, later, never, outcomes, runner};

async fn stages_have_no_barrier_between_them(clock: BoxClock) {
    let (clock, second_is_through) = (&clock, &Latch::default());
    let settled = runner(clock)
        .pipeline([1, 2])
        .stage(|n| {
            task("double", move |_| async move {
                if n == 1 {
                    second_is_through.wait().await;
                }
                later(clock, 2 * n).await
            })
        })
        .stage(|n| {
            task("print", move |_| {
                second_is_through.open();
                later(clock, n.to_string())
            })
        })
        .await;
    assert_eq!(outcomes(&settled), [Ok("2".into()), Ok("4".into())]);
}

async fn a_stage_retries_alone_and_a_failure_names_it(clock: BoxClock) {
    let settled = runner(&clock)
        .pipeline([()])
        .stage(|()| task("fetch", |_| later(&clock, ())))
        .stage(|()| task("review", |_| never::<()>()).timeout(TICK))
        .stage(|()| task("publish", |_| later(&clock, ())))
        .await;
    let failure = settled[0].result().unwrap_err();
    assert_eq!((failure.kind(), failure.task()), (FailureKind::Timeout, "review"));
    assert_eq!(settled[0].attempts(), 1 + 3);
}

async fn runs_nest_in_runs(clock: BoxClock) {
    let (clock, runner) = (&clock, runner(&clock));
    let row = |row| {
        let cells =
            (0..2).map(move |column| task("cell", move |_| later(clock, 10 * row + column)));
        runner.parallel(cells).fail_fast().into_task("row")
    };
    assert_eq!(runner.parallel([1, 2].map(row)).fail_fast().await.unwrap(), [[10, 11], [20, 21]]);
}

everywhere!(
    stages_have_no_barrier_between_them,
    a_stage_retries_alone_and_a_failure_names_it,
    runs_nest_in_runs,
);
