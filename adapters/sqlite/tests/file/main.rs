//! Tests against real files.

mod claims;
mod files;
#[path = "../../../../tests/journal/mod.rs"]
mod suite;
mod timed;

mod in_a_file {
    fn with_journal(case: impl AsyncFnOnce(&fanlane::Journal)) {
        let folder = tempfile::TempDir::new().unwrap();
        let journal = fanlane_sqlite::Journal::open(folder.path().join("j")).unwrap();
        futures_lite::future::block_on(case(&journal));
    }

    crate::suite::suite!(with_journal);

    #[test]
    fn the_claim_of_a_run_that_is_not_polled_lapses() {
        with_journal(crate::suite::overlap::the_claim_of_a_run_that_is_not_polled_lapses);
    }
}

mod in_memory {
    fn with_journal(case: impl AsyncFnOnce(&fanlane::Journal)) {
        futures_lite::future::block_on(case(&fanlane::testing::MemoryJournal::new()));
    }

    crate::suite::suite!(with_journal);
}
