//! What the tests share with the benchmark.

use std::time::{Duration, Instant};

use fanlane::gate::GateHandle;
use fanlane_redis::Redis;
use fanlane_tokio::Runner;

use crate::process::Server;

/// The server writes its log before it replies, and so loses nothing when it is killed. Only a power
/// cut would need `appendfsync always`, which makes every call as slow as the disk is busy.
pub(crate) const PERSISTENT: &[&str] = &["--appendonly", "yes", "--appendfsync", "no"];

pub(crate) fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) async fn connect(server: &Server) -> Redis {
    Redis::connect(server.url()).await.unwrap()
}

pub(crate) fn runner(gate: impl AsRef<GateHandle>) -> Runner {
    fanlane_tokio::runner().concurrency(64).retries(0).deadline(millis(60_000)).using(gate)
}

pub(crate) async fn until(mut is_so: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !is_so().await {
        assert!(began.elapsed() < millis(20_000), "it never came to be");
        tokio::time::sleep(millis(5)).await;
    }
}
