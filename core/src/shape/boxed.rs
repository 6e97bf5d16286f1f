//! A runner's batch behind one short type.
//!
//! Only the plan and its jobs are boxed. The run around them stays as it is, and with it every form
//! of the batch and the reason why it stopped.

use alloc::{boxed::Box, vec::Vec};
use core::marker::PhantomData;
use core::pin::Pin;
use core::task::{Context, Poll};

use crate::pool::{Converted, Feed, Gives, Next};
use crate::runner::{JobContext, Listed, Plan, Rest, Run};
use crate::sync::{Arc, Mutex};
use crate::{Batch, BoxClock, Clock, Settled};

/// Any batch of a runner whose tasks give a `T` or fail with an `E`, boxed and `Send`. It has every
/// form of a [`Batch`], and costs an allocation for each item.
///
/// If the input is a stream or a [`Pool`](crate::Pool), give [`Open`](crate::parts::Open) as `R`.
///
/// ```
/// use core::num::ParseIntError;
/// use fanlane::{BoxBatch, NoClock, Runner, task};
///
/// fn parse<'a>(runner: &Runner<NoClock>, texts: &'a [&str]) -> BoxBatch<'a, u8, ParseIntError> {
///     runner.parallel(texts.iter().map(|text| task(text, move |_| async move { text.parse() }))).into_boxed()
/// }
/// let numbers = parse(&Runner::untimed(), &["1", "2"]).fail_fast();
/// assert_eq!(futures_lite::future::block_on(numbers), Ok(vec![1, 2]));
/// ```
pub type BoxBatch<'a, T, E, R = Listed> = Boxed<
    BoxClock,
    dyn Feed<Item = Pin<Box<dyn AnyJob<T, E> + Send + 'a>>> + Send + 'a,
    dyn AnyJob<T, E> + Send + 'a,
    T,
    E,
    R,
>;

/// Like [`BoxBatch`], for a batch that is not `Send`. It keeps its clock `C`, which need not be either.
///
/// ```
/// use std::rc::Rc;
/// use fanlane::{LocalBoxBatch, NoClock, Runner, once};
///
/// let batch: LocalBoxBatch<'_, NoClock, Rc<u8>, ()> =
///     Runner::untimed().parallel([once("one", async { Ok(Rc::new(1)) })]).into_boxed_local();
/// assert_eq!(futures_lite::future::block_on(batch.fail_fast()), Ok(vec![Rc::new(1)]));
/// ```
pub type LocalBoxBatch<'a, C, T, E, R = Listed> =
    Boxed<C, dyn Feed<Item = Pin<Box<dyn AnyJob<T, E> + 'a>>> + 'a, dyn AnyJob<T, E> + 'a, T, E, R>;

/// What [`BoxBatch`] and [`LocalBoxBatch`] share. `I` and `J` are the `dyn` types of the input and a job.
pub type Boxed<C, I, J, T, E, R> = Batch<
    Run<C, <C as Clock>::Sleep, BoxPlan<Box<I>, T, E, R>>,
    Pin<Box<J>>,
    Settled<T, E>,
    Gives<<R as Rest>::Collected<Vec<Settled<T, E>>>>,
>;

impl<C, Z, P, J, T, E, O> Batch<Run<C, Z, P>, J, Settled<T, E>, O> {
    /// Erases the types of the clock, the input and the tasks, and a pipeline's stages. See [`BoxBatch`].
    #[track_caller]
    pub fn into_boxed<'a>(self) -> BoxBatch<'a, T, E, P::Rest>
    where
        C: Clock<Sleep: Send + 'static> + Send + Sync + 'static,
        P: Plan<Job = J, Output = Settled<T, E>> + Send + 'a, // If it is not `Send`, use `into_boxed_local`.
        J: Send + 'a, // For tasks that are not `Send`, use `into_boxed_local`.
    {
        self.reschedule(|run| {
            Batch::new(run.reclock(BoxClock::new).replan(|plan| {
                let convert = |job| Box::pin(job) as Pin<Box<dyn AnyJob<T, E> + Send + 'a>>;
                BoxPlan::new(Box::new(Converted { items: SharedPlan::new(plan), convert }) as _)
            }))
        })
    }

    /// Like [`into_boxed`](Self::into_boxed), for a batch that is not `Send`. See [`LocalBoxBatch`].
    #[track_caller]
    pub fn into_boxed_local<'a>(self) -> LocalBoxBatch<'a, C, T, E, P::Rest>
    where
        C: Clock<Sleep = Z>,
        Z: Future<Output = ()>,
        P: Plan<Job = J, Output = Settled<T, E>> + 'a,
        J: 'a,
    {
        self.reschedule(|run| {
            Batch::new(run.replan(|plan| {
                let convert = |job| Box::pin(job) as Pin<Box<dyn AnyJob<T, E> + 'a>>;
                BoxPlan::new(Box::new(Converted { items: SharedPlan::new(plan), convert }) as _)
            }))
        })
    }
}

/// A job of any plan, which gives a `T` or fails with an `E`.
pub trait AnyJob<T, E> {
    #[doc(hidden)]
    fn poll(
        self: Pin<&mut Self>,
        lane: &mut JobContext<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Settled<T, E>>;
}

/// A plan that its jobs refer to, since a job whose type is erased cannot be handed back to it. Only the
/// run's own poll takes the lock, so nothing ever waits for it.
struct SharedPlan<P>(Arc<Mutex<P>>);

impl<P> SharedPlan<P> {
    fn new(plan: P) -> Self {
        Self(Arc::new(Mutex::new(plan)))
    }
}

impl<P: Plan> Feed for SharedPlan<P> {
    type Item = JobWithPlan<P, P::Job>;

    fn next(&mut self, cx: &mut Context<'_>) -> Next<Self::Item> {
        let job = self.0.lock().next(cx)?;
        Ok(JobWithPlan { job, plan: Self(self.0.clone()) })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.lock().size_hint()
    }
}

pin_project_lite::pin_project! {
    struct JobWithPlan<P, J> {
        #[pin]
        job: J,
        plan: SharedPlan<P>,
    }
}

impl<P: Plan<Job = J, Output = Settled<T, E>>, J, T, E> AnyJob<T, E> for JobWithPlan<P, J> {
    fn poll(
        self: Pin<&mut Self>,
        lane: &mut JobContext<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Settled<T, E>> {
        let this = self.project();
        this.plan.0.lock().poll_job(this.job, lane, cx)
    }
}

/// The plan of a [`BoxBatch`], whose input `I` gives boxed jobs.
pub struct BoxPlan<I, T, E, R> {
    jobs: I,
    kinds: PhantomData<fn() -> (T, E, R)>,
}

impl<I, T, E, R> BoxPlan<I, T, E, R> {
    fn new(jobs: I) -> Self {
        Self { jobs, kinds: PhantomData }
    }
}

impl<I, J, T, E, R> Plan for BoxPlan<I, T, E, R>
where
    I: Feed<Item = Pin<Box<J>>>,
    J: AnyJob<T, E> + ?Sized,
    R: Rest,
{
    type Job = Pin<Box<J>>;
    type Output = Settled<T, E>;
    type Rest = R;

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.jobs.size_hint()
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Next<Self::Job> {
        self.jobs.next(cx)
    }

    fn poll_job(
        &mut self,
        job: Pin<&mut Self::Job>,
        lane: &mut JobContext<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Self::Output> {
        job.get_mut().as_mut().poll(lane, cx)
    }
}

opaque_debug!(BoxPlan<I, T, E, R>);
