//! `Runner::nested`.

use std::cell::RefCell;
use std::future::poll_fn;
use std::sync::mpsc;
use std::task::Poll;

use fanlane::{Budget, CancelToken, Clock, FailureKind, Resource, Step, Usage, once};
use futures_lite::future::zip;

use crate::{World, behind_foreign_waker, kind, secs};

#[test]
fn the_inner_runs_pass_the_outer_gates_and_their_usage_is_counted_once() {
    let (world, budget) = (&World::default(), Budget::tokens(1_000));
    let call = || world.call(secs(1)).estimate(Usage::tokens(20)).usage(|_| Usage::tokens(10));
    let worker = |n: u32| {
        world.runner().nested(n, move |inner| async move {
            behind_foreign_waker(inner.run(call())).await.into_result()?;
            let helper =
                inner.nested("helper", |inner| inner.parallel([call(), call()]).fail_fast());
            inner.run(helper).await.into_result()
        })
    };
    let outer = world.runner().budget(&budget).using(Resource::new("model", 2));
    let (settled, end) = world.run(outer.parallel((0..4).map(worker)));
    assert!(settled.iter().all(|worker| worker.is_ok() && worker.usage() == Usage::tokens(30)));
    assert_eq!((budget.spent(), world.peak.get(), end), (120, 2, secs(6)));
}

#[test]
fn a_run_that_is_polled_elsewhere_keeps_its_parent() {
    let (world, (log, events)) = (&World::default(), mpsc::channel());
    let outer = world.runner().observe(move |event| {
        if let Step::Queued = event.step {
            log.send((event.id, event.parent)).unwrap();
        }
    });
    let (sent, done) = (&RefCell::new(None), &CancelToken::new());
    let worker = world.runner().nested("worker", |inner| async move {
        *sent.borrow_mut() = Some(inner);
        done.cancelled().await;
        Ok::<_, fanlane::Failure<()>>(())
    });
    let elsewhere = async {
        let inner = poll_fn(|_| sent.take().map_or(Poll::Pending, Poll::Ready)).await;
        assert!(inner.run(world.call(secs(1)).usage(|_| Usage::tokens(7))).await.is_ok());
        done.cancel("done");
        inner
    };
    let ((settled, inner), end) = world.run(zip(outer.run(worker), elsewhere));
    assert_eq!((settled.usage(), end), (Usage::tokens(7), secs(1)));
    let [(worker, root), (_, parent)] = [(); 2].map(|()| events.recv().unwrap());
    assert_eq!((root, parent), (None, Some(worker)));

    let (late, _) = world.run(inner.run(world.call(secs(1))));
    assert_eq!((kind(&late), late.attempts()), (Some(FailureKind::Cancelled), 0));
}

#[test]
fn cancelling_ends_it_whatever_it_awaits_and_says_what_may_have_happened() {
    for awaits_a_run in [true, false] {
        let (world, stop) = (&World::default(), CancelToken::new());
        let worker = world.runner().nested("worker", |inner| async move {
            let length = secs(if awaits_a_run { 100 } else { 1 });
            let send = once("send", async {
                world.clock.sleep(length).await;
                Ok::<_, ()>(())
            });
            inner.run(send).await.into_result()?;
            world.clock.sleep(secs(100)).await;
            Ok(())
        });
        let cancel = async {
            world.clock.sleep(secs(5)).await;
            stop.cancel("enough");
        };
        let ((settled, ()), end) =
            world.run(zip(world.runner().cancel_on(&stop).run(worker), cancel));
        assert_eq!((kind(&settled), end), (Some(FailureKind::Cancelled), secs(5)));
        assert!(settled.result().unwrap_err().may_have_happened());
        assert_eq!(settled.usage().unknown_calls, u64::from(awaits_a_run));
    }
}

#[test]
fn a_deadline_counts_once_for_all_its_runs() {
    for is_outer in [true, false] {
        let world = &World::default();
        let [limited, free] = [world.runner().deadline(secs(25)), world.runner()];
        let (outer, own) = if is_outer { (limited, free) } else { (free, limited) };
        let worker = own.nested("worker", |inner| async move {
            for _ in 0..5 {
                inner.run(world.call(secs(10))).await.into_result()?;
            }
            Ok(())
        });
        let (settled, end) = world.run(outer.run(worker));
        assert_eq!((kind(&settled), end), (Some(FailureKind::Deadline), secs(25)));
    }
}
