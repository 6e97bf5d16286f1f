//! Loom models of budgets, keyed gates and the cache. Run by `.ci/slow/loom`.
//!
//! A lost wake shows as a deadlock.
#![cfg(fanlane_loom)]

use fanlane::{Budget, Cache, CacheKey, Keyed, Runner, Scope, Task, Usage, Work, task};
use futures_lite::future::{poll_once, yield_now};
use loom::future::block_on;
use loom::thread;

fn model(check: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.check(check);
}

/// Reserves 60 tokens, and is pending once.
fn spend(tokens: u64) -> Task<impl Work<Output = u64, Error = ()>> {
    let call = task("call", move |_| async move {
        yield_now().await;
        Ok(tokens)
    });
    call.estimate(Usage::tokens(60)).usage(move |_| Usage::tokens(tokens))
}

fn run<W: Work<Output = u64>>(task: Task<W>) -> Option<u64> {
    block_on(Runner::untimed().run(task)).into_result().ok()
}

/// Drops the task after one poll, whether it then runs or waits.
fn abandon<W: Work>(task: Task<W>) {
    block_on(poll_once(Runner::untimed().run(task)));
}

fn beside<A: Send + 'static, B>(
    other: impl FnOnce() -> A + Send + 'static,
    here: impl FnOnce() -> B,
) -> (A, B) {
    let other = thread::spawn(other);
    let here = here();
    (other.join().unwrap(), here)
}

#[test]
fn a_settlement_wakes_the_waiter_to_run_or_to_be_refused() {
    for (tokens, finished) in [(1, 2), (60, 1)] {
        model(move || {
            let budget = Budget::tokens(100);
            let [a, b] = [(); 2].map(|()| spend(tokens).using(&budget));
            let (a, b) = beside(|| run(a), || run(b));
            assert_eq!(a.iter().chain(&b).count() as u64, finished);
            assert_eq!((budget.spent(), budget.reserved()), (tokens * finished, 0));
        });
    }
}

#[test]
fn a_drop_that_races_with_a_refund_leaves_nothing_reserved() {
    model(|| {
        let budget = Budget::tokens(100);
        let [a, b] = [(); 2].map(|()| spend(1).using(&budget));
        beside(|| abandon(a), || run(b));
        assert_eq!(budget.reserved(), 0);
        assert!(budget.spent() <= 62);
    });
}

#[test]
fn a_key_that_is_swept_while_in_use_keeps_its_spending() {
    model(|| {
        let budgets = Keyed::new(|_| Budget::tokens(100));
        let other = budgets.clone();
        let sweep_and_spend = move || {
            other.forget_idle();
            run(spend(60).using(other.get("acme")))
        };
        let (a, b) = beside(sweep_and_spend, || run(spend(60).using(budgets.get("acme"))));
        assert_eq!((a.xor(b), budgets.get("acme").spent()), (Some(60), 60));
    });
}

#[test]
fn a_follower_gets_the_value_or_takes_over() {
    for is_dropped in [false, true] {
        model(move || {
            let cache = Cache::new(1, std::time::Duration::MAX);
            let key = CacheKey::new("read", "v1", Scope::public());
            let [a, b] = [1, 2].map(|value| spend(value).cached(&cache, key.clone()));
            let leave_or_run = move || if is_dropped { Err(abandon(a)) } else { Ok(run(a)) };
            let (a, b) = beside(leave_or_run, || run(b));
            assert!(b.is_some() && (is_dropped || a == Ok(b)));
            assert_eq!((cache.stats().in_flight, cache.stats().entries), (0, 1));
        });
    }
}
