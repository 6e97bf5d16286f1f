use std::cell::{Cell, RefCell};
use std::future::{pending, ready};

use fanlane::{Budget, FailureKind, Money, Rate, Resource};
use fanlane_llm::{ErrorKind, ProviderTurn, StopReason, dynamic_tool, tool};
use serde_json::{Value, json};

use super::*;

#[test]
fn the_calls_of_a_turn_run_together_under_a_budget_and_keep_their_order() {
    let clock = &VirtualClock::new();
    let model = Provider::new(clock, |request| match turn(request) {
        0 => calls((1..=8).rev().map(|n| ("nap", number(n)))),
        _ => "done".into(),
    });
    let nap = tool("nap", "", |Number { n }| async move {
        clock.sleep(n * SECOND).await;
        Ok::<_, String>([n])
    });
    let (agent, runner) =
        (Agent::new(&model).tool(nap), clock.runner().budget(&Budget::tokens(20_000)));
    let settled = clock.block_on(runner.run(agent.text_task(&runner, "lead", "Go.")));
    assert_eq!(clock.now(), 10 * SECOND);
    let told = texts(&settled.result().unwrap().transcript[2]).concat();
    assert_eq!((told.as_str(), settled.usage().tool_calls), ("[8][7][6][5][4][3][2][1]", 8));
}

#[test]
fn whatever_goes_wrong_with_a_call_goes_back_to_the_model() {
    let clock = &VirtualClock::new();
    let cases = [
        ("risky", r#"{"n": "one"}"#, "at `n`"),
        ("risky", r#"{"n": 1"#, "Correct them and call again"),
        ("risky", "", "n"),
        ("risky", "[1]", "do not fit"),
        ("risky", r#"{"n": 99999999999}"#, "do not fit"),
        ("frisky", "{}", r#"no tool "frisky". The tools are ["risky"]"#),
        ("risky", r#"{"n": 1}"#, "The tool failed: no such file"),
        ("risky", r#"{"n": 2}"#, "timed out: no result in 5s\nIt may have taken effect"),
        ("risky", r#"{"n": 3}"#, "crashed: out of range"),
        ("risky", "{n: 4,}", "refused: 4 is private"),
    ];
    let (made, ran) = (cases.map(|(name, with, _)| (name, with)), RefCell::new(Vec::new()));
    let model = Provider::calling(clock, &made);
    let risky = tool("risky", "", |Number { n }| {
        ran.borrow_mut().push(n);
        async move {
            match n {
                1 => Err::<(), _>("no such file"),
                2 => pending().await,
                _ => crash(),
            }
        }
    });
    let agent = Agent::new(&model)
        .tool(risky.timeout(5 * SECOND))
        .before_call(|_, with| if with["n"] == 4 { Err("4 is private") } else { Ok(()) });
    let answer = ask(clock, &agent);
    for (result, (.., expected)) in results(&answer.transcript[2]).into_iter().zip(cases) {
        assert!(result.is_error && result.text.contains(expected), "{}", result.text);
    }
    assert_eq!((answer.value.as_str(), ran.take()), ("done", vec![1, 2, 3]));
}

#[test]
fn only_a_repeatable_tool_is_tried_again() {
    let clock = &VirtualClock::new();
    let model = Provider::calling(clock, &[("flaky", r#"{"n": 1}"#)]);
    let runs = Cell::new(0);
    let flaky = tool("flaky", "", |_: Number| {
        runs.set(runs.get() + 1);
        ready(if runs.get() < 3 { Err("busy") } else { Ok("fine") })
    });
    let told = |flaky| {
        let answer = ask(clock, &Agent::new(&model).tool(flaky));
        (texts(&answer.transcript[2]).concat(), runs.take())
    };
    assert_eq!(told(flaky.clone().retries(5)), ("The tool failed: busy".into(), 1));
    assert_eq!(told(flaky.clone().repeatable()), ("fine".into(), 3));
    assert_eq!(told(flaky.repeatable().retries(1)), ("The tool failed: busy".into(), 2));
}

#[test]
fn a_failed_turn_is_retried_alone_and_a_broken_reply_runs_nothing() {
    let (clock, asked, ran) = (&VirtualClock::new(), Cell::new(0), RefCell::new(Vec::new()));
    let model = Provider::fallible(clock, |_| match asked.replace(asked.get() + 1) {
        0 => Ok(calls([("note", number(0))]).stopped(StopReason::CutOff)),
        1 => Ok(calls([("note", number(1))]).stopped(StopReason::Unfinished)),
        2 => Ok(calls([("note", number(2))])),
        3 => Err(ModelError::new(ErrorKind::Network, "torn")),
        _ => Ok("done".into()),
    });
    let note = tool("note", "", |Number { n }| {
        ran.borrow_mut().push(n);
        ready(Ok::<_, String>("noted"))
    });
    let answer = ask(clock, &Agent::new(&model).tool(note));
    assert_eq!((answer.transcript.len(), ran.take()), (4, vec![2]));
}

#[test]
fn a_long_result_is_cut_between_characters_and_says_so() {
    let clock = &VirtualClock::new();
    let model = Provider::calling(clock, &[("read", r#"{"n": 20000}"#), ("read", r#"{"n": 2}"#)]);
    let read = tool("read", "", |Number { n }| ready(Ok::<_, String>("語".repeat(n as usize))));
    let answer = ask(clock, &Agent::new(&model).tool(read));
    let expected = format!("{}\n[Cut after 31998 of 60000 bytes.]", "語".repeat(10_666));
    assert_eq!(texts(&answer.transcript[2]), [&expected, "語語"]);
}

#[test]
fn the_models_turns_go_back_unchanged_and_marked_for_the_cache() {
    let clock = &VirtualClock::new();
    let mut first = calls([("echo", "{ 'n':1 }")]);
    first.text = "<think>Hm.</think>".into();
    first.provider_turn = Some(ProviderTurn::new("", r#"[{"signature": "abc"}]"#));
    let model =
        Provider::new(clock, |it| if turn(it) == 0 { first.clone() } else { "done".into() });
    let echo = tool("echo", "", |Number { n }| ready(Ok::<_, String>(n)));
    ask(clock, &Agent::new(&model).tool(echo).request(|request| request.temperature(0.5)));
    assert!(model.last_request().messages[1] == first.to_message());
    assert!(
        model.requests.borrow().iter().all(|it| it.cache_messages && it.temperature == Some(0.5))
    );
}

#[test]
fn listed_tools_get_their_own_calls_checked_by_their_own_schemas() {
    let clock = &VirtualClock::new();
    let made = [("c", r#"{"x": 1}"#), ("b", "{}"), ("a", ""), ("d", r#"{"y": 2}"#)];
    let model = Provider::calling(clock, &made);
    let listed = [
        ("a", json!({"type": "object"})),
        ("b", json!({"type": "object", "required": ["x"]})),
        ("c", json!({"type": "object", "required": ["x"]})),
        ("d", json!({"$ref": "urn:elsewhere"})),
    ];
    let tools = listed.map(|(name, schema)| {
        dynamic_tool(name, "", schema, move |with: Value| {
            ready(Ok::<_, String>(format!("{name}{with}")))
        })
    });
    let answer = ask(clock, &Agent::new(&model).tools(tools));
    let told = texts(&answer.transcript[2]);
    assert_eq!([told[0], told[2], told[3]], [r#"c{"x":1}"#, "a{}", r#"d{"y":2}"#]);
    assert!(told[1].starts_with("Not run: the arguments do not fit"), "{}", told[1]);
}

#[test]
fn tools_that_no_provider_takes_are_refused_before_any_turn() {
    let clock = &VirtualClock::new();
    let (model, runner) = (Provider::calling(clock, &[]), clock.runner());
    let object = || json!({"type": "object"});
    for (name, schema, expected) in [
        ("read file", object(), "is not 1 to 64 letters"),
        ("read", object(), "two tools are named `read`"),
        ("list", json!({"type": "string"}), "must be a struct"),
    ] {
        let tools = [("read", object()), (name, schema)]
            .map(|(name, schema)| dynamic_tool(name, "", schema, |_| ready(Ok::<_, String>(()))));
        let lead = Agent::new(&model).tool(Agent::new(&model).tools(tools).into_tool("worker", ""));
        let settled = clock.block_on(runner.run(lead.text_task(&runner, "lead", "Go.")));
        let failure = settled.into_result().unwrap_err();
        assert!(failure.kind() == FailureKind::Refused && failure.to_string().contains(expected));
    }
    assert_eq!(model.asked(), 0);
}

#[test]
fn turns_and_calls_pass_gates_of_their_own() {
    let clock = &VirtualClock::new();
    let model = Provider::calling(clock, &[("nap", r#"{"n": 1}"#); 3]);
    let nap = tool("nap", "", |_: Number| async {
        clock.sleep(SECOND).await;
        Ok::<_, String>(())
    });
    let (turns, money) = (Budget::calls(3), Budget::cost(Money::cents(100)));
    let nap = nap.using(Resource::new("disk", 1)).using(&money).cost(Money::cents(2));
    let limit = Resource::new("model", 9).rate(Rate::requests_per_second(1));
    ask(clock, &Agent::new(&model).using(&turns).using(limit).tool(nap));
    assert_eq!((clock.now(), turns.spent(), money.spent()), (5 * SECOND, 2, Money::cents(6)));
}

#[test]
fn arguments_of_only_foreign_keys_do_not_fit_at_any_depth() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Filter {
        owner: Option<String>,
    }
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Delete {
        only: Filter,
    }
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Nothing {}

    let clock = &VirtualClock::new();
    let made = [("delete", r#"{"only": {"user": "ann"}}"#), ("list", r#"{"all": true}"#)];
    let model = Provider::calling(clock, &made);
    let delete = tool("delete", "", |args: Delete| ready(Ok::<_, String>(args.only.owner)));
    let list = tool("list", "", |_: Nothing| ready(Ok::<_, String>("listed")));
    let answer = ask(clock, &Agent::new(&model).tool(delete).tool(list));
    let told = texts(&answer.transcript[2]);
    assert!(told[0].contains("keys among `owner`") && told[1] == "listed", "{told:?}");
}

#[test]
fn a_journal_keeps_the_doubt_that_the_model_was_told_of() {
    for (n, is_repeatable, is_in_doubt) in [(0, false, false), (1, false, true), (1, true, false)] {
        let (clock, journal) = (&VirtualClock::new(), fanlane::testing::MemoryJournal::new());
        let model = Provider::new(clock, |request| match turn(request) {
            0 => calls([("send", number(n))]),
            _ => texts(&request.messages[2]).concat().into(),
        });
        let send = tool("send", "", |Number { n }| async move {
            if n == 0 { Err::<(), _>("no such address") } else { crash() }
        });
        let agent = Agent::new(&model).tool(if is_repeatable { send.repeatable() } else { send });
        let runner = clock.runner().journal(&journal);
        for _ in 0..2 {
            let settled = clock.block_on(runner.run(agent.text_task(&runner, "lead", "Go.")));
            let says_so = settled.result().unwrap().contains("may have taken effect");
            assert_eq!((says_so, model.asked()), (is_in_doubt, 2));
        }
    }
}
