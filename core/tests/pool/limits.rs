use std::cell::{Cell, RefCell};
use std::panic;

use fanlane::testing::VirtualClock;
use fanlane::{Backoff, Clock, Hedge, Pool, Runner, map, map_stream, try_map};
use futures_lite::future::{block_on, yield_now};
use futures_lite::stream;

use crate::entry::{assert_complete, entries};
use crate::support::{Gauge, Parent, panic_message, scaled, secs};

#[test]
fn every_entry_point_reaches_its_limit_and_never_passes_it() {
    for entry in entries() {
        for (items, lanes) in [(5, 2), (12, 3), (7, 1), (3, 9), (scaled(300, 70), 65)] {
            let (clock, running) = (&VirtualClock::new(), &Gauge::default());
            let delivered = entry.run(clock, (items, lanes), |n| async move {
                let _running = running.hold();
                clock.sleep(secs(5 - n % 5)).await;
                Ok(n)
            });
            assert_complete(entry, delivered, items);
            assert_eq!(running.peak.get(), lanes.min(items), "{entry:?}");
        }
    }
}

#[test]
fn an_empty_input_gives_nothing() {
    for entry in entries() {
        assert_complete(entry, entry.run(&VirtualClock::new(), (0, 4), |_| async { Err(0) }), 0);
    }
}

#[test]
fn a_limit_of_zero_panics_clearly() {
    for entry in entries() {
        let run = || entry.run(&VirtualClock::new(), (1, 0), |n| async move { Ok(n) });
        assert_eq!(panic_message(run), "concurrency limit must be at least 1", "{entry:?}");
    }
}

#[test]
fn a_limit_of_zero_is_fine_for_an_input_known_to_be_empty() {
    let none: Vec<u8> = Vec::new();
    assert!(block_on(map(&none, none.len(), |_| async {})).is_empty());
    assert_eq!(block_on(try_map(&none, 0, |_| async { Err::<(), _>(()) })), Ok(vec![]));
    assert!(block_on(map_stream(stream::empty::<u8>(), 0, |_| async {})).is_empty());
}

#[test]
fn misuse_panics_at_the_callers_line() {
    thread_local!(static FILE: RefCell<String> = RefCell::default());
    let earlier = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        FILE.set(info.location().unwrap().file().into());
        earlier(info);
    }));
    let job = |n: u8| async move { Ok::<_, ()>(n) };
    let polled = || {
        let mut batch = map([1], 1, |_| std::future::pending::<()>());
        assert!(Parent::new().poll(&mut batch).is_pending());
        batch
    };
    let misuses: [(&str, &dyn Fn()); 12] = [
        ("limit", &|| _ = map([1], 0, job)),
        ("limit", &|| _ = try_map([1], 0, job)),
        ("limit", &|| _ = map_stream(stream::once(1), 0, job)),
        ("limit", &|| _ = Pool::<u8>::new(0)),
        ("limit", &|| _ = Runner::untimed().concurrency(0)),
        ("window", &|| _ = map([1], 1, job).in_order(0)),
        ("already", &|| _ = polled().into_stream()),
        ("already", &|| _ = polled().for_each(|_, ()| async {})),
        ("factor", &|| _ = Backoff::default().factor(f64::NAN)),
        ("jitter", &|| _ = Backoff::default().jitter(f64::NAN)),
        ("percentile", &|| _ = Hedge::at_percentile(0.95)),
        ("deadlock", &|| VirtualClock::new().block_on(std::future::pending())),
    ];
    for (word, misuse) in misuses {
        let message = panic_message(misuse);
        assert!(message.contains(word), "{message}");
        assert_eq!(FILE.take(), file!(), "{message}");
    }
}

#[test]
fn input_is_pulled_only_for_a_free_lane() {
    let (clock, pulled) = (VirtualClock::new(), Cell::new(0));
    let items = (1..100).inspect(|_| pulled.set(pulled.get() + 1));
    let (parent, mut batch) = (Parent::new(), map(items, 3, |n| clock.sleep(secs(n))));
    assert_eq!(pulled.get(), 0);
    assert!(parent.settle(&mut batch).is_pending());
    assert_eq!(pulled.get(), 3);
    clock.advance(secs(1));
    assert!(parent.settle(&mut batch).is_pending());
    assert_eq!(pulled.get(), 4);
}

struct Liar(std::ops::Range<usize>, (usize, Option<usize>));

impl Iterator for Liar {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        self.0.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.1
    }
}

#[test]
fn a_wrong_size_hint_does_no_harm() {
    let items = scaled(300, 20);
    let most = usize::MAX;
    for hint in [(0, Some(0)), (1, Some(1)), (items / 2, None), (most, None), (most, Some(most))] {
        let clock = &VirtualClock::new();
        let job = |n| async move {
            clock.sleep(secs(items - n)).await;
            Ok::<_, ()>(n)
        };
        let expected = Ok(Vec::from_iter(0..items));
        assert_eq!(clock.block_on(try_map(Liar(0..items, hint), most, job)), expected);
        let runner = clock.runner().concurrency(most);
        let run =
            runner.pipeline(Liar(0..items, hint)).stage(|n| fanlane::task("job", move |_| job(n)));
        assert_eq!(clock.block_on(run.fail_fast()).map_err(drop), expected);
        assert_eq!(clock.now(), secs(2 * items), "{hint:?} narrowed the run");
    }
}

#[test]
fn an_input_is_not_asked_again_after_its_end() {
    let mut calls = 0;
    let items = std::iter::from_fn(|| {
        calls += 1;
        (calls != 3).then_some(())
    });
    assert_eq!(block_on(map(items, 8, |()| yield_now())).len(), 2);
    assert_eq!(calls, 3);
}
