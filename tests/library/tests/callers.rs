//! The library from `tokio::spawn`, and from local executors with `Rc`.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use fanlane::testing::{VirtualClock, VirtualSleep};
use fanlane::{Clock, FailureKind, once};
use fanlane_library::{Backlog, Desk, Triage, Triaged, local_task, triage};
use fanlane_llm::{BoxModel, Complete, LocalBoxModel, ModelError, from_fn};
use fanlane_tokio::TokioClock;
use futures_executor::LocalPool;

/// Overrates an outage until it is corrected.
fn reply(prompt: &str) -> Result<&'static str, ModelError> {
    Ok(match (prompt.contains("outage"), prompt.contains("from 1 to 3")) {
        (true, false) => r#"{"priority": 9}"#,
        (true, true) => r#"{"priority": 3}"#,
        (false, _) => r#"{"priority": 1}"#,
    })
}

async fn remote_model(prompt: String) -> Result<&'static str, ModelError> {
    tokio::time::sleep(Duration::from_secs(1)).await;
    reply(&prompt)
}

/// Holds an `Rc` across an await.
fn local_model(calls: &Rc<Cell<u32>>, clock: impl Clock + 'static) -> impl Complete + 'static {
    let calls = calls.clone();
    from_fn(move |prompt: String| {
        let (calls, pause) = (calls.clone(), clock.sleep(Duration::from_millis(1)));
        async move {
            pause.await;
            calls.set(calls.get() + 1);
            reply(&prompt)
        }
    })
}

fn priorities(triaged: Triaged) -> Vec<u8> {
    triaged.unwrap().iter().map(|triage| triage.priority).collect()
}

#[tokio::test(start_paused = true)]
async fn the_generic_function_is_spawned_with_borrowed_arguments() {
    let spawned = tokio::spawn(async {
        let (model, typo) = (from_fn(remote_model), String::from("a typo"));
        triage(&model, TokioClock, &[&typo, "an outage"]).await
    });
    assert_eq!(priorities(spawned.await.unwrap()), [1, 3]);
}

#[tokio::test(start_paused = true)]
async fn the_boxed_form_is_spawned_with_a_task_of_the_callers() {
    let desk = Desk::new(BoxModel::new(from_fn(remote_model)), fanlane_tokio::runner().boxed());
    let spawned = tokio::spawn(async move {
        let priority = &2;
        let known = once("known", async { Ok(Triage { priority: *priority }) });
        desk.triage(&["a typo", "an outage"], vec![known.boxed()]).await
    });
    assert_eq!(priorities(spawned.await.unwrap()), [1, 3, 2]);
}

#[test]
fn a_local_executor_takes_a_model_with_an_rc() {
    let calls = Rc::default();
    let model = LocalBoxModel::new(local_model(&calls, fanlane_smol::SmolClock));
    let tasks = ["a typo", "an outage"].map(|ticket| local_task(model.clone(), ticket));
    let run = fanlane_smol::runner().parallel(tasks).fail_fast();
    assert_eq!((priorities(LocalPool::new().run_until(run)), calls.get()), (vec![1, 3], 3));
}

#[test]
fn the_generic_function_takes_a_model_and_a_clock_that_are_not_send() {
    #[derive(Clone)]
    struct LocalClock(Rc<VirtualClock>);

    impl Clock for LocalClock {
        type Sleep = VirtualSleep;

        fn now(&self) -> Duration {
            self.0.now()
        }

        fn sleep_until(&self, at: Duration) -> VirtualSleep {
            self.0.sleep_until(at)
        }
    }

    let (calls, clock) = (Rc::default(), LocalClock(Rc::default()));
    let triaged = triage(local_model(&calls, clock.clone()), clock.clone(), &["an outage"]);
    assert_eq!((priorities(clock.0.block_on(triaged)), calls.get()), (vec![3], 2));
}

#[tokio::test(start_paused = true)]
async fn a_stored_batch_is_spawned_in_every_form_and_says_why_it_stopped() {
    let spawned = tokio::spawn(async {
        let (model, typo) = (BoxModel::new(from_fn(remote_model)), String::from("a small typo"));
        let (runner, tickets) = (fanlane_tokio::runner().boxed(), [&typo, "an outage"]);
        let desk = Desk::new(model.clone(), runner.clone());
        let Backlog { verdicts, lengths } = desk.backlog(&tickets);
        let (verdicts, lengths) = tokio::join!(verdicts, lengths);
        assert_eq!((verdicts[1].result().unwrap().priority, lengths), (3, vec![3, 2]));

        let Backlog { verdicts, lengths } = desk.backlog(&tickets);
        assert_eq!(priorities(verdicts.fail_fast().await), [1, 3]);
        assert_eq!(lengths.fold(0, |sum, _, words| async move { sum + words }).await, 5);
        let nested = runner.run(desk.backlog(&tickets).verdicts.into_task("backlog")).await;
        assert!(nested.is_ok());

        let hurried = Desk::new(model, runner.deadline(Duration::from_millis(1_500)));
        hurried.backlog(&tickets).verdicts.in_order(4).for_each(|_, _| async {}).await
    });
    assert_eq!(spawned.await.unwrap().unwrap_err().kind(), FailureKind::Deadline);
}
