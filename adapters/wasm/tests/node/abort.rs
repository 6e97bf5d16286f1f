use std::cell::RefCell;
use std::future::pending;
use std::time::Duration;

use fanlane::{CancelToken, FailureKind, task};
use fanlane_wasm::{AbortGuard, from_signal, runner, to_signal};
use js_sys::Error;
use wasm_bindgen::prelude::*;
use wasm_bindgen_test::wasm_bindgen_test;
use web_sys::{AbortController, AbortSignal};

use crate::settle;

#[wasm_bindgen(module = "node:events")]
extern "C" {
    #[wasm_bindgen(js_name = getEventListeners)]
    fn listeners(signal: &AbortSignal, event: &str) -> Vec<JsValue>;
}

#[wasm_bindgen_test]
async fn a_signal_cancels_a_run_with_its_reason() {
    let controller = &AbortController::new().unwrap();
    let runner = runner().cancel_on(&from_signal(&controller.signal()));
    let stuck = task("stuck", |_| async {
        settle().await;
        controller.abort_with_reason(&"the user left".into());
        pending::<Result<(), ()>>().await
    });
    let failure = runner.run(stuck).await.into_result().unwrap_err();
    assert_eq!((failure.kind(), failure.reason()), (FailureKind::Cancelled, Some("the user left")));
    settle().await;
    assert_eq!(listeners(&controller.signal(), "abort").len(), 0);
}

#[wasm_bindgen_test]
fn an_aborted_signal_gives_a_cancelled_token_whatever_its_reason() {
    let reason = |signal| from_signal(&signal).reason().unwrap().to_string();
    assert_eq!(reason(AbortSignal::abort_with_reason(&Error::new("too late"))), "too late");
    assert_eq!(reason(AbortSignal::abort_with_reason(&7.into())), "aborted");
    assert_eq!(reason(AbortSignal::abort()), "This operation was aborted");
}

#[wasm_bindgen_test]
async fn the_listener_leaves_with_the_last_holder_of_its_token() {
    let signal = AbortController::new().unwrap().signal();
    let runner = runner().cancel_on(&from_signal(&signal).child());
    settle().await;
    assert_eq!(listeners(&signal, "abort").len(), 1);
    drop(runner);
    settle().await;
    assert_eq!((listeners(&signal, "abort").len(), signal.aborted()), (0, false));
}

#[wasm_bindgen_test]
async fn cancelling_a_token_aborts_its_signal_and_draining_does_not() {
    let token = CancelToken::new();
    let guard = to_signal(&token);
    token.drain("closing");
    settle().await;
    assert!(!guard.signal().aborted() && !to_signal(&token).signal().aborted());
    token.cancel("closed");
    assert!(to_signal(&token).signal().aborted());
    settle().await;
    let error: Error = guard.signal().reason().dyn_into().unwrap();
    assert_eq!((error.name(), error.message()), ("AbortError".into(), "closed".into()));
}

#[wasm_bindgen_test]
async fn dropping_a_guard_aborts_its_signal_and_spares_the_token() {
    let token = CancelToken::new();
    let signal = to_signal(&token).signal().clone();
    settle().await;
    assert_eq!((signal.aborted(), token.is_cancelled()), (true, false));
}

#[wasm_bindgen_test]
async fn a_timeout_aborts_each_attempts_request() {
    let signals = RefCell::new(Vec::new());
    let request = task("request", |_| async {
        let abort = AbortGuard::new();
        signals.borrow_mut().push(abort.signal().clone());
        pending::<Result<(), ()>>().await
    });
    let runner = runner().timeout(Duration::from_millis(2)).backoff(fanlane::Backoff::NONE);
    assert!(!runner.run(request).await.is_ok());
    settle().await;
    assert_eq!(Vec::from_iter(signals.take().iter().map(AbortSignal::aborted)), [true; 3]);
}
