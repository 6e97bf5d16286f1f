use fanlane::graph::Branch;
use fanlane::{BoxClock, ExitReason, FailureKind, task};

use crate::support::{Gauge, Latch, TICK, later, never, outcomes, runner};

async fn a_graph_has_no_hidden_barrier(clock: BoxClock) {
    let (clock, successor_ran) = (&clock, &Latch::default());
    let mut graph = runner(clock).graph();
    let slow = graph.required((), |()| {
        task("slow", |_| async {
            successor_ran.wait().await;
            Ok(10)
        })
    });
    let fast = graph.required((), |()| task("fast", |_| later(clock, 1)));
    let successor = graph.required(fast, |fast| {
        successor_ran.open();
        task("successor", move |_| later(clock, fast + 1))
    });
    let sum = graph.required((slow, successor), |(a, b)| task("sum", move |_| later(clock, a + b)));
    assert_eq!(graph.await.get(sum).unwrap(), 12);
}

async fn a_join_sees_that_an_optional_branch_timed_out(clock: BoxClock) {
    let clock = &clock;
    let mut graph = runner(clock).graph();
    let docs = graph.optional((), |()| task("docs", |_| never::<()>()).timeout(TICK));
    let join = graph.required(docs, |docs| {
        let timed_out = matches!(docs, Branch::TimedOut(_));
        task("join", move |_| later(clock, timed_out))
    });
    assert!(graph.await.get(join).unwrap());
}

async fn the_first_success_drops_the_other_entrants(clock: BoxClock) {
    let (clock, gauge) = (&clock, &Gauge::expecting(3));
    let call = |n| async move { if n == 1 { later(clock, n).await } else { never().await } };
    let mirrors = (0..3).map(|n| task("mirror", move |_| gauge.count(call(n))));
    let race = runner(clock).first_ok(mirrors).await;
    let discarded = Err(FailureKind::Discarded);
    assert_eq!(outcomes(race.settled()), [Ok(1), discarded, discarded]);
    gauge.assert_ended_after(3);
}

async fn a_loop_retries_its_steps_until_it_accepts(clock: BoxClock) {
    let clock = &clock;
    let double = |&n: &u32| {
        task("double", move |attempt| async move {
            if attempt.number() == 1 { Err("not yet") } else { later(clock, 2 * n).await }
        })
    };
    let end = runner(clock).iterate(1, 20, double).accept(|&n| n > 5).await;
    assert_eq!((end.reason, end.state, end.steps), (ExitReason::Accepted, 8, 3));
}

everywhere!(
    a_graph_has_no_hidden_barrier,
    a_join_sees_that_an_optional_branch_timed_out,
    the_first_success_drops_the_other_entrants,
    a_loop_retries_its_steps_until_it_accepts,
);
