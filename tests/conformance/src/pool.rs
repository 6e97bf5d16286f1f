use fanlane::{BoxClock, Pool};
use futures_channel::mpsc;
use futures_lite::StreamExt;
use futures_lite::future::yield_now;

use crate::support::{Gauge, Latch, later, never};

async fn map_fills_its_lanes_and_keeps_input_order(clock: BoxClock) {
    let gauge = Gauge::expecting(3);
    let results = fanlane::try_map(0..10, 3, |n| gauge.count(later(&clock, n))).await;
    assert_eq!(results, Ok(Vec::from_iter(0..10)));
    gauge.assert_ended_after(10);
}

async fn a_slow_first_item_idles_no_other_lane(clock: BoxClock) {
    let (clock, last_ran) = (&clock, &Latch::default());
    let job = |n| async move {
        match n {
            0 => last_ran.wait().await,
            5 => last_ran.open(),
            _ => {}
        }
        later(clock, n).await
    };
    let finished = fanlane::map(0..6, 2, job).into_stream().map(|(index, _)| index);
    assert_eq!(finished.collect::<Vec<_>>().await[..4], [1, 2, 3, 4]);
}

async fn the_first_error_drops_running_jobs(clock: BoxClock) {
    let (clock, gauge) = (&clock, Gauge::expecting(3));
    let job = |n| async move {
        if n == 1 { later(clock, ()).await.and(Err("broken")) } else { never::<()>().await }
    };
    assert_eq!(fanlane::try_map(0..100, 3, |n| gauge.count(job(n))).await, Err("broken"));
    gauge.assert_ended_after(3);
}

async fn jobs_run_while_the_consumer_awaits(clock: BoxClock) {
    let (clock, consuming, second_ran) = (&clock, &Latch::default(), &Latch::default());
    let job = |n| async move {
        if n == 1 {
            consuming.wait().await;
            later(clock, ()).await.unwrap();
            second_ran.open();
        }
        n
    };
    let seen = fanlane::map(0..2, 2, job).in_order(4).fold(vec![], |mut seen, _, n| async move {
        consuming.open();
        second_ran.wait().await;
        seen.push(n);
        seen
    });
    assert_eq!(seen.await, [0, 1]);
}

async fn started_jobs_run_while_the_input_waits(clock: BoxClock) {
    let (requests, input) = mpsc::unbounded();
    let (clock, requests) = (&clock, &requests);
    requests.unbounded_send(3).unwrap();
    let count_down = |n| async move {
        match later(clock, n).await.unwrap() {
            0 => requests.close_channel(),
            n => requests.unbounded_send(n - 1).unwrap(),
        }
        n
    };
    assert_eq!(fanlane::map_stream(input, 2, count_down).await, [3, 2, 1, 0]);
}

async fn a_pool_takes_work_found_on_the_way(clock: BoxClock) {
    let pool = &Pool::new(2);
    pool.push(1);
    let pages = pool.run(|page| later(&clock, page)).fold(0, |pages, _, page| async move {
        let page = page.unwrap();
        [2 * page, 2 * page + 1]
            .into_iter()
            .filter(|&link| link < 8)
            .for_each(|link| pool.push(link));
        pages + 1
    });
    assert_eq!(pages.await, 7);
}

async fn thousands_of_lanes_all_finish(clock: BoxClock) {
    let (clock, gauge) = (&clock, Gauge::expecting(3_000));
    let job = |n| async move {
        yield_now().await;
        later(clock, n).await
    };
    let results = fanlane::try_map(0..3_000, usize::MAX, |n| gauge.count(job(n))).await;
    assert_eq!(results, Ok(Vec::from_iter(0..3_000)));
    gauge.assert_ended_after(3_000);
}

everywhere!(
    map_fills_its_lanes_and_keeps_input_order,
    a_slow_first_item_idles_no_other_lane,
    the_first_error_drops_running_jobs,
    jobs_run_while_the_consumer_awaits,
    started_jobs_run_while_the_input_waits,
    a_pool_takes_work_found_on_the_way,
    thousands_of_lanes_all_finish,
);
