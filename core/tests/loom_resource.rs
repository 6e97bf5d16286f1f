//! Loom models of `Resource`: its calm path against its lock. Run by `.ci/slow/loom`.
//!
//! A lost wake shows as a deadlock, and two holders of one permit as a race on a cell.
#![cfg(fanlane_loom)]

use std::rc::Rc;
use std::time::Duration;

use fanlane::testing::VirtualClock;
use fanlane::{Resource, Runner, Verdict, task};
use futures_lite::future::poll_once;
use loom::cell::UnsafeCell;
use loom::future::block_on;
use loom::thread;

fn model(preemptions: usize, check: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(check);
}

/// A resource, and a cell that only the holder of all its permits may touch.
#[derive(Clone)]
struct Guarded {
    resource: Resource,
    permits: u32,
    cell: Rc<UnsafeCell<()>>,
}

impl Guarded {
    fn new(permits: u32) -> Self {
        let resource = Resource::new("model", permits as usize);
        Self { resource, permits, cell: Rc::new(UnsafeCell::new(())) }
    }

    async fn visit(&self, weight: u32) {
        let job = task("job", |_| async {
            if weight == self.permits {
                self.cell.with_mut(|_| ())
            } else {
                self.cell.with(|_| ())
            }
            Ok::<_, ()>(())
        });
        assert!(Runner::untimed().run(job.using(self.resource.weighted(weight))).await.is_ok());
    }

    fn spawn(&self, visit: impl FnOnce(&Self) + 'static) -> thread::JoinHandle<()> {
        let this = self.clone();
        thread::spawn(move || visit(&this))
    }

    /// Runs each visit on a thread of its own, and checks that they leave nothing behind.
    fn race(&self, visits: &[fn(&Self)]) {
        let threads: Vec<_> = visits.iter().map(|&visit| self.spawn(visit)).collect();
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!((self.resource.in_use(), self.resource.waiting()), (0, 0));
    }
}

fn light(guarded: &Guarded) {
    block_on(guarded.visit(1));
}

#[test]
fn a_release_that_races_with_joining_the_queue_is_not_lost() {
    model(3, || Guarded::new(1).race(&[light, light]));
}

#[test]
fn a_fresh_arrival_races_with_a_called_waiter() {
    model(2, || Guarded::new(1).race(&[light, light, light]));
}

#[test]
fn a_heavy_waiter_hears_of_every_release() {
    model(2, || Guarded::new(2).race(&[light, light, |it| block_on(it.visit(2))]));
}

#[test]
fn a_waiter_that_is_dropped_as_it_is_called_passes_its_turn_on() {
    model(2, || Guarded::new(1).race(&[light, light, |it| _ = block_on(poll_once(it.visit(1)))]));
}

#[test]
fn refusals_that_race_with_a_calm_call_still_pause_the_next() {
    fn refused_then_paused(guarded: &Guarded) {
        let (clock, wait) = (VirtualClock::new(), Duration::from_secs(5));
        let runner = clock.runner().retries(0).using(&guarded.resource);
        let call = || {
            task("call", |_| async { Err::<(), _>(()) })
                .classify(|()| Verdict::Throttled(Some(wait)))
        };
        // Three in a row pause it. Wherever the other thread's success falls, six have such a row.
        let is_paused = |_| !clock.block_on(runner.run(call())).queue_time().is_zero();
        assert!((0..7).any(is_paused));
    }
    model(2, || Guarded::new(2).race(&[light, refused_then_paused]));
}
