use fanlane::testing::VirtualClock;
use fanlane::{Budget, CancelToken, Clock, ExitReason, FailureKind, Task, Usage, Work};

use crate::{Error, after, interrupted, runner, secs};

fn count_up(clock: &VirtualClock, n: u32) -> Task<impl Work<Output = u32, Error = Error>> {
    after(clock, "step", 2, Ok(n + 1)).estimate(Usage::tokens(10))
}

#[test]
fn every_check_must_accept() {
    let clock = &VirtualClock::new();
    let counting = runner(clock).iterate(1, 99, |&n| count_up(clock, n));
    let end = clock.block_on(counting.accept(|n| n % 2 == 0).accept(|n| n % 3 == 0));
    assert_eq!((&end.reason, end.steps, end.usage.total_tokens()), (&ExitReason::Accepted, 5, 50));
    assert_eq!(end.into_result(), Ok(6));
}

#[test]
fn an_acceptable_first_state_takes_no_step() {
    let clock = &VirtualClock::new();
    let end = clock.block_on(runner(clock).iterate(0, 9, |&n| count_up(clock, n)).accept(|_| true));
    assert_eq!((end.reason, end.steps, clock.now()), (ExitReason::Accepted, 0, secs(0)));
}

#[test]
fn the_step_limit_always_holds() {
    let clock = &VirtualClock::new();
    for limit in [0, 1, 2_000] {
        let end = clock.block_on(runner(clock).iterate(0, limit, |&n| count_up(clock, n)));
        assert_eq!((end.reason, end.state, end.steps), (ExitReason::StepLimit, limit, limit));
    }
}

#[test]
fn the_last_allowed_step_can_be_accepted() {
    let clock = &VirtualClock::new();
    let counting = runner(clock).iterate(0, 3, |&n| count_up(clock, n)).accept(|&n| n == 3);
    assert_eq!(clock.block_on(counting).reason, ExitReason::Accepted);
}

#[test]
fn nothing_is_accepted_while_a_dependency_is_unresolved() {
    let clock = &VirtualClock::new();
    let run = |limit| {
        let counting = runner(clock).iterate(0, limit, |&n| count_up(clock, n));
        clock.block_on(counting.accept(|_| true).require("the audit", |&n| n >= 4))
    };
    assert_eq!(run(9).into_result(), Ok(4));
    let end = run(3);
    assert_eq!(end.unresolved, ["the audit".into()]);
    let failure = end.into_result().unwrap_err();
    assert_eq!(failure.reason(), Some("reached the step limit; unresolved: the audit"));
}

#[test]
fn new_evidence_resets_the_count_and_circles_do_not() {
    let clock = &VirtualClock::new();
    let evidence = ['a', 'a', 'b', 'a', 'c', 'b', 'a', 'd'];
    let counting = runner(clock).iterate(0, 99, |&n| count_up(clock, n));
    let end = clock.block_on(counting.stall_after(2, |&n| evidence[n as usize]));
    assert_eq!((end.reason, end.state), (ExitReason::Stalled, 6));
}

#[test]
fn escalation_comes_before_acceptance() {
    let clock = &VirtualClock::new();
    let counting = runner(clock).iterate(0, 9, |&n| count_up(clock, n)).accept(|&n| n == 2);
    let end = clock.block_on(counting.escalate(|&n| (n == 2).then_some("may I delete it?")));
    assert_eq!(end.reason, ExitReason::Escalated("may I delete it?".into()));
    assert_eq!(end.into_result().unwrap_err().reason(), Some("escalated: may I delete it?"));
}

#[test]
fn the_budget_and_the_deadline_stop_it_with_the_last_state() {
    let clock = &VirtualClock::new();
    let poor = runner(clock).budget(&Budget::tokens(35));
    let end = clock.block_on(poor.iterate(0, 99, |&n| count_up(clock, n)));
    assert!(matches!((end.reason, end.state), (ExitReason::Budget(_), 3)));

    let hurried = runner(clock).deadline(secs(5));
    let end = clock.block_on(hurried.iterate(0, 99, |&n| count_up(clock, n)));
    assert!(matches!((end.reason, end.state), (ExitReason::Deadline(_), 2)));
}

#[test]
fn a_failed_step_keeps_the_last_state_and_the_error() {
    let clock = &VirtualClock::new();
    let step = |&n: &u32| after(clock, "step", 1, if n < 2 { Ok(n + 1) } else { Err("down") });
    let end = clock.block_on(runner(clock).retries(1).iterate(0, 9, step));
    assert_eq!((end.state, end.usage.total_tokens()), (2, 40));
    assert_eq!(end.reason.to_string(), "step: failed: down");
}

#[test]
fn a_drain_keeps_the_running_step_and_a_cancellation_does_not() {
    for drains in [false, true] {
        let (clock, token) = (&VirtualClock::new(), CancelToken::new());
        let counting = runner(clock).cancel_on(&token).iterate(0, 9, |&n| count_up(clock, n));
        let stop = || if drains { token.drain("deploy") } else { token.cancel("user left") };
        let end = interrupted(clock, counting, 3, stop);
        assert_eq!(end.state, 1 + u32::from(drains));
        assert_eq!(end.into_result().unwrap_err().kind(), FailureKind::Cancelled);
    }
}

#[test]
fn a_panic_in_a_rule_or_a_step_keeps_the_last_state() {
    let clock = &VirtualClock::new();
    let fragile = |&n: &u32| if n < 2 { n } else { panic!("at two") };
    let in_step = runner(clock).iterate(0, 9, |n| count_up(clock, fragile(n)));
    let in_rule = runner(clock).iterate(0, 9, |&n| count_up(clock, n)).accept(|n| fragile(n) > 9);
    for end in [clock.block_on(in_step), clock.block_on(in_rule)] {
        assert_eq!((end.state, end.reason.to_string()), (2, "panicked: at two".into()));
    }
}
