use std::future::ready;

use fanlane_llm::agent::Limit;
use fanlane_llm::tool;

use super::*;

/// Calls `look` with the number for each turn, until it must answer.
fn restless(clock: &VirtualClock, argument: fn(usize) -> usize) -> Provider<'static> {
    Provider::new(clock, move |request| match must_answer(request) {
        true => "so far".into(),
        false => calls([("look", number(argument(turn(request))))]),
    })
}

#[test]
fn the_last_turn_asks_for_the_answer() {
    let clock = &VirtualClock::new();
    let model = restless(clock, |turn| turn);
    let agent = Agent::new(&model).tool(tool("look", "", |_: Number| ready(Ok::<_, String>("no"))));
    let answer = ask(clock, &agent);
    assert_eq!((answer.cut_short, model.asked()), (Some(Limit::Turns), 25));
    assert!(answer.transcript[48].text.contains("the turns ran out"));
    assert!(answer.transcript[..49] == model.last_request().messages);
    assert_eq!(ask(clock, &agent.max_turns(1)).transcript.len(), 2);
}

#[test]
fn a_model_that_goes_on_calling_in_its_last_turn_runs_nothing_more() {
    let clock = &VirtualClock::new();
    let model = Provider::new(clock, |request| calls([("look", number(turn(request)))]));
    let look = tool("look", "", |_: Number| ready(Ok::<_, String>("no")));
    let (agent, runner) = (Agent::new(&model).tool(look).max_turns(3), clock.runner());
    let settled = clock.block_on(runner.run(agent.text_task(&runner, "lead", "Go.")));
    assert_eq!((settled.is_ok(), settled.usage().tool_calls, model.asked()), (false, 2, 5));
}

#[test]
fn a_loop_of_the_same_calls_and_results_is_ended() {
    let cases: [(fn(usize) -> usize, _); 2] = [(|_| 0, 4), (|turn| turn % 3, 6)];
    for (argument, turns) in cases {
        let clock = &VirtualClock::new();
        let model = restless(clock, argument);
        let look = tool("look", "", |_: Number| ready(Ok::<_, String>("no")));
        let answer = ask(clock, &Agent::new(&model).tool(look));
        assert_eq!((answer.cut_short, model.asked()), (Some(Limit::Repeats), turns));
    }
}

#[test]
fn the_same_call_with_new_results_is_no_loop() {
    let clock = &VirtualClock::new();
    let model = restless(clock, |_| 0);
    let look = tool("look", "", |_: Number| ready(Ok::<_, String>(clock.now())));
    assert_eq!(ask(clock, &Agent::new(&model).tool(look)).cut_short, Some(Limit::Turns));
}

#[test]
fn calls_past_the_limit_of_a_turn_do_not_run() {
    let clock = &VirtualClock::new();
    let model = Provider::calling(clock, &[("look", r#"{"n": 1}"#); 1_000]);
    let look = tool("look", "", |_: Number| ready(Ok::<_, String>("seen")));
    let answer = ask(clock, &Agent::new(&model).tool(look));
    let told = texts(&answer.transcript[2]);
    assert!(told[..32].iter().all(|&text| text == "seen"));
    assert!(told.len() == 1_000 && told[32..].iter().all(|text| text.contains("only 32 calls")));
}
