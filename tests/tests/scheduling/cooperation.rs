use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::time::Duration;

use fanlane::{once, task};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use futures_lite::StreamExt;
use tokio::sync::{Mutex, mpsc};

type Job<'a> = &'a dyn Fn() -> LocalBoxFuture<'a, ()>;

/// Runs `count` jobs side by side, inside `depth` more pools, each of which takes the next form.
fn nested<'a>(depth: usize, form: usize, count: usize, job: Job<'a>) -> LocalBoxFuture<'a, ()> {
    let inner = move |_| if depth == 0 { job() } else { nested(depth - 1, form + 1, count, job) };
    let items = 0..if depth == 0 { count } else { 1 };
    let runner = fanlane_tokio::runner().concurrency(usize::MAX).timeout(Duration::from_secs(600));
    let as_task = move |n| once("job", inner(n).map(Ok::<_, ()>));
    match form % 5 {
        0 => fanlane::map(items, usize::MAX, inner).map(drop).boxed_local(),
        1 => fanlane::map(items, usize::MAX, inner).for_each(|_, ()| async {}).boxed_local(),
        2 => fanlane::map(items, usize::MAX, inner).into_stream().for_each(drop).boxed_local(),
        3 => runner.parallel(items.map(as_task)).map(drop).boxed_local(),
        _ => runner.pipeline(items).stage(as_task).map(drop).boxed_local(),
    }
}

async fn polls_of(depth: usize, form: usize, count: usize, uses_channel: bool) -> usize {
    let (polls, lock, (sender, mut receiver)) =
        (&Cell::new(0), &Mutex::new(()), mpsc::channel(count));
    let sender = &sender;
    let job = move || {
        async move {
            let mut work = pin!(async {
                if uses_channel {
                    return sender.send(()).await.unwrap();
                }
                let _guard = lock.lock().await;
                tokio::task::yield_now().await;
            });
            poll_fn(|cx| {
                polls.set(polls.get() + 1);
                work.as_mut().poll(cx)
            })
            .await;
        }
        .boxed_local()
    };
    nested(depth, form, count, &job).await;
    receiver.close();
    polls.get()
}

#[tokio::test]
async fn polls_grow_with_the_jobs_and_no_faster_also_five_deep() {
    for (depth, uses_channel) in [(0, false), (0, true), (5, false), (5, true)] {
        for form in 0..5 {
            let few = polls_of(depth, form, 4_000, uses_channel).await;
            let many = polls_of(depth, form, 8_000, uses_channel).await;
            let case = format!("depth {depth}, form {form}, channel {uses_channel}: {few}, {many}");
            assert!(many * 10 <= few * 23 && many < 8 * 8_000, "{case}");
        }
    }
}

#[tokio::test]
async fn endless_jobs_let_a_sibling_task_and_a_timer_run() {
    let spin = || {
        poll_fn(|cx| {
            cx.waker().wake_by_ref();
            std::task::Poll::<()>::Pending
        })
    };
    let runner = fanlane::Runner::untimed().retries(u32::MAX);
    let ready = std::iter::repeat_with(|| once("ready", async { Ok::<_, ()>(()) }));
    let endless = [
        fanlane::map(0.., 4, |_: u64| async {}).for_each(|_, ()| async {}).boxed_local(),
        fanlane::map(0.., 4, |_: u64| async {}).into_stream().for_each(drop).boxed_local(),
        fanlane::map(0..4, 4, |_| spin()).map(drop).boxed_local(),
        fanlane::map(0.., usize::MAX, |_: u64| pending::<()>()).map(drop).boxed_local(),
        runner.parallel(ready).for_each(|_, _| async {}).map(drop).boxed_local(),
        runner.run(task("fails", |_| async { Err::<(), _>(()) })).map(drop).boxed_local(),
    ];
    for run in endless {
        let sibling = tokio::spawn(tokio::time::sleep(Duration::from_millis(1)));
        tokio::select! {
            () = run => unreachable!("it is endless"),
            ended = sibling => ended.unwrap(),
        }
    }
}
