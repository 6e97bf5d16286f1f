use fanlane::graph::{Blueprint, BlueprintError, Branch, Limits, PlannedNode};
use fanlane::testing::VirtualClock;
use fanlane::{FailureKind, Runner, once};
use futures_lite::future::block_on;

use crate::{Error, after, kind, runner};

const UNLIMITED: Limits = Limits { nodes: usize::MAX, width: usize::MAX, depth: usize::MAX };

/// `"b a c"` is the node `b`, which depends on `a` and `c`.
fn plan(lines: &[&str]) -> Vec<PlannedNode> {
    let node = |line: &&str| {
        let mut words = line.split(' ');
        PlannedNode::new(words.next().unwrap(), words)
    };
    lines.iter().map(node).collect()
}

fn refusal(lines: &[&str], limits: Limits) -> String {
    Blueprint::new(plan(lines), limits).unwrap_err().to_string()
}

#[test]
fn a_cycle_is_refused_with_its_members_only() {
    let nodes = plan(&["tail a", "root", "a root b", "b c", "c a"]);
    let cycle = Blueprint::new(nodes, UNLIMITED).unwrap_err();
    assert_eq!(cycle, BlueprintError::Cycle(["a", "b", "c"].map(String::from).into()));
    assert_eq!(refusal(&["a a"], UNLIMITED), r#"the dependencies form a cycle: "a" needs "a""#);
}

#[test]
fn unknown_and_repeated_names_are_refused() {
    assert_eq!(refusal(&["a b"], UNLIMITED), r#""a" depends on "b", which is not in the plan"#);
    assert_eq!(refusal(&["a", "a"], UNLIMITED), r#"two nodes are named "a""#);
    assert_eq!(refusal(&["a", "b a a"], UNLIMITED), r#""b" lists the dependency "a" twice"#);
}

#[test]
fn a_plan_may_reach_each_limit_but_not_pass_it() {
    let diamond = ["a", "b a", "c a", "d a b c"];
    let exact = Limits { nodes: 4, width: 2, depth: 3 };
    assert_eq!(Blueprint::new(plan(&diamond), exact).unwrap().nodes(), plan(&diamond));
    for (limits, reason) in [
        (Limits { nodes: 3, ..exact }, "the plan has 4 nodes, and the limit is 3"),
        (Limits { width: 1, ..exact }, "the plan has 2 nodes side by side, and the limit is 1"),
        (Limits { depth: 2, ..exact }, "the plan has a chain of 3 nodes, and the limit is 2"),
    ] {
        assert_eq!(refusal(&diamond, limits), reason);
    }
}

#[cfg(feature = "serde")]
#[test]
fn a_planner_must_list_dependencies_but_may_leave_out_the_rest() {
    let parse = serde_json::from_str::<Vec<PlannedNode>>;
    let json = r#"[{"name": "a", "dependencies": [], "why": "ignored"},
                   {"name": "b", "dependencies": ["a"], "required": false}]"#;
    let expected = [PlannedNode::new("a", []), PlannedNode::new("b", ["a"]).optional()];
    assert_eq!(parse(json).unwrap(), expected);
    let misspelt = parse(r#"[{"name": "b", "deps": ["a"]}]"#).unwrap_err();
    assert!(misspelt.to_string().starts_with("unknown field `deps`"));
    let missing = parse(r#"[{"name": "b"}]"#).unwrap_err();
    assert!(missing.to_string().starts_with("missing field `dependencies`"));
}

#[cfg(feature = "serde")]
#[test]
fn a_planner_may_add_remarks_but_no_field_that_was_meant_to_have_an_effect() {
    let parse = |more: &str| {
        let json = format!(r#"{{"name": "a", "dependencies": [], {more}}}"#);
        serde_json::from_str::<PlannedNode>(&json).map_err(|error| error.to_string())
    };
    let remarks = r#""id": 1, "reasoning": ["r"], "description": "d", "instruction": "Go.""#;
    let node = parse(remarks).unwrap();
    assert_eq!(node.instruction, "Go.");
    assert_eq!(serde_json::from_value::<PlannedNode>(serde_json::json!(node)).unwrap(), node);

    for field in ["instructions", "instrution", "Required", "optional", "prompt", "description"] {
        let error = parse(&format!(r#""{field}": "x""#)).unwrap_err();
        assert!(error.starts_with(&format!("unknown field `{field}`, expected one of")), "{error}");
    }
    assert!(parse(r#""name": "b""#).unwrap_err().starts_with("duplicate field `name`"));
}

#[cfg(feature = "serde")]
#[test]
fn a_caller_adds_fields_by_flattening() {
    #[derive(serde::Deserialize)]
    struct Step {
        #[serde(flatten)]
        node: PlannedNode,
        tool: String,
    }
    let json = r#"{"name": "a", "dependencies": [], "tool": "search", "size": 1}"#;
    let Step { node, tool } = serde_json::from_str(json).unwrap();
    assert_eq!((node, &*tool), (PlannedNode::new("a", []), "search"));
}

#[test]
fn an_empty_plan_and_a_blank_name_are_refused() {
    assert_eq!(refusal(&[], UNLIMITED), "the plan has no nodes");
    assert_eq!(refusal(&["a", ""], UNLIMITED), "node 2 of the plan has a blank name");
    assert_eq!(refusal(&["\t"], UNLIMITED), "node 1 of the plan has a blank name");
}

#[test]
fn a_planned_failure_counts_only_if_its_node_is_required() {
    for required in [false, true] {
        let clock = &VirtualClock::new();
        let mut nodes = plan(&["join good bad", "bad", "good"]);
        nodes[1].required = required;
        let mut graph = runner(clock).graph();
        let handles = graph.follow(Blueprint::new(nodes, UNLIMITED).unwrap(), |(node, inputs)| {
            let complete = Vec::from_iter(inputs.iter().map(|input| input.result().is_ok()));
            after(clock, "node", 1, if node.name == "bad" { Err("down") } else { Ok(complete) })
        });
        let outcome = clock.block_on(graph);
        let join = outcome.get(&handles[0]).unwrap().into_result();
        if required {
            let gap = join.unwrap_err();
            assert_eq!((&*gap.node, gap.kind), ("join", FailureKind::Skipped));
        } else {
            assert_eq!(join, Ok(vec![true, false]));
        }
        assert_eq!(outcome.failure().is_some(), required);
        assert_eq!(
            outcome.nodes().nth(handles[1].index()).and_then(kind),
            Some(FailureKind::Error)
        );
    }
}

/// Runs a plan in which each node gives one more than the sum of its inputs.
fn value_of_first(nodes: Vec<PlannedNode>) -> usize {
    let mut graph = Runner::untimed().graph();
    let handles = graph.follow(Blueprint::new(nodes, UNLIMITED).unwrap(), |(_, inputs)| {
        let sum: usize = inputs.into_iter().flat_map(Branch::<usize>::into_result).sum();
        once("node", async move { Ok::<_, Error>(sum + 1) })
    });
    block_on(graph.into_future()).get(&handles[0]).unwrap().into_result().unwrap()
}

#[test]
fn a_hundred_thousand_nodes_run_as_a_chain_or_a_fan_and_are_refused_as_a_ring() {
    const NODES: usize = 100_000;
    let node = |n: usize, inputs: std::ops::Range<usize>| {
        PlannedNode::new(n.to_string(), inputs.map(|input| input.to_string()))
    };
    let mut chain = Vec::from_iter((0..NODES).map(|n| node(n, n + 1..NODES.min(n + 2))));
    assert_eq!(value_of_first(chain.clone()), NODES);
    let fan = (0..NODES).map(|n| node(n, 1..if n == 0 { NODES } else { 1 }));
    assert_eq!(value_of_first(fan.collect()), NODES);
    chain[NODES - 1] = node(NODES - 1, 0..1);
    let ring = Blueprint::new(chain, UNLIMITED);
    assert!(matches!(ring, Err(BlueprintError::Cycle(members)) if members.len() == NODES));
}
