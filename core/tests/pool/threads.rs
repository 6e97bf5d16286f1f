//! Wakes from many threads. `FANLANE_STRESS_ROUNDS` makes it longer.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use futures_lite::FutureExt;

use crate::support::scaled;

const THREADS: usize = scaled(8, 2);

/// The flag is relaxed, so only the pool's own orderings carry it to the job.
type Request = (Arc<AtomicBool>, Waker);

fn remote(n: usize, helper: &Sender<Request>) -> impl Future<Output = usize> + Send + use<> {
    let (done, mut helper) = (Arc::new(AtomicBool::new(false)), Some(helper.clone()));
    poll_fn(move |cx| {
        if let Some(helper) = helper.take() {
            helper.send((done.clone(), cx.waker().clone())).unwrap();
        }
        if done.load(Relaxed) { Poll::Ready(n) } else { Poll::Pending }
    })
}

struct Signal(Sender<()>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        _ = self.0.send(());
    }
}

/// Polls `future` up to `polls` times, and changes its waker after every `keep` polls.
fn drive<F: Future + Unpin>(mut future: F, polls: usize, keep: usize) -> Option<F::Output> {
    let parents = [(); 2].map(|()| {
        let (sender, wakes) = mpsc::channel();
        (Waker::from(Arc::new(Signal(sender))), wakes)
    });
    for poll in 0..polls {
        let (waker, wakes) = &parents[poll / keep % 2];
        wakes.try_iter().for_each(drop);
        if let Poll::Ready(output) = future.poll(&mut Context::from_waker(waker)) {
            return Some(output);
        }
        wakes.recv_timeout(Duration::from_secs(30)).expect("a wake was lost");
    }
    None
}

#[test]
fn wakes_from_many_threads_race_with_reuse_growth_new_parents_and_drop() {
    let rounds = std::env::var("FANLANE_STRESS_ROUNDS").map(|rounds| rounds.parse().unwrap());
    thread::scope(|scope| {
        let helpers = [(); THREADS].map(|()| {
            let (helper, requests) = mpsc::channel::<Request>();
            scope.spawn(move || {
                let mut stale = Waker::noop().clone();
                for (done, waker) in requests {
                    done.store(true, Relaxed);
                    waker.wake_by_ref();
                    std::mem::replace(&mut stale, waker).wake();
                }
            });
            helper
        });
        for round in 0..rounds.unwrap_or(scaled(60, 4)) {
            let (jobs, lanes) = (scaled(500, 80), [1, 70, 5, 400][round % 4]);
            let run = || fanlane::map(0..jobs, lanes, |n| remote(n, &helpers[n % THREADS]));
            let keep = [1, 3, usize::MAX][round % 3];
            assert_eq!(drive(run(), usize::MAX, keep), Some(Vec::from_iter(0..jobs)));
            drive(run(), 1 + round % 5, keep);
        }
    });
}
