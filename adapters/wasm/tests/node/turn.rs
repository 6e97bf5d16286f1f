//! Each batch here is endless, and only a timer ends it. One that froze the event loop would
//! run into `GIVE_UP`.

use std::cell::Cell;
use std::time::Duration;

use fanlane::{Clock, task};
use fanlane_wasm::{WasmClock, cooperative, runner};
use futures_lite::future::zip;
use wasm_bindgen_futures::spawn_local;
use wasm_bindgen_test::wasm_bindgen_test;

const GIVE_UP: Duration = Duration::from_secs(20);

/// Counts up until five timers have fired one after another.
fn until_timers_fire() -> impl Iterator<Item = u32> {
    let fired = fanlane::CancelToken::new();
    let guard = fired.guard();
    spawn_local(async move {
        for _ in 0..5 {
            WasmClock.sleep(Duration::from_millis(10)).await;
        }
        drop(guard);
    });
    let give_up = WasmClock.now() + GIVE_UP;
    (0..).take_while(move |_| {
        assert!(WasmClock.now() < give_up, "the timers never fired");
        !fired.is_cancelled()
    })
}

fn compute_for_a_millisecond() {
    let end = WasmClock.now() + Duration::from_millis(1);
    while WasmClock.now() < end {}
}

#[wasm_bindgen_test]
async fn timers_fire_during_a_run_of_ready_tasks() {
    let tasks = until_timers_fire().map(|_| task("ready", |_| async { Ok::<_, ()>(()) }));
    let run = runner().boxed().parallel(tasks);
    run.for_each(|_, settled| async move { assert!(settled.is_ok()) }).await.unwrap();
}

#[wasm_bindgen_test]
async fn timers_fire_while_one_task_retries_without_waiting() {
    let mut turns = until_timers_fire();
    let failing = task("failing", |_| std::future::ready(turns.next().map_or(Ok(()), Err)));
    let runner = runner().retries(u32::MAX).backoff(fanlane::Backoff::NONE);
    assert!(runner.run(failing).await.is_ok());
}

#[wasm_bindgen_test]
async fn timers_fire_during_a_cooperative_map() {
    let batch = fanlane::map(until_timers_fire(), 8, |n| async move { n });
    cooperative(batch.for_each(|index, n| async move { assert_eq!(index, n as usize) })).await;
}

#[wasm_bindgen_test]
async fn a_run_gives_way_between_tasks_that_compute() {
    let compute = |_| async {
        compute_for_a_millisecond();
        Ok::<_, ()>(())
    };
    let settled = runner().parallel(until_timers_fire().map(|_| task("compute", compute))).await;
    // Five timers take some 100 tasks. A single turn of the pool would take 512.
    assert!(settled.len() < 512, "{} tasks", settled.len());
}

#[wasm_bindgen_test]
async fn no_lane_of_cooperative_jobs_is_starved() {
    let (finished, most_overtaken) = (&Cell::new(0), &Cell::new(0));
    let job = |n: u32| async move {
        compute_for_a_millisecond();
        most_overtaken.set(most_overtaken.get().max(u32::saturating_sub(finished.get(), n)));
        finished.set(finished.get() + 1);
    };
    fanlane::map(0..400, 4, |n| cooperative(job(n))).await;
    // A waiting job sits out at most one slice of 8 jobs for each lane.
    assert!(most_overtaken.get() <= 40, "overtaken by {} jobs", most_overtaken.get());
}

#[wasm_bindgen_test]
async fn two_busy_runs_both_make_progress() {
    let busy = || {
        let tasks = until_timers_fire().map(|_| task("ready", |_| async { Ok::<_, ()>(()) }));
        runner().parallel(tasks).fold(0, |count, _, _| async move { count + 1 })
    };
    let (first, second) = zip(busy(), busy()).await;
    assert!(first.unwrap() > 0 && second.unwrap() > 0);
}
