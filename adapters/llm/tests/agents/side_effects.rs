//! A resumed run in which a call would now end differently.

use std::future::ready;

use fanlane::testing::MemoryJournal;
use fanlane::{Budget, Runner};
use fanlane_llm::{LocalBoxAgent, tool};
use futures_lite::{FutureExt, future::zip};

use super::*;

/// What lasts from run to run.
///
/// The model's goal is its script, such as `act 1, sub a; act 2`, with `;` between turns and `,`
/// between the calls of one. A subagent's script is found by its name. The answer is all it was told.
struct World {
    clock: VirtualClock,
    journal: MemoryJournal,
    model: Provider<'static>,
    /// The arguments of `act`.
    acts: RefCell<Vec<u32>>,
}

/// What one run did.
#[derive(Debug, PartialEq)]
struct Did {
    acts: Vec<u32>,
    turns: usize,
}

const NOTHING: Did = Did { acts: Vec::new(), turns: 0 };

impl World {
    fn new(subagents: &'static [(&str, &str)]) -> Self {
        let (clock, ids) = (VirtualClock::new(), Cell::new(0));
        let model = Provider::new(&clock, move |request| {
            let goal = request.messages[0].text.as_str();
            let script = subagents.iter().find(|it| it.0 == goal).map_or(goal, |it| it.1);
            let call = |text: &str| match text.trim().split_once(' ').unwrap() {
                ("sub", name) => ("sub", assignment(name)),
                ("act", n) => ("act", number(n.parse().unwrap())),
                ("ask", n) => ("ask", number(n.parse().unwrap())),
                (_, n) => ("read", number(n.parse().unwrap())),
            };
            match script.split(';').nth(turn(request)).filter(|_| !must_answer(request)) {
                Some(made) => {
                    let mut reply = calls(made.split(',').map(call));
                    // Most providers never use an id twice, so a turn that is taken again differs.
                    for call in reply.tool_calls.iter_mut().filter(|_| goal.contains(' ')) {
                        call.id = format!("c{}", ids.replace(ids.get() + 1));
                    }
                    reply
                }
                None => Vec::from_iter(request.messages.iter().flat_map(texts)).join("|").into(),
            }
        });
        Self { clock, journal: MemoryJournal::new(), model, acts: RefCell::default() }
    }

    /// Its `act` takes `n` seconds.
    fn agent_with(&self, is_repeatable: bool) -> LocalBoxAgent<'_> {
        let act = tool("act", "", move |Number { n }| {
            self.acts.borrow_mut().push(n);
            async move {
                self.clock.sleep(n * SECOND).await;
                Ok::<_, String>(format!("did {n}"))
            }
        });
        let act = if is_repeatable { act.repeatable() } else { act };
        let read = tool("read", "", |Number { n }| ready(Ok::<_, String>(format!("read {n}"))));
        Agent::new(&self.model).tool(act).tool(read.repeatable()).delegate("sub", "").boxed_local()
    }

    /// An agent that can also call `ask`, which gives `reply` under a budget of `most_calls`.
    fn asking(&self, reply: Result<u32, &'static str>, most_calls: u64) -> LocalBoxAgent<'_> {
        let ask = tool("ask", "", move |_: Number| ready(reply)).repeatable();
        self.agent().tool(ask.using(Budget::calls(most_calls))).boxed_local()
    }

    fn agent(&self) -> LocalBoxAgent<'_> {
        self.agent_with(false)
    }

    /// An agent whose hook refuses the calls with these numbers or names.
    fn refusing<'a>(&'a self, refused: &'a [&str], words: &'a str) -> LocalBoxAgent<'a> {
        let hook = move |_: &str, with: &serde_json::Value| {
            let what = with["task"].as_str().map_or(with["n"].to_string(), String::from);
            if refused.contains(&&*what) { Err(words) } else { Ok(()) }
        };
        self.agent().before_call(hook).boxed_local()
    }

    fn runner(&self) -> Runner<VirtualClock> {
        self.clock.runner().journal(&self.journal)
    }

    async fn answer(&self, agent: &Agent<impl Code>, script: &str) -> Result<String, String> {
        let runner = self.runner();
        let result = runner.run(agent.text_task(&runner, "lead", script)).await.into_result();
        result.map(|answer| answer.value).map_err(|failure| failure.to_string())
    }

    fn did(&self) -> Did {
        let turns = self.model.requests.take().len();
        Did { acts: self.acts.take(), turns }
    }

    fn run(&self, agent: &Agent<impl Code>, script: &str) -> (Did, String) {
        let answer = self.clock.block_on(self.answer(agent, script)).unwrap();
        (self.did(), answer)
    }

    fn kill(&self, agent: &Agent<impl Code>, script: &str, after: Duration) -> Did {
        let run = async { panic!("it ended with {:?}", self.answer(agent, script).await) };
        self.clock.block_on(run.or(self.clock.sleep(after)));
        self.did()
    }

    /// Checks that `second` only replays what `first` has done, and gives the answer.
    #[track_caller]
    fn replays(&self, first: &Agent<impl Code>, second: &Agent<impl Code>, script: &str) -> String {
        let (did, answer) = self.run(first, script);
        assert!(!did.acts.is_empty());
        assert_eq!(self.run(second, script), (NOTHING, answer.clone()), "{script}");
        answer
    }
}

#[test]
fn a_refusal_stands_once_a_side_effect_has_followed() {
    let subagents = &[("asks", "act 1"), ("acts", "act 2")];
    for script in
        ["act 1; act 2", "sub asks; act 2", "act 1; sub acts", "act 1; read 3; act 2, act 4"]
    {
        for refused_now in [&[][..], &["1"]] {
            let world = World::new(subagents);
            let second = world.refusing(refused_now, "never");
            let answer = world.replays(&world.refusing(&["1"], "not now"), &second, script);
            assert!(answer.contains("refused: not now"), "{answer}");
        }
    }
}

#[test]
fn a_refused_call_may_run_later_if_no_side_effect_has_followed() {
    // Neither a read, a call beside it nor a refused call is one.
    for (script, acts) in [
        ("act 1; read 3", vec![1]),
        ("act 1, act 3", vec![1]),
        ("act 1; act 2", vec![1, 2]),
        ("sub asks, act 3; read 3", vec![1]),
    ] {
        let world = World::new(&[("asks", "act 1")]);
        world.run(&world.refusing(&["1", "2"], "not now"), script);
        let (did, answer) = world.run(&world.refusing(&[], ""), script);
        assert_eq!((did.acts, answer.contains("refused")), (acts, false), "{script}");
    }
}

#[test]
fn a_finished_call_is_replayed_whatever_a_hook_now_says() {
    for script in ["act 1; act 2", "read 1; act 2", "sub acts; act 2", "act 2; sub reads"] {
        let world = World::new(&[("acts", "act 1"), ("reads", "read 1")]);
        let second = world.refusing(&["1", "acts", "reads"], "no");
        world.replays(&world.refusing(&[], ""), &second, script);
    }
}

#[test]
fn a_subagent_that_has_started_goes_on_whatever_a_hook_now_says() {
    let world = World::new(&[("acts", "act 1; read 2")]);
    let did = world.kill(&world.refusing(&[], ""), "sub acts", 7 * SECOND / 2);
    assert_eq!(did.acts, [1]);
    let resumed = world.run(&world.refusing(&["acts"], "no"), "sub acts");
    assert_eq!(resumed, (Did { acts: vec![], turns: 3 }, "did 1|read 2".into()));
}

#[test]
fn a_call_that_a_gate_turned_away_runs_later_only_if_no_side_effect_has_followed() {
    for does_act in [false, true] {
        let world = &World::new(&[]);
        let agent = |most_calls| world.asking(Ok(7), most_calls);
        let script = if does_act { "ask 1; ask 2; act 1" } else { "ask 1; ask 2" };
        let (_, answer) = world.run(&agent(1), script);
        assert!(answer.starts_with("7|The call did not finish"), "{answer}");
        let expected =
            if does_act { (NOTHING, answer) } else { (Did { turns: 1, ..NOTHING }, "7|7".into()) };
        assert_eq!(world.run(&agent(9), script), expected);
    }
}

#[test]
fn a_retry_that_a_gate_turned_away_is_told_in_the_same_words_again() {
    let world = &World::new(&[]);
    world.replays(&world.asking(Err("busy"), 1), &world.asking(Ok(7), 9), "ask 1; act 1");
}

#[test]
fn a_call_that_was_cut_short_stays_so_once_a_side_effect_has_followed() {
    let (world, script) = (World::new(&[]), "act 9; act 1");
    assert_eq!(world.kill(&world.agent(), script, 3 * SECOND).acts, [9]);
    let (did, answer) = world.run(&world.agent(), script);
    assert!(did.acts == [1] && answer.contains("may have taken effect"), "{answer}");
    for agent in [world.refusing(&["9"], "no"), world.agent_with(true)] {
        assert_eq!(world.run(&agent, script), (NOTHING, answer.clone()));
    }
}

#[test]
fn a_limit_that_is_raised_repeats_no_side_effect() {
    let limits: [fn(LocalBoxAgent) -> LocalBoxAgent; 4] = [
        |agent| agent.max_calls(1),
        |agent| agent.max_depth(0),
        |agent| agent.max_subagents(1),
        |agent| agent.max_turns(4),
    ];
    for limit in limits {
        let world = World::new(&[("a", "read 1; read 2; read 3")]);
        world.replays(&limit(world.agent()), &world.agent(), "sub a, sub a; act 1");
    }
}

#[test]
fn a_limit_on_calls_that_is_lowered_repeats_none() {
    let limits: [fn(LocalBoxAgent) -> LocalBoxAgent; 3] =
        [|agent| agent.max_calls(1), |agent| agent.max_depth(0), |agent| agent.max_subagents(1)];
    for limit in limits {
        let world = World::new(&[("a", "read 1; read 2; read 3")]);
        world.replays(&world.agent(), &limit(world.agent()), "sub a, sub a; act 1");
    }
}

#[test]
fn a_hook_that_now_refuses_a_call_that_was_killed_does_not_deny_its_effect() {
    let world = World::new(&[]);
    assert_eq!(world.kill(&world.agent(), "act 9", 3 * SECOND).acts, [9]);
    let (_, answer) = world.run(&world.refusing(&["9"], "no"), "act 9");
    assert!(answer.contains("may have taken effect"), "{answer}");
}

#[test]
fn a_replay_gives_a_refusal_that_was_fixed() {
    let (world, script) = (World::new(&[("a", "act 1; act 2")]), "sub a; act 1; act 3");
    let (_, answer) = world.run(&world.refusing(&["1"], "no"), script);
    let (agent, runner) =
        (world.agent(), world.clock.runner().journal(&world.journal.as_ref().replay_only()));
    let replayed = world.clock.block_on(runner.run(agent.text_task(&runner, "lead", script)));
    assert_eq!((world.did(), replayed.into_result().unwrap().value), (NOTHING, answer));
}

/// Two subagents that each ask for one more. The first to ask is `quick`, but in a replay it is `slow`,
/// whose call then takes no time.
const RIVALS: &[(&str, &str)] = &[
    ("slow", "act 9; sub one"),
    ("quick", "read 1; read 2; sub other"),
    ("one", "act 1"),
    ("other", "act 2"),
];

#[test]
fn the_subagent_that_won_the_last_place_keeps_it() {
    let world = World::new(RIVALS);
    let agent = world.agent().max_subagents(3);
    let answer = world.replays(&agent, &agent, "sub slow, sub quick; act 3");
    assert!(answer.contains("all 3 subagents") && answer.contains("did 2"), "{answer}");
}

#[test]
fn subagents_below_a_fixed_result_still_count() {
    let world = World::new(&[("a", "sub b; read 1; read 2; read 3"), ("b", "read 1")]);
    let (agent, script) = (world.agent().max_subagents(2).max_turns(4), "sub a; act 1; sub b");
    let answer = world.replays(&agent, &agent, script);
    assert!(answer.contains("[Cut short") && answer.contains("all 2 subagents"), "{answer}");
}

#[test]
fn of_two_runs_at_once_that_are_told_different_things_only_one_goes_on() {
    let (world, script) = (World::new(&[]), "act 1; act 2");
    let (strict, lenient) = (world.refusing(&["1"], "no"), world.agent());
    let runner = world.runner().concurrency(1);
    let batch =
        runner.parallel([script, "read 1"].map(|goal| strict.text_task(&runner, "lead", goal)));
    let (batch, lenient) = world.clock.block_on(zip(batch, world.answer(&lenient, script)));
    assert_eq!((world.did().acts, lenient.as_deref()), (vec![1, 2], Ok("did 1|did 2")));
    let failure = batch[0].result().unwrap_err().to_string();
    assert!(failure.contains("another run") && batch[1].is_ok(), "{batch:?}");
    assert_eq!(world.run(&world.agent(), script), (NOTHING, lenient.unwrap()));
}

#[test]
fn two_runs_at_once_that_are_told_the_same_share_the_work() {
    let (world, script) = (World::new(&[("a", "act 1; act 3")]), "sub a; act 2, act 4");
    let agent = world.refusing(&["1"], "no");
    let both = zip(world.answer(&agent, script), world.answer(&agent, script));
    let (one, other) = world.clock.block_on(both);
    let did = world.did();
    assert_eq!((did.acts, did.turns, one.unwrap()), (vec![3, 2, 4], 6, other.unwrap()));
}

#[test]
fn a_turn_that_a_budget_has_refused_at_first_is_replayed() {
    for tokens in (2..=12).map(|thousands| 1_000 * thousands) {
        let (world, script) = (World::new(&[]), "act 1; act 2");
        let first = world.agent().using(Budget::tokens(tokens));
        _ = world.clock.block_on(world.answer(&first, script));
        world.clock.block_on(world.answer(&world.agent(), script)).unwrap();
        // A turn that asked for the answer early is of no use to the second run.
        let turns = world.model.requests.take().iter().filter(|it| !must_answer(it)).count();
        assert_eq!((world.acts.take(), turns), (vec![1, 2], 3), "{tokens} tokens");
    }
}

#[test]
fn a_subagent_that_fails_in_one_of_two_runs_at_once_lets_only_one_act() {
    for script in ["sub a; act 1", "sub a; read 1; act 1"] {
        for failing_starts in [0, 3, 20] {
            let world = World::new(&[("a", "read 1; read 2; read 3; read 4")]);
            let (failing, working) = (world.agent().max_turns(4), world.agent());
            let late = async {
                world.clock.sleep(failing_starts * SECOND).await;
                world.answer(&failing, script).await
            };
            _ = world.clock.block_on(zip(late, world.answer(&working, script)));
            assert_eq!(world.did().acts, [1], "{script}, {failing_starts}");
        }
    }
}

#[test]
fn a_rerun_starts_no_subagent_beyond_the_limit() {
    let world = World::new(RIVALS);
    let agent = world.agent().max_subagents(3);
    world.replays(&agent, &agent, "sub slow, sub quick");
}

#[test]
fn a_hook_hears_of_each_call_once_and_again_in_a_replay() {
    let world = World::new(&[("a", "sub b"), ("b", "act 1; read 1; read 2; read 3")]);
    let acts = &Cell::new(0);
    let count = |name: &str, _: &serde_json::Value| {
        acts.set(acts.get() + u32::from(name == "act"));
        Ok::<_, String>(())
    };
    let agent = world.agent().max_turns(4).before_call(count);
    for _ in 0..2 {
        world.run(&agent, "sub a; act 2");
        assert_eq!(acts.take(), 2);
    }
}

#[test]
fn a_subagent_with_the_goal_of_an_earlier_one_has_side_effects_of_its_own() {
    for half_seconds in (1..30).step_by(2) {
        let (world, script) =
            (World::new(&[("a", "act 0; read 1; read 2; read 3")]), "sub a; sub a");
        let agent = world.agent().max_turns(4);
        let killed = async { drop(world.answer(&agent, script).await) };
        world.clock.block_on(killed.or(world.clock.sleep(half_seconds * SECOND / 2)));
        assert_eq!(world.run(&agent, script).0.acts, [0, 0], "killed at {half_seconds}");
    }
}

#[test]
fn a_dry_run_counts_no_turn_that_builds_on_a_missing_result() {
    for script in ["sub a", "act 9"] {
        let (world, report) = (World::new(&[("a", "read 1")]), fanlane::Report::new());
        let agent = world.agent_with(true);
        world.kill(&agent, script, 3 * SECOND / 2);
        let runner = world.clock.runner().journal(&world.journal.as_ref().replay_only());
        let runner = runner.report(&report);
        let settled = world.clock.block_on(runner.run(agent.text_task(&runner, "lead", script)));
        assert_eq!(settled.result().unwrap_err().kind(), fanlane::FailureKind::NotKept);
        let dry_run = report.summary().dry_run.unwrap();
        assert_eq!((dry_run.kept, dry_run.to_make), (1, 1), "{script}");
    }
}
