use std::cell::RefCell;

use async_lock::Mutex;
use fanlane::testing::VirtualClock;
use fanlane::{Clock, map};
use futures_lite::StreamExt;

use crate::entry::{Entry, assert_complete, entries};
use crate::support::{Gauge, Parent, secs};

fn with_consumers() -> impl Iterator<Item = Entry> {
    entries().filter(|entry| entry.has_consumer())
}

#[test]
fn started_jobs_keep_running_while_the_consumer_awaits() {
    for entry in with_consumers() {
        let clock = &VirtualClock::new();
        let job = |n| async move {
            let started = clock.now();
            for _ in 0..=n % 3 {
                clock.sleep(secs(1)).await;
            }
            assert_eq!(clock.now() - started, secs(n % 3 + 1), "{entry:?}");
            Ok(n)
        };
        let runner = clock.runner().retries(0).timeout(secs(5));
        let (job, consumer) = (|n| Box::pin(job(n)) as _, |_| Box::pin(clock.sleep(secs(20))) as _);
        assert_complete(entry, clock.block_on(entry.future(runner, (12, 5), &job, &consumer)), 12);
        assert_eq!(clock.now(), secs(1 + 12 * 20));
    }
}

#[test]
fn jobs_and_the_consumer_can_share_a_fair_lock() {
    for entry in with_consumers() {
        let (clock, lock) = (&VirtualClock::new(), &Mutex::new(()));
        let locked = |n| async move {
            let _guard = lock.lock().await;
            clock.sleep(secs(1)).await;
            Ok(n)
        };
        let delivered =
            entry.consume(clock, (6, 3), locked, |n| async move { _ = locked(n).await });
        assert_complete(entry, delivered, 6);
        assert_eq!(clock.now(), secs(12));
    }
}

#[test]
fn one_consumer_runs_at_a_time_and_a_slow_one_holds_back_new_jobs() {
    for entry in with_consumers() {
        let clock = &VirtualClock::new();
        let (started, consuming) = (&Gauge::default(), &Gauge::default());
        let job = |n| async move {
            started.hold();
            Ok(n)
        };
        let consumer = |_| async move {
            let _consuming = consuming.hold();
            clock.sleep(secs(1)).await;
            assert!(started.total.get() <= consuming.total.get() + 4, "{entry:?}");
        };
        assert_complete(entry, entry.consume(clock, (30, 4), job, consumer), 30);
        assert_eq!((consuming.peak.get(), consuming.now.get()), (1, 0));
    }
}

#[test]
fn a_slow_consumer_bounds_held_results_even_with_no_limit() {
    let (clock, held) = (&VirtualClock::new(), &Gauge::default());
    let run =
        map(0.., usize::MAX, |_: u64| async { held.hold() }).try_for_each(|n, _| async move {
            clock.sleep(secs(1)).await;
            if n < 10 { Ok(()) } else { Err(n) }
        });
    assert_eq!(clock.block_on(run), Err(10));
    assert!(held.peak.get() < 300, "{}", held.peak.get());
}

#[test]
fn fold_hands_its_state_through_awaits() {
    let clock = &VirtualClock::new();
    let append = |mut text: String, index: usize, ()| async move {
        clock.sleep(secs(2)).await;
        text += &index.to_string();
        text
    };
    let run = map([3, 1, 2], 3, |n| clock.sleep(secs(n))).fold(String::from(">"), append);
    assert_eq!(clock.block_on(run), ">120");
}

#[test]
fn a_consumer_is_not_called_after_its_error() {
    let (clock, seen) = (&VirtualClock::new(), &RefCell::new(Vec::new()));
    let run = map(0..9, 9, |_| async {}).try_fold(0, |sum, index, ()| async move {
        seen.borrow_mut().push(index);
        clock.sleep(secs(1)).await;
        if index < 2 { Ok(sum + 1) } else { Err(sum) }
    });
    assert_eq!((clock.block_on(run), seen.take()), (Err(2), vec![0, 1, 2]));
}

#[test]
fn a_dropped_call_to_next_loses_nothing_and_the_end_repeats() {
    let clock = VirtualClock::new();
    let mut results = map([2, 1], 2, |n| clock.sleep(secs(n))).into_stream();
    for expected in [1, 0] {
        assert!(Parent::new().settle(&mut results.next()).is_pending());
        assert_eq!(clock.block_on(results.next()), Some((expected, ())));
    }
    assert_eq!([(); 2].map(|()| clock.block_on(results.next())), [None, None]);
}
