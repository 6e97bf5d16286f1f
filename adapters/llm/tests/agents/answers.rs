use std::future::{pending, ready};

use fanlane::FailureKind;
use fanlane_llm::{ErrorKind, Heard, tool};

use super::*;

#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
struct Rating {
    #[schemars(range(max = 5))]
    stars: u8,
}

fn rater<'a>(model: &'a Provider<'a>) -> fanlane_llm::LocalBoxAgent<'a> {
    Agent::new(model).tool(tool("look", "", |Number { n }| ready(Ok::<_, String>(n)))).boxed_local()
}

/// Calls a tool, and then gives these answers in turn.
fn answering<'a>(clock: &VirtualClock, answers: &'a [&str]) -> Provider<'a> {
    let given = Cell::new(0);
    Provider::new(clock, move |request| match turn(request) {
        0 => calls([("look", number(1))]),
        _ => answers[given.replace(given.get() + 1).min(answers.len() - 1)].into(),
    })
}

#[test]
fn an_answer_that_does_not_fit_or_is_rejected_is_corrected_without_a_new_call() {
    let clock = &VirtualClock::new();
    let model = answering(clock, &["Great!", "{stars: 9}", "{stars: 1}", "{stars: 4}"]);
    let (agent, runner) = (rater(&model), clock.runner());
    let task = agent
        .structured_task::<Rating>(&runner, "rate", "Rate it.")
        .validate(|rating| if rating.stars > 1 { Ok(()) } else { Err("too harsh") });
    let settled = clock.block_on(runner.run(task));
    assert_eq!((settled.result().unwrap().stars, settled.usage().tool_calls), (4, 1));
    assert_eq!(settled.usage().total_tokens(), model.bill.get().total_tokens());

    let requests = model.requests.borrow();
    assert!(requests[3].messages.last().unwrap().text.contains("at most 5"));
    assert!(requests[4].messages.last().unwrap().text.contains("too harsh"));
    assert!(requests[0].schema.is_none() && requests[0].system.as_ref().unwrap().contains("stars"));
}

#[test]
fn an_answer_that_stays_invalid_fails_after_the_retries_with_its_transcript() {
    for (answer, length) in [("{stars: 1}", 8), ("No idea.", 3)] {
        let (clock, answers) = (&VirtualClock::new(), [answer]);
        let model = answering(clock, &answers);
        let (agent, runner) = (rater(&model), clock.runner());
        let task = agent.task::<Rating>(&runner, "rate", "Rate it.").validate(|_| Err("too harsh"));
        let failure = clock.block_on(runner.run(task)).into_result().unwrap_err();
        assert_eq!((failure.kind(), model.asked()), (FailureKind::Invalid, 4));
        assert_eq!(failure.error().unwrap().transcript.len(), length);
        assert_eq!(failure.to_string().contains("too harsh"), length == 8, "{failure}");
    }
}

#[test]
fn a_failed_turn_leaves_the_transcript_and_the_models_error() {
    let clock = &VirtualClock::new();
    let model = Provider::fallible(clock, |request| match turn(request) {
        0 => Ok(calls([("look", number(7))])),
        _ => Err(ModelError::new(ErrorKind::BadRequest, "too long")),
    });
    let (agent, runner) = (rater(&model), clock.runner());
    let settled = clock.block_on(runner.run(agent.text_task(&runner, "rate", "A secret.")));
    let failure = settled.into_result().unwrap_err();
    assert_eq!(failure.to_string(), "rate: failed: too long (it may have happened)");
    assert!(!format!("{failure:?}").contains("secret"));
    let error = failure.into_error().unwrap();
    assert_eq!(texts(&error.transcript[2]), ["7"]);
    assert_eq!(error.model_error.unwrap().kind(), ErrorKind::BadRequest);
}

#[test]
fn a_deadline_in_the_middle_of_a_call_leaves_the_transcript() {
    let clock = &VirtualClock::new();
    let model = Provider::calling(clock, &[("send", r#"{"n": 1}"#)]);
    let agent =
        Agent::new(&model).tool(tool("send", "", |_: Number| pending::<Result<(), String>>()));
    let runner = clock.runner().deadline(9 * SECOND);
    let settled = clock.block_on(runner.run(agent.text_task(&runner, "lead", "Go.")));
    let failure = settled.into_result().unwrap_err();
    assert_eq!((failure.kind(), failure.may_have_happened()), (FailureKind::Deadline, true));
    assert_eq!((failure.error().unwrap().transcript.len(), model.asked()), (3, 1));
}

#[test]
fn a_turn_falls_back_to_another_model() {
    let clock = &VirtualClock::new();
    let (weak, strong) = (answering(clock, &["Hm."]), answering(clock, &["{stars: 3}"]));
    let (agent, runner) = (rater(&weak).fallback([FailureKind::Invalid], &strong), clock.runner());
    let settled = clock.block_on(runner.run(agent.task::<Rating>(&runner, "rate", "Rate it.")));
    assert_eq!((settled.result().unwrap().stars, settled.usage().tool_calls), (3, 1));
    assert_eq!((weak.asked(), strong.asked()), (4, 1));
}

#[test]
fn a_listener_ends_with_the_answer() {
    let clock = &VirtualClock::new();
    let model = answering(clock, &["Fine."]);
    let (agent, runner) = (rater(&model), clock.runner());
    let (goal, mut listener) = Request::new("Rate it.").listen();
    let mut shown = String::new();
    let show = async {
        while let Some(heard) = listener.next().await {
            match heard {
                Heard::Text(text) => shown += &text,
                _ => shown.clear(),
            }
        }
    };
    let run = async { runner.run(agent.text_task(&runner, "rate", goal)).await.is_ok() };
    assert!(clock.block_on(futures_lite::future::zip(run, show)).0);
    assert_eq!(shown, "Fine.");
}
