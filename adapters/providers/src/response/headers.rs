//! What a response's headers say about waiting and about rate limits.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fanlane::gate::Quota;
use reqwest::header::HeaderMap;

/// The wait that the server asks for, from `retry-after-ms`, or from `Retry-After` in seconds or as
/// a date. One that is not positive is none.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let after = text(headers, "retry-after");
    let forms = [
        text(headers, "retry-after-ms").and_then(|millis| seconds(millis, 1e-3)),
        after.and_then(|after| seconds(after, 1.0)),
        after.and_then(|date| Some(until(httpdate::parse_http_date(date).ok()?, headers))),
    ];
    forms.into_iter().flatten().find(|wait| !wait.is_zero())
}

pub(super) fn should_retry(headers: &HeaderMap) -> Option<bool> {
    text(headers, "x-should-retry")?.parse().ok()
}

/// What the `anthropic-ratelimit-*` and `x-ratelimit-*` headers say, if anything.
pub fn quota(headers: &HeaderMap) -> Option<Quota> {
    let mut quota = Quota::default();
    for (name, value) in headers {
        let name = name.as_str();
        let anthropic =
            name.strip_prefix("anthropic-ratelimit-").and_then(|rest| rest.rsplit_once('-'));
        let openai = name.strip_prefix("x-ratelimit-").and_then(|rest| rest.split_once('-'));
        let Some((unit, part)) = anthropic.or(openai.map(|(part, unit)| (unit, part))) else {
            continue;
        };
        let allowance = match unit {
            "requests" => &mut quota.requests,
            "tokens" => &mut quota.tokens,
            "input-tokens" => &mut quota.input_tokens,
            "output-tokens" => &mut quota.output_tokens,
            _ => continue,
        };
        let value = value.to_str().unwrap_or_default().trim();
        match part {
            "limit" => allowance.limit = value.parse().ok().filter(|&limit| limit > 0),
            "remaining" => allowance.remaining = value.parse().ok(),
            "reset" => allowance.reset = reset(value, headers),
            _ => {}
        }
    }
    (quota != Quota::default()).then_some(quota)
}

/// The time until a reset, which is given as an instant, in seconds or as a duration.
fn reset(value: &str, headers: &HeaderMap) -> Option<Duration> {
    let instant = humantime::parse_rfc3339(value).ok().map(|at| until(at, headers));
    instant.or_else(|| seconds(value, 1.0)).or_else(|| humantime::parse_duration(value).ok())
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

pub(super) fn seconds(number: &str, unit: f64) -> Option<Duration> {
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
