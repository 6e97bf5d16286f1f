use fanlane::FailureKind;
use fanlane_llm::{ErrorKind, ModelError, Request, Role, StopReason, from_fn, llm_task, text_task};

use crate::{Rating, Reply, Script, run, says};

fn ends(text: &str, stop: StopReason) -> Reply {
    says(text).map(|reply| reply.stopped(stop))
}

#[test]
fn a_wrong_shape_is_retried_with_the_reply_and_the_path_shown() {
    let model = Script::new([says(r#"[{"stars": 1}, {"stars": "two"}]"#), says("[]")]);
    let settled = run(llm_task::<Vec<Rating>>("rate", &model, "Rate them."));
    assert_eq!((settled.attempts(), settled.is_ok()), (2, true));

    let retry = &model.requests()[1].messages;
    let roles: Vec<_> = retry.iter().map(|message| message.role).collect();
    assert_eq!(roles, [Role::User, Role::Assistant, Role::User]);
    assert!(retry[1].text.contains("two"));
    assert!(retry[2].text.contains("`[1].stars`"), "{}", retry[2].text);
}

#[test]
fn a_validators_complaint_reaches_the_model_and_the_reply_stays_on_the_failure() {
    let model = Script::new([says("{stars: 9}"), says("{stars: 8}")]);
    let task = llm_task::<Rating>("rate", &model, "Rate it.")
        .validate(|rating| Err(format!("{} is too many", rating.stars)));
    let failure = run(task).into_result().unwrap_err();
    assert!(model.requests()[1].messages[2].text.contains("9 is too many"));
    assert_eq!((failure.kind(), failure.output()), (FailureKind::Invalid, Some("{stars: 8}")));
}

#[test]
fn the_conversation_does_not_grow_with_each_try_or_with_the_reply() {
    let long = format!("{{stars: '{}'}}", "é".repeat(100_000));
    let model = Script::new([says("Um."), says("Er."), says(&long)]);
    let request = Request::new("Example?").assistant("{stars: 1}").user("Rate it.");
    let settled = run(llm_task::<Rating>("rate", &model, request.clone()).retries(6));
    assert_eq!(settled.result().unwrap_err().output().unwrap(), long);
    assert_eq!(model.requests().len(), 7);
    assert_eq!(model.requests()[1], model.requests()[2]);
    for retry in &model.requests()[3..] {
        assert_eq!((&retry.messages[..3], retry.messages.len()), (&request.messages[..], 5));
        assert!(retry.messages[3].text.len() < 10_000);
    }
}

#[test]
fn a_reply_with_nothing_to_mend_is_not_shown_again() {
    let model = Script::new([says("Lovely weather."), says("{stars: 1}")]);
    assert!(run(llm_task::<Rating>("rate", &model, "Rate it.")).is_ok());
    let [retry] = model.requests()[1].messages.clone().try_into().unwrap();
    assert!(retry.text.starts_with("Rate it.") && retry.text.contains("no JSON"));
    assert!(!retry.text.contains("weather"));
}

#[test]
fn an_error_keeps_the_correction_and_the_last_reply() {
    let model = Script::new([says("no"), Err(ErrorKind::Server)]);
    let failure = run(llm_task::<Rating>("rate", &model, "Rate it.")).into_result().unwrap_err();
    assert_eq!(model.requests()[1], model.requests()[2]);
    assert_eq!((failure.kind(), failure.output()), (FailureKind::Error, Some("no")));
}

#[test]
fn a_blank_reply_is_invalid_and_never_goes_back_blank() {
    let model = Script::new([says(" \n"), says("Hello")]);
    assert_eq!(run(text_task("greet", &model, "Hi")).result().unwrap(), "Hello");
    assert!(model.requests()[1].messages.iter().all(|message| !message.text.trim().is_empty()));
}

#[test]
fn a_cut_off_reply_fails_although_it_parses_and_no_request_is_repeated() {
    let model = Script::new([ends("{stars: 4}", StopReason::CutOff)]);
    let settled = run(llm_task::<Rating>("rate", &model, "Rate it.").retries(20));
    assert!(settled.result().unwrap_err().to_string().contains("cut off"));

    let tried: Vec<_> = model
        .requests()
        .iter()
        .map(|it| (it.output_cap(), it.messages[0].text.contains("shorter")))
        .collect();
    assert_eq!(tried, [(4_096, false), (8_192, false), (16_384, false), (16_384, true)]);
}

#[test]
fn a_cap_that_the_caller_set_is_never_raised() {
    let model = Script::new([ends("Once upon a", StopReason::CutOff)]);
    let settled = run(text_task("tale", &model, Request::new("Tell one.").max_tokens(3)));
    let [first, second] = model.requests().try_into().unwrap();
    assert_eq!((first.output_cap(), second.output_cap()), (3, 3));
    assert!(second.messages[0].text.contains("shorter"));
    assert_eq!(settled.result().unwrap_err().output(), Some("Once upon a"));
}

#[test]
fn a_declined_prompt_fails_without_a_retry() {
    let model = Script::new([ends("{stars: 4}", StopReason::Declined)]);
    let settled = run(llm_task::<Rating>("rate", &model, "Rate it."));
    let error = settled.result().unwrap_err().error().unwrap();
    assert_eq!((settled.attempts(), error.kind()), (1, ErrorKind::Declined));
    assert_eq!(settled.usage().total_tokens(), 15);
}

#[test]
fn a_reply_that_waits_for_a_tool_is_no_success() {
    let model = Script::new([ends("Let me look that up.", StopReason::Unfinished)]);
    assert_eq!(
        run(text_task("ask", &model, "?")).result().unwrap_err().kind(),
        FailureKind::Invalid
    );
}

#[test]
fn a_functions_own_error_is_retried_and_comes_back() {
    let model = from_fn(|text: String| async move { text.parse::<u8>().map(|_| "a number") });
    let settled = run(text_task("parse", &model, "x"));
    let error = settled.result().unwrap_err().error().unwrap();
    assert_eq!(settled.attempts(), 3);
    assert!(error.downcast_ref::<std::num::ParseIntError>().is_some());
}

#[test]
fn a_functions_model_error_keeps_its_verdict() {
    let model = from_fn(|_: String| async {
        Err::<String, _>(ModelError::new(ErrorKind::Auth, "bad key"))
    });
    let failure = run(text_task("ask", &model, "?")).into_result().unwrap_err();
    assert_eq!((failure.kind(), failure.reason()), (FailureKind::Fatal, Some("bad key")));
}

#[test]
fn a_failure_prints_the_causes_of_a_functions_error() {
    #[derive(Debug)]
    struct Sending(std::io::Error);
    impl std::fmt::Display for Sending {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("cannot send")
        }
    }
    impl std::error::Error for Sending {
        fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
            Some(&self.0)
        }
    }

    let model =
        from_fn(|_: String| async { Err::<String, _>(Sending(std::io::Error::other("reset"))) });
    let failure = run(text_task("ask", &model, "?")).into_result().unwrap_err();
    assert_eq!(failure.to_string(), "ask: failed: cannot send: reset");
    assert_eq!(failure.error().unwrap().to_string(), "cannot send");
}
