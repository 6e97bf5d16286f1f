use fanlane::{BoxClock, Budget, Clock, FailureKind, Usage};
use fanlane_llm::{Completion, ModelError, Request, from_fn, llm_task, text_task};

use crate::support::{TICK, outcome, runner};

async fn a_model_is_told_what_was_wrong_and_both_calls_are_charged(clock: BoxClock) {
    let (clock, budget) = (&clock, Budget::tokens(1_000_000));
    let model = from_fn(|prompt: String| async move {
        clock.sleep(TICK).await;
        let reply =
            if prompt.contains("give two") { "Sorry:\n```json\n[1, 2,]\n```" } else { "[1]" };
        Ok::<_, ModelError>(Completion::new(reply).used(Usage::model_call(10, 5)))
    });
    let numbers = llm_task::<Vec<u8>>("numbers", &model, "Some numbers, as JSON.")
        .validate(|numbers| if numbers.len() == 2 { Ok(()) } else { Err("give two") });
    let settled = runner(clock).budget(&budget).run(numbers).await;
    assert_eq!((outcome(&settled), settled.attempts(), budget.spent()), (Ok(vec![1, 2]), 2, 30));
}

async fn a_model_that_never_answers_times_out(clock: BoxClock) {
    let model = from_fn(|_: Request| std::future::pending::<Result<String, ModelError>>());
    let settled = runner(&clock).timeout(TICK).run(text_task("greet", &model, "Hello")).await;
    assert_eq!((outcome(&settled), settled.attempts()), (Err(FailureKind::Timeout), 3));
}

everywhere!(
    a_model_is_told_what_was_wrong_and_both_calls_are_charged,
    a_model_that_never_answers_times_out,
);
