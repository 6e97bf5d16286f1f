//! An unkind executor. It polls in random order, changes wakers, and drops runs at any point.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use fanlane::Clock;

use crate::world::World;

pub(crate) type Run<'w> = Pin<Box<dyn Future<Output = ()> + 'w>>;

/// Waiters look in from time to time, so a hang shows as time or polls without end.
const MOST_TIME: Duration = Duration::from_secs(1_000_000);
const MOST_POLLS: u32 = 200_000;

struct Flag {
    is_woken: AtomicBool,
    executor: Waker,
}

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Relaxed);
        self.executor.wake_by_ref();
    }
}

fn woken_flag(executor: &Waker) -> Arc<Flag> {
    Arc::new(Flag { is_woken: AtomicBool::new(true), executor: executor.clone() })
}

pub(crate) fn run<'w>(world: &'w World, runs: Vec<Run<'w>>) {
    world.clock.block_on(async {
        let executor = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        let mut tasks = Vec::from_iter(runs.into_iter().map(|run| (run, woken_flag(&executor))));
        let (mut polls, drop_odds) = (0, world.pick(&[20, 200, u32::MAX, u32::MAX]));
        poll_fn(|_| {
            loop {
                let woken = (0..tasks.len()).filter(|&n| tasks[n].1.is_woken.load(Relaxed));
                let woken = Vec::from_iter(woken);
                if woken.is_empty() {
                    if tasks.is_empty() {
                        return Poll::Ready(());
                    }
                    world.check_waits();
                    return Poll::Pending;
                }
                polls += 1;
                assert!(polls < MOST_POLLS, "livelock at {:?}", world.clock.now());
                assert!(world.clock.now() < MOST_TIME, "hang");
                let is_spurious = world.one_in(20);
                let n = if is_spurious { world.below(tasks.len()) } else { world.pick(&woken) };
                let (run, flag) = &mut tasks[n];
                if world.one_in(10) {
                    *flag = woken_flag(&executor);
                }
                flag.is_woken.store(false, Relaxed);
                let waker = Waker::from(flag.clone());
                if world.one_in(drop_odds)
                    || run.as_mut().poll(&mut Context::from_waker(&waker)).is_ready()
                {
                    drop(tasks.swap_remove(n));
                }
            }
        })
        .await;
    });
}
