//! The limits hold over four processes. How much of them is used is a figure of the benchmark.

use crate::workers::{self, BUDGET, ESTIMATE, Mishap, Totals};

async fn run_fleet(test: &str, mishap: Mishap) {
    if workers::work_if_told().await {
        return;
    }
    let arguments = ["--ignored", "--nocapture", "--exact", test];
    let Totals { refused, tokens, balance, .. } = workers::run(&arguments, mishap).await;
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
