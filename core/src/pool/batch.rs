//! `Batch`: jobs that have not run yet, and the ways to take their results.

use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use super::fold::{Flow, Plain, Try};
use super::outbox::Outbox;
use super::results::Results;
use super::{BatchStream, Engine, FailFast, Fallible, Fold, Schedule, Streamable, TryBatch, Turn};

/// Jobs that run a bounded number at a time, each giving a `T`.
///
/// It comes from [`map`](crate::map), [`Pool::run`](crate::Pool::run),
/// [`Runner::parallel`](crate::Runner::parallel) and their siblings. To store or return it, call
/// `into_boxed` for a [`BoxBatch`](crate::BoxBatch) or a [`BoxMapped`](crate::BoxMapped). Its other type
/// parameters are in [`parts`](crate::parts).
///
/// | To get | Use |
/// |---|---|
/// | every result, in input order | `.await` |
/// | every value, or the first error | [`fail_fast`](Self::fail_fast) |
/// | each result as it finishes, in flat memory | [`for_each`](Self::for_each), [`fold`](Self::fold) |
/// | the same in input order | [`in_order`](Self::in_order) before those |
/// | a `Stream` | [`into_stream`](Self::into_stream) |
///
/// A runner's batch can be stopped before its input ends, so there `for_each` and `fold` return
/// a `Result` whose error is [`Stopped`](crate::Stopped).
///
/// # Panics
/// Its methods panic if the batch has already been polled. A panic in the input or in a plain job
/// passes through; with `std`, one in a runner's task fails that task alone.
///
/// # Cancel safety
/// Dropping it drops the running jobs and the results so far. Items not yet pulled never start.
/// A runner's permits go back, and its budgets charge the running attempts' estimates.
#[must_use = "a batch does nothing unless it is awaited or consumed"]
pub struct Batch<S, J, T, O> {
    pub(crate) engine: Engine<S, J>,
    results: Results<T>,
    window: Option<usize>,
    polled: bool,
    /// See the [module](super) on why it is a pointer.
    poll: fn(&mut Self, &mut Context<'_>) -> Poll<O>,
}

/// The batch gives a `V` when it is awaited.
#[derive(Debug)]
pub struct Gives<V>(V);

/// The batch is a pipeline, which may get more stages. Its types need only fit when it is awaited.
#[derive(Debug)]
pub enum Extensible {}

impl<S: Schedule<Job = J, Output = T, Collected = V>, J, T, V> Batch<S, J, T, Gives<V>> {
    #[inline]
    pub(crate) fn new(schedule: S) -> Self {
        Self::with_poll(schedule, Self::poll_given)
    }

    fn poll_given(&mut self, cx: &mut Context<'_>) -> Poll<Gives<V>> {
        Poll::Ready(Gives(ready!(self.poll_all(cx))))
    }
}

impl<S, J, T> Batch<S, J, T, Extensible> {
    #[inline]
    pub(crate) fn extensible(schedule: S) -> Self {
        Self::with_poll(schedule, |_, _| unreachable!("its `Future` needs no pointer"))
    }
}

impl<S, J, T, O> Batch<S, J, T, O> {
    #[inline]
    fn with_poll(schedule: S, poll: fn(&mut Self, &mut Context<'_>) -> Poll<O>) -> Self {
        let (engine, results) = (Engine::new(schedule), Results::new());
        Self { engine, results, window: None, polled: false, poll }
    }

    /// The batch that `change` makes from this one's schedule, with this one's settings.
    #[track_caller]
    pub(crate) fn reschedule<S2, J2, T2, O2>(
        self,
        change: impl FnOnce(S) -> Batch<S2, J2, T2, O2>,
    ) -> Batch<S2, J2, T2, O2> {
        Batch { window: self.window, ..change(self.into_engine().schedule) }
    }

    #[track_caller]
    #[inline]
    fn into_engine(self) -> Engine<S, J> {
        assert!(!self.polled, "this batch is already being awaited");
        self.engine
    }

    /// Delivers results to a consumer or stream in input order. No new job starts while `window`
    /// results wait for an earlier one, so at most `window` plus the lanes are ever held.
    ///
    /// To keep the lanes busy, the window must cover what the other lanes finish during the
    /// slowest job: lanes × slowest time ÷ mean time. For model calls, 16 times the lanes is a
    /// good start. A plain `.await` holds every result anyway, and ignores the window.
    ///
    /// ```
    /// # use fanlane::Clock;
    /// # let clock = fanlane::testing::VirtualClock::new();
    /// # let sleep = |secs| clock.sleep(core::time::Duration::from_secs(secs));
    /// # clock.block_on(async {
    /// let mut order = Vec::new();
    /// fanlane::map([3, 1, 2], 3, sleep)
    ///     .in_order(48)
    ///     .for_each(|index, ()| {
    ///         order.push(index);
    ///         async {}
    ///     })
    ///     .await;
    /// assert_eq!(order, [0, 1, 2]);
    /// # });
    /// ```
    ///
    /// # Panics
    /// If `window` is 0.
    #[track_caller]
    pub fn in_order(mut self, window: usize) -> Self {
        assert!(window > 0, "the window of in_order must be at least 1");
        self.window = Some(window);
        self
    }

    // The bounds below are on the methods, where the compiler explains a failure better.

    /// Gives every value in input order, or the first error to occur. On an error the running
    /// jobs are dropped before the future returns, and no more start.
    #[track_caller]
    #[inline]
    pub fn fail_fast(self) -> TryBatch<S, J, T::Ok, T::Err>
    where
        S: FailFast<Job = J, Output = T>,
        T: Fallible,
    {
        TryBatch::new(self.into_engine())
    }

    /// Calls `consumer` with each index and result, one call at a time.
    ///
    /// Started jobs keep running while the consumer awaits. A result keeps its lane until the
    /// consumer takes it, so a slow consumer holds back new jobs.
    #[track_caller]
    #[inline]
    pub fn for_each<F, Fut>(
        self,
        mut consumer: F,
    ) -> Fold<S, J, T, (), impl FnMut((), usize, T) -> Fut, Fut, S::End<()>>
    where
        S: Schedule<Job = J, Output = T>,
        F: FnMut(usize, T) -> Fut, // To change state, write `|_, n| { total += n; async {} }` or use `fold`.
        Fut: Future<Output = ()>,  // A consumer that awaits nothing ends with `async {}`.
    {
        self.into_fold::<Plain, _, _, _>((), move |(), index, result| consumer(index, result))
    }

    /// Like [`for_each`](Self::for_each), but stops at the consumer's first error and drops the
    /// running jobs.
    #[track_caller]
    #[inline]
    pub fn try_for_each<F, Fut, E>(
        self,
        mut consumer: F,
    ) -> Fold<S, J, T, (), impl FnMut((), usize, T) -> Fut, Fut, Result<S::End<()>, E>>
    where
        S: Schedule<Job = J, Output = T>,
        F: FnMut(usize, T) -> Fut, // To change state, use `try_fold`.
        Fut: Future<Output = Result<(), E>>,
    {
        self.into_fold::<Try, _, _, _>((), move |(), index, result| consumer(index, result))
    }

    /// Like [`for_each`](Self::for_each), with state that each call takes and hands back. This
    /// is how a consumer keeps a file or a socket across its awaits.
    ///
    /// ```
    /// # futures_lite::future::block_on(async {
    /// let total = fanlane::map(1..=4, 2, |n| async move { n * n })
    ///     .fold(0, |total, _index, square| async move { total + square })
    ///     .await;
    /// assert_eq!(total, 30);
    /// # });
    /// ```
    #[track_caller]
    #[inline]
    pub fn fold<B, F, Fut>(self, state: B, consumer: F) -> Fold<S, J, T, B, F, Fut, S::End<B>>
    where
        S: Schedule<Job = J, Output = T>,
        F: FnMut(B, usize, T) -> Fut, // Write `|state, index, result| async move { .. }`.
        Fut: Future<Output = B>,
    {
        self.into_fold::<Plain, _, _, _>(state, consumer)
    }

    /// Like [`fold`](Self::fold), but stops at the consumer's first error and drops the running
    /// jobs.
    #[track_caller]
    #[inline]
    pub fn try_fold<B, F, Fut, E>(
        self,
        state: B,
        consumer: F,
    ) -> Fold<S, J, T, B, F, Fut, Result<S::End<B>, E>>
    where
        S: Schedule<Job = J, Output = T>,
        F: FnMut(B, usize, T) -> Fut,
        Fut: Future<Output = Result<B, E>>,
    {
        self.into_fold::<Try, _, _, _>(state, consumer)
    }

    /// A stream of `(index, result)`.
    ///
    /// Jobs run only while the stream is polled. If its reader awaits something else, they stand
    /// still, with their timeouts running and their locks and permits held.
    /// [`for_each`](Self::for_each) has no such gap. For a reader that you do not control, such
    /// as an HTTP client, use `fanlane_tokio::spawn_stream`.
    ///
    /// If a runner's batch is stopped with input left, its last item is a failure that says why. That
    /// has no name and no attempts, and the index of the first item that was not pulled.
    ///
    /// ```
    /// use futures_lite::StreamExt;
    /// # futures_lite::future::block_on(async {
    /// let mut finished = fanlane::map(["a"], 8, |text| async move { text.len() }).into_stream();
    /// assert_eq!(finished.next().await, Some((0, 1)));
    /// assert_eq!(finished.next().await, None);
    /// # });
    /// ```
    #[track_caller]
    #[inline]
    pub fn into_stream(self) -> BatchStream<S, J, T>
    where
        S: Streamable<Job = J, Output = T>,
    {
        let outbox = Outbox::new(self.window);
        BatchStream::new(self.into_engine(), outbox)
    }
}

impl<S: Schedule<Job = J, Output = T>, J, T, O> Batch<S, J, T, O> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll_all(&mut self, cx: &mut Context<'_>) -> Poll<S::Collected> {
        let Self { engine, results, polled, .. } = self;
        if !core::mem::replace(polled, true) {
            results.expect(engine.schedule.will_collect());
        }
        if engine.turn(results, cx) != Turn::Idle {
            return Poll::Pending;
        }
        engine.close();
        Poll::Ready(engine.schedule.collected(results.take()))
    }

    #[track_caller]
    #[inline]
    fn into_fold<M, B, F, Fut>(
        self,
        state: B,
        consumer: F,
    ) -> Fold<S, J, T, B, F, Fut, M::Output<S::End<B>>>
    where
        M: Flow<Fut::Output, B>,
        F: FnMut(B, usize, T) -> Fut,
        Fut: Future,
    {
        let outbox = Outbox::new(self.window);
        Fold::new::<M>(self.into_engine(), outbox, state, consumer)
    }
}

impl<S, J, T, V> Future for Batch<S, J, T, Gives<V>> {
    type Output = V;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<V> {
        Poll::Ready(ready!((self.poll)(self.get_mut(), cx)).0)
    }
}

impl<S: Schedule<Job = J, Output = T>, J, T> Future for Batch<S, J, T, Extensible> {
    type Output = S::Collected;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<S::Collected> {
        self.get_mut().poll_all(cx)
    }
}

impl<S, J, T, O> Unpin for Batch<S, J, T, O> {}

impl<S, J, T, O> fmt::Debug for Batch<S, J, T, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.engine.describe("Batch", f)
    }
}
