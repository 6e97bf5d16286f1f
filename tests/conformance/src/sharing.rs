//! One result for several calls, several calls for one result, and the report on both.

use std::time::Duration;

use fanlane::{BoxClock, Cache, CacheKey, Clock, Hedge, Report, Scope, Usage, task};

use crate::support::{Gauge, TICK, later, never, outcome, outcomes, runner};

fn key() -> CacheKey {
    CacheKey::new("read", "v1", Scope::public())
}

async fn identical_reads_share_one_call(clock: BoxClock) {
    let (cache, gauge) = (Cache::new(8, Duration::from_secs(3_600)), Gauge::expecting(1));
    let read = |_| task("read", |_| gauge.count(later(&clock, 7))).cached(&cache, key());
    assert_eq!(outcomes(&runner(&clock).parallel((0..6).map(read)).await), [Ok(7); 6]);
    gauge.assert_ended_after(1);
}

async fn a_cached_value_expires(clock: BoxClock) {
    let cache = Cache::new(8, TICK);
    for value in [1, 2] {
        let read = task("read", |_| later(&clock, value)).cached(&cache, key());
        assert_eq!(outcome(&runner(&clock).run(read).await), Ok(value));
        clock.sleep(2 * TICK).await;
    }
}

async fn a_hedge_overtakes_a_stuck_attempt(clock: BoxClock) {
    let (clock, gauge) = (&clock, Gauge::expecting(2));
    let call =
        |is_hedge| async move { if is_hedge { later(clock, 7).await } else { never().await } };
    let read = task("read", |attempt| gauge.count(call(attempt.is_hedge())));
    let settled = runner(clock).run(read.hedge(&Hedge::after(TICK).max_share(1.0))).await;
    assert_eq!(outcome(&settled), Ok(7));
    gauge.assert_ended_after(2);
}

async fn a_report_counts_every_attempt(clock: BoxClock) {
    let report = Report::new();
    let call = |wanted| {
        task("call", |attempt| later(&clock, attempt.number()))
            .usage(|_| Usage::tokens(10))
            .validate(move |&number| if number == wanted { Ok(()) } else { Err("again") })
    };
    let _ = runner(&clock).report(&report).parallel([1, 2, 9].map(call)).await;
    let total = report.summary().total;
    assert_eq!((total.tasks, total.succeeded, total.attempts), (3, 2, 6));
    assert_eq!(total.usage.total_tokens(), 60);
    assert!(total.latency.max >= 3 * TICK);
}

everywhere!(
    identical_reads_share_one_call,
    a_cached_value_expires,
    a_hedge_overtakes_a_stuck_attempt,
    a_report_counts_every_attempt,
);
