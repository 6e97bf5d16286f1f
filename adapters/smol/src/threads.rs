//! Work on other threads that ends with the attempt that started it.

use fanlane::CancelToken;

/// Runs blocking or CPU-heavy `work` on the `blocking` crate's threads, starting when first polled.
/// It works under any executor.
///
/// ```
/// # async_io::block_on(async {
/// let search = fanlane::task("search", |_| {
///     fanlane_smol::unblock(|stop| {
///         (1_u64..).take_while(|_| !stop.is_cancelled()).find(|n| n * n > 1_000).ok_or("stopped")
///     })
/// });
/// assert_eq!(fanlane_smol::runner().run(search).await.result(), Ok(&32));
/// # });
/// ```
///
/// # Panics
/// If `work` panics.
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
    blocking::unblock(move || work(&stop)).await
}
