use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use fanlane::{BoxTask, FailureKind, Task, Usage, Verdict, Work, once, task, task_with};
use futures_lite::{Stream, StreamExt, stream};

use crate::{BoxError, Client, spawned};

fn runner() -> fanlane_tokio::Runner {
    fanlane_tokio::runner().concurrency(8).retries(2).timeout(Duration::from_secs(30))
}

fn first_word<'a>(
    client: &'a Client,
    text: &'a str,
) -> Task<impl Work<Output = &'a str, Error = BoxError>> {
    task(text, move |_| client.first_word(text))
}

#[tokio::test]
async fn parallel_takes_tasks_with_every_combinator() {
    spawned!(|client, texts| {
        let settled = runner()
            .parallel(texts().map(|text| {
                task(text, move |_attempt| client.first_word(text))
                    .usage(|_| Usage::tool_call())
                    .validate(|word| if word.is_empty() { Err("empty") } else { Ok(()) })
                    .classify(|error| {
                        if error.to_string().is_empty() { Verdict::Fail } else { Verdict::Retry }
                    })
                    .fallback([FailureKind::Error], first_word(client, text))
                    .try_map(|word| word.get(..3).ok_or("short"))
                    .map(|word| &word[1..])
                    .map_err(|error| error)
            }))
            .await;
        assert_eq!((settled[1].name(), settled[1].result().unwrap()), ("blue fish", &"lu"));
    });
}

#[tokio::test]
async fn parallel_has_every_form_of_the_pool() {
    spawned!(|client, texts| {
        let runner = runner();
        let words = || runner.parallel(texts().map(|text| first_word(client, text)));
        assert_eq!(words().fail_fast().await.unwrap(), ["red", "blue"]);
        words().for_each(|_, settled| async move { assert!(settled.is_ok()) }).await.unwrap();
        let attempts = words()
            .in_order(8)
            .fold(0, |sum, _, settled| async move { sum + settled.attempts() })
            .await;
        assert_eq!(attempts.unwrap(), 2);
        assert_eq!(
            words().stop_when(|settled| settled.result().is_err()).into_stream().count().await,
            2
        );
        let tasks = stream::iter(texts()).map(|text| first_word(client, text));
        assert_eq!(runner.parallel_stream(tasks).await.unwrap().len(), 2);
    });
}

#[tokio::test]
async fn run_takes_each_kind_of_task() {
    spawned!(|client, texts| {
        let (runner, text) = (runner().boxed(), texts().next().unwrap());
        let owned = task_with("owned", text.to_owned(), |text, _| async move {
            client.first_word(&text).await.map(str::len)
        });
        assert_eq!(runner.run(owned).await.into_result().unwrap(), 3);
        assert!(runner.run(once("once", client.first_word(text))).await.is_ok());
        let unlike: [BoxTask<'_, &str, BoxError>; 2] =
            [first_word(client, text).boxed(), once("once", client.first_word(text)).boxed()];
        assert_eq!(runner.parallel(unlike).fail_fast().await.unwrap(), ["red", "red"]);
    });
}

#[tokio::test]
async fn pipelines_pass_borrowed_values_between_stages() {
    spawned!(|client, texts| {
        let settled = runner()
            .pipeline(texts())
            .stage(|text| task("first", move |_| client.first_word(text)))
            .finish_early(|word| if word == "red" { Break(word) } else { Continue(word) })
            .stage(|word| first_word(client, word))
            .stage_with_item(|text, word| first_word(client, &text[word.len() + 1..]))
            .stages([|word| first_word(client, word)])
            .fail_fast()
            .await;
        assert_eq!(settled.unwrap(), ["red", "fish"]);
    });
}

#[tokio::test]
async fn runs_nest_in_runs() {
    spawned!(|client, texts| {
        let runner = runner();
        let words = |text| {
            runner
                .parallel(str::split(text, ' ').map(|word| first_word(client, word)))
                .fail_fast()
                .into_task("words")
        };
        assert_eq!(
            runner.parallel(texts().map(words)).fail_fast().await.unwrap(),
            [["red", "fish"], ["blue", "fish"]]
        );
    });
}

#[tokio::test]
async fn a_handler_returns_a_stream_that_outlives_its_runner() {
    fn handler(runner: &fanlane_tokio::Runner) -> impl Stream<Item = usize> + Send + use<> {
        runner
            .parallel((0..3).map(|n| task("n", move |_| async move { Ok::<_, BoxError>(n) })))
            .into_stream()
            .map(|(index, _)| index)
    }
    let indexes = handler(&runner());
    assert_eq!(tokio::spawn(indexes.collect::<Vec<_>>()).await.unwrap(), [0, 1, 2]);
}

#[tokio::test]
async fn a_pool_of_tasks_is_one_run() {
    spawned!(|client, texts| {
        let pool = fanlane::Pool::new(1);
        texts().for_each(|text| pool.push(text));
        let words = pool.run_tasks(&runner(), |text| first_word(client, text));
        let stopped = words.stop_when(|settled| settled.is_ok()).await.unwrap_err();
        assert_eq!((stopped.into_inner().len(), pool.queued()), (1, 1));
    });
}

#[tokio::test]
async fn a_pipeline_takes_a_stream_and_feeds_a_fallible_consumer() {
    spawned!(|client, texts| {
        let letters = runner()
            .pipeline_stream(stream::iter(texts()))
            .stage(|text| first_word(client, text))
            .try_fold(
                0,
                |sum, _, word| async move { word.into_result().map(|word| sum + word.len()) },
            )
            .await;
        assert_eq!(letters.unwrap(), Ok(7));
    });
}

#[tokio::test]
async fn batches_and_runs_in_a_join() {
    spawned!(|client, texts| {
        let runner = runner();
        let word = |text| task("word", move |_| client.first_word(text));
        let plain = || fanlane::map(texts(), 2, |text| client.first_word(text));
        let tasks = || runner.parallel(texts().map(word));
        let (one, mapped, settled, values, count, streamed, stopped, staged) = tokio::join!(
            runner.run(word(texts().next().unwrap())),
            plain(),
            tasks(),
            tasks().fail_fast(),
            tasks().fold(0, |count, _, _| async move { count + 1 }),
            futures::StreamExt::into_future(plain().into_stream()),
            tasks().stop_when(|settled| !settled.is_ok()),
            runner.pipeline(texts()).stage(word).stage(word).fail_fast(),
        );

        assert_eq!((one.into_result().unwrap(), count.unwrap()), ("red", 2));
        assert_eq!([mapped.len(), settled.len(), stopped.len()], [2; 3]);
        assert_eq!(streamed.0.unwrap().1.unwrap(), "red");
        assert_eq!([values.unwrap(), staged.unwrap()], [["red", "blue"]; 2]);
    });
}
