use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use fanlane::map;

use crate::support::{Parent, panic_message};

/// A job that hands out its waker at each poll, and ends at its second.
fn two_polls(wakers: &RefCell<Vec<Waker>>) -> impl Future<Output = ()> {
    let mut polled = false;
    poll_fn(move |cx| {
        wakers.borrow_mut().push(cx.waker().clone());
        if std::mem::replace(&mut polled, true) { Poll::Ready(()) } else { Poll::Pending }
    })
}

#[test]
fn a_burst_of_wakes_wakes_the_parent_at_most_twice() {
    let (parent, wakers) = (Parent::new(), RefCell::default());
    let mut run = map(0..300, 300, |_| two_polls(&wakers));
    assert!(parent.settle(&mut run).is_pending());
    wakers.take().into_iter().for_each(Waker::wake);
    assert!((1..=2).contains(&parent.take_wakes()));
    assert!(parent.settle(&mut run).is_ready());
}

#[test]
fn wakes_go_to_the_latest_parent() {
    let (parents, wakers) = ([(); 3].map(|()| Parent::new()), RefCell::default());
    let mut run = map(0..200, 200, |_| two_polls(&wakers));
    assert!(parents[0].settle(&mut run).is_pending());
    let wakers = wakers.take();
    for (step, current) in [1, 1, 2, 0, 0, 2, 1, 0].into_iter().enumerate() {
        assert!(parents[current].settle(&mut run).is_pending());
        wakers[step * 25].wake_by_ref();
        assert_eq!(
            parents.each_ref().map(Parent::take_wakes),
            [0, 1, 2].map(|n| usize::from(n == current))
        );
    }
}

#[test]
fn wakers_outlive_the_pool_and_then_free_the_parents() {
    let (parents, wakers) = ([Parent::new(), Parent::new()], RefCell::default());
    let mut run = map(0..200, 200, |_| two_polls(&wakers));
    assert!(parents.iter().all(|parent| parent.settle(&mut run).is_pending()));
    drop(run);
    for waker in wakers.take() {
        waker.wake_by_ref();
        let clone = waker.clone();
        drop(waker);
        clone.wake();
    }
    assert_eq!(parents.each_ref().map(Parent::clones), [0, 0]);
}

#[test]
fn more_consumed_wakers_than_a_word_can_count_are_all_given_up() {
    for is_polled_again in [false, true] {
        let (parent, wakers) = (Parent::new(), RefCell::default());
        let mut run = map(0..200, 200, |_| two_polls(&wakers));
        assert!(parent.settle(&mut run).is_pending());
        for waker in wakers.take() {
            (0..100).for_each(|_| Waker::wake(waker.clone()));
        }
        assert!(!is_polled_again || parent.settle(&mut run).is_ready());
        drop((run, wakers.take()));
        assert_eq!(parent.clones(), 0);
    }
}

#[test]
fn a_clone_of_a_lanes_waker_is_known_to_be_the_same() {
    let wakers = RefCell::default();
    assert!(Parent::new().settle(&mut map(0..2, 2, |_| two_polls(&wakers))).is_pending());
    let wakers = wakers.take();
    assert!(wakers[0].will_wake(&wakers[0].clone()) && !wakers[0].will_wake(&wakers[1]));
}

/// An executor that polls its task inside `wake`, and drops it there when it ends.
struct Inline(Mutex<Option<Pin<Box<dyn Future<Output = ()> + Send>>>>);

impl Wake for Inline {
    fn wake(self: Arc<Self>) {
        let (mut task, waker) = (self.0.try_lock().unwrap(), Waker::from(self.clone()));
        task.take_if(|task| task.as_mut().poll(&mut Context::from_waker(&waker)).is_ready());
    }
}

#[test]
fn a_parent_can_poll_and_drop_the_pool_inside_its_wake() {
    let wakers = Arc::new(Mutex::new(Vec::new()));
    let shared = wakers.clone();
    let run = map(0..100, 70, move |_| {
        let mut shared = Some(shared.clone());
        poll_fn(move |cx| {
            let Some(shared) = shared.take() else { return Poll::Ready(()) };
            shared.lock().unwrap().push(cx.waker().clone());
            Poll::Pending
        })
    });
    let executor = Arc::new(Inline(Mutex::new(Some(Box::pin(async { drop(run.await) })))));
    executor.wake_by_ref();
    let next = || wakers.lock().unwrap().pop();
    assert_eq!(std::iter::from_fn(next).map(Waker::wake).count(), 100);
    assert!(executor.0.lock().unwrap().is_none());
    assert_eq!(Arc::strong_count(&executor), 1);
}

#[test]
fn a_parent_that_panics_in_wake_leaks_nothing() {
    struct Broken;
    impl Wake for Broken {
        fn wake(self: Arc<Self>) {
            panic!("in wake");
        }
    }
    let (parent, wakers) = (Arc::new(Broken), RefCell::default());
    let mut run = map([()], 1, |()| two_polls(&wakers));
    assert!(Pin::new(&mut run).poll(&mut Context::from_waker(&parent.clone().into())).is_pending());
    assert_eq!(panic_message(|| wakers.take().remove(0).wake()), "in wake");
    assert!(Parent::new().settle(&mut run).is_ready());
    drop((run, wakers.take()));
    assert_eq!(Arc::strong_count(&parent), 1);
}
