//! The journal: the suite of every store, and what only a server can do wrong.

use fanlane::Journal;

use crate::{Server, connect};

fn with_journal(case: impl AsyncFnOnce(&Journal)) {
    let server = Server::start(&[]);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { case(&connect(&server).await.journal("j")).await });
}

crate::suite::suite!(
    #[ignore = "needs redis-server"]
    with_journal
);
