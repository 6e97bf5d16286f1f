use std::rc::Rc;

use fanlane::task;
use fanlane_llm::{Complete, ModelError, from_fn, text_task};

#[tokio::test]
async fn a_journaled_run_is_spawned_with_borrowed_data() {
    let folder = tempfile::tempdir().unwrap();
    let journal = fanlane_sqlite::Journal::open(folder.path().join("reviews.journal")).unwrap();
    let job = tokio::spawn(async move {
        let urls = [String::from("/a"), String::from("/b")];
        let model = from_fn(|prompt: String| async { Ok::<_, ModelError>(prompt) }).named("echo");
        let runner = fanlane_tokio::runner().journal(&journal);
        let rehearsal = runner.clone().journal(&journal.replay_only());
        for runner in [runner, rehearsal] {
            let pipeline = runner
                .pipeline(&urls)
                .stage(|url| {
                    task("fetch", move |_| async move { Ok(url.repeat(2)) }).journaled(url)
                })
                .stage(|page| text_task("read", &model, page));
            assert_eq!(pipeline.fail_fast().await.unwrap(), ["/a/a", "/b/b"]);
        }
        journal.spending().await.unwrap().reported.model_calls
    });
    assert_eq!(job.await.unwrap(), 2);
}

#[test]
fn a_journaled_task_holds_an_rc() {
    let (journal, page) = (fanlane::testing::MemoryJournal::new(), Rc::new(7));
    let fetch = task("fetch", |_| async { Ok::<_, ()>(*page) }).journaled("key");
    assert_eq!(
        smol::block_on(fanlane_smol::runner().journal(&journal).run(fetch)).result(),
        Ok(&7)
    );
}
