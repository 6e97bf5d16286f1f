//! What a response's headers say about waiting and about rate limits.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fanlane::gate::{Allowance, Quota};
use reqwest::header::HeaderMap;

/// The wait that the server asks for, in the first form that gives a positive one.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let after = text(headers, "retry-after");
    let forms = [
        text(headers, "retry-after-ms").and_then(|millis| seconds(millis, 1e-3)),
        after.and_then(|after| seconds(after, 1.0)),
        after.and_then(|date| Some(until(httpdate::parse_http_date(date).ok()?, headers))),
    ];
    forms.into_iter().flatten().find(|wait| !wait.is_zero())
}

pub(crate) fn should_retry(headers: &HeaderMap) -> Option<bool> {
    text(headers, "x-should-retry")?.parse().ok()
}

pub(crate) fn quota(headers: &HeaderMap) -> Option<Quota> {
    let mut quota = Quota::default();
    quota.requests = allowance(headers, "requests").unwrap_or_default();
    let tokens = allowance(headers, "tokens").or_else(|| allowance(headers, "input-tokens"));
    quota.tokens = tokens.unwrap_or_default();
    (quota != Quota::default()).then_some(quota)
}

fn allowance(headers: &HeaderMap, unit: &str) -> Option<Allowance> {
    let part = |part| {
        text(headers, &format!("anthropic-ratelimit-{unit}-{part}"))
            .or_else(|| text(headers, &format!("x-ratelimit-{part}-{unit}")))
    };
    let mut allowance = Allowance::default();
    allowance.limit = part("limit").and_then(|n| n.parse().ok()).filter(|&limit| limit > 0);
    allowance.remaining = part("remaining").and_then(|n| n.parse().ok());
    allowance.reset = part("reset").and_then(|reset| {
        let instant = humantime::parse_rfc3339(reset).ok().map(|at| until(at, headers));
        instant.or_else(|| seconds(reset, 1.0)).or_else(|| humantime::parse_duration(reset).ok())
    });
    (allowance != Allowance::default()).then_some(allowance)
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

fn seconds(number: &str, unit: f64) -> Option<Duration> {
    let number = number.parse::<f64>().ok().filter(|number| *number >= 0.0)?;
    Some(Duration::try_from_secs_f64(number * unit).unwrap_or(Duration::MAX))
}

/// The time left until `at`, by the server's own clock if it says, since ours may be off.
fn until(at: SystemTime, headers: &HeaderMap) -> Duration {
    let now = text(headers, "date").and_then(|date| httpdate::parse_http_date(date).ok());
    // `SystemTime::now` panics in a browser.
    let now =
        now.unwrap_or_else(|| UNIX_EPOCH + web_time::UNIX_EPOCH.elapsed().unwrap_or_default());
    at.duration_since(now).unwrap_or_default()
}
