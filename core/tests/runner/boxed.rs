//! A boxed batch does what the batch inside it would.

use std::any::type_name_of_val;
use std::cell::Cell;

use fanlane::parts::Open;
use fanlane::testing::VirtualClock;
use fanlane::{Clock, FailureKind, LocalBoxBatch, Pool, Resource, Runner, Verdict, once};
use futures_lite::StreamExt;
use futures_lite::future::{block_on, poll_once};

use crate::support::{RETRY, Service, secs};

/// Each item takes 3 s: a failure, a backoff and a success.
fn batch<'a>(
    service: &'a Service,
    runner: &Runner<VirtualClock>,
) -> LocalBoxBatch<'a, VirtualClock, u32, Verdict> {
    runner
        .parallel((0..8).map(|n| service.task("job", &[(1, RETRY), (1, Ok(n))])))
        .into_boxed_local()
}

#[test]
fn it_has_every_form_and_the_same_schedule() {
    let service = &Service::default();
    let (runner, all) = (service.runner(), Vec::from_iter(0..8));
    assert_eq!(service.run(batch(service, &runner).fail_fast()).unwrap(), all);
    assert_eq!(service.clock.now(), secs(6));
    let stream = batch(service, &runner).in_order(2).into_stream();
    let values: Vec<_> = service.run(stream.map(|(_, it)| it.into_result().unwrap()).collect());
    assert_eq!(values, all);
    let nested = service.run(runner.run(batch(service, &runner).into_task("all")));
    assert_eq!(nested.result().unwrap().len(), 8);
    let stopped =
        service.run(batch(service, &runner).stop_when(|_| true).for_each(|_, _| async {}));
    assert_eq!(stopped.unwrap_err().kind(), FailureKind::Stopped);
}

#[test]
fn it_says_why_it_stopped() {
    let service = &Service::default();
    let runner = service.runner().deadline(secs(3) + secs(1) / 2).concurrency(1);
    let counted = batch(service, &runner).fold(0, |count, _, _| async move { count + 1 });
    let stopped = service.run(counted).unwrap_err();
    assert_eq!((stopped.kind(), stopped.into_inner()), (FailureKind::Deadline, 2));
    assert_eq!(service.run(batch(service, &runner)).len(), 8);

    let pool = Pool::new(1);
    (0..9).for_each(|n| pool.push(n));
    let crawl: LocalBoxBatch<'_, _, _, _, Open> =
        pool.run_tasks(&runner, |n| service.task("page", &[(1, Ok(n))])).into_boxed_local();
    assert_eq!((service.run(crawl).unwrap_err().kind(), pool.queued()), (FailureKind::Deadline, 5));
}

#[test]
fn dropping_it_drops_its_jobs_and_returns_their_permits() {
    let (service, backend) = (&Service::default(), Resource::new("backend", 2));
    let runner = service.runner().using(&backend);
    let mut dropped = batch(service, &runner);
    assert!(block_on(poll_once(&mut dropped)).is_none());
    assert_eq!(service.in_flight.get(), 2);
    drop(dropped);
    assert_eq!((service.in_flight.get(), backend.in_use(), backend.waiting()), (0, 0, 0));
}

#[test]
fn a_boxed_map_keeps_its_limit_and_its_window() {
    let (clock, pulled) = (&VirtualClock::new(), Cell::new(0));
    let items = (0..20).inspect(|_| pulled.set(pulled.get() + 1));
    let batch = fanlane::map(items, 2, |n| clock.sleep(secs(if n == 0 { 60 } else { 1 })));
    let mut stream = batch.in_order(3).into_boxed_local().into_stream();
    assert_eq!((clock.block_on(stream.next()), clock.now()), (Some((0, ())), secs(60)));
    assert!(pulled.get() <= 6, "{pulled:?}");
}

#[test]
fn each_stage_adds_about_as_much_to_the_name_of_a_pipelines_type() {
    let stage = |n: u32| once("stage", async move { Ok::<_, ()>(n) });
    let one = || Runner::untimed().pipeline(0..1).stage(stage);
    let (short, long) = (one(), one().stage(stage).stage(stage));
    let (short, long) = (type_name_of_val(&short).len(), type_name_of_val(&long).len());
    assert!(long < 3 * short, "{short} and {long} characters");
}
