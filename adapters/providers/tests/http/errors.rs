use std::time::{Duration, SystemTime};

use fanlane::{Budget, FailureKind, Verdict};
use fanlane_llm::text_task;
use serde_json::json;

use crate::{Act, Server, answer, ask, call, on_each, openai, reply, runner};

fn coded(status: u16, code: &str) -> Act {
    reply(status, json!({"error": {"type": "x", "code": code, "message": "no"}}))
}

fn said(status: u16, message: &str) -> Act {
    reply(
        status,
        json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}}),
    )
}

fn assert_verdicts(cases: impl IntoIterator<Item = (Act, Verdict)>) {
    let (script, verdicts): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    on_each(&script, |model, _| {
        for (act, verdict) in script.iter().zip(&verdicts) {
            assert_eq!(call(model, "Hi").unwrap_err().verdict(), *verdict, "{act:?}");
        }
    });
}

#[test]
fn each_status_has_its_verdict() {
    let statuses = [
        (&[400, 413, 422][..], Verdict::Fail),
        (&[301, 401, 402, 405, 501], Verdict::Stop),
        (&[403, 404], Verdict::MaybeFatal),
        (&[408, 409, 500, 502, 504], Verdict::Unavailable),
        (&[429, 498, 503, 529], Verdict::Throttled(None)),
    ];
    assert_verdicts(statuses.into_iter().flat_map(|(statuses, verdict)| {
        statuses.iter().map(move |&status| (said(status, "no"), verdict))
    }));
}

#[test]
fn the_body_and_the_headers_can_overrule_the_status() {
    let monthly_cap = json!({"error": {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}});
    let moderated =
        json!({"error": {"code": 403, "message": "flagged", "metadata": {"reasons": ["x"]}}});
    let second = Verdict::Throttled(Some(Duration::from_secs(1)));
    assert_verdicts([
        (coded(429, "insufficient_quota"), Verdict::MaybeFatal),
        (coded(429, "insufficient_quota").header("retry-after", "1"), second),
        (
            reply(
                429,
                json!({"error": {"code": "insufficient_quota", "message": "Used up for this minute"}}),
            ),
            Verdict::Throttled(None),
        ),
        (coded(429, "team_spend_limit_reached"), Verdict::Stop),
        (coded(429, "INSUFFICIENT_BALANCE"), Verdict::Stop),
        (coded(502, "load_balancer_error"), Verdict::Unavailable),
        (coded(400, "tool_use_failed"), Verdict::Retry),
        (coded(403, "misalignment_policy_violation"), Verdict::Fail),
        (
            reply(
                400,
                json!([{"error": {"message": "API key expired.", "status": "INVALID_ARGUMENT"}}]),
            ),
            Verdict::Stop,
        ),
        (reply(400, json!([{"error": {"message": "Too many tokens."}}])), Verdict::Fail),
        (
            reply(429, json!([{"error": {"details": [{"@type": "x"}, {"retryDelay": "1s"}]}}])),
            second,
        ),
        (reply(403, "<h1>Forbidden</h1>"), Verdict::MaybeFatal),
        (coded(429, "project_spend_limit_exceeded"), Verdict::Stop),
        (reply(429, monthly_cap), Verdict::Stop),
        (said(400, "Your credit balance is too low to access the API."), Verdict::Stop),
        (said(400, "x/y is not a valid model ID"), Verdict::Stop),
        (said(400, "prompt is too long"), Verdict::Fail),
        (said(429, "Request too large for tiny on tokens per min"), Verdict::Fail),
        (reply(403, moderated), Verdict::Fail),
        (said(402, "in flight").header("retry-after", "1"), second),
        (said(500, "later").header("retry-after", "1"), second),
        (said(500, "no").header("x-should-retry", "false"), Verdict::Fail),
        (said(400, "no").header("x-should-retry", "true"), Verdict::Retry),
    ]);
}

#[test]
fn an_error_under_http_200_is_an_error() {
    let choice = |more| json!({"choices": [{"message": {"content": "Hal"}, "finish_reason": "error", "error": more}]});
    assert_verdicts([
        (reply(200, json!({"error": {"code": 429, "message": "busy"}})), Verdict::Throttled(None)),
        (reply(200, json!({"error": {"type": "overloaded_error"}})), Verdict::Throttled(None)),
        (reply(200, json!({"error": "it broke"})), Verdict::Unavailable),
        (reply(200, json!([{"error": {"code": 401, "message": "who?"}}])), Verdict::Stop),
        (reply(200, json!({"object": "error", "code": 400, "message": "no"})), Verdict::Fail),
        (reply(200, json!({"choices": []})), Verdict::Unavailable),
    ]);
    for (inner, verdict) in
        [(json!({"code": 402}), Verdict::Stop), (json!(null), Verdict::Unavailable)]
    {
        let model = openai(&Server::start([reply(200, choice(inner))]));
        assert_eq!(call(&model, "Hi").unwrap_err().verdict(), verdict);
    }
}

#[test]
fn a_gateway_passes_on_the_cause() {
    let error = json!({"error": {"code": 429, "message": "Upstream error", "metadata": {"raw": "tiny is busy"}}});
    on_each(&[reply(429, error)], |model, _| {
        assert!(
            call(model, "Hi").unwrap_err().to_string().ends_with("Upstream error: tiny is busy")
        );
    });
}

#[test]
fn an_error_reply_costs_nothing_unless_a_gateway_timed_out() {
    for (status, is_free) in [(500, true), (502, true), (504, false), (524, false)] {
        on_each(&[said(status, "no"), answer("Hi")], |model, _| {
            let budget = Budget::tokens(100_000);
            assert!(
                smol::block_on(runner().budget(&budget).run(text_task("ask", model, "Hi"))).is_ok()
            );
            assert_eq!(budget.spent() == 15, is_free, "{status}");
        });
    }
}

#[test]
fn retry_after_is_read_in_all_its_forms() {
    let busy = |value| reply(429, "").header("retry-after", value);
    let wait = |millis| Verdict::Throttled(Some(Duration::from_millis(millis)));
    assert_verdicts([
        (busy("2"), wait(2_000)),
        (busy("0.25"), wait(250)),
        (busy("2").header("retry-after-ms", "1500"), wait(1_500)),
        (
            busy("Sat, 02 Jan 2027 09:00:07 GMT").header("date", "Sat, 02 Jan 2027 09:00:00 GMT"),
            wait(7_000),
        ),
        (busy("1e99"), Verdict::Throttled(Some(Duration::MAX))),
    ]);
    let ignored = ["0", "-3", "NaN", "soon", "Thu, 01 Jan 1970 00:00:07 GMT"];
    assert_verdicts(ignored.map(|value| (busy(value), Verdict::Throttled(None))));

    let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3_600));
    on_each(&[busy(&in_an_hour)], |model, _| {
        let verdict = call(model, "Hi").unwrap_err().verdict();
        assert!(
            matches!(verdict, Verdict::Throttled(Some(wait)) if (3_000..=3_600).contains(&wait.as_secs()))
        );
    });
}

#[test]
fn one_attempt_is_one_request_and_client_errors_get_no_second() {
    for (status, requests) in [(400, 1), (401, 1), (402, 1), (500, 3)] {
        on_each(&[said(status, "no")], |model, server| {
            assert_eq!((ask(model).attempts(), server.seen().len()), (requests, requests as usize));
        });
    }
}

#[test]
fn a_gateways_html_is_retried() {
    on_each(&[reply(504, "<html>Gateway Time-out</html>"), answer("Hi")], |model, _| {
        let settled = ask(model);
        assert_eq!((settled.is_ok(), settled.attempts()), (true, 2));
    });
}

#[test]
fn a_prompt_that_is_too_long_fails_alone() {
    on_each(&[coded(400, "context_length_exceeded"), answer("Hi")], |model, _| {
        let tasks = (0..10).map(|_| text_task("ask", model, "Hi"));
        let settled = smol::block_on(runner().parallel(tasks));
        assert_eq!(settled.iter().filter(|task| task.is_ok()).count(), 9);
    });
}

#[test]
fn what_no_call_can_get_past_ends_a_large_batch_after_a_few() {
    for (act, cause) in [
        (said(401, "invalid x-api-key"), "invalid x-api-key"),
        (said(404, "model 'tiny' not found"), "not found"),
        (coded(429, "insufficient_quota"), "HTTP 429"),
        (reply(200, "<html>Welcome!</html>"), "check the base URL"),
        (reply(400, "<html>Plain HTTP was sent to an HTTPS port</html>"), "check the base URL"),
        (Act::Raw("SSH-2.0-OpenSSH\r\n"), "check the base URL"),
    ] {
        on_each(&[act], |model, server| {
            let tasks = (0..10_000).map(|_| text_task("ask", model, "Hi"));
            let settled = smol::block_on(runner().parallel(tasks));
            let last = settled[9_999].result().unwrap_err();
            assert_eq!(last.kind(), FailureKind::Stopped);
            assert!(last.to_string().contains(cause), "{last}");
            // What may be a server that is still starting is probed for 45 s.
            let most = if last.to_string().contains("has not been reached") { 30 } else { 16 };
            assert!(server.seen().len() <= most, "{} calls: {last}", server.seen().len());
        });
    }
}
