//! Side effects.

use std::cell::Cell;
use std::future::pending;

use fanlane::{FailureKind, Journal, once, task};
use futures_lite::future::{or, zip};

use super::support::{runner, until};

/// Drops `run` once `sends` has gone up, as a kill would end it.
async fn interrupt(run: impl Future, sends: &Cell<u32>) {
    let before = sends.get();
    or(async { drop(run.await) }, until(|| sends.get() > before)).await;
}

async fn send(sends: &Cell<u32>, result: Option<Result<u32, ()>>) -> Result<u32, ()> {
    sends.set(sends.get() + 1);
    match result {
        Some(result) => result,
        None => pending().await,
    }
}

pub(crate) async fn a_side_effect_is_repeated_only_after_an_error(journal: &Journal) {
    let sends = &Cell::new(0);
    let mail = |result| once("mail", send(sends, Some(result))).journaled("ada");
    let failure = runner(journal).run(mail(Err(()))).await.into_result().unwrap_err();
    assert!(!failure.may_have_happened());
    assert_eq!(runner(journal).run(mail(Ok(1))).await.result(), Ok(&1));
    assert_eq!(runner(journal).run(mail(Ok(2))).await.result(), Ok(&1));

    let rejected = runner(journal).run(mail(Ok(3)).validate(|_| Err("no"))).await;
    assert!(rejected.result().unwrap_err().may_have_happened());
    assert_eq!(sends.get(), 2);
}

pub(crate) async fn a_side_effect_with_no_recorded_end_is_not_repeated(journal: &Journal) {
    let sends = &Cell::new(0);
    let mail = |result| runner(journal).run(once("mail", send(sends, result)).journaled("ada"));
    interrupt(mail(None), sends).await;
    for _ in 0..2 {
        let failure = mail(Some(Ok(1))).await.into_result().unwrap_err();
        assert_eq!((failure.kind(), failure.may_have_happened()), (FailureKind::Cancelled, true));
    }
    assert_eq!((journal.forget("mail").await, sends.get()), (Ok(1), 1));
    assert!(mail(Some(Ok(1))).await.is_ok());
}

pub(crate) async fn of_two_runs_only_one_has_a_side_effect(journal: &Journal) {
    let sends = &Cell::new(0);
    let mail = || runner(journal).run(once("mail", send(sends, Some(Ok(1)))).journaled("ada"));
    let (first, second) = zip(mail(), mail()).await;
    assert!(first.is_ok() || second.is_ok());
    assert_eq!(sends.get(), 1);
}

pub(crate) async fn an_idempotent_side_effect_is_sent_again_and_stays_in_doubt(journal: &Journal) {
    let sends = &Cell::new(0);
    let charge = |result| {
        let charge = task("charge", move |_| send(sends, result)).idempotency_key("order-1");
        runner(journal).retries(0).run(charge.journaled("order-1"))
    };
    interrupt(charge(None), sends).await;
    for _ in 0..2 {
        assert!(charge(Some(Err(()))).await.result().unwrap_err().may_have_happened());
    }
    assert_eq!(charge(Some(Ok(1))).await.result(), Ok(&1));
    assert_eq!((charge(Some(Ok(2))).await.result(), sends.get()), (Ok(&1), 4));
}
