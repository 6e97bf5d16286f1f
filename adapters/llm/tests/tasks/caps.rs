use std::time::Duration;

use fanlane::testing::VirtualClock;
use fanlane::{Budget, Clock, Usage};
use fanlane_llm::{
    Complete, Completion, ErrorKind, ModelError, Request, StopReason, from_fn, text_task,
};

use crate::{Script, run, says};

#[test]
fn the_cap_that_reasoning_needs_is_learned_across_tasks() {
    for (need, lanes) in [(10_000, 8), (10_000, 64), (20_000, 64), (50_000, 16)] {
        let clock = &VirtualClock::new();
        let model = from_fn(|request: Request| async move {
            let used = request.output_cap().min(need);
            clock.sleep(Duration::from_millis(used.into())).await;
            let reply = if used == need {
                Completion::new("42")
            } else {
                Completion::new("").stopped(StopReason::CutOff)
            };
            Ok::<_, ModelError>(reply.used(Usage::model_call(10, used.into())))
        });
        let budget = Budget::tokens(100_000_000);
        let runner = clock.runner().concurrency(lanes).budget(&budget);
        let settled =
            clock.block_on(runner.parallel((0..200).map(|_| text_task("ask", &model, "?"))));
        assert!(settled.iter().all(|task| task.is_ok()), "{need} on {lanes}");
        assert!(budget.spent() <= 240 * u64::from(need), "{need} on {lanes}: {}", budget.spent());
    }
}

#[test]
fn a_reply_that_fills_every_cap_does_not_raise_it_for_others() {
    let runaway = says("again and again").map(|reply| reply.stopped(StopReason::CutOff));
    let model = Script::new([runaway]);
    let caps = std::cell::RefCell::new(Vec::new());
    let spy = from_fn(|request: Request| {
        caps.borrow_mut().push(request.output_cap());
        model.complete(request)
    });
    for _ in 0..2 {
        assert!(!run(text_task("ask", &spy, "?")).is_ok());
    }
    assert_eq!(*caps.borrow(), [4_096, 8_192, 16_384].repeat(2));
}

#[test]
fn only_the_default_cap_gives_way_to_a_refusal() {
    for most in [Some(1_000), None] {
        let model = from_fn(|request: Request| async move {
            if request.output_cap() <= 1_000 || request.omits_cap() {
                return Ok("Hello");
            }
            Err(ModelError::new(ErrorKind::BadRequest, "no room").with_refused_cap(most))
        });
        let settled = run(text_task("ask", &model, "?"));
        assert_eq!((settled.is_ok(), settled.attempts()), (true, 2));
        let settled = run(text_task("ask", &model, Request::new("?").max_tokens(2_000)));
        assert_eq!((settled.is_ok(), settled.attempts()), (false, 1));
    }
}
