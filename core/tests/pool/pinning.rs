//! Jobs never move, and are dropped exactly once whatever panics.

use std::cell::{Cell, RefCell};
use std::marker::PhantomPinned;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use fanlane::testing::VirtualClock;
use fanlane::{Pool, Runner, map, task};
use futures_lite::future::{block_on, yield_now};

use crate::support::{Gauge, Held, Parent, panic_message, scaled};

/// Checks its address at each poll and when it is dropped.
struct Anchored<'a> {
    address: Cell<usize>,
    polls_left: Cell<usize>,
    _alive: Held<'a>,
    _pinned: PhantomPinned,
}

impl<'a> Anchored<'a> {
    fn new(polls: usize, alive: &'a Gauge) -> Self {
        let (address, polls_left) = (Cell::new(0), Cell::new(polls));
        Self { address, polls_left, _alive: alive.hold(), _pinned: PhantomPinned }
    }

    fn check(&self) {
        let here = std::ptr::from_ref(self).addr();
        assert!([0, here].contains(&self.address.replace(here)), "a pinned job moved");
    }
}

impl Future for Anchored<'_> {
    type Output = Result<(), ()>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.check();
        if self.polls_left.get() == 0 {
            return Poll::Ready(Ok(()));
        }
        self.polls_left.set(self.polls_left.get() - 1);
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

impl Drop for Anchored<'_> {
    fn drop(&mut self) {
        self.check();
    }
}

#[test]
fn jobs_stay_put_while_the_pool_grows_and_moves() {
    let (alive, lanes) = (Gauge::default(), scaled(1_000, 70));
    let (parent, pool) = (Parent::new(), Pool::new(usize::MAX));
    let mut run = Box::new(pool.run(|polls| Anchored::new(polls, &alive)));
    while alive.now.get() < lanes {
        pool.push(usize::MAX);
        pool.push(1);
        assert!(parent.poll(&mut run).is_pending());
        run = std::hint::black_box(Box::new(*run));
    }
    drop(run);
    assert_eq!(alive.now.get(), 0);
}

#[test]
fn attempts_stay_put_in_tasks_and_stages() {
    let (alive, items) = (&Gauge::default(), scaled(1_000, 20));
    let anchored = |()| task("anchored", |_| Anchored::new(10, alive));
    let runner = Runner::untimed().concurrency(usize::MAX).retries(0);
    let tasks = vec![(); items].into_iter().map(anchored);
    block_on(runner.parallel(tasks).fail_fast()).unwrap();
    block_on(runner.pipeline(vec![(); items]).stage(anchored).stage(anchored).fail_fast()).unwrap();
    assert_eq!((alive.total.get(), alive.now.get()), (3 * items, 0));
}

#[test]
fn jobs_can_borrow_from_themselves_and_be_overaligned() {
    #[repr(align(256))]
    struct Aligned(usize);
    let job = |n| async move {
        let mut value = Aligned(n);
        let borrowed = &mut value;
        yield_now().await;
        borrowed.0 += std::ptr::from_ref(borrowed).addr() % 256;
        yield_now().await;
        value.0
    };
    assert_eq!(block_on(map(0..150, 100, job)), Vec::from_iter(0..150));
}

struct Fragile<'a> {
    panics: bool,
    _alive: Held<'a>,
}

impl Drop for Fragile<'_> {
    fn drop(&mut self) {
        assert!(!self.panics, "in drop");
    }
}

#[test]
fn a_panicking_destructor_leaves_everything_else_dropped_once() {
    // A finished job's result, running jobs in the first block and a later one, a queued item.
    for culprit in [0, 1, 140, 199] {
        let (alive, wakers) = (Gauge::default(), &RefCell::new(Vec::new()));
        let items = (0..200).map(|n| (n, Fragile { panics: n == culprit, _alive: alive.hold() }));
        let mut run = map(Vec::from_iter(items), 100, |(n, item)| async move {
            let waker = std::future::poll_fn(|cx| cx.waker().clone().into()).await;
            wakers.borrow_mut().push(waker);
            if n % 3 != 0 {
                std::future::pending::<()>().await;
            }
            item
        });
        let parent = Parent::new();
        assert!(parent.settle(&mut run).is_pending());
        assert_eq!(panic_message(|| drop(run)), "in drop");
        assert_eq!(alive.now.get(), 0);
        wakers.take().into_iter().for_each(Waker::wake);
        assert_eq!(parent.clones(), 0);
    }
}

#[test]
fn a_job_that_panics_as_it_is_dropped_from_its_lane_is_not_dropped_again() {
    for waits in [false, true] {
        let alive = Gauge::default();
        let run = map(0..3, 3, |n| {
            let fragile = Fragile { panics: n == 1, _alive: alive.hold() };
            let mut pause = yield_now();
            std::future::poll_fn(move |cx| {
                let _owned = &fragile;
                if waits { Pin::new(&mut pause).poll(cx) } else { Poll::Ready(()) }
            })
        });
        assert_eq!(panic_message(|| block_on(run)), "in drop");
        assert_eq!(alive.now.get(), 0);
    }
}

#[test]
fn panics_in_the_input_a_job_or_the_consumer_pass_through_and_leak_nothing() {
    for place in ["input", "closure", "first poll", "later poll", "consumer"] {
        let alive = &Gauge::default();
        let trip = move |here, n| assert!(here != place || n != 5, "{here}");
        let job = |n| {
            trip("closure", n);
            async move {
                let held = alive.hold();
                trip("first poll", n);
                yield_now().await;
                trip("later poll", n);
                held
            }
        };
        let run = map((0..20).inspect(|&n| trip("input", n)), 4, job).in_order(4);
        let run = run.for_each(|n, _| async move { trip("consumer", n) });
        assert_eq!(panic_message(|| VirtualClock::new().block_on(run)), place);
        assert_eq!(alive.now.get(), 0);
    }
}

#[test]
fn a_result_that_panics_as_it_is_dropped_does_not_leak_the_earlier_ones() {
    let alive = &Gauge::default();
    let mut run = map(0..10, 10, |n| async move {
        if n == 9 {
            std::future::pending::<()>().await;
        }
        Fragile { panics: n == 5, _alive: alive.hold() }
    });
    assert!(Parent::new().settle(&mut run).is_pending());
    assert_eq!(panic_message(|| drop(run)), "in drop");
    assert_eq!(alive.now.get(), 0);
}
