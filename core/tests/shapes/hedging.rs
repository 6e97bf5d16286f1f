use std::cell::Cell;
use std::time::Duration;

use fanlane::testing::VirtualClock;
use fanlane::{
    Budget, CancelToken, Clock, FailureKind, Hedge, Rate, Resource, Task, Usage, Verdict, Work,
    once, task,
};
use futures_lite::future::or;

use crate::{Error, after, interrupted, kind, runner, secs};

type Reply = (u64, Result<&'static str, Error>);

const SLOW: Reply = (60, Ok("first"));
const QUICK: Reply = (1, Ok("hedge"));

/// Hedges every attempt after 2 seconds.
fn eager() -> Hedge {
    Hedge::after(secs(2)).max_share(1.0)
}

/// A task whose first attempt and whose hedge each take their time and give their result.
fn read(
    clock: &VirtualClock,
    first: Reply,
    hedge: Reply,
) -> Task<impl Work<Output = &'static str, Error = Error>> {
    task("read", move |attempt| async move {
        let (time, result) = if attempt.is_hedge() { hedge } else { first };
        clock.sleep(secs(time)).await;
        result
    })
    .usage(|_| Usage::tokens(10))
    .estimate(Usage::tokens(100))
    .classify(|&error| match error {
        "429" => Verdict::Throttled(Some(secs(1))),
        "400" => Verdict::Fail,
        _ => Verdict::Retry,
    })
}

#[test]
fn the_first_success_wins_and_a_failure_waits_for_the_other() {
    for (first, hedge, expected) in [
        ((1, Ok("first")), QUICK, (Ok("first"), 1, 1)),
        (SLOW, QUICK, (Ok("hedge"), 2, 3)),
        ((4, Ok("first")), (9, Ok("hedge")), (Ok("first"), 2, 4)),
        (SLOW, (1, Err("503")), (Ok("first"), 2, 60)),
        (SLOW, (1, Err("429")), (Ok("first"), 2, 60)),
        ((3, Err("503")), (9, Ok("hedge")), (Ok("hedge"), 2, 11)),
        ((3, Err("503")), (9, Err("502")), (Err(Some("502")), 2, 11)),
        ((3, Err("400")), (9, Ok("hedge")), (Err(Some("400")), 2, 3)),
    ] {
        let clock = &VirtualClock::new();
        let settled = clock.block_on(runner(clock).run(read(clock, first, hedge).hedge(&eager())));
        let result = settled.result().copied().map_err(|failure| failure.error().copied());
        assert_eq!((result, settled.attempts(), clock.now().as_secs()), expected);
    }
}

#[test]
fn an_invalid_hedge_does_not_win() {
    let clock = &VirtualClock::new();
    let read = read(clock, SLOW, (1, Ok("")))
        .validate(|text| if text.is_empty() { Err("empty") } else { Ok(()) });
    assert_eq!(clock.block_on(runner(clock).run(read.hedge(&eager()))).result(), Ok(&"first"));
}

#[test]
fn a_pair_that_fails_uses_one_retry_and_each_has_its_own_timeout() {
    let clock = &VirtualClock::new();
    let read = read(clock, SLOW, SLOW).hedge(&eager()).timeout(secs(5));
    let settled = clock.block_on(runner(clock).retries(1).run(read));
    assert_eq!((kind(&settled), settled.attempts()), (Some(FailureKind::Timeout), 4));
    assert_eq!((settled.run_time(), settled.usage().unknown_calls), (secs(20), 4));
}

#[test]
fn the_loser_is_dropped_at_once_and_charged_its_estimate() {
    let clock = &VirtualClock::new();
    let (api, budget) = (Resource::new("api", 2), Budget::tokens(1_000));
    let read = read(clock, SLOW, QUICK).hedge(&eager()).using(&api).using(&budget);
    let usage = clock.block_on(runner(clock).run(read)).usage();
    assert_eq!((usage.total_tokens(), usage.unknown_calls), (10, 1));
    assert_eq!((budget.spent(), budget.reserved(), api.in_use()), (110, 0, 0));
}

#[test]
fn a_hedge_obeys_every_gate_and_queues_at_none() {
    let (full, poor) = (Resource::new("api", 1), Budget::tokens(150));
    let slow = Resource::new("api", 9).rate(Rate::requests(1, secs(30)));
    for gate in [full.as_ref(), poor.as_ref(), slow.as_ref()] {
        let clock = &VirtualClock::new();
        let read = read(clock, SLOW, QUICK).hedge(&eager()).using(gate.weighted(1));
        let settled = clock.block_on(runner(clock).run(read));
        assert_eq!((settled.result(), settled.attempts()), (Ok(&"first"), 1), "{gate:?}");
    }
    assert_eq!((full.waiting(), slow.waiting(), poor.spent(), poor.reserved()), (0, 0, 10, 0));
}

#[test]
fn hedges_keep_to_their_share_when_every_call_is_slow() {
    let (clock, hedge) = (&VirtualClock::new(), Hedge::after(secs(2)).max_share(0.05));
    let reads = (0..1_000).map(|_| read(clock, SLOW, QUICK).hedge(&hedge));
    let settled = clock.block_on(runner(clock).parallel(reads));
    let hedges = settled.iter().filter(|settled| settled.attempts() == 2).count();
    assert!((49..=50).contains(&hedges), "{hedges}");
}

#[test]
fn a_long_calm_does_not_pay_for_a_storm_of_hedges() {
    let (clock, hedge) = (&VirtualClock::new(), Hedge::after(secs(2)));
    let reads = |count, first| (0..count).map(move |_| read(clock, first, QUICK));
    let runner = runner(clock);
    let calm = clock.block_on(runner.parallel(reads(5_000, QUICK).map(|read| read.hedge(&hedge))));
    let storm = clock.block_on(runner.parallel(reads(64, SLOW).map(|read| read.hedge(&hedge))));
    let hedges = calm.iter().chain(&storm).filter(|settled| settled.attempts() == 2);
    assert_eq!(hedges.count(), 20);
}

#[test]
fn a_hedge_that_a_gate_turns_away_keeps_its_credit() {
    let (clock, hedge) = (&VirtualClock::new(), Hedge::after(secs(2)).max_share(0.5));
    let attempts = [(QUICK, 9), (SLOW, 1), (SLOW, 9)].map(|(first, permits)| {
        let read = read(clock, first, QUICK).hedge(&hedge).using(Resource::new("api", permits));
        clock.block_on(runner(clock).run(read)).attempts()
    });
    assert_eq!(attempts, [1, 1, 2]);
}

#[test]
fn hedging_pauses_after_a_throttled_call() {
    let (clock, hedge) = (&VirtualClock::new(), eager());
    let attempts = [(1, Err("429")), SLOW, SLOW].map(|first| {
        clock.block_on(runner(clock).run(read(clock, first, QUICK).hedge(&hedge))).attempts()
    });
    assert_eq!(attempts, [1, 1, 2]);
}

#[test]
fn no_hedge_starts_while_other_tasks_have_paused_the_service() {
    for api in [None, Some(Resource::new("api", 9))] {
        let clock = &VirtualClock::new();
        let runner = api.iter().fold(runner(clock), |runner, api| runner.using(api));
        let refused = || {
            let refuse = |_| async {
                clock.sleep(secs(1) / 1_000).await;
                Err::<(), _>(())
            };
            fanlane::task("refused", refuse).classify(|()| Verdict::Throttled(None)).retries(1)
        };
        let refused = runner.parallel([(); 8].map(|()| refused()));
        let slow = runner.run(read(clock, SLOW, QUICK).hedge(&eager()));
        let both = futures_lite::future::zip(slow.into_future(), refused.into_future());
        assert_eq!(clock.block_on(both).0.attempts(), 1);
    }
}

#[test]
fn a_percentile_is_learned_and_follows_the_service() {
    let (clock, hedge) = (&VirtualClock::new(), Hedge::at_percentile(90.0).max_share(1.0));
    let run = |count, time| {
        let reads = (0..count).map(|_| read(clock, (time, Ok("")), SLOW).hedge(&hedge));
        let settled = clock.block_on(runner(clock).concurrency(1).parallel(reads));
        settled.iter().filter(|settled| settled.attempts() == 2).count()
    };
    assert_eq!((run(19, 1), run(1, 9)), (0, 0));
    assert_eq!(run(1, 9), 1);
    run(100, 9);
    assert_eq!((run(10, 8), run(1, 10)), (0, 1));
    run(4_000, 1);
    assert_eq!(run(1, 2), 1);
}

#[test]
fn once_is_never_hedged() {
    let clock = &VirtualClock::new();
    let send = once("send", async {
        clock.sleep(secs(60)).await;
        Ok::<_, Error>(())
    });
    assert_eq!(clock.block_on(runner(clock).run(send.hedge(&eager()))).attempts(), 1);
}

#[test]
fn a_drain_starts_no_hedge_and_a_cancellation_drops_both_attempts() {
    let (clock, token) = (&VirtualClock::new(), CancelToken::new());
    let run = runner(clock).cancel_on(&token).run(read(clock, SLOW, QUICK).hedge(&eager()));
    let settled = interrupted(clock, run, 1, || token.drain("deploy"));
    assert_eq!((settled.result(), settled.attempts()), (Ok(&"first"), 1));

    let (clock, token) = (&VirtualClock::new(), CancelToken::new());
    let run = runner(clock).cancel_on(&token).run(read(clock, SLOW, SLOW).hedge(&eager()));
    let settled = interrupted(clock, run, 5, || token.cancel("user left"));
    assert_eq!((settled.usage().unknown_calls, clock.now()), (2, secs(5)));
}

#[test]
fn dropping_the_run_returns_both_permits() {
    let clock = &VirtualClock::new();
    let (api, budget) = (Resource::new("api", 2), Budget::tokens(1_000));
    let read = read(clock, SLOW, SLOW).hedge(&eager()).using(&api).using(&budget);
    let run = async { drop(runner(clock).run(read).await) };
    clock.block_on(or(run, async {
        clock.sleep(secs(5)).await;
        assert_eq!(api.in_use(), 2);
    }));
    assert_eq!((api.in_use(), budget.reserved(), budget.spent()), (0, 0, 200));
}

#[test]
fn a_fallback_does_not_inherit_the_hedge() {
    let clock = &VirtualClock::new();
    let read = read(clock, (3, Err("503")), (3, Err("503")))
        .hedge(&eager())
        .fallback([FailureKind::Error], after(clock, "other", 9, Ok("other")));
    let settled = clock.block_on(runner(clock).run(read));
    assert_eq!((settled.result(), settled.attempts(), clock.now()), (Ok(&"other"), 3, secs(14)));
}

const FAN_OUTS: usize = 4_000;
const WIDTH: usize = 20;

/// The 99th percentile of the time for a whole fan-out, and the number of calls. A call's time is
/// log-normal around 1 second, and 2% of calls take 20 times as long.
fn fan_outs(seed: u64, hedge: Option<Hedge>) -> (Duration, usize) {
    let (clock, calls) = (&VirtualClock::new(), &Cell::new(0));
    let call = |n: usize| {
        let call = task("call", move |attempt| {
            calls.set(calls.get() + 1);
            // Seeded by the call, so that first attempts take as long with hedging as without.
            let draw = (seed << 32) + 2 * n as u64 + u64::from(attempt.is_hedge());
            let mut random = fastrand::Rng::with_seed(fastrand::Rng::with_seed(draw).u64(..));
            let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt()
                * (std::f64::consts::TAU * random.f64()).cos();
            let time = (0.3 * normal).exp() * if random.f64() < 0.02 { 20.0 } else { 1.0 };
            async move {
                clock.sleep(Duration::from_secs_f64(time)).await;
                Ok::<_, Error>(())
            }
        });
        hedge.iter().fold(call, Task::hedge)
    };
    let runner = runner(clock);
    let mut times = Vec::from_iter((0..FAN_OUTS).map(|n| {
        let start = clock.now();
        clock
            .block_on(runner.parallel((n * WIDTH..(n + 1) * WIDTH).map(call)).fail_fast())
            .unwrap();
        clock.now() - start
    }));
    times.sort();
    (times[FAN_OUTS * 99 / 100 - 1], calls.get())
}

#[test]
fn hedging_cuts_the_tail_of_a_fan_out_fivefold_for_few_calls() {
    let mut misses = 0;
    for seed in 1..=5 {
        let (plain, plain_calls) = fan_outs(seed, None);
        let (hedged, calls) = fan_outs(seed, Some(Hedge::at_percentile(95.0)));
        let (gain, extra) =
            (plain.div_duration_f64(hedged), calls as f64 / plain_calls as f64 - 1.0);
        println!(
            "seed {seed}: p99 {plain:.1?} to {hedged:.1?}, {gain:.1}x, for {:.1}% more calls",
            100.0 * extra
        );
        misses += usize::from(gain < 5.0 || extra > 0.07);
    }
    assert_eq!(misses, 0);
}
