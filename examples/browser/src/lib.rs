//! Fans simulated calls out on the page's one thread, and tells `main.js` what to draw.

use std::time::Duration;

use fanlane::gate::Ending;
use fanlane::{Backoff, Clock, Event, FailureKind, Step, task};
use fanlane_wasm::WasmClock;
use js_sys::{Function, Math};
use wasm_bindgen::prelude::*;
use web_sys::AbortSignal;

const TIMEOUT: Duration = Duration::from_millis(1_200);
const BACKOFF: Backoff = Backoff::exponential(Duration::from_millis(400), Duration::from_secs(2));

/// Makes `calls` calls, `lanes` at a time, until `signal` aborts, and returns how many succeeded.
/// `on_step(index, step)` hears of each step of each call.
///
/// # Errors
/// If `lanes` is 0.
#[wasm_bindgen(js_name = fanOut)]
pub async fn fan_out(
    calls: u32,
    lanes: usize,
    signal: AbortSignal,
    on_step: Function,
) -> Result<usize, JsError> {
    if lanes == 0 {
        return Err(JsError::new("lanes must be at least 1"));
    }
    let runner = fanlane_wasm::runner()
        .concurrency(lanes)
        .retries(2)
        .timeout(TIMEOUT)
        .backoff(BACKOFF)
        .cancel_on(&fanlane_wasm::from_signal(&signal))
        .observe(move |event| {
            if let Some(step) = step_name(event) {
                on_step.call2(&JsValue::NULL, &event.index.into(), &step.into()).unwrap_throw();
            }
        });
    let settled = runner.parallel((0..calls).map(|n| task(n, |_| simulated_call()))).await;
    Ok(settled.iter().filter(|settled| settled.is_ok()).count())
}

/// Stands in for a `fetch`. One call in five fails, and one in twenty hangs.
async fn simulated_call() -> Result<(), &'static str> {
    let (latency, luck) = (0.25 + 0.7 * Math::random(), Math::random());
    WasmClock.sleep(Duration::from_secs_f64(if luck < 0.05 { 60.0 } else { latency })).await;
    if luck < 0.25 { Err("503 Service Unavailable") } else { Ok(()) }
}

fn step_name(event: &Event<'_>) -> Option<&'static str> {
    Some(match event.step {
        Step::Started { .. } => "started",
        Step::Ended { ending: Ending::Answered, .. } => "answered",
        Step::Ended { ending: Ending::Failed, .. } => "error",
        Step::Ended { time, .. } if time >= TIMEOUT => "timeout",
        Step::Ended { .. } => "dropped",
        Step::Retrying { .. } => "retrying",
        Step::Settled { failure: None, .. } => "done",
        Step::Settled { failure: Some(FailureKind::Cancelled), .. } => "cancelled",
        Step::Settled { .. } => "failed",
        _ => return None,
    })
}

/// Runs `count` tasks that never wait, and returns how many succeeded. The page goes on painting.
#[wasm_bindgen(js_name = runReadyTasks)]
pub async fn run_ready_tasks(count: u32) -> u32 {
    let tasks = (0..count).map(|_| task("ready", |_| async { Ok::<_, ()>(()) }));
    let count_ok =
        |done, _, settled: fanlane::Settled<_, _>| async move { done + u32::from(settled.is_ok()) };
    let run = fanlane_wasm::runner().parallel(tasks);
    run.fold(0, count_ok).await.unwrap_or_else(|stopped| stopped.into_inner())
}
