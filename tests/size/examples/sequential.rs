//! With no concurrency: the allocator and the panic machinery that the other two also carry.

use fanlane_size::{job, run};

fn main() {
    run(async |items, _limit| {
        let mut results = Vec::new();
        for item in items {
            results.push(job(item).await);
        }
        results
    });
}
