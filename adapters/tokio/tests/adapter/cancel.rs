use std::time::Duration;

use fanlane::CancelToken;
use fanlane_tokio::{from_tokio, runner, to_tokio};
use tokio_util::sync::CancellationToken;

/// Paused time moves only once every task waits.
async fn live_tasks_when_idle() -> usize {
    tokio::time::sleep(Duration::from_secs(1)).await;
    tokio::runtime::Handle::current().metrics().num_alive_tasks()
}

#[tokio::test]
async fn a_cancelled_token_converts_to_a_cancelled_one_at_once() {
    let token = CancelToken::new();
    token.cancel("over");
    let guard = to_tokio(&token);
    assert!(guard.token().is_cancelled() && from_tokio(guard.token()).is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn cancellation_crosses_both_ways_and_draining_does_not() {
    let token = CancelToken::new();
    let guard = to_tokio(&token);
    let back = from_tokio(guard.token());
    token.drain("closing");
    assert_eq!((live_tasks_when_idle().await, back.is_cancelled()), (2, false));
    token.cancel("closed");
    assert_eq!((live_tasks_when_idle().await, back.is_cancelled()), (0, true));
}

#[tokio::test(start_paused = true)]
async fn a_link_from_tokio_lasts_as_long_as_the_runner_that_holds_it() {
    let shutdown = CancellationToken::new();
    let runner = runner().cancel_on(&from_tokio(&shutdown));
    assert_eq!(live_tasks_when_idle().await, 1);
    drop(runner);
    assert_eq!((live_tasks_when_idle().await, shutdown.is_cancelled()), (0, false));
}

#[tokio::test(start_paused = true)]
async fn dropping_a_guard_ends_its_link_and_spares_the_source() {
    let token = CancelToken::new();
    let linked = to_tokio(&token).token().clone();
    assert!(linked.is_cancelled());
    assert_eq!((live_tasks_when_idle().await, token.is_cancelled()), (0, false));
}
