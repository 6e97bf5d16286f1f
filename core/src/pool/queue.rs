//! `Pool`: a batch whose input grows while it runs.

use alloc::{collections::VecDeque, vec::Vec};
use core::fmt;
use core::task::{Context, Waker};

use smallvec::SmallVec;

use super::map::{Map, MappedFeed};
use super::{Batch, Dry, Feed, Next, check_limit};
use crate::sync::{Arc, Mutex};

/// A queue of items for work that finds more work, such as a crawl.
///
/// The consumer and the jobs can [`push`](Self::push) items, which wait while the lanes are full.
/// Clones share the queue.
///
/// ```
/// # futures_lite::future::block_on(async {
/// let links = |page: u32| async move { if page < 4 { vec![2 * page, 2 * page + 1] } else { vec![] } };
///
/// let pool = fanlane::Pool::new(8);
/// pool.push(1);
/// let mut pages = 0;
/// pool.run(links)
///     .for_each(|_, found| {
///         pages += 1;
///         found.into_iter().for_each(|page| pool.push(page));
///         async {}
///     })
///     .await;
/// assert_eq!(pages, 7);
/// # });
/// ```
pub struct Pool<T> {
    queue: Arc<Mutex<Queue<T>>>,
    limit: usize,
}

struct Queue<T> {
    items: VecDeque<T>,
    /// The batches that found the queue empty.
    hungry: SmallVec<[Waker; 1]>,
}

impl<T> Pool<T> {
    /// An empty pool that runs at most `limit` jobs at a time.
    ///
    /// # Panics
    /// If `limit` is 0.
    #[track_caller]
    pub fn new(limit: usize) -> Self {
        check_limit(limit);
        let queue = Queue { items: VecDeque::new(), hungry: SmallVec::new() };
        Self { queue: Arc::new(Mutex::new(queue)), limit }
    }

    /// Queues an item. One pushed after a run has ended stays for the next [`run`](Self::run).
    pub fn push(&self, item: T) {
        let hungry = {
            let mut queue = self.queue.lock();
            queue.items.push_back(item);
            core::mem::take(&mut queue.hungry)
        };
        hungry.into_iter().for_each(Waker::wake);
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit
    }

    /// How many items have not been started.
    pub fn queued(&self) -> usize {
        self.queue.lock().items.len()
    }

    /// Takes out the items that have not been started, in the order pushed, such as those that a
    /// stopped run has left.
    ///
    /// ```
    /// let pool = fanlane::Pool::new(8);
    /// pool.push("a.example");
    /// assert_eq!((pool.take_queued(), pool.queued()), (vec!["a.example"], 0));
    /// ```
    pub fn take_queued(&self) -> Vec<T> {
        core::mem::take(&mut self.queue.lock().items).into()
    }

    /// Runs `job` on the items in the order pushed, until the queue is empty and neither a job
    /// nor the consumer is running. Each run has lanes of its own.
    pub fn run<F, Fut>(&self, job: F) -> MappedFeed<Self, F, Fut>
    where
        F: FnMut(T) -> Fut,
        Fut: Future,
    {
        Batch::new(Map::new(self.clone(), self.limit, job))
    }
}

impl<T> Feed for Pool<T> {
    type Item = T;

    fn next(&mut self, cx: &mut Context<'_>) -> Next<T> {
        let mut queue = self.queue.lock();
        if let Some(item) = queue.items.pop_front() {
            return Ok(item);
        }
        if !queue.hungry.iter().any(|waker| waker.will_wake(cx.waker())) {
            queue.hungry.push(cx.waker().clone());
        }
        Err(Dry::Empty)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.queued(), None)
    }
}

impl<T> Clone for Pool<T> {
    fn clone(&self) -> Self {
        Self { queue: self.queue.clone(), limit: self.limit }
    }
}

impl<T> fmt::Debug for Pool<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("limit", &self.limit).field("queued", &self.queued()).finish()
    }
}
