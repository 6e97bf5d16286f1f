//! With futures.

use fanlane_size::{job, run};
use futures_util::{StreamExt, stream};

fn main() {
    run(async |items, limit| stream::iter(items).map(job).buffered(limit).collect().await);
}
