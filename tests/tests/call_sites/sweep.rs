use std::time::Duration;

use fanlane::{Report, Sweep, task};

use crate::spawned;

#[tokio::test(start_paused = true)]
async fn a_sweep_over_borrowed_workflows() {
    spawned!(|client, texts| {
        let report = Report::new();
        let runner = fanlane_tokio::runner().report(&report);
        let word = |text| {
            task("word", move |_| async move {
                tokio::time::sleep(Duration::from_secs(1)).await;
                client.first_word(text).await
            })
        };
        let sweep = Sweep::new("words").concurrencies([1]).repeats(1);
        let tasks = sweep.clone().run(&runner, |_| texts().map(word), |_, word| word.len() > 2);
        assert_eq!(tasks.await.unwrap().settings[0].successes, 2);

        let flows = sweep.run(
            &runner,
            |runner| {
                [(); 2]
                    .map(|()| runner.parallel(Vec::from_iter(texts().map(word))).into_task("flow"))
            },
            |_, words| words.len() == 2,
        );
        assert_eq!(flows.await.unwrap().settings[0].successes, 2);
        assert_eq!(report.progress().done, 6);
    });
}
