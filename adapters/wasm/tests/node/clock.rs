use std::pin::pin;
use std::time::Duration;

use fanlane::Clock;
use fanlane_wasm::WasmClock;
use futures_lite::future::poll_once;
use wasm_bindgen::prelude::*;
use wasm_bindgen_test::wasm_bindgen_test;

#[wasm_bindgen(inline_js = "
    export class FakeTime {
        constructor() {
            this.real = { setTimeout, clearTimeout };
            this.timers = new Set();
            this.now = Math.ceil(performance.now());
            performance.now = () => this.now;
            globalThis.setTimeout = (callback, delay) => {
                const timer = { callback, delay };
                this.timers.add(timer);
                return timer;
            };
            globalThis.clearTimeout = timer => this.timers.delete(timer);
        }
        delays() { return Float64Array.from(this.timers, timer => timer.delay); }
        fire_after(millis) {
            this.now += millis;
            for (const timer of [...this.timers]) { this.timers.delete(timer); timer.callback(); }
        }
        restore() { delete performance.now; Object.assign(globalThis, this.real); }
    }
")]
extern "C" {
    /// Stands in for the host's timers. Nothing may really wait until it is restored.
    type FakeTime;
    #[wasm_bindgen(constructor)]
    fn new() -> FakeTime;
    #[wasm_bindgen(method)]
    fn delays(this: &FakeTime) -> Vec<f64>;
    #[wasm_bindgen(method)]
    fn fire_after(this: &FakeTime, millis: f64);
    #[wasm_bindgen(method)]
    fn restore(this: &FakeTime);
}

/// The delays that a sleep asks for, when each timer fires `early` milliseconds early if it can.
async fn delays_of(wait: Duration, early: f64) -> Vec<f64> {
    let time = FakeTime::new();
    let mut sleep = pin!(WasmClock.sleep(wait));
    let mut delays = Vec::new();
    while poll_once(&mut sleep).await.is_none() {
        let [delay] = time.delays()[..] else { panic!("one timer at a time") };
        delays.push(delay);
        time.fire_after(if delay > early { delay - early } else { delay });
    }
    time.restore();
    delays
}

#[wasm_bindgen_test]
async fn a_wait_past_32_bits_takes_several_timers() {
    let most = f64::from(i32::MAX);
    let delays = delays_of(Duration::from_millis(2 * i32::MAX as u64 + 1_000), 0.0).await;
    assert_eq!(delays[..2], [most, most]);
    // Floating point may cost a millisecond at this size.
    assert!((1_000.0..=1_001.0).contains(&delays[2..].iter().sum()), "{delays:?}");
}

#[wasm_bindgen_test]
async fn a_timer_that_fires_early_does_not_end_the_sleep() {
    assert_eq!(delays_of(Duration::from_millis(100), 3.0).await, [100.0, 3.0]);
}

#[wasm_bindgen_test]
async fn part_of_a_millisecond_rounds_up() {
    assert_eq!(delays_of(Duration::from_micros(1_200), 0.0).await, [2.0]);
}

#[wasm_bindgen_test]
async fn a_sleep_holds_one_timer_and_clears_it_when_dropped() {
    let time = FakeTime::new();
    let mut sleep = WasmClock.sleep_until(Duration::MAX);
    for _ in 0..3 {
        assert_eq!(poll_once(&mut sleep).await, None);
    }
    let held = time.delays();
    drop(sleep);
    time.restore();
    assert_eq!((held, time.delays()), (vec![f64::from(i32::MAX)], vec![]));
}

#[wasm_bindgen_test]
fn the_origin_is_the_epoch_that_every_worker_shares() {
    let apart = WasmClock.now().as_secs_f64() - js_sys::Date::now() / 1e3;
    assert!(apart.abs() < 60.0, "{apart} s apart");
}

#[wasm_bindgen_test]
fn seeds_differ_at_one_instant() {
    let time = FakeTime::new();
    let seeds = [WasmClock.seed(), WasmClock.seed()];
    time.restore();
    assert_ne!(seeds[0], seeds[1]);
}
