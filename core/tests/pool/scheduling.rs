use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use fanlane::testing::VirtualClock;
use fanlane::{Clock, map, map_stream};
use futures_lite::{StreamExt, stream};

use crate::entry::{Entry, assert_complete, entries};
use crate::support::{Gauge, scaled, secs};

#[test]
fn results_come_as_they_finish_or_in_input_order() {
    for entry in entries() {
        let clock = &VirtualClock::new();
        let delivered = entry.run(clock, (4, 4), |n| async move {
            clock.sleep(secs([30, 5, 20, 1][n])).await;
            Ok(n)
        });
        let order = if entry.is_ordered() { [0, 1, 2, 3] } else { [3, 1, 2, 0] };
        assert_eq!(delivered.unwrap(), order.map(|n| (n, Ok(n))), "{entry:?}");
    }
}

#[test]
fn a_slow_first_item_idles_no_lane() {
    for entry in entries() {
        let clock = &VirtualClock::new();
        let delivered = entry.run(clock, (100, 4), |n| async move {
            clock.sleep(secs(if n == 0 { 100 } else { 1 })).await;
            Ok(n)
        });
        assert_complete(entry, delivered, 100);
        assert_eq!(clock.now(), secs(100), "{entry:?}");
    }
}

#[test]
fn in_order_pauses_input_while_its_window_is_full() {
    for entry in entries().filter(|entry| entry.window.is_some()) {
        let (clock, started) = (&VirtualClock::new(), &Gauge::default());
        let entry = Entry { window: Some(9), ..entry };
        let delivered = entry.run(clock, (40, 4), |n| async move {
            started.hold();
            clock.sleep(secs(if n == 0 { 100 } else { 1 })).await;
            // The first, the window, and the two that were running when it filled.
            assert!(n > 0 || started.total.get() == 1 + 9 + 2, "{entry:?}");
            Ok(n)
        });
        assert_complete(entry, delivered, 40);
    }
}

#[test]
fn endless_input_holds_no_more_than_the_window_and_the_lanes() {
    let (clock, held) = (&VirtualClock::new(), &Gauge::default());
    let job = |n: usize| async move {
        clock.sleep(secs(if n % 50 == 0 { 1_000 } else { 1 })).await;
        held.hold()
    };
    let results = map(0.., 4, job).in_order(10).into_stream().map(|(index, _)| index);
    let indexes: Vec<_> = clock.block_on(results.take(scaled(500, 60)).collect());
    assert!(indexes.into_iter().eq(0..scaled(500, 60)));
    assert!((10..=14).contains(&held.peak.get()), "{}", held.peak.get());
}

/// When each job starts if it takes the first lane to be free after its arrival.
fn ideal_starts(lanes: usize, jobs: &[(Duration, Duration)]) -> Vec<Duration> {
    let mut free = BinaryHeap::from(vec![Reverse(Duration::ZERO); lanes]);
    let start = |&(arrival, length): &(Duration, Duration)| {
        let start = free.pop().unwrap().0.max(arrival);
        free.push(Reverse(start + length));
        start
    };
    jobs.iter().map(start).collect()
}

#[test]
fn every_job_starts_as_soon_as_a_lane_is_free() {
    for (seed, entry) in entries().enumerate() {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let (items, lanes) = (scaled(400, 30), random.usize(1..scaled(200, 10)));
        let jobs = &Vec::from_iter((0..items).map(|_| (secs(0), secs(random.usize(0..20)))));
        let (clock, starts) = (&VirtualClock::new(), &RefCell::new(Vec::new()));
        let delivered = entry.run(clock, (items, lanes), |n| async move {
            starts.borrow_mut().push(clock.now());
            clock.sleep(jobs[n].1).await;
            Ok(n)
        });
        assert_complete(entry, delivered, items);
        assert_eq!(starts.take(), ideal_starts(lanes, jobs), "{entry:?}");
    }
}

#[test]
fn late_arrivals_start_at_once_and_hold_up_no_started_job() {
    for seed in 0..scaled(200, 2) {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let (lanes, mut arrival) = (random.usize(1..8), Duration::ZERO);
        let jobs = Vec::from_iter((0..40).map(|_| {
            arrival += secs(random.usize(0..4));
            (arrival, secs(random.usize(0..12)))
        }));
        let clock = &VirtualClock::new();
        let arriving = stream::iter(&jobs).then(|&(arrival, length)| async move {
            clock.sleep_until(arrival).await;
            length
        });
        let starts = clock.block_on(map_stream(arriving, lanes, |length| async move {
            clock.sleep(length).await;
            clock.now() - length
        }));
        assert_eq!(starts, ideal_starts(lanes, &jobs), "seed {seed}");
    }
}

#[test]
fn the_first_error_drops_running_jobs_and_starts_no_more() {
    // In order, a consumer would not see the error before the earlier results.
    for entry in entries().filter(|entry| entry.stops_at_an_error() && entry.window.is_none()) {
        let (clock, running) = (&VirtualClock::new(), &Gauge::default());
        let delivered = entry.run(clock, (1_000, 4), |n| async move {
            let _running = running.hold();
            clock.sleep(secs(if n == 2 { 1 } else { 2 })).await;
            Err(n)
        });
        assert_eq!(delivered, Err(2), "{entry:?}");
        assert_eq!((running.total.get(), running.now.get(), clock.now()), (4, 0, secs(1)));
    }
}

#[test]
fn an_error_drops_running_jobs_before_the_future_is_dropped() {
    let (clock, running) = (&VirtualClock::new(), &Gauge::default());
    let job = |n: usize| async move {
        let _running = running.hold();
        clock.sleep(secs(3 - n)).await;
        Err::<(), _>(n)
    };
    let mut collecting = fanlane::try_map(0..3, 3, job);
    assert_eq!((clock.block_on(&mut collecting), running.now.get()), (Err(2), 0));
    let mut consuming = Box::pin(map(0..3, 3, job).try_for_each(|_, result| async move { result }));
    assert_eq!((clock.block_on(&mut consuming), running.now.get()), (Err(2), 0));
}

#[test]
fn other_forms_deliver_errors_like_values() {
    for entry in entries().filter(|entry| !entry.stops_at_an_error()) {
        let outcome = |n| if n == 1 { Err(n) } else { Ok(n) };
        let delivered = entry.run(&VirtualClock::new(), (3, 2), |n| async move { outcome(n) });
        assert_eq!(delivered.unwrap(), [0, 1, 2].map(|n| (n, outcome(n))), "{entry:?}");
    }
}
