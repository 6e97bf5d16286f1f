use std::future::{pending, ready};

use fanlane::{FailureKind, Report, Resource};
use fanlane_llm::{ErrorKind, tool};

use super::*;

/// Gives `width` assignments to its first tool, and answers with what came back.
fn delegating(clock: &VirtualClock, width: usize) -> Provider<'static> {
    Provider::new(clock, move |request| match (turn(request), request.tools[0].name()) {
        (0, "look") => calls([("look", number(1))]),
        (0, _) => calls((0..width).map(|n| ("sub", assignment(n)))),
        _ => texts(request.messages.last().unwrap()).concat().into(),
    })
}

#[test]
fn a_tree_five_deep_ends_on_one_permit() {
    let clock = &VirtualClock::new();
    let model = delegating(clock, 2);
    let look = tool("look", "", |_: Number| async {
        clock.sleep(SECOND).await;
        Ok::<_, String>("x")
    });
    let mut agent = Agent::new(&model).tool(look).boxed_local();
    for _ in 0..5 {
        agent = Agent::new(&model).tool(agent.into_tool("sub", "")).max_subagents(62).boxed_local();
    }
    let runner = clock.runner().concurrency(1).using(Resource::new("everything", 1));
    let settled = clock.block_on(runner.run(agent.text_task(&runner, "lead", "Go.")));
    assert_eq!(settled.result().unwrap().value, "x".repeat(32));
    assert_eq!((settled.usage().calls(), clock.now()), (63 * 2 + 32, (63 * 2 + 32) * SECOND));
}

#[test]
fn a_model_that_spawns_for_ever_is_stopped_by_the_defaults() {
    for width in [1, 3, 100] {
        let (clock, deepest) = (&VirtualClock::new(), Cell::new(0));
        let model = Provider::new(clock, |request| {
            let depth = request.messages[0].text.matches('/').count();
            deepest.set(deepest.get().max(depth));
            let below =
                |n| assignment(format!("{}/{}.{n}", request.messages[0].text, turn(request)));
            if must_answer(request) {
                "enough".into()
            } else {
                calls((0..width).map(|n| ("sub", below(n))))
            }
        });
        let answer = ask(clock, &Agent::new(&model).delegate("sub", ""));
        let agents = model.requests.borrow().iter().filter(|request| turn(request) == 0).count();
        assert_eq!((answer.value.as_str(), agents), ("enough", 51));
        assert!(
            model.asked() <= 51 * 25 && deepest.get() <= 5 && (width > 1 || deepest.get() == 5)
        );
    }
}

#[test]
fn a_subagent_sees_only_its_own_prompt_and_task() {
    let clock = &VirtualClock::new();
    let (large, small) = (delegating(clock, 1), Provider::new(clock, |_| "found".into()));
    let worker = Agent::new(&small).system("You work.").into_tool("sub", "");
    assert_eq!(ask(clock, &Agent::new(&large).system("You lead.").tool(worker)).value, "found");
    assert!(small.last_request() == Request::new("0").system("You work."));
}

#[test]
fn a_parent_is_told_of_a_subagent_that_was_cut_short_or_failed() {
    let clock = &VirtualClock::new();
    let (lead, worker) = (delegating(clock, 1), Provider::new(clock, |_| "a part".into()));
    let broken =
        Provider::fallible(clock, |_| Err(ModelError::new(ErrorKind::BadRequest, "too long")));
    let told = |worker| ask(clock, &Agent::new(&lead).tool(worker)).value;
    assert_eq!(
        told(Agent::new(&worker).max_turns(1).into_tool("sub", "")),
        "[Cut short, as the turns ran out. This may be incomplete.]\na part"
    );
    assert_eq!(
        told(Agent::new(&broken).into_tool("sub", "")),
        "The subagent gave no answer: sub: failed: too long"
    );
    let stuck =
        Agent::new(&lead).tool(tool("look", "", |_: Number| pending::<Result<(), String>>()));
    let answer =
        ask(clock, &Agent::new(&lead).tool(stuck.into_tool("sub", "").timeout(9 * SECOND)));
    assert!(
        answer.contains("past the deadline") && answer.contains("may have happened"),
        "{}",
        *answer
    );
}

#[test]
fn a_subagents_bad_key_ends_the_tree() {
    let clock = &VirtualClock::new();
    let (large, runner) = (delegating(clock, 2), clock.runner());
    let small =
        Provider::fallible(clock, |_| Err(ModelError::new(ErrorKind::Billing, "no credit")));
    let lead = Agent::new(&large).tool(Agent::new(&small).into_tool("sub", ""));
    let settled = clock.block_on(runner.run(lead.text_task(&runner, "lead", "Go.")));
    assert_eq!((settled.result().unwrap_err().kind(), large.asked()), (FailureKind::Fatal, 1));
}

#[test]
fn a_hook_covers_the_agents_below_it() {
    let clock = &VirtualClock::new();
    let model = delegating(clock, 1);
    let worker =
        Agent::new(&model).tool(tool("look", "", |_: Number| ready(Ok::<_, String>("seen"))));
    let lead = Agent::new(&model)
        .before_call(|tool, _| if tool == "look" { Err("no looking") } else { Ok(()) })
        .tool(worker.into_tool("sub", ""));
    assert_eq!(ask(clock, &lead).value, "Not run: the call was refused: no looking");
}

#[test]
fn a_report_shows_the_tree_in_bounded_space() {
    let (clock, report) = (&VirtualClock::new(), Report::new());
    let (model, runner) = (delegating(clock, 3), clock.runner().report(&report));
    let worker = Agent::new(&model).tool(tool("look", "", |_: Number| ready(Err::<(), _>("no"))));
    let lead = Agent::new(&model).tool(worker.into_tool("sub", ""));
    let settled = clock.block_on(runner.run(lead.text_task(&runner, "lead", "Go.")));

    let summary = report.summary();
    let rows = summary.tree.iter().map(|it| (it.depth, it.kind, &*it.name, it.tasks, it.succeeded));
    let expected = [
        (0, "agent", "lead", 1, 1),
        (1, "llm", "", 2, 2),
        (1, "agent", "sub", 3, 3),
        (2, "llm", "", 6, 6),
        (2, "tool", "look", 3, 0),
    ];
    assert_eq!(Vec::from_iter(rows), expected);
    assert_eq!(summary.tree[0].usage, settled.usage());
    assert!(summary.to_string().contains("\n    tool look "), "{summary}");

    clock.block_on(runner.parallel((0..100).map(|n| lead.text_task(&runner, n, "Go."))));
    let tree = report.summary().tree;
    assert_eq!((tree.len(), &*tree[80].name, tree[80].tasks), (17 * 5, "(others)", 85));
}
