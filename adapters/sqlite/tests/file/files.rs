//! What is in the file, and files that cannot be used.

use std::fs;
use std::path::Path;

use fanlane::{FailureKind, Runner, Settled};
use fanlane_llm::{Complete, ModelError, from_fn, text_task};
use fanlane_sqlite::{ErrorKind, Journal};
use futures_lite::future::block_on;
use rusqlite::Connection;
use tempfile::TempDir;

fn run(path: &Path, count: u32) -> Vec<Settled<String, ModelError>> {
    let model = from_fn(|_: String| async { Ok::<_, ModelError>("the reply") }).named("m");
    let runner = Runner::untimed().tenant("acme").journal(&Journal::open(path).unwrap());
    block_on(runner.parallel((0..count).map(|n| text_task("ask", &model, format!("secret {n}")))))
}

fn find(bytes: &[u8], text: &str) -> Option<usize> {
    bytes.windows(text.len()).position(|window| window == text.as_bytes())
}

#[test]
fn the_file_is_private_has_no_prompt_and_is_plain_sql() {
    let folder = TempDir::new().unwrap();
    let (new, touched) = (folder.path().join("new"), folder.path().join("touched"));
    fs::write(&touched, "").unwrap();
    let open = [&new, &touched].map(|path| Journal::open(path).unwrap());
    run(&new, 3);
    run(&touched, 3);
    for file in fs::read_dir(&folder).unwrap() {
        #[cfg(unix)]
        assert_eq!(
            std::os::unix::fs::MetadataExt::mode(&file.unwrap().metadata().unwrap()) & 0o077,
            0
        );
    }
    drop(open);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    let bytes = fs::read(&new).unwrap();
    assert_eq!((find(&bytes, "secret"), find(&bytes, "acme")), (None, None));
    let query =
        "SELECT count(*) FROM entries WHERE name = 'ask' AND value ->> 'text' = 'the reply'";
    assert_eq!(Connection::open(&new).unwrap().query_row(query, [], |row| row.get(0)), Ok(3));
}

/// If this fails, the journals that users have would be paid for again.
#[test]
fn a_file_of_layout_1_still_replays() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("j");
    Connection::open(&path).unwrap().execute_batch(include_str!("layout-1.sql")).unwrap();
    assert!(run(&path, 2).iter().all(|settled| settled.is_cache_hit()));
    let journal = Journal::open(&path).unwrap();
    assert_eq!(block_on(journal.spending()).unwrap().reported.model_calls, 2);
    let fetch = fanlane::task("fetch", |_| async { Ok::<_, ()>(0) }).journaled(("a", 1));
    assert_eq!(block_on(Runner::untimed().journal(&journal).run(fetch)).result(), Ok(&7));
}

#[test]
fn a_file_that_is_foreign_newer_or_damaged_is_refused_and_left_alone() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("j");
    let after = |sql: &str| {
        Connection::open(&path).unwrap().execute_batch(sql).unwrap();
        fs::read(&path).unwrap()
    };
    let foreign = after("CREATE TABLE entries (x)");
    fs::remove_file(&path).unwrap();
    run(&path, 200);
    let whole = fs::read(&path).unwrap();
    for (bytes, kind) in [
        (b"\n".to_vec(), ErrorKind::NotAJournal),
        (b"{\"format\":1}\n".repeat(99), ErrorKind::NotAJournal),
        (foreign, ErrorKind::NotAJournal),
        (after("PRAGMA user_version = 3"), ErrorKind::Newer),
        (after("PRAGMA user_version = 2; DROP TABLE totals"), ErrorKind::Damaged),
        (whole[..whole.len() / 2].to_vec(), ErrorKind::Damaged),
    ] {
        let path = TempDir::new_in(&folder).unwrap().keep().join("given.journal");
        fs::write(&path, &bytes).unwrap();
        let error = Journal::open(&path).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains("given.journal"), "{error}");
        assert!(fs::read(&path).unwrap() == bytes, "{error}");
    }
    assert_eq!(Journal::open(&folder).unwrap_err().kind(), ErrorKind::NotAJournal);
    assert_eq!(Journal::open(folder.path().join("no/folder")).unwrap_err().kind(), ErrorKind::Io);
}

#[test]
fn a_changed_byte_stops_the_run_and_is_never_a_result() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("j");
    run(&path, 1);
    let mut bytes = fs::read(&path).unwrap();
    let position = find(&bytes, "the reply").unwrap();
    bytes[position] = b'T';
    fs::write(&path, &bytes).unwrap();

    for settled in run(&path, 50) {
        let failure = settled.result().unwrap_err();
        assert_eq!((failure.kind(), settled.attempts()), (FailureKind::Journal, 0));
        assert!(failure.to_string().contains("damaged"), "{failure}");
    }
    assert!(fs::read(&path).unwrap() == bytes);
}
