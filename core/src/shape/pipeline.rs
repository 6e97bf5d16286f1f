//! Items that pass through stages, each at its own pace.
//!
//! A pipeline is a chain of [`Stages`] types, each wrapping the stages before it. The stages'
//! closures stay in the plan, and a job holds only the task that its item is at.

use alloc::vec::Vec;
use core::fmt;
use core::marker::PhantomData;
use core::ops::ControlFlow;
use core::pin::Pin;
use core::task::{Context, Poll};

use futures_lite::Stream;

use super::parallel::Input;
use super::stages::{
    Flow, Fork, Join, Repeat, Source, SourceJob, StageJob, Stages, Then, Trail, ValueOnly, WithItem,
};
use crate::pool::{Extensible, FromIter, FromStream, Next};
use crate::runner::{JobContext, Plan, Run, Vacancy};
use crate::{Batch, Clock, Runner, Settled, Task, Work};

/// The input of a pipeline, before its first [`stage`](Self::stage).
#[must_use = "a pipeline needs a stage"]
pub struct Pipeline<C, I> {
    runner: Runner<C>,
    items: I,
}

/// A pipeline with the stages `S`, whose job is at `J`, from `Item`s to `T`s.
pub type Staged<C, Z, I, Item, S, J, T, E> =
    Batch<Run<C, Z, Pipe<I, Item, S>>, Journey<Item, J>, Settled<T, E>, Extensible>;

impl<C: Clock> Runner<C> {
    /// Takes each item through stages, with no barrier between them: one item can be at its last
    /// stage while another is at its first.
    ///
    /// An item keeps its lane through all stages, and a stage's own limit is a resource. Each
    /// stage is a task with its own retries. One that fails ends its item alone, and the outcome
    /// bears that task's name. All stages have one error type; see [`Task::map_err`].
    ///
    /// ```
    /// use fanlane::{Runner, task};
    /// # futures_lite::future::block_on(async {
    /// let settled = Runner::untimed()
    ///     .pipeline(["4", "four"])
    ///     .stage(|text| task("parse", move |_| async move { text.parse::<u32>() }))
    ///     .stage(|n| task("halve", move |_| async move { Ok(f64::from(n) / 2.0) }))
    ///     .await;
    /// assert_eq!(settled[0].result(), Ok(&2.0));
    /// assert_eq!((settled[1].name(), settled[1].is_ok()), ("parse", false));
    /// # });
    /// ```
    pub fn pipeline<I: IntoIterator>(&self, items: I) -> Pipeline<C, FromIter<I::IntoIter>> {
        Pipeline { runner: self.clone(), items: FromIter(items.into_iter()) }
    }

    /// Like [`pipeline`](Self::pipeline), for items that arrive over time. Awaiting it gives a
    /// `Result`, as with [`parallel_stream`](Self::parallel_stream).
    pub fn pipeline_stream<I: Stream>(&self, items: I) -> Pipeline<C, FromStream<I>> {
        Pipeline { runner: self.clone(), items: FromStream::new(items) }
    }
}

impl<C: Clock, I: Input<Item = Item>, Item> Pipeline<C, I> {
    fn start<E>(self) -> Staged<C, C::Sleep, I, Item, Source<E>, SourceJob<Item>, Item, E> {
        Batch::extensible(Run::new(
            &self.runner,
            Pipe { items: self.items, stages: Source(PhantomData), keep: None },
        ))
    }

    /// The first stage, which turns each item into a task.
    pub fn stage<F, W>(
        self,
        stage: F,
    ) -> Staged<
        C,
        C::Sleep,
        I,
        Item,
        Then<Source<W::Error>, ValueOnly<F>>,
        StageJob<SourceJob<Item>, W, W::Output, W::Error>,
        W::Output,
        W::Error,
    >
    where
        F: FnMut(Item) -> Task<W>,
        W: Work,
    {
        self.start::<W::Error>().stage(stage)
    }

    /// The first stages, from a list. See [`Batch::stages`].
    pub fn stages<F, W>(
        self,
        stages: impl IntoIterator<Item = F>,
    ) -> Staged<
        C,
        C::Sleep,
        I,
        Item,
        Repeat<Source<W::Error>, F>,
        StageJob<SourceJob<Item>, W, Item, W::Error>,
        Item,
        W::Error,
    >
    where
        F: FnMut(Item) -> Task<W>,
        W: Work<Output = Item>,
    {
        self.start::<W::Error>().stages(stages)
    }
}

impl<C, Z, I, Item, S, J, T, E> Staged<C, Z, I, Item, S, J, T, E> {
    #[track_caller]
    fn extend<S2, J2, T2>(
        self,
        extend: impl FnOnce(S) -> S2,
    ) -> Staged<C, Z, I, Item, S2, J2, T2, E> {
        self.reschedule(|run| {
            Batch::extensible(run.replan(|Pipe { items, stages, keep }| Pipe {
                items,
                stages: extend(stages),
                keep,
            }))
        })
    }

    /// Adds a pipeline stage, which turns the last one's value into a task.
    #[track_caller]
    pub fn stage<F, W>(
        self,
        stage: F,
    ) -> Staged<C, Z, I, Item, Then<S, ValueOnly<F>>, StageJob<J, W, W::Output, E>, W::Output, E>
    where
        F: FnMut(T) -> Task<W>,
        W: Work<Error = E>, // Stages share one error type; convert with `Task::map_err`.
    {
        self.extend(|before| Then { before, stage: ValueOnly(stage) })
    }

    /// Like [`stage`](Self::stage), but also gives the stage a clone of the original item.
    ///
    /// ```
    /// use fanlane::{Runner, task};
    /// # futures_lite::future::block_on(async {
    /// let lines = Runner::untimed()
    ///     .pipeline(["lane"])
    ///     .stage(|word| task("count", move |_| async move { Ok::<_, ()>(word.len()) }))
    ///     .stage_with_item(|word, len| task("say", move |_| async move { Ok(format!("{word}: {len}")) }))
    ///     .fail_fast()
    ///     .await;
    /// assert_eq!(lines.unwrap(), ["lane: 4"]);
    /// # });
    /// ```
    #[track_caller]
    pub fn stage_with_item<F, W>(
        mut self,
        stage: F,
    ) -> Staged<C, Z, I, Item, Then<S, WithItem<F>>, StageJob<J, W, W::Output, E>, W::Output, E>
    where
        Item: Clone,
        F: FnMut(Item, T) -> Task<W>,
        W: Work<Error = E>, // Stages share one error type; convert with `Task::map_err`.
    {
        self.engine.schedule.plan.keep = Some(Item::clone);
        self.extend(|before| Then { before, stage: WithItem(stage) })
    }

    /// Adds pipeline stages from a list made at run time. Each takes and gives the same type.
    ///
    /// ```
    /// use fanlane::{Runner, task};
    /// # futures_lite::future::block_on(async {
    /// let add = |step: u32| move |n: u32| task("add", move |_| async move { Ok::<_, ()>(n + step) });
    /// let sums = Runner::untimed().pipeline([0, 100]).stages([1, 2, 3].map(add)).fail_fast().await;
    /// assert_eq!(sums.unwrap(), [6, 106]);
    /// # });
    /// ```
    #[track_caller]
    pub fn stages<F, W>(
        self,
        stages: impl IntoIterator<Item = F>,
    ) -> Staged<C, Z, I, Item, Repeat<S, F>, StageJob<J, W, T, E>, T, E>
    where
        F: FnMut(T) -> Task<W>,
        W: Work<Output = T, Error = E>,
    {
        self.extend(|before| Repeat { before, stages: Vec::from_iter(stages) })
    }

    /// Lets a pipeline's item finish here. `Break` is its final value, of the last stage's type,
    /// and `Continue` goes on to the next stage.
    ///
    /// ```
    /// use core::ops::ControlFlow::{Break, Continue};
    /// use fanlane::{Runner, task};
    /// # futures_lite::future::block_on(async {
    /// let settled = Runner::untimed()
    ///     .pipeline([0, 3])
    ///     .stage(|faults: u32| task("review", move |_| async move { Ok::<_, ()>(faults) }))
    ///     .finish_early(|faults| if faults == 0 { Break("clean") } else { Continue(faults) })
    ///     .stage(|_faults| task("fix", |_| async { Ok("fixed") }))
    ///     .await;
    /// assert_eq!((settled[0].name(), settled[0].result()), ("review", Ok(&"clean")));
    /// assert_eq!((settled[1].name(), settled[1].result()), ("fix", Ok(&"fixed")));
    /// # });
    /// ```
    #[track_caller]
    pub fn finish_early<F, Final, U>(self, decide: F) -> Staged<C, Z, I, Item, Fork<S, F>, J, U, E>
    where
        F: FnMut(T) -> ControlFlow<Final, U>,
    {
        self.extend(|before| Fork { before, decide })
    }
}

/// The plan of a pipeline.
pub struct Pipe<I, Item, S> {
    items: I,
    stages: S,
    /// Set if a stage wants the original item.
    keep: Option<fn(&Item) -> Item>,
}

pin_project_lite::pin_project! {
    /// One item on its way.
    pub struct Journey<Item, J> {
        #[pin]
        job: J,
        trail: Trail<Item>,
    }
}

impl<I: Input<Item = Item>, Item, S: Stages<Item, Exit: Join<S::Value>>> Plan for Pipe<I, Item, S> {
    type Job = Journey<Item, S::Job>;
    type Output = Settled<S::Value, S::Error>;
    type Rest = I::Rest;

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.items.size_hint()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next(&mut self, _lane: Vacancy<'_>, cx: &mut Context<'_>) -> Next<Self::Job> {
        let item = self.items.next(cx)?;
        let kept = self.keep.map(|clone| clone(&item));
        Ok(Journey { trail: Trail::new(kept), job: S::begin(item) })
    }

    #[inline(never)]
    fn poll_job(
        &mut self,
        journey: Pin<&mut Self::Job>,
        lane: &mut JobContext<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Self::Output> {
        let journey = journey.project();
        let result =
            match core::task::ready!(self.stages.poll(journey.job, journey.trail, lane, cx)) {
                Flow::Value(value) => Ok(value),
                Flow::Exit(exit) => Ok(exit.into_final()),
                Flow::Failed(failure) => Err(failure),
            };
        Poll::Ready(journey.trail.settle(result, lane))
    }
}

impl<C, I> fmt::Debug for Pipeline<C, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").field("runner", &self.runner).finish_non_exhaustive()
    }
}

opaque_debug!(Pipe<I, Item, S>, Journey<Item, J>);
