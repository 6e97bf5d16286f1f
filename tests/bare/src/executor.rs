//! A small executor that is also the clock.

use alloc::vec::Vec;
use core::cell::RefCell;
use core::pin::{Pin, pin};
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use fanlane::Clock;
use portable_atomic::{AtomicBool, Ordering};

/// The hardware's part.
pub trait Board {
    /// The time since boot.
    fn now(&self) -> Duration;
    /// Rests until `at`. It may return sooner.
    fn rest_until(&self, at: Duration);
}

/// Runs one future, and rests the board whenever that waits for time.
pub(crate) struct Executor<'a> {
    board: &'a dyn Board,
    /// A dropped sleep's alarm stays, and costs one needless poll.
    alarms: RefCell<Vec<(Duration, Waker)>>,
}

impl<'a> Executor<'a> {
    pub(crate) fn new(board: &'a dyn Board) -> Self {
        Self { board, alarms: RefCell::default() }
    }

    pub(crate) fn block_on<F: IntoFuture>(&self, future: F) -> F::Output {
        static WOKEN: AtomicBool = AtomicBool::new(false);
        let waker = waker_fn::waker_fn(|| WOKEN.store(true, Ordering::Release));
        let mut future = pin!(future.into_future());
        loop {
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return output;
            }
            self.ring_alarms();
            while !WOKEN.swap(false, Ordering::Acquire) {
                let next = self.alarms.borrow().iter().map(|&(at, _)| at).min();
                self.board.rest_until(next.expect("only time wakes this program"));
                self.ring_alarms();
            }
        }
    }

    fn ring_alarms(&self) {
        let now = self.board.now();
        let (due, later) = self.alarms.take().into_iter().partition(|&(at, _)| at <= now);
        self.alarms.replace(later);
        due.into_iter().for_each(|(_, waker)| waker.wake());
    }
}

impl<'a> Clock for &'a Executor<'a> {
    type Sleep = Sleep<'a>;

    fn now(&self) -> Duration {
        self.board.now()
    }

    fn sleep_until(&self, at: Duration) -> Sleep<'a> {
        Sleep { executor: self, at }
    }
}

pub(crate) struct Sleep<'a> {
    executor: &'a Executor<'a>,
    at: Duration,
}

impl Future for Sleep<'_> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if self.executor.now() >= self.at {
            return Poll::Ready(());
        }
        let mut alarms = self.executor.alarms.borrow_mut();
        if !alarms.iter().any(|(at, waker)| *at == self.at && waker.will_wake(cx.waker())) {
            alarms.push((self.at, cx.waker().clone()));
        }
        Poll::Pending
    }
}
