//! Work on other threads that ends with the attempt that started it.

use std::panic::resume_unwind;

use fanlane::CancelToken;
use tokio::task::JoinHandle;

/// Runs `future` as a tokio task of its own, so that jobs can use several cores.
///
/// Unlike `tokio::spawn`, it starts when first polled, and aborts the task when dropped.
///
/// ```
/// # #[tokio::main]
/// # async fn main() {
/// let sums = fanlane::map([10, 100], 2, |n| fanlane_tokio::spawn(async move { (1..=n).sum::<u32>() }));
/// assert_eq!(sums.await, [55, 5050]);
/// # }
/// ```
///
/// # Panics
/// If `future` panics, outside a runtime, or if the runtime shuts down first.
///
/// # Cancel safety
/// Once this is dropped, `future` is dropped at its next await.
pub async fn spawn<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    AbortOnDrop(tokio::spawn(future)).join().await
}

/// Runs blocking or CPU-heavy `work` on tokio's blocking threads, starting when first polled.
///
/// ```
/// # #[tokio::main]
/// # async fn main() {
/// let search = fanlane::task("search", |_| {
///     fanlane_tokio::unblock(|stop| {
///         (1_u64..).take_while(|_| !stop.is_cancelled()).find(|n| n * n > 1_000).ok_or("stopped")
///     })
/// });
/// assert_eq!(fanlane_tokio::runner().run(search).await.result(), Ok(&32));
/// # }
/// ```
///
/// # Panics
/// If `work` panics, outside a runtime, or if the runtime shuts down first.
///
/// # Cancel safety
/// Once this is dropped, work that has not started never does, and work that has finds its token
/// cancelled. Nothing can interrupt a thread, so work that never looks at the token runs to its
/// end; move a semaphore's permit into it to keep count of such work.
pub async fn unblock<T: Send + 'static>(
    work: impl FnOnce(&CancelToken) -> T + Send + 'static,
) -> T {
    let stop = CancelToken::new();
    let _guard = stop.guard();
    AbortOnDrop(tokio::task::spawn_blocking(move || work(&stop))).join().await
}

/// tokio-util has one too, behind a feature that brings in all of futures-util.
struct AbortOnDrop<T>(JoinHandle<T>);

impl<T> AbortOnDrop<T> {
    async fn join(mut self) -> T {
        (&mut self.0).await.unwrap_or_else(|error| match error.try_into_panic() {
            Ok(payload) => resume_unwind(payload),
            Err(_) => panic!("the tokio runtime shut down before the work finished"),
        })
    }
}

impl<T> Drop for AbortOnDrop<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
