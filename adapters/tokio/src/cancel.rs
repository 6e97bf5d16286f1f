//! Between tokio-util's token and fanlane's. Each link is a small task that ends with its users.

use fanlane::CancelToken;
use tokio_util::sync::{CancellationToken, DropGuard};

/// tokio-util's tokens carry no reason.
const REASON: &str = "its tokio token was cancelled";

/// A token that is cancelled when `token` is.
///
/// The link ends once the result and all that hold it are dropped, so one long-lived token can
/// serve any number of runs.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let shutdown = tokio_util::sync::CancellationToken::new();
/// let runner = fanlane_tokio::runner().cancel_on(&fanlane_tokio::from_tokio(&shutdown));
/// shutdown.cancel();
/// let settled = runner.run(fanlane::once("stuck", std::future::pending::<Result<(), ()>>())).await;
/// assert_eq!(settled.result().unwrap_err().kind(), fanlane::FailureKind::Cancelled);
/// # }
/// ```
///
/// # Panics
/// Outside a tokio runtime.
#[must_use]
#[track_caller]
pub fn from_tokio(token: &CancellationToken) -> CancelToken {
    let source = CancelToken::new();
    if token.is_cancelled() {
        source.cancel(REASON);
    }
    let (token, linked) = (token.clone(), source.guard());
    tokio::spawn(async move {
        token.run_until_cancelled(source.cancelled()).await;
        source.cancel(REASON);
    });
    linked
}

/// A tokio-util token that is cancelled when `token` is, or when its guard is dropped.
///
/// Draining `token` does not cancel it, and cancelling it leaves `token` alone.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let stop = fanlane::CancelToken::new();
/// let guard = fanlane_tokio::to_tokio(&stop);
/// let server = tokio::spawn(guard.token().clone().cancelled_owned());
/// stop.cancel("shutting down");
/// server.await.unwrap();
/// # }
/// ```
///
/// # Panics
/// Outside a tokio runtime.
#[must_use = "dropping the guard cancels its token"]
#[track_caller]
pub fn to_tokio(token: &CancelToken) -> DropGuard {
    let linked = CancellationToken::new();
    if token.is_cancelled() {
        linked.cancel();
    }
    let (cancelled, guard) = (token.cancelled(), linked.clone().drop_guard());
    tokio::spawn(async move {
        linked.run_until_cancelled(cancelled).await;
        linked.cancel();
    });
    guard
}
