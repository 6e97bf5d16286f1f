use std::time::Duration;

use fanlane::{Budget, Resource, task};
use fanlane_tokio::{Runner, runner, spawn_stream};
use futures_lite::{Stream, StreamExt};
use tokio::time::{sleep, timeout};

const SECOND: Duration = Duration::from_secs(1);

/// Endless tasks, of which the nth takes n seconds.
fn numbers(runner: Runner) -> impl Stream<Item = u32> + Unpin {
    spawn_stream(|sender| async move {
        let tasks = (1..).map(|n| {
            task(n, move |_| async move {
                sleep(n * SECOND).await;
                Ok::<u32, ()>(n)
            })
        });
        let batch = runner.parallel(tasks);
        let _ = batch.try_for_each(|_, settled| sender.send(settled.into_result().unwrap())).await;
    })
}

#[tokio::test(start_paused = true)]
async fn a_stalled_reader_holds_no_permit_and_loses_nothing() {
    let (backend, calls) = (Resource::new("backend", 4), Budget::calls(1_000));
    let mut numbers = numbers(runner().concurrency(4).using(&backend).budget(&calls));
    assert_eq!(numbers.next().await, Some(1));

    sleep(1_000 * SECOND).await;
    assert_eq!(backend.in_use(), 0);
    // The lanes, and one result each in the reader, the channel and the consumer.
    assert_eq!(calls.spent(), 4 + 3);

    let mut rest: Vec<_> = numbers.take(6).collect().await;
    rest.sort_unstable();
    assert_eq!(rest, [2, 3, 4, 5, 6, 7]);
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_leaves_stops_the_running_tasks() {
    let backend = Resource::new("backend", 4);
    let mut numbers = numbers(runner().concurrency(8).using(&backend));
    assert!(timeout(SECOND / 4, numbers.next()).await.is_err());
    assert_eq!((backend.in_use(), backend.waiting()), (4, 4));

    drop(numbers);
    sleep(SECOND / 4).await;
    assert_eq!((backend.in_use(), backend.waiting()), (0, 0));
}

#[tokio::test]
async fn a_panic_reaches_the_reader_after_the_last_item() {
    let mut items = spawn_stream(|sender| async move {
        sender.send(1).await.unwrap();
        panic!("broken");
    });
    assert_eq!(items.next().await, Some(1));
    let panic = tokio::spawn(async move { items.next().await }).await.unwrap_err().into_panic();
    assert_eq!(panic.downcast_ref(), Some(&"broken"));
}
