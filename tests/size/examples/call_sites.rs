//! One call site or nine, each with lanes, retries, a timeout and a shared limit. `call-sites` builds
//! it in each way, and divides the difference by eight.
#![allow(unexpected_cfgs, dead_code, unused_macros, reason = "the script chooses what is built")]

use std::io;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use fanlane::{Resource, task};
use futures_util::{StreamExt, stream};
use tokio::sync::Semaphore;

const TIMEOUT: Duration = Duration::from_secs(30);

struct Page<const KIND: u32>(String);

/// `SITE` gives each call site a future of its own type, and `KIND` may do the same for its value.
async fn fetch<const SITE: u32, const KIND: u32>(n: u32) -> io::Result<Page<KIND>> {
    tokio::task::yield_now().await;
    Ok(Page((n + SITE).to_string()))
}

async fn with_fanlane<const SITE: u32, const KIND: u32>() -> usize {
    let backend = Resource::new("backend", 4);
    let runner = fanlane_tokio::runner().concurrency(8).timeout(TIMEOUT).using(&backend);
    let pages = (0..100).map(|n| task("fetch", move |_| fetch::<SITE, KIND>(n)));
    runner.parallel(pages).await.len()
}

async fn with_peers<const SITE: u32, const KIND: u32>() -> usize {
    let backend = &Semaphore::new(4);
    let pages = stream::iter(0..100).map(|n| {
        let attempt = move || async move {
            let _permit = backend.acquire().await.map_err(io::Error::other)?;
            tokio::time::timeout(TIMEOUT, fetch::<SITE, KIND>(n)).await?
        };
        attempt.retry(ExponentialBuilder::default())
    });
    pages.buffer_unordered(8).collect::<Vec<_>>().await.len()
}

#[cfg(not(peers))]
use with_fanlane as site;
#[cfg(peers)]
use with_peers as site;

macro_rules! sites {
    ($($site:literal)*) => {
        $(assert_eq!(site::<$site, { if cfg!(own_values) { $site } else { 0 } }>().await, 100);)*
    };
}

fn main() -> io::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(async {
        sites!(0);
        #[cfg(nine)]
        sites!(1 2 3 4 5 6 7 8);
    });
    Ok(())
}
