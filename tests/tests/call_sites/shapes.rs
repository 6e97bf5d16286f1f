use fanlane::graph::{Blueprint, Branch, Limits, PlannedNode, SendGraph};
use fanlane::{Clock, Runner, Task, Work, task};

use crate::{BoxError, Client, spawned};

fn synthesis_task<'a>(
    code: &'a str,
    docs: Branch<&'a str>,
) -> Task<impl Work<Output = String, Error = BoxError>> {
    fanlane::once("synthesis", async move { Ok(format!("{code} {}", docs.into_result()?)) })
}

#[tokio::test]
async fn graph() {
    spawned!(|client, texts| {
        let (runner, repo) = (fanlane_tokio::runner(), texts().next().unwrap());
        let mut graph = runner.graph();
        let code = graph.required((), |()| fanlane::task("code", |_| client.first_word(repo)));
        let docs = graph.optional((), |()| fanlane::task("docs", |_| client.first_word(repo)));
        let report = graph.required((code, docs), |(code, docs)| synthesis_task(code, docs));
        tokio::task::yield_now().await;
        let outcome = graph.await;
        tokio::task::yield_now().await;
        assert_eq!(outcome.get(report).unwrap(), "red red");
    });
}

#[tokio::test]
async fn blueprint() {
    spawned!(|client, texts| {
        let plan = texts().map(|text| PlannedNode::new(text, [])).collect();
        let mut graph = fanlane_tokio::runner().graph();
        let nodes = graph.follow(Blueprint::new(plan, Limits::default()).unwrap(), |(node, _)| {
            let text = texts().find(|&text| text == node.name).unwrap();
            task(node.name, move |_| client.first_word(text))
        });
        let words = graph.await.into_result(&nodes).unwrap();
        assert_eq!(words[1].result(), Ok(&"blue"));
    });
}

#[tokio::test]
async fn first_ok() {
    spawned!(|client, texts| {
        let tasks = texts().map(|text| task("word", move |_| client.first_word(text)));
        let race = fanlane_tokio::runner().concurrency(1).first_ok(tasks).await;
        assert_eq!(race.into_result().unwrap(), "red");
    });
}

#[tokio::test]
async fn iterate() {
    spawned!(|client, texts| {
        let end = fanlane_tokio::runner()
            .iterate(texts().next().unwrap(), 5, |&text| {
                task("word", move |_| client.first_word(text))
            })
            .accept(|text| !text.contains(' '))
            .require("some text", |text| !text.is_empty())
            .stall_after(2, |&text| text)
            .escalate(|text| text.contains('?').then_some("a question"))
            .await;
        assert_eq!(end.into_result().unwrap(), "red");
    });
}

/// A graph's type can be written, so that functions can add to one.
fn add_race<'a, C: Clock<Sleep: Send + 'a> + Send + 'a>(
    graph: &mut SendGraph<'a, C, BoxError>,
    runner: Runner<C>,
    client: &'a Client,
    text: &'a str,
) -> fanlane::graph::Node<&'a str> {
    graph.required((), move |()| {
        runner.first_ok([task("word", move |_| client.first_word(text))]).into_task("race")
    })
}

#[tokio::test]
async fn shapes_in_shapes() {
    spawned!(|client, texts| {
        let runner = &fanlane_tokio::runner();
        let graphs = texts().map(|text| {
            let mut graph = runner.graph();
            let word = add_race(&mut graph, runner.clone(), client, text);
            let same = graph.required(word, |word| {
                let step = |&word: &_| task("word", move |_| client.first_word(word));
                runner.iterate(word, 1, step).accept(|_| true).into_task("loop")
            });
            let all = graph.required((), |()| {
                let first = |text| task("word", move |_| client.first_word(text));
                runner.pipeline(texts()).stage(first).fail_fast().into_task("pipeline")
            });
            graph.into_task("graph", (same, all))
        });
        let values = runner.parallel(graphs).fail_fast().await.unwrap();
        assert_eq!(values[1], ("blue", vec!["red", "blue"]));
    });
}

#[tokio::test]
async fn shapes_in_a_join() {
    spawned!(|client, texts| {
        let (runner, text) = (fanlane_tokio::runner().concurrency(1), texts().next().unwrap());
        let word = |text| task("word", move |_| client.first_word(text));
        let mut graph = runner.graph();
        let node = graph.required((), |()| word(text));
        let (outcome, race, end) = tokio::join!(
            graph,
            runner.first_ok(texts().map(word)),
            runner.iterate(text, 1, |&text| word(text))
        );
        assert_eq!(
            [outcome.get(node).unwrap(), race.into_result().unwrap(), end.state],
            ["red"; 3]
        );
    });
}

#[tokio::test]
async fn nested() {
    spawned!(|client, texts| {
        let runner = fanlane_tokio::runner();
        let word = |text| task("word", move |_| client.first_word(text));
        let worker = runner.nested("worker", |inner| async move {
            let plan = inner.run(word(texts().next().unwrap()).map(|_| Vec::from_iter(texts())));
            let plan = plan.await.into_result()?;
            inner.parallel(plan.iter().map(|&text| word(text))).fail_fast().await
        });
        assert_eq!(runner.run(worker).await.into_result().unwrap()[1], "blue");
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn nested_across_a_spawn_borrows_the_permit_of_the_task_around_it() {
    let only = &fanlane::Resource::new("only", 1);
    let (runner, call) =
        (&fanlane_tokio::runner(), |n: u32| task(n, move |_| async move { Ok::<_, ()>(n) }));
    let worker = || {
        runner.nested("worker", |inner| {
            let calls = inner.using(only).parallel((0..100).map(call)).fail_fast();
            async { tokio::spawn(calls).await.unwrap() }
        })
    };
    let holder = task("holder", |_| async { runner.run(worker()).await.into_result() });
    assert_eq!(runner.run(holder.using(only)).await.into_result().unwrap().len(), 100);
}
