//! The one way in which the crate learns the time.

use alloc::boxed::Box;
use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;
use core::{fmt, future};

use crate::sync::Arc;

/// A time or a span in nanoseconds, for the runner's hot paths. It saturates after 584 years.
pub(crate) type Nanos = u64;

/// A time that never comes.
pub(crate) const NEVER: Nanos = Nanos::MAX;

#[inline]
pub(crate) fn nanos(duration: Duration) -> Nanos {
    duration.as_secs().saturating_mul(1_000_000_000).saturating_add(duration.subsec_nanos().into())
}

/// Reads the time and sleeps.
///
/// The adapter crates have clocks for tokio, smol and JavaScript, and
/// [`VirtualClock`](crate::testing::VirtualClock) is for tests. A run keeps one sleep at a time,
/// however many tasks it has.
///
/// ```
/// use core::time::Duration;
/// use fanlane::{Clock, testing::VirtualClock};
///
/// /// A clock that runs twice as fast as another.
/// #[derive(Clone)]
/// struct Double<C>(C);
///
/// impl<C: Clock> Clock for Double<C> {
///     type Sleep = C::Sleep;
///
///     fn now(&self) -> Duration {
///         self.0.now() * 2
///     }
///
///     fn sleep_until(&self, at: Duration) -> C::Sleep {
///         self.0.sleep_until(at / 2)
///     }
/// }
///
/// let clock = VirtualClock::new();
/// clock.block_on(Double(clock.clone()).sleep(Duration::from_secs(8)));
/// assert_eq!(clock.now(), Duration::from_secs(4));
/// ```
pub trait Clock: Clone {
    /// The future of a sleep.
    type Sleep: Future<Output = ()>;

    /// The time since some fixed origin. It never goes back, and runners that share a gate must
    /// agree on it.
    fn now(&self) -> Duration;

    /// Sleeps until [`now`](Self::now) is at least `at`, which may be as far off as
    /// `Duration::MAX`.
    fn sleep_until(&self, at: Duration) -> Self::Sleep;

    /// Sleeps for `duration`.
    fn sleep(&self, duration: Duration) -> Self::Sleep {
        self.sleep_until(self.now().saturating_add(duration))
    }

    /// A seed for one run's jitter, which should differ between runs and between processes.
    ///
    /// With `std` the default is random. Without it, it is the time; devices that boot together
    /// should mix in an id of their own.
    fn seed(&self) -> u64 {
        let now = nanos(self.now());
        #[cfg(feature = "std")]
        let now = core::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), now);
        now
    }

    /// Asked whenever a run is polled, and before it takes an item. A host whose executor would
    /// starve its event loop, as JavaScript's microtask queue does, returns `Pending` now and then
    /// and wakes the task from that loop.
    #[inline]
    fn poll_turn(&self, _cx: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }
}

/// A clock without its types, so that the code which reads it is compiled once for all clocks.
pub(crate) trait ReadClock {
    fn read(&self) -> Nanos;
    fn random_seed(&self) -> u64;
}

impl<C: Clock> ReadClock for C {
    #[inline]
    fn read(&self) -> Nanos {
        nanos(self.now())
    }

    fn random_seed(&self) -> u64 {
        self.seed()
    }
}

/// The clock of [`Runner::untimed`](crate::Runner::untimed), on which no time passes.
#[derive(Clone, Copy, Debug)]
pub struct NoClock(pub(crate) ());

impl Clock for NoClock {
    type Sleep = future::Pending<()>;

    #[inline]
    fn now(&self) -> Duration {
        Duration::ZERO
    }

    fn sleep_until(&self, _at: Duration) -> Self::Sleep {
        future::pending()
    }
}

/// Any clock behind one type, for libraries that take a runner without a type parameter. See
/// [`Runner::boxed`](crate::Runner::boxed).
#[derive(Clone)]
pub struct BoxClock(Arc<dyn DynClock>);

type BoxSleep = Pin<Box<dyn Future<Output = ()> + Send>>;

trait DynClock: Send + Sync {
    fn dyn_now(&self) -> Duration;
    fn dyn_sleep_until(&self, at: Duration) -> BoxSleep;
    fn dyn_seed(&self) -> u64;
    fn dyn_poll_turn(&self, cx: &mut Context<'_>) -> Poll<()>;
}

impl<C: Clock<Sleep: Send + 'static> + Send + Sync> DynClock for C {
    fn dyn_now(&self) -> Duration {
        self.now()
    }

    fn dyn_sleep_until(&self, at: Duration) -> BoxSleep {
        Box::pin(self.sleep_until(at))
    }

    fn dyn_seed(&self) -> u64 {
        self.seed()
    }

    fn dyn_poll_turn(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.poll_turn(cx)
    }
}

impl BoxClock {
    /// Boxes `clock`.
    pub fn new(clock: impl Clock<Sleep: Send + 'static> + Send + Sync + 'static) -> Self {
        Self(Arc::from(Box::new(clock) as Box<dyn DynClock>))
    }
}

impl Clock for BoxClock {
    type Sleep = BoxSleep;

    fn now(&self) -> Duration {
        (*self.0).dyn_now()
    }

    fn sleep_until(&self, at: Duration) -> BoxSleep {
        (*self.0).dyn_sleep_until(at)
    }

    fn seed(&self) -> u64 {
        (*self.0).dyn_seed()
    }

    fn poll_turn(&self, cx: &mut Context<'_>) -> Poll<()> {
        (*self.0).dyn_poll_turn(cx)
    }
}

impl fmt::Debug for BoxClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BoxClock").finish_non_exhaustive()
    }
}
