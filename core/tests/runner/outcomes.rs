use std::cell::RefCell;
use std::error::Error;
use std::pin::Pin;
use std::task::{Context, Poll};

use fanlane::FailureKind::{Error as Failed, Invalid, Panic};
use fanlane::work::{Attempted, Call, Signal};
use fanlane::{Failure, Runner, Task, Usage, Verdict, Work, once, task, task_with};
use futures_lite::future::{block_on, yield_now};

use crate::support::{RETRY, Service, brief, briefs, secs};

#[test]
fn each_outcome_is_at_its_own_index_with_its_own_count() {
    let service = Service::default();
    let tasks = [
        service.task("broken", &[(1, RETRY)]),
        service.task("flaky", &[(1, RETRY), (2, Ok(1))]),
        service.task("sound", &[(1, Ok(2))]),
    ];
    let settled = service.run(service.runner().parallel(tasks));
    assert_eq!(briefs(&settled), [(Err(Failed), 3), (Ok(1), 2), (Ok(2), 1)]);
    let facts = settled.iter().map(|s| (s.index(), s.name(), s.run_time().as_secs()));
    assert!(facts.eq([(0, "broken", 3), (1, "flaky", 3), (2, "sound", 1)]));
}

#[test]
fn the_default_is_four_lanes() {
    let service = Service::default();
    let tasks = (0..9).map(|_| service.task("job", &[(1, Ok(0))]));
    _ = service.run(service.clock.runner().parallel(tasks));
    assert_eq!(service.starts("job"), [0, 0, 0, 0, 1, 1, 1, 1, 2].map(secs));
}

#[test]
fn a_task_keeps_its_lane_while_it_waits_to_retry() {
    let service = Service::default();
    let tasks = [service.task("a", &[(1, RETRY), (1, Ok(0))]), service.task("b", &[(1, Ok(0))])];
    _ = service.run(service.runner().concurrency(1).parallel(tasks));
    assert_eq!(service.starts("b"), [secs(3)]);
}

#[test]
fn lanes_belong_to_each_run() {
    let service = Service::default();
    let runner = service.runner().concurrency(1);
    let run = || runner.parallel([(); 2].map(|()| service.task("job", &[(1, Ok(0))])));
    _ = service.run(futures_lite::future::zip(run(), run()));
    assert_eq!(service.starts("job"), [0, 0, 1, 1].map(secs));
}

#[test]
fn the_last_error_comes_back_unerased_and_needs_no_trait() {
    struct Bare(u32);
    let failing = task("bare", |attempt| async move { Err::<(), _>(Bare(attempt.number())) });
    let failure = block_on(Runner::untimed().run(failing)).into_result().err().unwrap();
    assert_eq!((failure.kind(), failure.task()), (Failed, "bare"));
    assert_eq!(failure.into_error().unwrap().0, 3);
}

#[test]
fn a_failure_works_with_the_question_mark() {
    let read = || -> Result<u8, Box<dyn Error + Send + Sync>> {
        let parse = task("parse", |_| async { "x".parse::<u8>() });
        Ok(block_on(Runner::untimed().run(parse)).into_result()?)
    };
    assert_eq!(read().unwrap_err().to_string(), "parse: failed: invalid digit found in string");
}

#[test]
fn invalid_output_is_retried_at_once_and_ends_with_the_complaint() {
    let service = Service::default();
    let even = |n: &u32| if n % 2 == 0 { Ok(()) } else { Err(format!("{n} is odd")) };
    let tasks = [
        service.task("mends", &[(1, Ok(1)), (1, Ok(2))]).validate(even),
        service.task("stays odd", &[(1, Ok(1)), (1, Ok(3))]).validate(even),
    ];
    let settled = service.run(service.runner().parallel(tasks));
    assert_eq!(briefs(&settled), [(Ok(2), 2), (Err(Invalid), 3)]);
    assert_eq!(service.starts("stays odd"), [0, 1, 2].map(secs));
    assert_eq!(settled[1].result().unwrap_err().reason(), Some("3 is odd"));
}

#[test]
fn a_validator_can_convert_the_value() {
    let service = Service::default();
    let small = service.task("small", &[(0, Ok(300)), (0, Ok(30))]).try_map(u8::try_from);
    assert_eq!(brief(&service.run(service.runner().run(small))), (Ok(30_u8), 2));
}

#[test]
fn a_task_overrides_the_runners_retries() {
    let service = Service::default();
    let tasks = [0, 5].map(|retries| service.task("down", &[(0, RETRY)]).retries(retries));
    let settled = service.run(service.runner().retries(1).parallel(tasks));
    assert_eq!(briefs(&settled), [(Err(Failed), 1), (Err(Failed), 6)]);
}

#[test]
fn task_with_gives_each_attempt_a_fresh_clone() {
    let append = task_with("append", vec![0], |mut list, attempt| async move {
        list.push(attempt.number());
        if attempt.number() < 3 { Err(()) } else { Ok(list) }
    });
    assert_eq!(block_on(Runner::untimed().run(append)).result(), Ok(&vec![0, 3]));
}

#[test]
fn an_attempt_knows_its_number_its_index_and_its_time() {
    let (service, seen) = (Service::default(), &RefCell::new(Vec::new()));
    let note = |name| {
        let service = &service;
        task(name, move |attempt| {
            seen.borrow_mut().push((attempt.index(), attempt.number(), attempt.time_left()));
            service.call(name, (4, RETRY))
        })
    };
    let runner = service.runner().concurrency(1).retries(1);
    _ = service
        .run(runner.clone().timeout(secs(10)).deadline(secs(20)).parallel(["a", "b"].map(note)));
    let expected = [(0, 1, 10), (0, 2, 10), (1, 1, 10), (1, 2, 6)];
    assert_eq!(
        seen.take(),
        expected.map(|(index, number, left)| (index, number, Some(secs(left))))
    );
    _ = service.run(runner.retries(0).run(note("c")));
    assert_eq!(seen.take(), [(0, 1, None)]);
}

#[test]
fn usage_covers_failed_and_rejected_attempts() {
    let service = Service::default();
    let metered = service
        .task("metered", &[(0, RETRY), (0, Ok(100)), (0, Ok(10))])
        .usage(|result| Usage::model_call(1, result.map_or(0, |&tokens| tokens.into())))
        .validate(|_| Err("never good"));
    let usage = service.run(service.runner().run(metered)).usage();
    assert_eq!((usage.model_calls, usage.input_tokens, usage.output_tokens), (3, 3, 110));
}

#[test]
fn a_panic_anywhere_in_a_task_fails_it_alone_and_is_not_retried() {
    for place in ["closure", "future", "validator", "classifier"] {
        let job = |n: u32| {
            let trip = move |here| assert!(n != 1 || here != place, "{here}");
            task("job", move |attempt| {
                trip("closure");
                async move {
                    yield_now().await;
                    trip("future");
                    if place == "classifier" && attempt.number() == 1 { Err(()) } else { Ok(n) }
                }
            })
            .validate(move |_| {
                trip("validator");
                Ok::<_, &str>(())
            })
            .classify(move |()| (trip("classifier"), Verdict::Retry).1)
        };
        let settled = block_on(Runner::untimed().parallel((0..3).map(job)));
        assert_eq!(brief(&settled[1]), (Err(Panic), 1));
        assert_eq!(settled[1].result().unwrap_err().reason(), Some(place));
        assert_eq!((settled[0].result(), settled[2].result()), (Ok(&0), Ok(&2)));
    }
}

#[test]
fn once_is_never_repeated() {
    let service = Service::default();
    let hedge = fanlane::Hedge::after(secs(1)).max_share(1.0);
    let replies = [RETRY, crate::support::throttled(1), Ok(0)];
    let tasks = replies.map(|reply| {
        let send = once("send", service.call("send", (5, reply)));
        send.classify(|&verdict| verdict).validate(|_| Err("bad")).retries(9).hedge(&hedge)
    });
    let settled = service.run(service.runner().parallel(tasks));
    assert_eq!(service.calls(), 3);
    let happened = settled.iter().map(|s| s.result().unwrap_err().may_have_happened());
    assert!(happened.eq([false, false, true]));
}

#[test]
fn a_side_effect_that_is_cut_short_may_have_happened() {
    let service = Service::default();
    let send = || once("send", service.call("send", (9, Ok(0)))).boxed_local();
    let tasks = [
        send().timeout(secs(1)),
        service.task("keyed", &[(9, Ok(0))]).idempotency_key("k"),
        service.task("read", &[(9, Ok(0))]),
        send(),
        send(),
    ];
    let settled = service.run(service.runner().concurrency(3).deadline(secs(2)).parallel(tasks));
    let happened = settled.iter().map(|s| s.result().unwrap_err().may_have_happened());
    assert!(happened.eq([true, true, false, true, false]));
}

#[test]
fn a_boxed_runner_keeps_its_settings_and_its_clock() {
    let service = Service::default();
    let runner = service.runner().retries(4).boxed();
    let settled = service.run(runner.run(service.task("down", &[(1, RETRY)])));
    assert_eq!((settled.attempts(), service.now()), (5, secs(9)));
}

#[test]
fn a_signal_does_not_show_the_rejected_output() {
    struct Logging<'a>(&'a mut String);

    impl Work for Logging<'_> {
        type Output = ();
        type Error = ();

        fn poll(
            self: Pin<&mut Self>,
            _: &mut Call<'_>,
            _: &mut Context<'_>,
        ) -> Poll<Attempted<(), ()>> {
            Poll::Ready(Err(Failure::new(Invalid).with_reason("it says private")))
        }

        fn signal(self: Pin<&mut Self>, signal: &mut Signal<'_>) {
            if let Signal::Failed(feedback) = signal {
                feedback.keep_output("private".into());
                *self.get_mut().0 = format!("{signal:?}");
            }
        }
    }

    let (service, mut log) = (Service::default(), String::new());
    let settled = service.run(service.runner().run(Task::new("ask", Logging(&mut log))));
    assert_eq!(settled.result().unwrap_err().output(), Some("private"));
    assert_eq!(log, "Failed(Feedback { kind: Invalid, .. })");
}
