use fanlane::FailureKind::{Deadline, Timeout};
use fanlane::{Settings, Usage, once};
use serde_json::{from_value, json, to_value};

use crate::support::{RETRY, Service, briefs, secs};

#[test]
fn an_outcome_serializes_with_its_value_or_its_error() {
    let service = Service::default();
    let flaky = service.task("flaky", &[(1, RETRY), (2, Ok(7))]).usage(|_| Usage::tool_call());
    let send = once("send", service.call("send", (9, Ok(0)))).timeout(secs(4));
    let tasks = [flaky.boxed_local(), send.boxed_local()].map(|task| task.map_err(|_| "down"));
    let usage = |known: u64, unknown: u64| {
        let mut usage = to_value(Usage::ZERO).unwrap();
        (usage["tool_calls"], usage["unknown_calls"]) = (known.into(), unknown.into());
        usage
    };
    let expected = json!([
        {
            "name": "flaky", "index": 0, "status": "ok", "value": 7,
            "attempts": 2, "run_secs": 3.0, "queue_secs": 0.0, "usage": usage(2, 0),
        },
        {
            "name": "send", "index": 1, "status": "timeout", "may_have_happened": true,
            "error": "send: timed out: no result in 4s (it may have happened)",
            "attempts": 1, "run_secs": 4.0, "queue_secs": 0.0, "usage": usage(0, 1),
        },
    ]);
    assert_eq!(to_value(service.run(service.runner().parallel(tasks))).unwrap(), expected);
}

#[test]
fn settings_apply_their_keys_and_leave_the_rest() {
    let service = Service::default();
    let settings = json!({
        "concurrency": 1, "timeout_secs": 2.5, "deadline_secs": 11,
        "backoff": {"first_secs": 0, "max_secs": 0},
    });
    let runner = service.runner().retries(3).settings(&from_value(settings).unwrap());
    let settled =
        service.run(runner.parallel([(); 2].map(|()| service.task("job", &[(9, Ok(0))]))));
    assert_eq!(briefs(&settled), [(Err(Timeout), 4), (Err(Deadline), 1)]);
}

#[test]
fn bad_settings_are_refused_with_their_cause() {
    let cases = [
        (json!({"concurrency": 0}), "nonzero"),
        (json!({"retries": -1}), "-1"),
        (json!({"timeout_secs": 0}), "more than 0 seconds"),
        (json!({"deadline_secs": 1e300}), "seconds"),
        (json!({"patience_secs": -1}), "0 or more seconds"),
        (json!({"timeout": 30}), "unknown field `timeout`"),
        (json!({"backoff": {"first_secs": 1}}), "max_secs"),
    ];
    for (settings, cause) in cases {
        let error = from_value::<Settings>(settings).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
