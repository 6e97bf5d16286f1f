//! The limits hold over four processes. How much of them is used is a figure of the benchmark.

use crate::workers::{self, ESTIMATE, Mishap, TOKENS_PER_SECOND, Totals};
use crate::{PERSISTENT, Server};

/// Workers that ignored the rate would overflow the provider's bucket in a quarter of a second.
const BUDGET: u64 = 3 * TOKENS_PER_SECOND;

async fn run_fleet(test: &str, mishap: Mishap) {
    if workers::work_if_told().await {
        return;
    }
    let arguments = ["--ignored", "--nocapture", "--exact", test];
    let server = Server::start(PERSISTENT);
    let Totals { refused, tokens, balance, .. } =
        workers::run(&arguments, server, BUDGET, mishap).await;
    println!("{mishap:?}: {refused} refused, {tokens} tokens, {balance:?}");
    assert_eq!((refused, balance.reserved), (0, 0));
    assert!(tokens <= balance.spent && balance.spent <= BUDGET && balance.remaining < ESTIMATE);
    assert!(tokens == balance.spent || mishap == Mishap::WorkerKilled);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs redis-server"]
async fn four_processes_keep_to_one_limit() {
    run_fleet("fleet::four_processes_keep_to_one_limit", Mishap::None).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs redis-server"]
async fn the_limit_holds_when_a_process_is_killed() {
    run_fleet("fleet::the_limit_holds_when_a_process_is_killed", Mishap::WorkerKilled).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs redis-server"]
async fn the_limit_holds_when_the_server_restarts() {
    run_fleet("fleet::the_limit_holds_when_the_server_restarts", Mishap::ServerRestarted).await;
}
