use std::collections::BTreeSet;
use std::future::ready;

use fanlane::testing::MemoryJournal;
use fanlane_llm::tool;
use futures_lite::FutureExt;

use super::*;

/// A lead with three workers, each of which makes three calls and answers with their results.
fn team(clock: &VirtualClock) -> Provider<'static> {
    Provider::new(clock, |request| {
        match (request.messages[0].text.parse::<usize>(), turn(request)) {
            (Err(_), 0) => calls((0..3).map(|n| ("sub", assignment(n)))),
            (Ok(worker), turn @ 0..3) => calls([("act", number(3 * worker + turn))]),
            _ => Vec::from_iter(request.messages.iter().flat_map(texts)).join("|").into(),
        }
    })
}

#[test]
fn a_tree_killed_at_any_moment_pays_again_only_for_the_turns_in_flight() {
    for half_seconds in (1..34).step_by(2) {
        let (clock, journal, ran) =
            (&VirtualClock::new(), MemoryJournal::new(), RefCell::new(Vec::new()));
        let (model, runner) = (team(clock), clock.runner().journal(&journal));
        let act = tool("act", "", |Number { n }| {
            ran.borrow_mut().push(n);
            async move {
                clock.sleep(if n == 3 { 60 } else { 1 + n % 2 } * SECOND).await;
                if n == 6 {
                    crash()
                }
                if n == 0 { Err("no such file") } else { Ok(n) }
            }
        });
        let agent = Agent::new(&model).tool(act.timeout(4 * SECOND)).delegate("sub", "");
        let run = || runner.run(agent.text_task(&runner, "lead", "Go."));

        let asked_in_time = Cell::new(0);
        let kill = async {
            clock.sleep((half_seconds * SECOND / 2).saturating_sub(SECOND)).await;
            asked_in_time.set(if half_seconds > 1 { model.asked() } else { 0 });
            clock.sleep(SECOND.min(half_seconds * SECOND / 2)).await;
        };
        clock.block_on(async { drop(run().await) }.or(kill));
        let in_flight = model.asked().saturating_sub(asked_in_time.get()).min(3);

        let answer = clock.block_on(run()).into_result().unwrap().value;
        assert!(model.asked() <= 14 + in_flight, "killed at {half_seconds}: {}", model.asked());
        let all = ran.take();
        assert_eq!((all.len(), BTreeSet::from_iter(all).len()), (9, 9));
        let again = clock.block_on(run());
        assert_eq!((again.usage().calls(), &again.result().unwrap().value), (0, &answer));
    }
}

#[test]
fn a_call_that_was_killed_runs_again_only_if_it_is_repeatable() {
    for is_repeatable in [false, true] {
        let (clock, journal, runs) = (&VirtualClock::new(), MemoryJournal::new(), Cell::new(0));
        let model = Provider::calling(clock, &[("send", r#"{"n": 1}"#)]);
        let send = tool("send", "", |_: Number| async {
            runs.set(runs.get() + 1);
            clock.sleep(5 * SECOND).await;
            Ok::<_, String>("sent")
        });
        let agent = Agent::new(&model).tool(if is_repeatable { send.repeatable() } else { send });
        let runner = clock.runner().journal(&journal);
        let run = || runner.run(agent.text_task(&runner, "lead", "Go."));
        clock.block_on(async { drop(run().await) }.or(clock.sleep(3 * SECOND)));
        let told = texts(&clock.block_on(run()).result().unwrap().transcript[2]).concat();
        assert_eq!((runs.get(), model.asked()), (1 + u32::from(is_repeatable), 2));
        assert!(
            told.contains(if is_repeatable { "sent" } else { "may have taken effect" }),
            "{told}"
        );
    }
}

#[test]
fn the_same_call_at_another_place_is_not_taken_from_the_journal() {
    let (clock, journal, count) = (&VirtualClock::new(), MemoryJournal::new(), Cell::new(0));
    let model = Provider::new(clock, |request| match turn(request) {
        0 | 1 => calls([("next", number(0)), ("next", number(0))]),
        _ => Vec::from_iter(request.messages.iter().flat_map(texts)).concat().into(),
    });
    let next = tool("next", "", |_: Number| ready(Ok::<_, String>(count.replace(count.get() + 1))));
    let (agent, runner) = (Agent::new(&model).tool(next), clock.runner().journal(&journal));
    let answer = |goal| {
        clock
            .block_on(runner.run(agent.text_task(&runner, "lead", goal)))
            .into_result()
            .unwrap()
            .value
    };
    assert_eq!(["Go.", "Go on.", "Go."].map(answer), ["0123", "4567", "0123"]);
}

/// Runs a lead three times, whose subagent `levels` below it fails only in the first run. The lead
/// then calls `act` and answers. Gives the answers, and how often `act` ran.
fn with_a_failed_subagent(levels: usize, is_repeatable: bool) -> ([String; 3], u32) {
    let (clock, journal) = (&VirtualClock::new(), MemoryJournal::new());
    let (is_down, acts) = (Cell::new(true), Cell::new(0));
    let model = Provider::fallible(clock, |request| {
        let level = request.messages[0].text.parse().unwrap();
        Ok(match (level, turn(request)) {
            _ if level == levels && is_down.get() => return Err(ModelError::other("down")),
            _ if level == levels => "found".into(),
            (_, 0) => calls([("sub", assignment(level + 1))]),
            (0, 1) => calls([("act", number(0))]),
            _ => texts(&request.messages[2]).concat().into(),
        })
    });
    let act = tool("act", "", |_: Number| ready(Ok::<_, String>(acts.replace(acts.get() + 1))));
    let act = if is_repeatable { act.repeatable() } else { act };
    let agent = Agent::new(&model).tool(act).delegate("sub", "");
    let runner = clock.runner().journal(&journal);
    let answers = [(); 3].map(|()| {
        let settled = clock.block_on(runner.run(agent.text_task(&runner, "lead", "0")));
        assert!(is_down.replace(false) || is_repeatable || settled.usage().calls() == 0);
        settled.into_result().unwrap().value
    });
    (answers, acts.get())
}

#[test]
fn a_subagent_that_failed_stays_so_if_a_side_effect_has_followed() {
    for levels in [1, 2] {
        let (answers, acts) = with_a_failed_subagent(levels, false);
        assert!(answers.iter().all(|answer| answer.contains("gave no answer")), "{answers:?}");
        assert_eq!(acts, 1);
    }
}

#[test]
fn a_subagent_that_failed_goes_on_if_none_has() {
    let (answers, acts) = with_a_failed_subagent(1, true);
    assert!(answers[0].contains("gave no answer") && answers[1..] == ["found"; 2], "{answers:?}");
    assert_eq!(acts, 2);
}

#[test]
fn a_subagent_that_a_budget_cut_short_stays_so_only_if_a_side_effect_has_followed() {
    for does_act in [false, true] {
        let (clock, journal, acts) = (&VirtualClock::new(), MemoryJournal::new(), Cell::new(0));
        let model =
            Provider::new(clock, |request| match (request.tools[0].name(), turn(request)) {
                ("read", turn) if turn == 6 || must_answer(request) => {
                    format!("read {turn}").into()
                }
                ("read", turn) => calls([("read", number(turn))]),
                (_, 0) => calls([("sub", assignment("Read."))]),
                (_, 1) if does_act => calls([("act", number(0))]),
                _ => texts(&request.messages[2]).concat().into(),
            });
        let run = |most_calls| {
            let read = tool("read", "", |Number { n }| ready(Ok::<_, String>(n)));
            let sub = Agent::new(&model).tool(read).using(fanlane::Budget::calls(most_calls));
            let act =
                tool("act", "", |_: Number| ready(Ok::<_, String>(acts.replace(acts.get() + 1))));
            let lead = Agent::new(&model).tool(act).tool(sub.into_tool("sub", ""));
            let runner = clock.runner().journal(&journal);
            let settled = clock.block_on(runner.run(lead.text_task(&runner, "lead", "Go.")));
            settled.into_result().unwrap().value
        };
        let answers = [2, 2, 100].map(run);
        assert!(answers[..2].iter().all(|answer| answer.starts_with("[Cut short")), "{answers:?}");
        assert_eq!((answers[2] == "read 6", acts.get()), (!does_act, u32::from(does_act)));
    }
}

#[test]
fn of_several_agents_with_the_same_goal_each_keeps_its_own_failure() {
    let (clock, journal, subagents) = (&VirtualClock::new(), MemoryJournal::new(), Cell::new(0));
    let model = Provider::fallible(clock, |request| {
        Ok(match (request.messages[0].text.as_str(), turn(request)) {
            ("Look.", _) if subagents.replace(subagents.get() + 1) % 2 == 1 => {
                return Err(ModelError::new(fanlane_llm::ErrorKind::Declined, "no"));
            }
            ("Look.", _) => "found".into(),
            (_, 0) => calls([("sub", assignment("Look."))]),
            (_, 1) => calls([("act", number(0))]),
            _ => texts(&request.messages[2]).concat().into(),
        })
    });
    let act = tool("act", "", |_: Number| ready(Ok::<_, String>("done")));
    let agent = Agent::new(&model).tool(act).delegate("sub", "");
    let runner = clock.runner().journal(&journal);
    let [first, second] = [(); 2].map(|()| {
        let tasks = (0..4).map(|_| agent.text_task(&runner, "lead", "Go."));
        (clock.block_on(runner.parallel(tasks).fail_fast()).unwrap(), model.asked())
    });
    assert_eq!(first.0.iter().filter(|answer| answer.value == "found").count(), 2);
    assert_eq!(first, second);
}
