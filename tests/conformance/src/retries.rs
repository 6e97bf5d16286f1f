use fanlane::{BoxClock, Clock, FailureKind, Verdict, once, task};

use crate::support::{Gauge, Latch, TICK, alongside, later, never, outcome, outcomes, runner};

async fn each_outcome_has_its_own_index_and_count(clock: BoxClock) {
    let clock = &clock;
    let succeeds_on = |wanted| {
        task("flaky", move |attempt| async move {
            if attempt.number() == wanted { later(clock, wanted).await } else { Err("not yet") }
        })
    };
    let settled = runner(clock).parallel([9, 2, 1].map(succeeds_on)).await;
    assert_eq!(outcomes(&settled), [Err(FailureKind::Error), Ok(2), Ok(1)]);
    assert_eq!(Vec::from_iter(settled.iter().map(|s| s.attempts())), [3, 2, 1]);
}

async fn a_retry_waits_out_its_backoff(clock: BoxClock) {
    let mut starts = Vec::new();
    let failing = task("failing", |_| {
        starts.push(clock.now());
        async { Err::<(), _>("down") }
    });
    assert_eq!(runner(&clock).run(failing).await.attempts(), 3);
    assert!(starts[2] - starts[0] >= 3 * TICK, "{starts:?}");
}

async fn invalid_output_is_retried_and_bad_input_is_not(clock: BoxClock) {
    let even = task("even", |attempt| later(&clock, attempt.number()))
        .validate(|n| if n % 2 == 0 { Ok(()) } else { Err("odd") });
    assert_eq!(outcome(&runner(&clock).run(even).await), Ok(2));
    let bad = task("bad", |_| async { Err::<(), _>("400") }).classify(|_| Verdict::Fail);
    assert_eq!(runner(&clock).run(bad).await.attempts(), 1);
}

async fn a_timeout_drops_each_attempt(clock: BoxClock) {
    let gauge = Gauge::expecting(1);
    let settled =
        runner(&clock).timeout(TICK).run(task("stuck", |_| gauge.count(never::<()>()))).await;
    assert_eq!(outcome(&settled), Err(FailureKind::Timeout));
    assert!(settled.run_time() >= 3 * TICK);
    gauge.assert_ended_after(3);
}

async fn a_side_effect_that_times_out_is_not_repeated(clock: BoxClock) {
    let settled = runner(&clock).timeout(TICK).run(once("send", never::<()>())).await;
    assert_eq!(settled.attempts(), 1);
    assert!(settled.result().unwrap_err().may_have_happened());
}

async fn a_retry_comes_amid_endless_ready_tasks(clock: BoxClock) {
    let retried = &fanlane::CancelToken::new();
    let tasks = (0..).take_while(|_| !retried.is_cancelled()).map(|n: u64| {
        task("ready", move |attempt| async move {
            match (n, attempt.number()) {
                (0, 1) => return Err("not yet"),
                (0, _) => retried.cancel("done"),
                _ => {}
            }
            Ok(())
        })
    });
    let run = runner(&clock).parallel(tasks);
    run.for_each(|_, settled| async move { assert!(settled.is_ok()) }).await.unwrap();
}

async fn a_task_that_backs_off_holds_up_no_other(clock: BoxClock) {
    let (clock, others_ran) = (&clock, &Latch::default());
    let stop = fanlane::CancelToken::new();
    let an_hour = fanlane::Backoff::from_fn(|_| std::time::Duration::from_secs(3_600));
    let job = |n| {
        task("job", move |_| async move {
            let result = if n == 0 { Err("down") } else { later(clock, n).await };
            if n == 3 {
                others_ran.open();
            }
            result
        })
    };
    let run =
        runner(clock).concurrency(2).backoff(an_hour).cancel_on(&stop).parallel((0..4).map(job));
    let settled = alongside(run, async {
        others_ran.wait().await;
        stop.cancel("enough");
    })
    .await;
    assert_eq!(outcomes(&settled), [Err(FailureKind::Cancelled), Ok(1), Ok(2), Ok(3)]);
    assert_eq!(settled[0].result().unwrap_err().error(), Some(&"down"));
}

everywhere!(
    each_outcome_has_its_own_index_and_count,
    a_retry_waits_out_its_backoff,
    invalid_output_is_retried_and_bad_input_is_not,
    a_timeout_drops_each_attempt,
    a_side_effect_that_times_out_is_not_repeated,
    a_retry_comes_amid_endless_ready_tasks,
    a_task_that_backs_off_holds_up_no_other,
);
