//! The jobs that do nothing but wake, and the smallest executor that can run them.

use std::cell::RefCell;
use std::hint::black_box;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

pub(crate) fn answer(input: u64) -> u64 {
    input.wrapping_mul(0x9E37_79B9) ^ 7
}

pub(crate) fn inputs(jobs: usize) -> Vec<u64> {
    black_box((0..jobs as u64).collect())
}

/// How a job waits before it is ready.
pub(crate) trait Wait: Default + Send + Unpin + 'static {
    fn poll(&mut self, input: u64, cx: &mut Context<'_>) -> Poll<()>;
}

#[derive(Default)]
pub(crate) struct Ready;

impl Wait for Ready {
    #[inline]
    fn poll(&mut self, _: u64, _: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }
}

#[derive(Default)]
pub(crate) struct WakesItself(bool);

impl Wait for WakesItself {
    #[inline]
    fn poll(&mut self, _: u64, cx: &mut Context<'_>) -> Poll<()> {
        if std::mem::replace(&mut self.0, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

/// Leaves its waker with the [`Reactor`], and is not ready until that has fired it.
#[derive(Default)]
pub(crate) struct StoresWaker(bool);

impl Wait for StoresWaker {
    #[inline]
    fn poll(&mut self, input: u64, cx: &mut Context<'_>) -> Poll<()> {
        REACTOR.with_borrow_mut(|reactor| {
            if std::mem::take(&mut reactor.fired[input as usize]) {
                return Poll::Ready(());
            }
            if !std::mem::replace(&mut self.0, true) {
                reactor.waiting.push((input as usize, cx.waker().clone()));
            }
            Poll::Pending
        })
    }
}

/// A job that carries `BYTES` of state.
pub(crate) struct Job<W, const BYTES: usize> {
    input: u64,
    wait: W,
    state: [u8; BYTES],
}

impl<W: Wait, const BYTES: usize> Job<W, BYTES> {
    #[inline]
    pub(crate) fn new(input: u64) -> Self {
        Self { input, wait: W::default(), state: [0; BYTES] }
    }
}

impl<W: Wait, const BYTES: usize> Future for Job<W, BYTES> {
    type Output = u64;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<u64> {
        let this = self.get_mut();
        if BYTES > 0 {
            black_box(&mut this.state);
        }
        // Opaque, so that no contestant's loop is vectorized away.
        this.wait.poll(this.input, cx).map(|()| black_box(answer(this.input)))
    }
}

/// Stands in for an I/O driver: it fires stored wakers whenever the executor has nothing to do.
pub(crate) struct Reactor {
    waiting: Vec<(usize, Waker)>,
    fired: Vec<bool>,
    one_at_a_time: bool,
    random: fastrand::Rng,
}

thread_local! {
    static REACTOR: RefCell<Reactor> = const {
        RefCell::new(Reactor { waiting: Vec::new(), fired: Vec::new(), one_at_a_time: false, random: fastrand::Rng::with_seed(1) })
    };
}

impl Reactor {
    pub(crate) fn reset(jobs: usize, one_at_a_time: bool) {
        REACTOR.with_borrow_mut(|reactor| {
            (reactor.fired, reactor.one_at_a_time) = (vec![false; jobs], one_at_a_time)
        });
    }

    /// Fires every waker, or one at random.
    pub(crate) fn fire() {
        REACTOR.with_borrow_mut(|Reactor { waiting, fired, one_at_a_time, random }| {
            let mut fire = |(job, waker): (usize, Waker)| {
                fired[job] = true;
                waker.wake();
            };
            if *one_at_a_time && !waiting.is_empty() {
                fire(waiting.swap_remove(random.usize(..waiting.len())));
            } else {
                waiting.drain(..).for_each(fire);
            }
        });
    }
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// An executor that costs next to nothing, so that the rows show the pools.
pub(crate) struct Executor(Arc<Woken>, Waker);

impl Executor {
    pub(crate) fn new() -> Self {
        let woken = Arc::new(Woken(AtomicBool::new(false)));
        Self(woken.clone(), woken.into())
    }

    #[inline(never)]
    pub(crate) fn run<F: Future>(&self, future: F) -> F::Output {
        let mut future = pin!(future);
        loop {
            self.0.0.store(false, Ordering::Relaxed);
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&self.1)) {
                return output;
            }
            while !self.0.0.load(Ordering::Relaxed) {
                Reactor::fire();
            }
        }
    }
}
