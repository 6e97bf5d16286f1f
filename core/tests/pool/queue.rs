use std::task::Poll;

use fanlane::testing::VirtualClock;
use fanlane::{Clock, Pool};
use futures_lite::StreamExt;

use crate::support::{Gauge, Parent, secs};

#[test]
fn the_consumer_pushes_work_that_queues_while_lanes_are_full() {
    let (clock, running, pool) = (&VirtualClock::new(), &Gauge::default(), &Pool::new(3));
    pool.push(1);
    let visit = |page: usize| async move {
        let _running = running.hold();
        clock.sleep(secs(5)).await;
        page
    };
    let crawl = pool.run(visit).fold(Vec::new(), |mut seen, _, page| async move {
        // No job is running here at first, and the run must not end.
        clock.sleep(secs(1)).await;
        [2 * page, 2 * page + 1].into_iter().filter(|&n| n < 32).for_each(|n| pool.push(n));
        seen.push(page);
        seen
    });
    let mut seen = clock.block_on(crawl);
    seen.sort_unstable();
    assert_eq!((seen, running.peak.get(), pool.queued()), (Vec::from_iter(1..32), 3, 0));
}

#[test]
fn a_job_pushes_work_that_starts_while_it_runs() {
    let (clock, pool) = (&VirtualClock::new(), &Pool::new(2));
    pool.push(10);
    let ends = clock.block_on(pool.run(|length| async move {
        clock.sleep(secs(1)).await;
        if length > 0 {
            pool.push(0);
        }
        clock.sleep(secs(length)).await;
        clock.now()
    }));
    assert_eq!(ends, [secs(11), secs(2)]);
}

#[test]
fn a_streams_reader_pushes_work_between_results() {
    let (clock, pool) = (VirtualClock::new(), Pool::new(2));
    pool.push(3);
    let mut results = pool.run(std::future::ready).into_stream();
    let mut seen = Vec::new();
    while let Some((_, n)) = clock.block_on(results.next()) {
        seen.push(n);
        (n > 0).then(|| pool.push(n - 1));
    }
    assert_eq!(seen, [3, 2, 1, 0]);
}

#[test]
fn a_push_from_outside_wakes_the_run() {
    let (parent, pool, started) = (Parent::new(), Pool::new(2), Gauge::default());
    pool.push(());
    let mut run = pool.run(|()| {
        started.hold();
        std::future::pending::<()>()
    });
    assert!(parent.settle(&mut run).is_pending());
    pool.clone().push(());
    assert_eq!(parent.take_wakes(), 1);
    assert!(parent.settle(&mut run).is_pending());
    assert_eq!(started.total.get(), 2);
}

#[test]
fn an_item_pushed_after_a_run_stays_for_the_next() {
    let (parent, pool) = (Parent::new(), Pool::new(2));
    assert_eq!(parent.poll(&mut pool.run(std::future::ready)), Poll::Ready(vec![]));
    pool.push(7);
    assert_eq!(parent.poll(&mut pool.run(std::future::ready)), Poll::Ready(vec![7]));
}
