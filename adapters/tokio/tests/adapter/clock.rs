use std::future::pending;
use std::time::Duration;

use fanlane::{Backoff, task};
use tokio::time::Instant;

#[tokio::test(start_paused = true)]
async fn timeouts_and_backoff_follow_paused_time() {
    let hour = Duration::from_secs(3_600);
    let backoff = Backoff::exponential(hour, 2 * hour).jitter(0.0);
    let runner = fanlane_tokio::runner().timeout(hour).backoff(backoff);
    let start = Instant::now();
    let settled = runner.run(task("stuck", |_| pending::<Result<(), ()>>())).await;
    assert_eq!((start.elapsed(), settled.run_time()), (6 * hour, 3 * hour));
}
