//! Each of the core's features, used once. Building this instantiates them for the target.

use alloc::vec::Vec;
use core::future::pending;
use core::time::Duration;

use fanlane::{Clock, FailureKind, Runner, task};

use crate::Board;
use crate::executor::Executor;

const SECOND: Duration = Duration::from_secs(1);

/// Runs the program, and returns how many attempts its batch of readings took.
///
/// # Panics
/// If a result is wrong.
pub fn run(board: &dyn Board) -> u32 {
    let executor = &Executor::new(board);
    executor.block_on(async { readings(executor).await })
}

/// Sensor 0 answers, 1 fails once, 2 hangs once and 3 is broken.
async fn readings(clock: impl Clock) -> u32 {
    let (start, clock) = (clock.now(), &clock);
    let read = |sensor: u32| {
        task(sensor, move |attempt| async move {
            clock.sleep(SECOND).await;
            match (sensor, attempt.number()) {
                (1, 1) | (3, _) => Err("bus error"),
                (2, 1) => pending().await,
                _ => Ok(20 + sensor),
            }
        })
    };
    let runner = Runner::new(clock.clone()).concurrency(2).timeout(5 * SECOND);
    let settled = runner.parallel((0..4).map(read)).await;
    let results = settled.iter().map(|s| s.result().copied().map_err(|failure| failure.kind()));
    assert_eq!(Vec::from_iter(results), [Ok(20), Ok(21), Ok(22), Err(FailureKind::Error)]);
    assert!(clock.now() - start > 7 * SECOND);
    settled.iter().map(|settled| settled.attempts()).sum()
}
