//! A batch is `Send` or `Sync` exactly when its parts are.

use std::cell::Cell;
use std::future::{Ready, ready};
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::MutexGuard;
use std::task::Poll;

use fanlane::testing::VirtualClock;
use fanlane::{CancelToken, Clock, Pool, Runner, map, map_stream, once, task, try_map};
use futures_lite::stream;

/// Inherent methods win over the trait's where their bounds hold.
struct Probe<T>(PhantomData<T>);

trait Otherwise {
    fn is_send(&self) -> bool {
        false
    }

    fn is_sync(&self) -> bool {
        false
    }
}

impl<T> Otherwise for Probe<T> {}

impl<T: Send> Probe<T> {
    fn is_send(&self) -> bool {
        true
    }
}

impl<T: Sync> Probe<T> {
    fn is_sync(&self) -> bool {
        true
    }
}

fn probe<T>(_: T) -> Probe<T> {
    Probe(PhantomData)
}

macro_rules! traits {
    ($value:expr) => {{
        let probe = probe($value);
        (probe.is_send(), probe.is_sync())
    }};
}

/// A closure, a future and so on that hold a `P`, and otherwise nothing.
fn closure<P>(part: PhantomData<P>) -> impl FnMut(u8) -> Ready<u8> {
    move |n| (&part, ready(n)).1
}

fn future<P>(part: PhantomData<P>) -> impl Future<Output = Result<u8, u8>> {
    std::future::poll_fn(move |_| (&part, Poll::Pending).1)
}

/// Puts a part of type `$part` in each place where a batch can hold one.
macro_rules! assert_follows {
    ($part:ty, $expected:expr) => {{
        let part = PhantomData::<$part>;
        let plain = || map([1], 1, ready::<u8>);
        let pool = [
            traits!(map([part], 1, |_| ready(1))),
            traits!(map_stream(stream::once(part), 1, |_| ready(1))),
            traits!(map([1], 1, closure(part))),
            traits!(map([1], 1, |_| future(PhantomData::<$part>))),
            traits!(try_map([1], 1, |_| future(PhantomData::<$part>))),
            traits!(map([1], 1, |_| future(PhantomData::<$part>)).into_stream()),
            traits!(map([1], 1, |_| future(PhantomData::<$part>)).for_each(|_, _| ready(()))),
            traits!(map([1], 1, |_| std::future::pending::<PhantomData<$part>>())),
            traits!(plain().fold(part, |part, _, _| ready(part))),
            traits!(plain().try_fold(0, |_, _, _| future(PhantomData::<$part>))),
        ];
        assert_eq!(pool, [$expected; 10]);

        let runner = VirtualClock::new().runner();
        let job = |_: u8| task("job", |_| future(PhantomData::<$part>));
        let runs = [
            traits!(runner.run(once("job", future(part)))),
            traits!(runner.parallel((0..1).map(job))),
            traits!(runner.parallel((0..1).map(job)).into_task("nested")),
            traits!(runner.pipeline([1]).stage(job).into_stream()),
        ];
        assert_eq!(runs.map(|(is_send, _)| is_send), [$expected.0; 4]);
        assert!($expected.1 || runs.iter().all(|(_, is_sync)| !is_sync));
        assert_eq!(traits!(Pool::<PhantomData<$part>>::new(1)), ($expected.0, $expected.0));
    }};
}

#[test]
fn send_and_sync_follow_every_part() {
    assert_follows!(u8, (true, true));
    assert_follows!(Cell<u8>, (true, false));
    assert_follows!(MutexGuard<'static, u8>, (false, true));
    assert_follows!(Rc<u8>, (false, false));
}

#[test]
fn handles_are_send_and_sync() {
    let (clock, token) = (VirtualClock::new(), CancelToken::new());
    let handles = [
        traits!(Runner::untimed()),
        traits!(clock.runner()),
        traits!(clock.runner().boxed()),
        traits!(clock.sleep(Default::default())),
        traits!(token.cancelled()),
        traits!(token),
    ];
    assert_eq!(handles, [(true, true); 6]);
}
