use std::time::Duration;

use fanlane::testing::VirtualClock;
use fanlane::{Budget, Clock, FailureKind, Resource};
use fanlane_llm::{Complete, ErrorKind, ModelError, from_fn, llm_task, text_task};

use crate::{Rating, Script, run, says};

#[test]
fn invalid_output_turns_to_a_stronger_model_which_starts_afresh() {
    let (small, large) = (Script::new([says("dunno")]), Script::new([says("{stars: 4}")]));
    let second = llm_task::<Rating>("rate", (&large).named("large"), "Rate it.");
    let first = llm_task::<Rating>("rate", (&small).named("small"), "Rate it.");
    let settled = run(first.fallback([FailureKind::Invalid], second));
    assert_eq!((settled.result().unwrap().stars, settled.served_by()), (4, Some("large")));
    assert_eq!((settled.attempts(), settled.usage().total_tokens()), (4, 60));
    assert_eq!(large.requests()[0].messages.len(), 1);
}

#[test]
fn other_kinds_of_failure_do_not_reach_the_fallback() {
    let (first, second) = (Script::new([Err(ErrorKind::BadRequest)]), Script::new([says("Hi")]));
    let task = text_task("ask", &first, "?")
        .fallback([FailureKind::Invalid], text_task("ask", &second, "?"));
    assert_eq!((run(task).is_ok(), second.requests().len()), (false, 0));
}

#[test]
fn an_overloaded_primary_does_not_hold_up_the_fallback() {
    let clock = VirtualClock::new();
    let busy = from_fn(|_: String| async {
        let error = ModelError::new(ErrorKind::Unavailable, "overloaded");
        Err::<String, _>(error.with_retry_after(Duration::from_secs(60)))
    });
    let spare = Script::new([says("Hello")]).named("spare");
    let (busy_limit, spare_limit) = (Resource::new("busy", 4), Resource::new("spare", 4));
    let tasks = (0..100).map(|_| {
        let second = text_task("ask", &spare, "?").using(&spare_limit);
        text_task("ask", &busy, "?").using(&busy_limit).fallback([FailureKind::Throttled], second)
    });
    let settled = clock.block_on(clock.runner().parallel(tasks));
    assert!(settled.iter().all(|task| task.served_by() == Some("spare")));
    assert!(clock.now() < Duration::from_secs(1));
}

#[test]
fn a_primary_that_is_out_of_money_is_not_asked_again() {
    let (clock, broke) = (VirtualClock::new(), Script::new([Err(ErrorKind::Billing)]));
    let spare = Script::new([says("Hello")]);
    let tasks = (0..100).map(|_| {
        text_task("ask", (&broke).named("broke"), "?")
            .fallback([FailureKind::Fatal], text_task("ask", &spare, "?"))
    });
    assert!(clock.block_on(clock.runner().parallel(tasks)).iter().all(|task| task.is_ok()));
    assert_eq!(broke.requests().len(), 1);
}

#[test]
fn a_spent_budget_turns_to_a_model_outside_it() {
    let (paid, free) = (Script::new([says("paid")]), Script::new([says("free")]));
    let first = text_task("ask", &paid, "?").using(Budget::tokens(10));
    let settled = run(first.fallback([FailureKind::Budget], text_task("ask", &free, "?")));
    assert_eq!((settled.result().unwrap().as_str(), settled.attempts()), ("free", 1));
}
