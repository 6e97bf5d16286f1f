//! What a stopped or failed run still tells the code around it.

use std::error::Error;
use std::{fmt, io};

use fanlane::{CancelToken, Clock, Failure, FailureKind, Pool, Runner, Settled, Verdict, once};
use futures_lite::future::{block_on, zip};
use futures_lite::{Stream, StreamExt};

use crate::support::{Service, secs};

/// Drains `stop` while the third round of two-second tasks runs.
async fn ctrl_c(service: &Service, stop: &CancelToken) {
    service.clock.sleep(secs(5)).await;
    stop.drain("Ctrl-C");
}

fn drained(count: u32, window: Option<usize>) -> Vec<(usize, Settled<u32, Verdict>)> {
    fn plain<T>(stream: impl Stream<Item = T>) -> impl Stream<Item = T> {
        stream
    }
    let (service, stop) = (&Service::default(), CancelToken::new());
    let tasks = (0..count).map(|n| service.task("job", &[(2, Ok(n))]));
    let batch = service.runner().cancel_on(&stop).parallel(tasks);
    let batch = if let Some(window) = window { batch.in_order(window) } else { batch };
    let mut stream = plain(batch.into_stream());
    let (items, ()) = service.run(zip((&mut stream).collect(), ctrl_c(service, &stop)));
    assert!(service.run(stream.next()).is_none());
    items
}

#[test]
fn a_drained_run_as_a_plain_stream_ends_with_a_failure_that_says_why() {
    for window in [None, Some(8)] {
        let mut items = drained(100, window);
        let (index, last) = items.pop().unwrap();
        assert_eq!((index, last.index(), last.attempts()), (12, 12, 0));
        let failure = last.into_result().unwrap_err();
        assert_eq!((failure.kind(), failure.reason()), (FailureKind::Cancelled, Some("Ctrl-C")));
        assert_eq!(items.iter().filter(|(_, settled)| settled.is_ok()).count(), 12);
    }
}

#[test]
fn a_stream_whose_input_was_all_run_gets_no_item_more() {
    for count in [10, 12] {
        let items = drained(count, None);
        assert!(items.len() == count as usize && items.iter().all(|(_, settled)| settled.is_ok()));
    }
}

#[test]
fn the_items_that_a_stopped_run_leaves_can_be_taken_out_of_the_pool() {
    let (service, stop, pool) = (&Service::default(), CancelToken::new(), Pool::new(4));
    (0..1_000).for_each(|n| pool.push(n));
    let runner = service.runner().cancel_on(&stop);
    let crawl = pool.run_tasks(&runner, |n| service.task("page", &[(2, Ok(n))]));
    let (end, ()) = service.run(zip(crawl, ctrl_c(service, &stop)));
    assert_eq!(end.unwrap_err().into_inner().len(), 12);
    assert_eq!((pool.take_queued(), pool.queued()), (Vec::from_iter(12..1_000), 0));
}

#[derive(Debug)]
struct Fetch(io::Error);

impl fmt::Display for Fetch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cannot fetch")
    }
}

impl Error for Fetch {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

type BoxError = Box<dyn Error + Send + Sync>;

fn causes<E: Into<BoxError>>(error: E) -> Vec<String> {
    let handler = async {
        let settled = Runner::untimed().run(once("page", async { Err::<(), E>(error) })).await;
        settled.into_result().map_err(Failure::into_chain)?;
        Ok::<(), BoxError>(())
    };
    let error: Box<dyn Error> = block_on(handler).unwrap_err();
    std::iter::successors(Some(&*error), |&error| error.source()).map(ToString::to_string).collect()
}

#[test]
fn an_error_keeps_each_of_its_causes_once() {
    let error = || Fetch(io::Error::other("connection reset"));
    assert_eq!(causes(error()), ["page: failed", "cannot fetch", "connection reset"]);
    assert_eq!(causes(BoxError::from(error())), causes(error()));
    assert_eq!(causes("no route"), ["page: failed", "no route"]);
}
