//! Which of a run's tasks count against its concurrency.
//!
//! A task that waits at a keyed gate or for its service gives up its lane, so that others can start. It
//! stays in the pool, *laneless*. It needs a lane again before it goes on, and gets one ahead of new
//! input.

use alloc::boxed::Box;

use super::Policy;
use crate::wait::{Queue, Rank, Ticket};
use crate::{Clock, Runner};

/// The most tasks that one run holds beyond its lanes, unless its runner says otherwise.
const LOOK_AHEAD: usize = 1024;
/// The same, while one service is paused and reading on finds tasks for another.
const FURTHEST: usize = 65_536;

impl<C: Clock> Runner<C> {
    /// How many tasks a run may hold beyond its lanes, because they wait without one, as those at a
    /// [keyed](crate::Keyed) gate do. While more wait, it pulls no input. The default is 1,024, and
    /// no bound for a [`Pool`](crate::Pool::run_tasks) of keyed tasks. While one service is paused and
    /// another works, the default grows up to 65,536.
    ///
    /// ```
    /// use core::time::Duration;
    /// use fanlane::{Clock, Keyed, Resource, task, testing::VirtualClock};
    ///
    /// let (clock, hosts) = (&VirtualClock::new(), Keyed::new(|host| Resource::new(host, 1)));
    /// let fetch = |host| task(host, |_| async {
    ///     clock.sleep(Duration::from_secs(1)).await;
    ///     Ok::<_, ()>(clock.now().as_secs())
    /// }).using(hosts.get(host));
    /// let pages = ["slow.example"; 2_000].into_iter().chain(["quiet.example"]);
    /// let ends = clock.block_on(clock.runner().look_ahead(5_000).parallel(pages.map(fetch)));
    /// assert_eq!(ends[2_000].result(), Ok(&1));
    /// ```
    pub fn look_ahead(self, tasks: usize) -> Self {
        self.with(|policy| policy.look_ahead = Some(tasks))
    }
}

pub(super) struct Concurrency {
    lanes: usize,
    /// The jobs in the pool, with or without a lane.
    jobs: usize,
    laneless: usize,
    look_ahead: usize,
    /// Whether `look_ahead` is lifted once a task with a keyed gate waits. Tasks that only wait for a
    /// service do not lift it, so that a run which gives up on one leaves its input unread.
    pub(super) looks_past_keys: bool,
    /// Where in the pool each task is that waits for a lane. One that is called has been given it.
    returning: Option<Box<Queue<usize>>>,
}

impl Concurrency {
    #[inline]
    pub(super) fn new(policy: &Policy) -> Self {
        let look_ahead = policy.look_ahead.unwrap_or(LOOK_AHEAD);
        Self {
            lanes: policy.lanes(),
            jobs: 0,
            laneless: 0,
            look_ahead,
            looks_past_keys: false,
            returning: None,
        }
    }

    /// Tasks beyond the new number keep their lanes until they end.
    pub(super) fn set_lanes(&mut self, lanes: usize) {
        self.lanes = lanes;
    }

    /// How many jobs the pool may hold now.
    #[inline]
    pub(super) fn limit(&self) -> usize {
        self.lanes.saturating_add(self.laneless.min(self.look_ahead))
    }

    /// How many it may come to hold.
    pub(super) fn reach(&self) -> usize {
        self.lanes.saturating_add(if self.laneless == 0 { 0 } else { self.look_ahead })
    }

    pub(super) fn lift_look_ahead(&mut self) {
        (self.look_ahead, self.looks_past_keys) = (usize::MAX, false);
    }

    /// Lets the run hold twice as many tasks without a lane as it does now.
    pub(super) fn look_further(&mut self) {
        self.look_ahead = self.look_ahead.max(FURTHEST.min(2 * self.laneless));
    }

    #[inline]
    pub(super) fn jobs(&self) -> usize {
        self.jobs
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.jobs == 0
    }

    #[inline]
    pub(super) fn add_job(&mut self) {
        self.jobs += 1;
    }

    #[inline]
    pub(super) fn remove_job(&mut self, is_laneless: bool) {
        self.jobs -= 1;
        if is_laneless {
            self.laneless -= 1;
        }
    }

    /// For a run whose jobs have been dropped.
    pub(super) fn clear(&mut self) {
        (self.jobs, self.laneless, self.returning) = (0, 0, None);
    }

    /// A task does so even when the run may pull no more, since a returning task may need the lane.
    pub(super) fn give_up_lane(&mut self) {
        self.laneless += 1;
    }

    pub(super) fn has_laneless(&self) -> bool {
        self.laneless > 0
    }

    fn has_free_lane(&self) -> bool {
        self.jobs - self.laneless < self.lanes
    }

    /// Gives a lane to a laneless task, if one is free. None is while tasks wait for one.
    pub(super) fn take_lane(&mut self) -> bool {
        let is_free = self.has_free_lane();
        self.laneless -= usize::from(is_free);
        is_free
    }

    /// `place` is the number of the pool's lane in which the task's job lies.
    pub(super) fn wait_for_lane(&mut self, rank: Rank, place: usize) -> Ticket {
        self.returning.get_or_insert_default().push(rank, place)
    }

    pub(super) fn is_given_lane(&self, ticket: Ticket) -> bool {
        self.returning.as_ref().is_some_and(|queue| !queue.is_in_line(ticket))
    }

    /// Takes a task out of the queue, and says whether it has been given a lane.
    pub(super) fn stop_waiting(&mut self, ticket: Ticket) -> bool {
        let has_lane = self.is_given_lane(ticket);
        if let Some(queue) = &mut self.returning {
            queue.remove(ticket);
        }
        has_lane
    }

    /// Gives a free lane to the task whose turn it is, and returns where that task is.
    #[inline]
    pub(super) fn hand_over_lane(&mut self) -> Option<usize> {
        let next = self.returning.as_ref()?.head().filter(|_| self.has_free_lane())?;
        let queue = self.returning.as_mut()?;
        queue.call(next);
        self.laneless -= 1;
        Some(queue[next])
    }
}
