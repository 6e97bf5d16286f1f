use std::cell::{Cell, RefCell};
use std::rc::Rc;

use fanlane::graph::{Branch, Node};
use fanlane::testing::VirtualClock;
use fanlane::{Cache, CacheKey, Clock, Runner, Scope, Settled, once, task};
use futures_lite::future::{block_on, poll_once};

use crate::{Error, after, runner, secs};

#[test]
fn a_node_starts_when_its_own_inputs_are_ready() {
    let clock = &VirtualClock::new();
    let started = |name| once(name, async move { Ok(clock.now().as_secs()) });
    let mut graph = runner(clock).graph();
    let fast = graph.required((), |()| after(clock, "fast", 1, Ok(())));
    let slow = graph.required((), |()| after(clock, "slow", 12, Ok(())));
    let next = graph.required(fast, |()| started("next"));
    let join = graph.required((&next, slow), |_| started("join"));
    assert_eq!(clock.block_on(graph).get((next, join)), Ok((1, 12)));
}

#[test]
fn nodes_keep_to_the_concurrency_limit() {
    let clock = &VirtualClock::new();
    let mut graph = runner(clock).concurrency(3).graph();
    let root = graph.required((), |()| after(clock, "root", 1, Ok(1)));
    let fan =
        (0..9).map(|n| graph.required(&root, move |one| after(clock, "leaf", 1, Ok(n + one))));
    let fan = Vec::from_iter(fan);
    assert_eq!(clock.block_on(graph).get(fan), Ok((1..10).collect()));
    assert_eq!(clock.now(), secs(4));
}

#[test]
fn a_node_is_retried_without_remaking_its_task() {
    let made = &Cell::new(0);
    let mut graph = Runner::untimed().local_graph();
    let flaky = graph.required((), |()| {
        made.set(made.get() + 1);
        task("flaky", |attempt| async move { Ok::<_, Error>(attempt.number()) })
            .validate(|&number| if number == 3 { Ok(()) } else { Err("too soon") })
    });
    assert_eq!((block_on(graph.into_future()).get(flaky), made.get()), (Ok(3), 1));
}

#[test]
fn a_value_with_one_reader_need_not_be_clone() {
    #[derive(Debug, PartialEq)]
    struct Unique(u8);
    let mut graph = Runner::untimed().graph();
    let first = graph.required((), |()| once("first", async { Ok::<_, Error>(Unique(1)) }));
    let second =
        graph.required(first, |Unique(n)| once("second", async move { Ok(Unique(n + 1)) }));
    assert_eq!(block_on(graph.into_future()).get(second), Ok(Unique(2)));
}

#[test]
fn giving_a_handle_away_does_not_rob_a_slower_reader() {
    let clock = &VirtualClock::new();
    let mut graph = runner(clock).graph();
    let text = graph.required((), |()| after(clock, "text", 1, Ok(String::from("hi"))));
    let delay = graph.required((), |()| after(clock, "delay", 5, Ok(())));
    let late = graph.required((&text, delay), |(text, ())| after(clock, "late", 1, Ok(text)));
    let early = graph.required(text, |text| after(clock, "early", 1, Ok(text)));
    assert_eq!(clock.block_on(graph).get((early, late)), Ok(("hi".into(), "hi".into())));
}

#[test]
fn a_node_may_read_one_input_twice() {
    let mut graph = Runner::untimed().graph();
    let three = graph.required((), |()| once("three", async { Ok::<_, Error>(3) }));
    let square =
        graph.required((&three, &three), |(a, b)| once("square", async move { Ok(a * b) }));
    assert_eq!(block_on(graph.into_future()).get((square, three)), Ok((9, 3)));
}

#[test]
fn a_local_graph_takes_rc_and_borrowed_values() {
    let (text, log) = (String::from("red fish"), Rc::new(RefCell::new(Vec::new())));
    let mut graph = Runner::untimed().local_graph();
    let word = graph.required((), |()| once("word", async { Ok::<_, Error>(Rc::new(&text[..3])) }));
    let logged = log.clone();
    graph.required(&word, |word| {
        once("log", async move {
            logged.borrow_mut().push(word.len());
            Ok(())
        })
    });
    assert_eq!(block_on(graph.into_future()).get(word), Ok(Rc::new("red")));
    assert_eq!(*log.borrow(), [3]);
}

#[test]
fn a_cached_node_passes_its_value_on() {
    let cache = Cache::new(8, std::time::Duration::MAX);
    for is_hit in [false, true] {
        let mut graph = Runner::untimed().graph();
        let read = graph.required((), |()| {
            task("read", |_| async { Ok::<_, Error>(7) })
                .cached(&cache, CacheKey::new("read", "1", Scope::public()))
        });
        let outcome = block_on(graph.into_future());
        assert_eq!(outcome.get(read), Ok(7));
        assert!(outcome.nodes().all(|node| node.is_cache_hit() == is_hit));
    }
}

#[test]
fn a_complete_branch_carries_its_coverage_and_uncertainty() {
    let clock = &VirtualClock::new();
    let mut graph = runner(clock).graph();
    let docs = graph
        .optional((), |()| after(clock, "docs", 1, Ok(2)))
        .covers(["README", "manual"])
        .uncertainty(|unread| vec![format!("{unread} pages were too long")]);
    let seen = graph.required(docs, |docs| after(clock, "join", 1, Ok(docs)));
    let outcome = clock.block_on(graph);
    let coverage = vec!["README".into(), "manual".into()];
    let uncertainty = vec!["2 pages were too long".into()];
    assert_eq!(outcome.get(seen), Ok(Branch::Complete { value: 2, coverage, uncertainty }));
    assert_eq!(Vec::from_iter(outcome.uncertainty()), [("docs", "2 pages were too long")]);
    assert_eq!((outcome.gaps().count(), outcome.usage().total_tokens()), (0, 20));
}

#[test]
fn the_critical_path_follows_the_inputs_that_came_last() {
    let clock = &VirtualClock::new();
    let mut graph = runner(clock).graph();
    let a = graph.required((), |()| after(clock, "a", 1, Ok(())));
    let b = graph.required((), |()| after(clock, "b", 4, Ok(())));
    let c = graph.optional(&a, |()| after(clock, "c", 5, Err::<(), _>("down")));
    graph.required((b, c), |_| after(clock, "d", 2, Ok(())));
    graph.required(a, |()| after(clock, "aside", 6, Ok(())));
    let outcome = clock.block_on(graph);
    let path = outcome.critical_path();
    assert_eq!(Vec::from_iter(path.iter().map(|node| node.name())), ["a", "c", "d"]);
    assert_eq!(path.into_iter().map(Settled::run_time).sum::<std::time::Duration>(), clock.now());
}

#[test]
fn an_empty_graph_ends_at_once() {
    let outcome = block_on(Runner::untimed().graph::<Error>().into_future());
    assert_eq!((outcome.nodes().count(), outcome.critical_path().len()), (0, 0));
    assert_eq!(outcome.into_result(()), Ok(()));
}

fn node_of_a_dropped_graph() -> Node<u8> {
    Runner::untimed().graph().required((), |()| once("other", async { Ok::<_, Error>(1) }))
}

#[test]
#[should_panic = "this node belongs to another graph"]
fn a_foreign_node_is_refused_as_an_input() {
    let foreign = node_of_a_dropped_graph();
    let mut graph = Runner::untimed().graph();
    let own = graph.required((), |()| once("own", async { Ok::<_, Error>(2) }));
    graph.required(vec![own, foreign], |_| once("sum", async { Ok(()) }));
}

#[test]
#[should_panic = "this node belongs to another graph"]
fn a_foreign_node_is_refused_by_the_outcome() {
    let mut graph = Runner::untimed().graph();
    graph.required((), |()| once("own", async { Ok::<_, Error>(2) }));
    _ = block_on(graph.into_future()).get(node_of_a_dropped_graph());
}

#[test]
fn dropping_a_graph_drops_its_closures_futures_and_values() {
    let witness = Rc::new(());
    let (value, running, waiting) = (witness.clone(), witness.clone(), witness.clone());
    let mut graph = Runner::untimed().local_graph();
    let done = graph.required((), |()| once("done", async { Ok::<_, Error>(value) }));
    let stuck = graph.required((), |()| {
        once("stuck", async {
            std::future::pending::<()>().await;
            Ok(running)
        })
    });
    graph.required((done, stuck), |_| once("never", async { Ok(waiting) }));
    assert!(block_on(poll_once(graph.into_future())).is_none());
    assert_eq!(Rc::strong_count(&witness), 1);
}

#[test]
fn random_graphs_end_as_soon_as_their_longest_chain() {
    for seed in 0..200 {
        let (clock, mut random) = (&VirtualClock::new(), fastrand::Rng::with_seed(seed));
        let mut graph = runner(clock).concurrency(usize::MAX).graph();
        let (mut nodes, mut ends) = (Vec::new(), Vec::<u64>::new());
        for n in 0..random.usize(1..100) {
            let inputs = Vec::from_iter((0..n).filter(|_| random.usize(..n) < 2));
            let time = random.u64(0..20);
            ends.push(time + inputs.iter().map(|&input| ends[input]).max().unwrap_or(0));
            let inputs = Vec::from_iter(inputs.iter().map(|&input| &nodes[input]));
            let node = graph.required(inputs, move |_: Vec<u64>| {
                after(clock, "node", time, Ok(())).map(|()| clock.now().as_secs())
            });
            nodes.push(node);
        }
        let outcome = clock.block_on(graph);
        assert_eq!(outcome.get(&nodes), Ok(ends), "seed {seed}");
        let path = outcome.critical_path().into_iter().map(Settled::run_time);
        assert_eq!(path.sum::<std::time::Duration>(), clock.now(), "seed {seed}");
    }
}
