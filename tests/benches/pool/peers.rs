//! Each peer in its best honest form, for results in input order and for results as they come.

use std::cell::RefCell;

use futures::{FutureExt, Stream, StreamExt, stream};
use futures_buffered::BufferedStreamExt;
use futures_concurrency::{concurrent_stream::ConcurrentStream, stream::StreamExt as _};

/// What a row does with the results.
pub(crate) trait Gather {
    /// What an unordered peer's job has to return.
    type Tagged: Send + 'static;
    type Output;

    fn new(jobs: usize) -> Self;
    fn tag(index: usize, result: u64) -> Self::Tagged;
    fn put(&mut self, tagged: Self::Tagged);
    fn finish(self) -> Self::Output;
}

/// Results placed by index, in a plain zeroed `Vec`: the cheapest that there is.
pub(crate) struct InOrder(Vec<u64>);

impl Gather for InOrder {
    type Tagged = (usize, u64);
    type Output = Vec<u64>;

    fn new(jobs: usize) -> Self {
        Self(vec![0; jobs])
    }

    #[inline]
    fn tag(index: usize, result: u64) -> (usize, u64) {
        (index, result)
    }

    #[inline]
    fn put(&mut self, (index, result): (usize, u64)) {
        self.0[index] = result;
    }

    fn finish(self) -> Vec<u64> {
        self.0
    }
}

/// Results summed as they come, for which a peer needs no index.
pub(crate) struct Sum(u64);

impl Gather for Sum {
    type Tagged = u64;
    type Output = u64;

    fn new(_: usize) -> Self {
        Self(0)
    }

    #[inline]
    fn tag(_: usize, result: u64) -> u64 {
        result
    }

    #[inline]
    fn put(&mut self, result: u64) {
        self.0 = self.0.wrapping_add(result);
    }

    fn finish(self) -> u64 {
        self.0
    }
}

/// Jobs that return a `u64`, with their count.
pub(crate) trait Jobs: ExactSizeIterator<Item: Future<Output = u64>> {}

impl<I: ExactSizeIterator<Item: Future<Output = u64>>> Jobs for I {}

pub(crate) fn tagged<G: Gather, I: Jobs>(
    jobs: I,
) -> impl Iterator<Item = impl Future<Output = G::Tagged> + use<G, I>> {
    jobs.enumerate().map(|(index, job)| job.map(move |result| G::tag(index, result)))
}

pub(crate) async fn gather<G: Gather>(
    count: usize,
    results: impl Stream<Item = G::Tagged>,
) -> G::Output {
    let (mut gathered, mut results) = (G::new(count), std::pin::pin!(results));
    while let Some(result) = results.next().await {
        gathered.put(result);
    }
    gathered.finish()
}

pub(crate) async fn buffered<G: Gather>(jobs: impl Jobs, lanes: usize) -> G::Output {
    let count = jobs.len();
    gather::<G>(
        count,
        stream::iter(jobs).buffered(lanes).enumerate().map(|(index, result)| G::tag(index, result)),
    )
    .await
}

pub(crate) async fn buffer_unordered<G: Gather>(jobs: impl Jobs, lanes: usize) -> G::Output {
    gather::<G>(jobs.len(), stream::iter(tagged::<G, _>(jobs)).buffer_unordered(lanes)).await
}

// futures-buffered allocates all its lanes at once, so it is given no more than it can use.

pub(crate) async fn buffered_ordered<G: Gather>(jobs: impl Jobs, lanes: usize) -> G::Output {
    let count = jobs.len();
    let results = stream::iter(jobs).buffered_ordered(lanes.min(count));
    gather::<G>(count, results.enumerate().map(|(index, result)| G::tag(index, result))).await
}

pub(crate) async fn buffered_unordered<G: Gather>(jobs: impl Jobs, lanes: usize) -> G::Output {
    let count = jobs.len();
    gather::<G>(count, stream::iter(tagged::<G, _>(jobs)).buffered_unordered(lanes.min(count)))
        .await
}

pub(crate) async fn unicycle<G: Gather>(jobs: impl Jobs, lanes: usize) -> G::Output {
    let (mut gathered, mut jobs) = (G::new(jobs.len()), tagged::<G, _>(jobs));
    let mut running = unicycle::FuturesUnordered::new();
    for job in jobs.by_ref().take(lanes) {
        running.push(job);
    }
    while let Some(result) = running.next().await {
        gathered.put(result);
        if let Some(job) = jobs.next() {
            running.push(job);
        }
    }
    gathered.finish()
}

/// Some peers' time for each job grows with the lanes in use, up to 4 to 20 s for one run. They
/// take part up to this many.
pub(crate) const MOST_QUADRATIC_LANES: usize = 1_000;

/// Through `for_each`, because its `collect` ignores the limit.
pub(crate) async fn concurrency<G: Gather>(jobs: impl Jobs, lanes: usize) -> G::Output {
    let gathered = RefCell::new(G::new(jobs.len()));
    stream::iter(tagged::<G, _>(jobs))
        .co()
        .limit(lanes.try_into().ok())
        .for_each(|job| job.map(|result| gathered.borrow_mut().put(result)))
        .await;
    gathered.into_inner().finish()
}

pub(crate) async fn join_set<G: Gather + 'static>(
    jobs: impl Jobs<Item: Send + 'static>,
    lanes: usize,
) -> G::Output {
    let (mut gathered, mut running) = (G::new(jobs.len()), tokio::task::JoinSet::new());
    for (index, job) in jobs.enumerate() {
        if running.len() == lanes {
            gathered.put(running.join_next().await.unwrap().unwrap());
        }
        running.spawn(job.map(move |result| G::tag(index, result)));
    }
    while let Some(result) = running.join_next().await {
        gathered.put(result.unwrap());
    }
    gathered.finish()
}

/// Adds every peer that needs no runtime to a row. `$run` runs a future to its end.
macro_rules! all {
    ($row:expr, $gather:ty, $run:expr, $jobs:expr, $lanes:expr) => {
        $row.peer_if(
            $jobs.len().min($lanes) <= peers::MOST_QUADRATIC_LANES,
            "futures-concurrency",
            || $run(peers::concurrency::<$gather>($jobs, $lanes)),
        )
        .peer("buffered", || $run(peers::buffered::<$gather>($jobs, $lanes)))
        .peer("buffer_unordered", || $run(peers::buffer_unordered::<$gather>($jobs, $lanes)))
        .peer("futures-buffered ordered", || {
            $run(peers::buffered_ordered::<$gather>($jobs, $lanes))
        })
        .peer("futures-buffered", || $run(peers::buffered_unordered::<$gather>($jobs, $lanes)))
        .peer("unicycle", || $run(peers::unicycle::<$gather>($jobs, $lanes)))
    };
}
pub(crate) use all;
