//! With fanlane.

use fanlane_size::{job, run};

fn main() {
    run(async |items, limit| fanlane::map(items, limit, job).await);
}
