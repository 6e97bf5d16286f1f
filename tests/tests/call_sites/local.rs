//! The same entry points with `Rc` in every place, on a local executor.

use std::rc::Rc;

use fanlane::{Pool, once, task_with};
use futures_lite::{StreamExt, stream};

async fn echo(text: Rc<str>) -> Result<Rc<str>, Rc<()>> {
    let held = text.clone();
    tokio::task::yield_now().await;
    Ok(held)
}

#[tokio::test]
async fn nothing_has_to_be_send() {
    let local = tokio::task::LocalSet::new();
    let checks = local.spawn_local(async {
        let texts = || ["a", "b"].map(Rc::<str>::from);
        let expected = Vec::from(texts());
        assert_eq!(fanlane::try_map(texts(), 2, echo).await.unwrap(), expected);
        let arriving = fanlane::map_stream(stream::iter(texts()), 2, echo);
        assert_eq!(arriving.into_stream().count().await, 2);
        let pool = Pool::new(2);
        texts().into_iter().for_each(|text| pool.push(text));
        let last = pool.run(echo).in_order(2).try_fold(Rc::from(""), |_, _, text| async { text });
        assert_eq!(last.await.unwrap(), expected[1]);

        let runner = fanlane_tokio::runner();
        let job = |text| task_with("echo", text, |text, _| echo(text));
        assert_eq!(runner.parallel(texts().map(job)).fail_fast().await.unwrap(), expected);
        let pipeline = runner.pipeline_stream(stream::iter(texts())).stage(job);
        let pipeline = pipeline.stage(|text| once("echo", echo(text)).boxed_local());
        assert_eq!(runner.run(pipeline.fail_fast().into_task("all")).await.result(), Ok(&expected));
        let worker = runner.nested("worker", |inner| async move {
            let first = inner.run(job(Rc::from("a"))).await.into_result()?;
            inner.parallel([first, Rc::from("b")].map(job)).fail_fast().await
        });
        assert_eq!(runner.run(worker).await.result(), Ok(&expected));
    });
    local.run_until(checks).await.unwrap();
}
