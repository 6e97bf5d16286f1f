//! One workload through any entry point, so that a test can cover them all.

use std::cell::RefCell;
use std::pin::Pin;

use fanlane::testing::VirtualClock;
use fanlane::{Failure, Pool, Runner, Settled, task};
use futures_lite::{StreamExt, stream};

pub(crate) type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;
pub(crate) type Outcome = Result<usize, usize>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Source {
    Map,
    MapStream,
    Pool,
    PoolOfTasks,
    Parallel,
    ParallelStream,
    Pipeline,
    PipelineStream,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    Await,
    FailFast,
    ForEach,
    TryForEach,
    Fold,
    TryFold,
    Stream,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub(crate) source: Source,
    pub(crate) form: Form,
    pub(crate) window: Option<usize>,
}

/// Every source in every form, and those that deliver one by one in input order too.
pub(crate) fn entries() -> impl Iterator<Item = Entry> + Clone {
    use {Form::*, Source::*};
    let sources =
        [Map, MapStream, Pool, PoolOfTasks, Parallel, ParallelStream, Pipeline, PipelineStream];
    let forms = [Await, FailFast, ForEach, TryForEach, Fold, TryFold, Stream];
    let all = sources.into_iter().flat_map(move |source| {
        forms.into_iter().flat_map(move |form| {
            [None, Some(usize::MAX)].map(|window| Entry { source, form, window })
        })
    });
    // Miri gets a spread of them.
    all.filter(|entry| entry.window.is_none() || !entry.collects()).step_by(if cfg!(miri) {
        13
    } else {
        1
    })
}

impl Entry {
    pub(crate) fn collects(self) -> bool {
        matches!(self.form, Form::Await | Form::FailFast)
    }

    pub(crate) fn has_consumer(self) -> bool {
        !self.collects() && self.form != Form::Stream
    }

    pub(crate) fn is_ordered(self) -> bool {
        self.collects() || self.window.is_some()
    }

    pub(crate) fn stops_at_an_error(self) -> bool {
        matches!(self.form, Form::FailFast | Form::TryForEach | Form::TryFold)
    }

    /// Runs `job` on `0..items`, and gives the outcomes in the order of their delivery.
    pub(crate) fn run<Fut: Future<Output = Outcome>>(
        self,
        clock: &VirtualClock,
        (items, lanes): (usize, usize),
        job: impl Fn(usize) -> Fut,
    ) -> Delivered {
        self.consume(clock, (items, lanes), job, |_| async {})
    }

    /// Like `run`, and awaits `consumer` on each index that is delivered alone.
    pub(crate) fn consume<Fut: Future<Output = Outcome>, Done: Future<Output = ()>>(
        self,
        clock: &VirtualClock,
        (items, lanes): (usize, usize),
        job: impl Fn(usize) -> Fut,
        consumer: impl Fn(usize) -> Done,
    ) -> Delivered {
        let (job, consumer) = (|n| Box::pin(job(n)) as _, |n| Box::pin(consumer(n)) as _);
        clock.block_on(self.future(clock.runner().retries(0), (items, lanes), &job, &consumer))
    }

    pub(crate) async fn future<'a>(
        self,
        runner: Runner<VirtualClock>,
        (items, lanes): (usize, usize),
        job: &dyn Fn(usize) -> Boxed<'a, Outcome>,
        consumer: &dyn Fn(usize) -> Boxed<'a, ()>,
    ) -> Delivered {
        let outcomes = &RefCell::new(Vec::new());
        let take = |index, outcome: Outcome| {
            outcomes.borrow_mut().push((index, outcome));
            consumer(index)
        };
        let try_take = |index, outcome: Outcome| async move {
            outcome?;
            take(index, outcome).await;
            Ok::<_, usize>(())
        };
        macro_rules! drive {
            ($batch:expr $(, $unwrap:ident)?) => {{
                let batch = $batch;
                let batch = match self.window {
                    Some(window) => batch.in_order(window),
                    None => batch,
                };
                match self.form {
                    Form::Await => {
                        let all = batch.await$(.$unwrap())?;
                        outcomes.borrow_mut().extend(all.into_iter().map(Plain::plain).enumerate());
                    }
                    Form::FailFast => {
                        let all = batch.fail_fast().await.map_err(|e| e.plain().unwrap_err())?;
                        outcomes.borrow_mut().extend(all.into_iter().map(Ok).enumerate());
                    }
                    Form::ForEach => _ = batch.for_each(|n, r| take(n, r.plain())).await,
                    Form::TryForEach => _ = batch.try_for_each(|n, r| try_take(n, r.plain())).await?,
                    Form::Fold => _ = batch.fold((), |(), n, r| take(n, r.plain())).await,
                    Form::TryFold => _ = batch.try_fold((), |(), n, r| try_take(n, r.plain())).await?,
                    Form::Stream => {
                        let mut results = batch.into_stream();
                        while let Some((n, r)) = results.next().await {
                            take(n, r.plain()).await;
                        }
                    }
                }
            }};
        }
        let runner = || runner.clone().concurrency(lanes);
        let as_task = |n| task("job", move |_| job(n));
        let pass = |n| task("pass", move |_| async move { Ok(n) });
        let arriving = || stream::iter(0..items);
        let pool = || {
            let pool = Pool::new(lanes);
            (0..items).for_each(|n| pool.push(n));
            pool
        };
        match self.source {
            Source::Map => drive!(fanlane::map(0..items, lanes, job)),
            Source::MapStream => drive!(fanlane::map_stream(arriving(), lanes, job)),
            Source::Pool => drive!(pool().run(job)),
            Source::PoolOfTasks => drive!(pool().run_tasks(&runner(), as_task), unwrap),
            Source::Parallel => drive!(runner().parallel((0..items).map(as_task))),
            Source::ParallelStream => {
                drive!(runner().parallel_stream(arriving().map(as_task)), unwrap);
            }
            Source::Pipeline => drive!(runner().pipeline(0..items).stage(pass).stage(as_task)),
            Source::PipelineStream => {
                drive!(runner().pipeline_stream(arriving()).stage(as_task).stage(pass), unwrap);
            }
        }
        Ok(outcomes.take())
    }
}

/// Each index with its outcome, or the error that stopped the run.
pub(crate) type Delivered = Result<Vec<(usize, Outcome)>, usize>;

/// Checks that each of `0..items` was delivered once, with itself as its value.
#[track_caller]
pub(crate) fn assert_complete(entry: Entry, delivered: Delivered, items: usize) {
    let mut outcomes = delivered.unwrap();
    if !entry.is_ordered() {
        outcomes.sort_unstable();
    }
    assert_eq!(outcomes, Vec::from_iter((0..items).map(|n| (n, Ok(n)))), "{entry:?}");
}

trait Plain {
    fn plain(self) -> Outcome;
}

impl Plain for Outcome {
    fn plain(self) -> Outcome {
        self
    }
}

impl Plain for usize {
    fn plain(self) -> Outcome {
        Err(self)
    }
}

impl Plain for Failure<usize> {
    fn plain(self) -> Outcome {
        Err(*self.error().unwrap_or_else(|| panic!("{self}")))
    }
}

impl Plain for Settled<usize, usize> {
    fn plain(self) -> Outcome {
        self.into_result().or_else(Plain::plain)
    }
}
