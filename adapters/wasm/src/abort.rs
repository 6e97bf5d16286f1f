//! Between `AbortSignal` and `CancelToken`.

use fanlane::CancelToken;
use js_sys::Error;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::spawn_local;
use web_sys::{AbortController, AbortSignal};

/// A token that is cancelled when `signal` aborts, with its reason.
///
/// The listener leaves the signal once the token and all that hold it are dropped, so one
/// long-lived signal can serve any number of runs.
#[must_use]
pub fn from_signal(signal: &AbortSignal) -> CancelToken {
    let source = CancelToken::new();
    if signal.aborted() {
        source.cancel(reason(signal));
        return source;
    }
    let (token, ended, signal) = (source.guard(), source.cancelled(), signal.clone());
    let listener = Closure::<dyn FnMut()>::new({
        let signal = signal.clone();
        move || source.cancel(reason(&signal))
    });
    signal
        .add_event_listener_with_callback("abort", listener.as_ref().unchecked_ref())
        .expect_throw("a signal takes listeners");
    spawn_local(async move {
        ended.await;
        signal
            .remove_event_listener_with_callback("abort", listener.as_ref().unchecked_ref())
            .expect_throw("a signal gives listeners up");
    });
    token
}

fn reason(signal: &AbortSignal) -> String {
    let reason = signal.reason();
    let message = || reason.dyn_ref::<Error>()?.message().as_string();
    reason.as_string().or_else(message).unwrap_or_else(|| "aborted".into())
}

/// A signal that aborts when `token` is cancelled, or when the guard is dropped.
///
/// The signal's reason is an `Error` named `AbortError`, with the token's reason as its message.
/// Draining the token does not abort it.
pub fn to_signal(token: &CancelToken) -> AbortGuard {
    let controller = AbortController::new().expect_throw("the host has AbortController");
    let source = token.child();
    let guard = AbortGuard { signal: controller.signal(), _alive: source.guard() };
    let abort = move |reason: &str| {
        let error = Error::new(reason);
        error.set_name("AbortError");
        controller.abort_with_reason(&error);
    };
    match source.reason().filter(|_| source.is_cancelled()) {
        Some(reason) => abort(&reason),
        None => spawn_local(async move { abort(&source.cancelled().await) }),
    }
    guard
}

/// Aborts its [`signal`](Self::signal) when dropped.
///
/// Dropping a Rust future does not stop the `fetch` that it awaits. Hold one of these in the
/// attempt, and a timeout, a cancellation or a dropped run stops the request too.
///
/// ```no_run
/// # async fn fetch_text(url: &str, signal: &web_sys::AbortSignal) -> Result<String, ()> { Err(()) }
/// let page = fanlane::task("page", |_| async {
///     let abort = fanlane_wasm::AbortGuard::new();
///     fetch_text("/page", abort.signal()).await
/// });
/// ```
#[derive(Debug)]
#[must_use = "dropping the guard aborts its signal"]
pub struct AbortGuard {
    signal: AbortSignal,
    _alive: CancelToken,
}

impl AbortGuard {
    /// A guard that follows no token; [`to_signal`] makes one that does.
    pub fn new() -> Self {
        to_signal(&CancelToken::new())
    }

    /// The signal to hand to JavaScript.
    pub fn signal(&self) -> &AbortSignal {
        &self.signal
    }
}

impl Default for AbortGuard {
    fn default() -> Self {
        Self::new()
    }
}
