use std::time::Duration;

use fanlane_llm::{Complete, text_task};
use tokio::runtime::Builder;

use crate::{Server, answer, anthropic, openai, reply};

/// Both clients, borrowed, through a throttled call.
macro_rules! batch {
    ($runner:expr) => {
        async {
            let busy = reply(429, "").header("retry-after-ms", "1");
            let server = Server::start([busy, answer("Hello")]);
            let (first, second) = (anthropic(&server), openai(&server));
            let settled = $runner
                .pipeline(["a", "b", "c"].iter())
                .stage(|prompt| text_task("first", &first, *prompt))
                .stage(|reply| text_task("second", &second, reply))
                .await;
            assert!(settled.iter().all(|item| item.result().unwrap() == "Hello"));
            assert_eq!(server.seen().len(), 7);
        }
    };
}

#[tokio::test]
async fn clients_run_spawned_on_tokio() {
    tokio::spawn(batch!(fanlane_tokio::runner())).await.unwrap();
}

#[test]
fn a_client_moves_on_from_a_runtime_that_has_gone_idle() {
    let model = openai(&Server::start([answer("Hello")])).timeout(Duration::from_secs(5));
    let runtimes = [(); 2].map(|()| Builder::new_current_thread().enable_all().build().unwrap());
    for runtime in runtimes.iter().cycle().take(4) {
        runtime.block_on(async {
            model.complete("Hi".into()).await.unwrap();
            // This lets the connection go back to the pool.
            tokio::task::yield_now().await;
        });
    }
    crate::call(&model, "Hi").unwrap();
}

#[test]
fn clients_run_spawned_on_smol() {
    smol::block_on(smol::spawn(batch!(fanlane_smol::runner())));
}

#[test]
fn clients_run_spawned_on_async_std() {
    async_std::task::block_on(async_std::task::spawn(batch!(fanlane_smol::runner())));
}
