//! What the runs of one seed share: time, chance, gates, and the books that are audited.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fanlane::testing::VirtualClock;
use fanlane::{Cache, CancelToken, Clock, Event, Hedge, Step};
use fastrand::Rng;

use crate::limits::Limits;

pub(crate) struct World {
    pub(crate) clock: VirtualClock,
    pub(crate) limits: Limits,
    pub(crate) cache: Cache<u32>,
    pub(crate) hedge: Hedge,
    /// A parent, and then its children.
    pub(crate) tokens: [CancelToken; 3],
    /// One call in this many goes wrong.
    pub(crate) fault_odds: u32,
    /// Nobody observes, and few tasks name a gate or report usage.
    pub(crate) is_plain: bool,
    /// Budgets are small and tasks often await runs, so they could wait in a circle.
    pub(crate) is_tight: bool,
    /// No rate, backoff, round trip or throttling makes a task wait for the time. So whoever waits,
    /// waits for a pause that is under way.
    pub(crate) is_calm: bool,
    pauses: Cell<u32>,
    /// The streams whose readers are busy with something else.
    pub(crate) unpolled_streams: Cell<u32>,
    pub(crate) calls: Cell<u32>,
    pub(crate) names: Cell<u32>,
    events: Arc<Mutex<Events>>,
    random: RefCell<Rng>,
    pub(crate) is_verbose: bool,
}

#[derive(Debug, Default)]
struct Events {
    unsettled: i64,
    running: i64,
    started: u32,
}

/// Adds one to a count for as long as it lives.
pub(crate) struct Counted<'a>(&'a Cell<u32>);

impl<'a> Counted<'a> {
    pub(crate) fn new(count: &'a Cell<u32>) -> Self {
        count.set(count.get() + 1);
        Self(count)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() - 1);
    }
}

impl World {
    pub(crate) fn new(seed: u64, is_verbose: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let (parent, kind) = (CancelToken::new(), random.u8(..4));
        let (is_plain, is_tight) = (kind == 0, kind == 1);
        let is_calm = random.bool();
        Self {
            is_calm,
            pauses: Cell::new(0),
            unpolled_streams: Cell::new(0),
            clock: VirtualClock::with_seed(seed),
            limits: Limits::new(&mut random, is_plain, is_tight, is_calm),
            cache: Cache::new(random.usize(..4), Duration::from_secs(random.u64(1..20))),
            hedge: Hedge::after(Duration::from_millis(random.u64(..4) * 500)).max_share(1.0),
            tokens: [parent.clone(), parent.child(), parent.child()],
            fault_odds: [2, 4, 12, 100][random.usize(..4)],
            is_plain,
            is_tight,
            calls: Cell::new(0),
            names: Cell::new(0),
            events: Arc::default(),
            random: RefCell::new(random),
            is_verbose,
        }
    }

    pub(crate) fn below(&self, end: usize) -> usize {
        self.random.borrow_mut().usize(..end)
    }

    pub(crate) fn one_in(&self, odds: u32) -> bool {
        self.random.borrow_mut().u32(..odds) == 0
    }

    pub(crate) fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// A few round times, so that things often happen at the same instant.
    pub(crate) fn span(&self) -> Duration {
        Duration::from_millis(self.pick(&[0, 0, 10, 500, 500, 1_000, 1_000, 3_000, 20_000]))
    }

    /// Work that takes some time.
    pub(crate) async fn pause(&self) {
        let _under_way = Counted::new(&self.pauses);
        self.clock.sleep(self.span()).await;
    }

    /// Checks that no wait outlasts its cause, when runs are left and none of them can be polled.
    pub(crate) fn check_waits(&self) {
        if self.is_calm {
            assert!(self.pauses.get() > 0, "tasks wait, and no work is under way");
            if self.unpolled_streams.get() == 0 {
                self.limits.check_none_is_idle();
            }
        }
    }

    pub(crate) fn stop_some_runs(&self) {
        let token = &self.tokens[self.below(3)];
        if self.one_in(2) {
            token.cancel("by chance")
        } else {
            token.drain("by chance")
        }
        self.log(format_args!("stopped {token:?}"));
    }

    pub(crate) fn log(&self, line: std::fmt::Arguments<'_>) {
        if self.is_verbose {
            eprintln!("{:?} {line}", self.clock.now());
        }
    }

    pub(crate) fn observer(&self) -> impl Fn(&Event<'_>) + use<> {
        let (events, clock, is_verbose) =
            (self.events.clone(), self.clock.clone(), self.is_verbose);
        move |event| {
            if is_verbose {
                eprintln!("{:?} {} {:?}", clock.now(), event.task, event.step);
            }
            let mut events = events.lock().unwrap();
            match event.step {
                Step::Queued => events.unsettled += 1,
                Step::Settled { .. } => events.unsettled -= 1,
                Step::Started { .. } => {
                    events.running += 1;
                    events.started += u32::from(!event.is_nested_run);
                }
                Step::Ended { .. } => events.running -= 1,
                _ => {}
            }
        }
    }

    /// Checks that everything balances, once every run has ended or been dropped.
    pub(crate) fn audit(&self) {
        let events = self.events.lock().unwrap();
        let observed = if self.is_plain && !self.is_verbose { 0 } else { self.calls.get() };
        assert_eq!((events.unsettled, events.running, events.started), (0, 0, observed));
        assert_eq!(self.cache.stats().in_flight, 0);
        self.limits.audit();
    }
}
