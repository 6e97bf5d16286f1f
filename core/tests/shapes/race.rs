use fanlane::testing::VirtualClock;
use fanlane::{CancelToken, Clock, FailureKind, Usage, Verdict};

use crate::{after, interrupted, kind, runner, secs};

#[test]
fn the_first_acceptable_result_wins_and_the_rest_is_discarded() {
    let clock = &VirtualClock::new();
    let entrants =
        [("slow", 9, Ok(1)), ("down", 1, Err("503")), ("zero", 2, Ok(0)), ("good", 3, Ok(4))];
    let race = clock.block_on(runner(clock).first_ok(entrants.map(|(name, time, result)| {
        after(clock, name, time, result).validate(|&n| if n > 0 { Ok(()) } else { Err("zero") })
    })));
    assert_eq!((race.result(), race.winner().unwrap().index(), clock.now()), (Ok(&4), 3, secs(3)));
    let kinds = [Some(FailureKind::Error), Some(FailureKind::Invalid), None];
    assert_eq!(Vec::from_iter(race.settled()[..3].iter().map(kind)), kinds);
    let loser = race.settled()[3].result().unwrap_err();
    assert_eq!(loser.to_string(), "slow: discarded: `good` won the race");
    let mut discarded = Usage::tokens(20);
    discarded.unknown_calls = 1;
    assert_eq!((race.discarded(), race.into_result()), (discarded, Ok(4)));
}

#[test]
fn one_lane_tries_an_endless_input_in_turn() {
    let clock = &VirtualClock::new();
    let tasks = (0..).map(|n| after(clock, "try", 1, if n < 2 { Err("no") } else { Ok(n) }));
    let race = clock.block_on(runner(clock).concurrency(1).first_ok(tasks));
    assert_eq!((race.result(), race.settled().len(), clock.now()), (Ok(&2), 3, secs(3)));
}

#[test]
fn a_tie_has_one_winner() {
    let clock = &VirtualClock::new();
    let race =
        clock.block_on(runner(clock).first_ok([1, 2].map(|n| after(clock, "tie", 1, Ok(n)))));
    assert_eq!(
        Vec::from_iter(race.settled().iter().map(kind)),
        [None, Some(FailureKind::Discarded)]
    );
}

#[test]
fn a_loser_that_waits_to_retry_is_not_waited_for() {
    let clock = &VirtualClock::new();
    let tasks = [after(clock, "down", 0, Err("503")), after(clock, "up", 1, Ok(()))];
    let race = clock.block_on(runner(clock).retries(99).first_ok(tasks));
    let loser = race.settled()[1].result().unwrap_err();
    assert_eq!((loser.kind(), loser.error()), (FailureKind::Discarded, Some(&"503")));
    assert_eq!(clock.now(), secs(1));
}

#[test]
fn with_no_winner_the_last_failure_is_the_result() {
    let clock = &VirtualClock::new();
    let tasks = [after(clock, "a", 2, Err::<(), _>("late")), after(clock, "b", 1, Err("early"))];
    let race = clock.block_on(runner(clock).first_ok(tasks));
    assert!(race.winner().is_none());
    assert_eq!(race.discarded().total_tokens(), 20);
    assert_eq!(race.into_result().unwrap_err().into_error(), Some("late"));
}

#[test]
fn a_race_of_nothing_is_refused() {
    let clock = &VirtualClock::new();
    let race = clock.block_on(runner(clock).first_ok((0..0).map(|n| after(clock, "", 1, Ok(n)))));
    assert_eq!(race.result().unwrap_err().to_string(), "refused: a race needs at least one task");
}

#[test]
fn a_cancelled_race_says_so_and_a_drained_one_can_still_be_won() {
    for drains in [false, true] {
        let (clock, token) = (&VirtualClock::new(), CancelToken::new());
        let tasks = [5, 9].map(|time| after(clock, "mirror", time, Ok(time)));
        let race = runner(clock).cancel_on(&token).first_ok(tasks);
        let stop = || if drains { token.drain("deploy") } else { token.cancel("user left") };
        let result = interrupted(clock, race, 1, stop).into_result().map_err(|f| f.kind());
        let expected = if drains { (Ok(5), 5) } else { (Err(FailureKind::Cancelled), 1) };
        assert_eq!((result, clock.now().as_secs()), expected);
    }
}

#[test]
fn a_fatal_error_is_the_result_unless_a_running_task_wins() {
    for (other, expected) in [(Ok(1), Ok(1)), (Err("503"), Err(Some("401")))] {
        let clock = &VirtualClock::new();
        let tasks = [(1, Err("401")), (2, other)].map(|(time, result)| {
            after(clock, "call", time, result)
                .classify(|&error| if error == "401" { Verdict::Stop } else { Verdict::Retry })
        });
        let result = clock.block_on(runner(clock).first_ok(tasks)).into_result();
        assert_eq!(result.map_err(|failure| failure.into_error()), expected);
    }
}
