//! No kind of job can keep the executor, the input or another job waiting.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::Poll;

use fanlane::testing::VirtualClock;
use futures_lite::future::{block_on, yield_now};

use crate::entry::{Boxed, Entry, Outcome, Source, entries};
use crate::support::{Parent, scaled};

/// Polls an endless run `polls` times. Each poll must return, and ask for another.
fn poll_endless<'a>(
    entry: Entry,
    lanes: usize,
    polls: usize,
    job: &dyn Fn(usize) -> Boxed<'a, Outcome>,
) {
    let is_queued = matches!(entry.source, Source::Pool | Source::PoolOfTasks);
    let items = if is_queued { 1_000 * polls } else { usize::MAX };
    let consumer = |_| Box::pin(async {}) as _;
    let runner = VirtualClock::new().runner();
    let mut run = Box::pin(entry.future(runner, (items, lanes), job, &consumer));
    let parent = Parent::new();
    for _ in 0..polls {
        assert!(parent.poll(&mut run).is_pending());
        assert!(parent.take_wakes() > 0, "{entry:?}");
    }
}

fn spin<'a>() -> Boxed<'a, Outcome> {
    Box::pin(poll_fn(|cx| {
        cx.waker().wake_by_ref();
        Poll::Pending
    }))
}

#[test]
fn endless_ready_or_self_waking_jobs_yield_to_the_executor() {
    for entry in entries() {
        poll_endless(entry, 4, 2, &|n| Box::pin(async move { Ok(n) }));
        poll_endless(entry, 4, 2, &|_| spin());
        poll_endless(entry, usize::MAX, 2, &|_| spin());
    }
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn endless_ready_jobs_do_not_starve_a_woken_one() {
    for entry in entries() {
        for lanes in [4, usize::MAX] {
            let finished = &Cell::new(0);
            poll_endless(entry, lanes, 8, &|n| {
                Box::pin(async move {
                    if n < 3 {
                        yield_now().await;
                        finished.set(finished.get() + 1);
                    }
                    Ok(n)
                })
            });
            assert_eq!(finished.get(), 3, "{entry:?}");
        }
    }
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn self_waking_jobs_starve_neither_the_input_nor_each_other() {
    for entry in entries() {
        let finished = &Cell::new(false);
        poll_endless(entry, 500, 40, &|n| match n {
            499 => Box::pin(async move {
                yield_now().await;
                finished.set(true);
                Ok(n)
            }),
            _ => spin(),
        });
        assert!(finished.get(), "{entry:?}");
    }
}

#[test]
fn nesting_does_not_multiply_the_polls_of_a_self_waking_job() {
    fn nest<'a>(depth: usize, polls: &'a Cell<usize>) -> Boxed<'a, ()> {
        Box::pin(async move {
            if depth > 0 {
                fanlane::map([()], 1, |()| nest(depth - 1, polls)).await;
                return;
            }
            loop {
                polls.set(polls.get() + 1);
                yield_now().await;
            }
        })
    }
    let polls = Cell::new(0);
    let (parent, mut run) = (Parent::new(), nest(8, &polls));
    assert!(parent.poll(&mut run).is_pending());
    assert!(polls.take() <= 9);
    assert!(parent.poll(&mut run).is_pending());
    assert_eq!(polls.get(), 1);
}

#[test]
fn a_job_is_polled_once_for_each_wake() {
    let (polls, items) = (&Cell::new(0), scaled(5_000, 100));
    let job = |_| {
        let mut twice = Box::pin(async {
            yield_now().await;
            yield_now().await;
        });
        poll_fn(move |cx| {
            polls.set(polls.get() + 1);
            twice.as_mut().poll(cx)
        })
    };
    block_on(fanlane::map(0..items, items / 5, job));
    assert_eq!(polls.get(), 3 * items);
}
