//! Loom models of the pool's wakers, `Pool::push` and `CancelToken`. Run by `.ci/slow/loom`.
//!
//! A lost wake shows as a deadlock. Jobs' flags are relaxed, so only the orderings inside the pool
//! can carry them from one thread to another.
#![cfg(fanlane_loom)]

use std::cell::RefCell;
use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::rc::Rc;
// Not loom's, so that counting references adds no ordering to a model.
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};

use fanlane::{CancelToken, FailureKind, Pool, Runner, map, task};
use futures_lite::StreamExt;
use loom::future::block_on;
use loom::sync::Notify;
use loom::sync::atomic::{AtomicBool, AtomicUsize};
use loom::thread::{self, JoinHandle};

/// The lanes of a full block.
const BLOCK: usize = (usize::BITS - usize::BITS.ilog2()) as usize;

fn model(check: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(check);
}

/// An executor's task.
struct Parent {
    notify: Arc<Notify>,
    waker: Waker,
}

struct Signal {
    notify: Arc<Notify>,
    /// Loom reports a race if the pool frees this waker without being ordered after every wake.
    wakes: AtomicUsize,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.notify.notify();
        self.wakes.fetch_add(1, Relaxed);
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        self.wakes.with_mut(|_| {});
    }
}

impl Parent {
    fn new() -> Self {
        let notify = Arc::new(Notify::new());
        let signal = Signal { notify: notify.clone(), wakes: AtomicUsize::new(0) };
        Self { notify, waker: Arc::new(signal).into() }
    }

    fn poll<F: Future + Unpin>(&self, future: &mut F) -> Poll<F::Output> {
        Pin::new(future).poll(&mut Context::from_waker(&self.waker))
    }

    fn finish<F: Future + Unpin>(&self, future: &mut F) -> F::Output {
        loop {
            match self.poll(future) {
                Poll::Ready(output) => return output,
                Poll::Pending => self.notify.wait(),
            }
        }
    }
}

/// Threads that end jobs, or only wake them.
#[derive(Clone, Default)]
struct Remote(Rc<RefCell<Vec<JoinHandle<()>>>>);

impl Remote {
    fn spawn(&self, work: impl FnOnce() + 'static) {
        let thread = thread::spawn(work);
        self.0.borrow_mut().push(thread);
    }

    /// A job that ends once another thread has finished `steps` steps, with a wake after each.
    /// The last consumes the waker.
    fn job(&self, steps: usize) -> impl Future<Output = ()> + use<> {
        let flags = Rc::new(Vec::from_iter((0..steps).map(|_| AtomicBool::new(false))));
        let mut remote = Some(self.clone());
        poll_fn(move |cx| {
            if let Some(remote) = remote.take() {
                let (flags, waker) = (flags.clone(), cx.waker().clone());
                remote.spawn(move || {
                    for flag in &flags[1..] {
                        flag.store(true, Relaxed);
                        waker.wake_by_ref();
                    }
                    flags[0].store(true, Relaxed);
                    waker.wake();
                });
                return Poll::Pending;
            }
            if flags.iter().all(|flag| flag.load(Relaxed)) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
    }

    /// A job that ends at once, and whose waker another thread fires later.
    fn stale_job(&self) -> impl Future<Output = ()> {
        poll_fn(|cx| {
            let waker = cx.waker().clone();
            self.spawn(|| waker.wake());
            Poll::Ready(())
        })
    }

    /// Runs a job of `steps` steps in each of `lanes`, while the lanes between them stay busy.
    fn in_lanes(&self, lanes: &'static [usize], steps: usize) -> impl Future + Unpin {
        let job = move |lane| async move {
            if lanes.contains(&lane) { self.job(steps).await } else { pending().await }
        };
        let results = map(0..=lanes[lanes.len() - 1], usize::MAX, job).into_stream();
        Box::pin(results.take(lanes.len()).count())
    }

    fn join(&self) {
        self.0.take().into_iter().for_each(|thread| thread.join().unwrap());
    }
}

/// Polls once with each of `parents` in turn, and goes on to the end with the last.
fn run_lanes(lanes: &'static [usize], steps: usize, parents: &'static [usize]) {
    model(move || {
        let (remote, all) = (Remote::default(), [(); 3].map(|()| Parent::new()));
        let mut run = remote.in_lanes(lanes, steps);
        let (&last, earlier) = parents.split_last().unwrap();
        if earlier.iter().all(|&parent| all[parent].poll(&mut run).is_pending()) {
            all[last].finish(&mut run);
        }
        remote.join();
        let signal = Arc::downgrade(&all[0].notify);
        drop((run, all));
        assert_eq!(signal.strong_count(), 0, "the parent's waker leaked");
    });
}

#[test]
fn repeated_wakes_of_one_lane_arrive() {
    run_lanes(&[0], 3, &[0]);
}

#[test]
fn two_threads_wake_lanes_of_one_block() {
    run_lanes(&[0, 1], 1, &[0]);
}

#[test]
fn a_later_block_is_woken_again_while_it_is_taken() {
    run_lanes(&[BLOCK], 3, &[0]);
}

#[test]
fn two_threads_wake_lanes_of_one_later_block() {
    run_lanes(&[BLOCK, BLOCK + 1], 1, &[0]);
}

#[test]
fn wakes_race_with_growth_past_the_first_block() {
    run_lanes(&[0, BLOCK], 1, &[0]);
}

#[test]
fn two_later_blocks_are_woken_at_once() {
    run_lanes(&[BLOCK, 2 * BLOCK], 1, &[0]);
}

#[test]
fn a_wake_races_with_a_change_of_parent() {
    for lanes in [&[0], &[BLOCK]] {
        for parents in [&[0, 1][..], &[0, 1, 0], &[0, 1, 2]] {
            run_lanes(lanes, 2, parents);
        }
    }
}

#[test]
fn a_stale_wake_races_with_the_lanes_next_job() {
    model(|| {
        let remote = &Remote::default();
        let job = |n| async move {
            if n == 0 {
                remote.stale_job().await
            } else {
                remote.job(1).await
            }
            n
        };
        assert_eq!(block_on(map(0..2, 1, job)), [0, 1]);
        remote.join();
    });
}

#[test]
fn wakes_race_with_the_pools_drop() {
    for lanes in [&[0, 1], &[0, BLOCK]] {
        model(move || {
            let (remote, parent) = (Remote::default(), Parent::new());
            let signal = Arc::downgrade(&parent.notify);
            let mut run = remote.in_lanes(lanes, 1);
            _ = parent.poll(&mut run);
            drop((parent, run));
            remote.join();
            assert_eq!(signal.strong_count(), 0, "the parent's waker leaked");
        });
    }
}

#[test]
fn a_push_from_another_thread_starts_its_job() {
    model(|| {
        let (remote, pool) = (Remote::default(), Pool::new(3));
        pool.push(0);
        for n in [1, 2] {
            let pool = pool.clone();
            remote.spawn(move || pool.push(n));
        }
        let job = |n| async move { if n == 0 { pending().await } else { n } };
        let sum = pool.run(job).into_stream().take(2).fold(0, |sum, (_, n)| sum + n);
        assert_eq!(block_on(sum), 3);
        remote.join();
    });
}

#[test]
fn a_cancel_reaches_a_childs_waiter_past_a_drain_and_a_change_of_waker() {
    model(|| {
        let (remote, token) = (Remote::default(), CancelToken::new());
        let child = token.child();
        let mut cancelled = child.cancelled();
        remote.spawn(move || token.cancel("now"));
        remote.spawn(move || child.drain("slowly"));
        let reason = match Pin::new(&mut cancelled).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(reason) => reason,
            Poll::Pending => block_on(cancelled),
        };
        assert_eq!(&*reason, "now");
        remote.join();
    });
}

#[test]
fn a_cancel_from_another_thread_ends_a_run() {
    model(|| {
        let (remote, token) = (Remote::default(), CancelToken::new());
        let runner = Runner::untimed().cancel_on(&token);
        remote.spawn(move || token.cancel("now"));
        let run = Box::new(runner.run(task("waits", |_| pending::<Result<(), ()>>())));
        let failure = block_on(run).into_result().unwrap_err();
        assert_eq!((failure.kind(), failure.reason()), (FailureKind::Cancelled, Some("now")));
        remote.join();
    });
}
