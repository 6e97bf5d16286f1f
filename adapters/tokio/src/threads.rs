//! Work on other threads that ends with the attempt or stream that started it.

use std::panic::resume_unwind;

use fanlane::CancelToken;
use futures_lite::{Stream, StreamExt, stream};
use tokio::{sync::mpsc, task::JoinHandle};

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

/// Starts `produce` as a tokio task, and returns the stream of what it sends.
///
/// Use it to stream a batch's results to a reader that may stall, such as an HTTP client. The jobs
/// of [`Batch::into_stream`](fanlane::Batch::into_stream) would stand still with their permits
/// held. Here started jobs finish or time out, and the reader holds back only new ones.
///
/// ```
/// use futures_lite::StreamExt;
/// # #[tokio::main]
/// # async fn main() {
/// let squares = fanlane_tokio::spawn_stream(|sender| async move {
///     let batch = fanlane::map(1..=3, 8, |n| async move { n * n }).in_order(128);
///     let _ = batch.try_for_each(|_, square| sender.send(square)).await;
/// });
/// assert_eq!(squares.collect::<Vec<_>>().await, [1, 4, 9]);
/// # }
/// ```
///
/// # Panics
/// Outside a runtime. If the task panics or the runtime shuts down first, the stream panics after
/// its last item, so that a part is not taken for the whole.
///
/// # Cancel safety
/// Dropping a call to `next` loses nothing. Once the stream is dropped, the task is dropped at its
/// next await, with its running jobs and the results not yet taken.
#[must_use = "dropping the stream aborts the task"]
pub fn spawn_stream<T, F, Fut>(produce: F) -> impl Stream<Item = T> + Send + Unpin
where
    T: Send + 'static,
    F: FnOnce(mpsc::Sender<T>) -> Fut,
    Fut: Future<Output = ()> + Send + 'static,
{
    let (sender, receiver) = mpsc::channel(1);
    let producer = AbortOnDrop(tokio::spawn(produce(sender)));
    let items = stream::unfold((receiver, producer), |(mut receiver, producer)| async move {
        let Some(item) = receiver.recv().await else {
            producer.join().await;
            return None;
        };
        Some((item, (receiver, producer)))
    });
    Box::pin(items.fuse())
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
