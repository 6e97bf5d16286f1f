use std::cell::Cell;
use std::time::Duration;

use fanlane::testing::VirtualClock;
use fanlane::{Clock, Hedge};
use fanlane_llm::{Complete, ErrorKind, Heard, Listener, ModelError, Request, from_fn, text_task};
use futures_lite::{StreamExt, future::zip};

/// Each call says its words, one after each pause of so many seconds. The word `!` breaks it off.
fn speaker<'a>(clock: &'a VirtualClock, calls: &'a [(u64, &[&str])]) -> impl Complete + 'a {
    let count = Cell::new(0);
    from_fn(move |request: Request| {
        let (pause, words) = calls[count.replace(count.get() + 1)];
        async move {
            for word in words {
                clock.sleep(Duration::from_secs(pause)).await;
                if *word == "!" {
                    return Err(ModelError::new(ErrorKind::Other, "broken"));
                }
                request.sink().inspect(|sink| sink.push(word));
            }
            Ok(words.concat())
        }
    })
}

/// All that the listener hears, with `|` for a restart.
async fn hear(listener: Listener) -> Vec<String> {
    listener
        .map(|heard| if let Heard::Text(text) = heard { text } else { "|".into() })
        .collect()
        .await
}

fn heard_from(calls: &[(u64, &[&str])], hedge_after: u64) -> Vec<String> {
    let clock = VirtualClock::new();
    let (request, listener) = Request::new("Hi").listen();
    let hedge = Hedge::after(Duration::from_secs(hedge_after)).max_share(1.0);
    // The caller's own copy of the request must not keep the listener waiting.
    let task = text_task("ask", speaker(&clock, calls), request.clone()).hedge(&hedge);
    let (settled, heard) = clock.block_on(zip(clock.runner().run(task), hear(listener)));
    assert!(settled.is_ok());
    heard
}

#[test]
fn text_arrives_as_it_is_written_and_a_retry_starts_over() {
    assert_eq!(
        heard_from(&[(1, &["a", "b", "!"]), (1, &["c", "d"])], 99),
        ["a", "b", "|", "c", "d"]
    );
}

#[test]
fn reasoning_is_not_heard() {
    let words = ["<thi", "nk>hm", "</think>\n", "a", "b"];
    assert_eq!(heard_from(&[(1, &words)], 99), ["a", "b"]);
    assert_eq!(
        heard_from(&[(1, &["hm\n", "more\n", "</think>\na"])], 99).concat().rsplit('|').next(),
        Some("a")
    );
}

#[test]
fn a_hedge_is_heard_only_if_it_wins() {
    assert_eq!(heard_from(&[(2, &["a", "b", "c"]), (1, &["x"; 9])], 1), ["a", "b", "c"]);
    assert_eq!(heard_from(&[(4, &["a", "b"]), (1, &["x", "y"])], 5), ["a", "|", "xy"]);
}

#[test]
fn a_listener_that_does_not_read_stalls_nothing_and_gets_the_last_reply() {
    let clock = VirtualClock::new();
    let (request, listener) = Request::new("Hi").listen();
    let model = speaker(&clock, &[(1, &["a", "!"]), (1, &["b", "c"])]);
    assert!(clock.block_on(clock.runner().run(text_task("ask", model, request))).is_ok());
    assert_eq!(clock.block_on(hear(listener)), ["bc"]);
}

#[test]
fn a_listener_ends_with_a_request_that_is_never_sent() {
    let (_, listener) = Request::new("Hi").listen();
    assert!(VirtualClock::new().block_on(hear(listener)).is_empty());
}
