//! What an error means. All protocols share this, since gateways mix their forms.

use std::time::Duration;

use fanlane::Verdict;
use fanlane_llm::ErrorKind::{self, *};
use fanlane_llm::ModelError;
use reqwest::{StatusCode, header::HeaderMap};
use serde_json::Value;

use super::headers;
use crate::json;

/// A kind of error, and its verdict where that is not the kind's own.
type Meaning = (ErrorKind, Option<Verdict>);

/// It may concern one item or pass in a moment, so only the runner can tell.
const PERHAPS: Option<Verdict> = Some(Verdict::MaybeFatal);

/// Codes that say more than their status. A code matches if it has one of these in it.
const CODES: &[(&[&str], Meaning)] = &[
    (
        &[
            "billing_",
            "spend_limit",
            "organization_usage_limit",
            "insufficient_balance",
            "balance_exhausted",
            "insufficient_credit",
            "insufficient_fund",
            "arrearage",
        ],
        (Billing, None),
    ),
    // OpenAI means an empty account, and Alibaba a full minute.
    (&["insufficient_quota", "exceeded_current_quota"], (Billing, PERHAPS)),
    (&["invalid_api_key", "api_key_invalid"], (Auth, None)),
    (&["model_not_found", "model_decommissioned", "deploymentnotfound"], (Config, None)),
    (
        &["content_filter", "policy_violation", "invalid_prompt", "data_inspection_failed"],
        (Declined, None),
    ),
    // The model wrote something that the server could not read, and may do better next time.
    (
        &["json_validate_failed", "tool_use_failed", "output_parse_failed"],
        (Server, Some(Verdict::Retry)),
    ),
    (&["capacity_exceeded", "overloaded"], (Unavailable, None)),
];

/// Errors that have no code of their own, by their statuses and words.
const PHRASES: &[(&[u16], &[&str], Meaning)] = &[
    (
        &[400, 403, 429],
        &["balance is too low", "insufficient balance", "api usage limits", "insufficient credits"],
        (Billing, None),
    ),
    (
        &[400],
        &["api key not valid", "api key expired", "incorrect api key", "invalid api key"],
        (Auth, None),
    ),
    (
        &[400],
        &[
            "not a valid model",
            "invalid model",
            "unknown model",
            "supported api model names",
            "model not exist",
        ],
        (Config, None),
    ),
    // One request that is larger than a whole minute's tokens never gets through.
    (&[429], &["request too large"], (BadRequest, None)),
];

/// Codes of a request that is more than the model has room for. [`ModelError`] knows the words.
const TOO_LONG_CODES: [&str; 3] = ["context_length", "context_size", "context_window"];

/// Words with which a quota says that it fills again soon.
const SHORT_WINDOWS: [&str; 4] = ["minute", "per min", "second", "rate limit"];

/// The statuses that named errors stand for, when they come under HTTP 200.
const NAMED_STATUSES: [(&str, u16); 8] = [
    ("authentication_error", 401),
    ("permission_error", 403),
    ("not_found_error", 404),
    ("rate_limit", 429),
    ("resource_exhausted", 429),
    ("timeout", 504),
    ("context_length_exceeded", 400),
    ("invalid_request_error", 400),
];

/// Whether a reply's `error` field says anything. Some servers send an empty one with each reply.
pub(crate) fn is_stated(error: &Value) -> bool {
    match error {
        Value::Object(fields) => !fields.is_empty(),
        Value::String(message) => !message.is_empty(),
        _ => false,
    }
}

/// An error that a server reported, by its status or in its body.
pub(crate) struct ServerError {
    status: StatusCode,
    error: Value,
    /// The server's own words, or `None` if the body is not an error in any known form.
    message: Option<String>,
    /// Those words, or else the body, with what a gateway has passed on.
    details: String,
}

impl ServerError {
    pub(crate) fn from_body(status: StatusCode, body: &[u8]) -> Self {
        let mut reported = Self::new(status, json::read(body).unwrap_or_default());
        if reported.message.is_none() {
            reported.details = String::from_utf8_lossy(body).into();
        }
        reported
    }

    pub(crate) fn new(status: StatusCode, mut body: Value) -> Self {
        // Gemini puts its error in a list, and some servers put the fields at the top level.
        if let Some(first) = body.get_mut(0) {
            body = first.take();
        }
        let error = if body["error"].is_object() { body["error"].take() } else { body };
        let said = [&error, &error["message"], &error["error"], &error["detail"]];
        let message = said.iter().find_map(|said| said.as_str()).map(String::from).or_else(|| {
            said[1..]
                .iter()
                .find(|said| said.is_array() || said.is_object())
                .map(ToString::to_string)
        });
        let details =
            match (message.as_deref().unwrap_or("the model failed"), &error["metadata"]["raw"]) {
                (message, Value::Null) => message.into(),
                (message, Value::String(raw)) => format!("{message}: {raw}"),
                (message, raw) => format!("{message}: {raw}"),
            };
        Self { status, error, message, details }
    }

    /// The error, with a message that `describe` makes of its cause.
    pub(crate) fn to_error(
        &self,
        headers: &HeaderMap,
        describe: impl Fn(&str) -> String,
    ) -> ModelError {
        let wait = headers::retry_after(headers).or_else(|| self.retry_delay());
        let (kind, verdict) = self.meaning(wait.is_some());
        let cause = match self.status.as_u16() {
            code @ 300..=399 => format!("HTTP {code}: redirects are not followed"),
            code if self.is_from_stranger() => {
                format!("HTTP {code}, and not from a model; check the base URL: {}", self.details)
            }
            code => format!("HTTP {code}: {}", self.details),
        };
        let mut error = ModelError::new(kind, describe(&cause)).with_status(self.status.as_u16());
        error = wait.into_iter().fold(error, ModelError::with_retry_after);
        // A 429 is a bad request only if it is larger than the rate allows.
        let is_too_large = matches!(self.effective_status(), 413 | 429);
        if kind == BadRequest && (is_too_large || self.has_code(&TOO_LONG_CODES)) {
            error = error.too_long();
        }
        let verdict = match (headers::should_retry(headers), verdict.unwrap_or(error.verdict())) {
            (Some(true), Verdict::Fail) => Verdict::Retry,
            (Some(false), Verdict::Retry | Verdict::Unavailable | Verdict::Throttled(_)) => {
                Verdict::Fail
            }
            (_, verdict) => verdict,
        };
        error.with_verdict(verdict)
    }

    /// What the server said, in lower case, if it refused the form of the request.
    pub(crate) fn refusal(&self) -> Option<String> {
        let is_refusal = matches!(self.effective_status(), 400 | 422 | 501)
            && matches!(self.meaning(false).0, BadRequest | Config);
        let param = self.error["param"].as_str().unwrap_or_default();
        is_refusal.then(|| format!("{} '{param}'", self.details).to_lowercase())
    }

    fn meaning(&self, has_wait: bool) -> Meaning {
        let status = self.effective_status();
        let message = self.message.as_deref().unwrap_or_default().to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        let by_code = CODES.iter().find(|(codes, _)| self.has_code(codes)).map(|row| row.1);
        let by_phrase = PHRASES
            .iter()
            .find(|(statuses, phrases, _)| statuses.contains(&status) && says(phrases));
        match (by_code.or(by_phrase.map(|row| row.2)), status) {
            (Some((Billing, PERHAPS)), 429) if has_wait || says(&SHORT_WINDOWS) => {
                (RateLimited, None)
            }
            (Some(meaning), _) => meaning,
            (_, 400 | 403) if self.is_moderated() => (Declined, None),
            (_, 401 | 407) => (Auth, None),
            (_, 402) if has_wait => (RateLimited, None),
            (_, 402) => (Billing, None),
            (_, 403) if has_wait => (RateLimited, None),
            (_, 403) => (Auth, PERHAPS),
            (_, 404) => (Config, PERHAPS),
            (_, 300..=399 | 405 | 410 | 501 | 505) => (Config, None),
            (_, 408 | 409 | 424 | 425 | 499) => (Server, None),
            (_, 429) => (RateLimited, None),
            (_, 498 | 503 | 529) => (Unavailable, None),
            _ if self.is_from_stranger() => (BadRequest, PERHAPS),
            (_, 400..=499) => (BadRequest, None),
            _ => (Server, None),
        }
    }

    fn effective_status(&self) -> u16 {
        if !self.status.is_success() {
            return self.status.as_u16();
        }
        let number = |field: &&str| {
            let value = &self.error[*field];
            let number = value.as_u64().or_else(|| value.as_str()?.parse().ok())?;
            u16::try_from(number).ok().filter(|number| (400..600).contains(number))
        };
        let named = NAMED_STATUSES.iter().find(|(name, _)| self.has_code(&[name]));
        ["code", "status_code", "status"]
            .iter()
            .find_map(number)
            .or(named.map(|row| row.1))
            .unwrap_or(500)
    }

    /// A model's server refuses a request in JSON, so this is a proxy or another program.
    fn is_from_stranger(&self) -> bool {
        self.status == StatusCode::BAD_REQUEST && self.error.is_null()
    }

    fn is_moderated(&self) -> bool {
        ["reasons", "flagged_input"].iter().any(|key| !self.error["metadata"][key].is_null())
    }

    fn has_code(&self, wanted: &[&str]) -> bool {
        let error = &self.error;
        [&error["type"], &error["code"], &error["status"], &error["details"]["error_code"]]
            .into_iter()
            .chain(self.google_details().map(|detail| &detail["reason"]))
            .filter_map(|code| code.as_str().map(str::to_lowercase))
            .any(|code| wanted.iter().any(|wanted| code.contains(wanted)))
    }

    /// Gemini's wait, such as `"34.5s"`.
    fn retry_delay(&self) -> Option<Duration> {
        let delay = self.google_details().find_map(|detail| detail["retryDelay"].as_str())?;
        headers::seconds(delay.strip_suffix('s')?, 1.0).filter(|delay| !delay.is_zero())
    }

    fn google_details(&self) -> impl Iterator<Item = &Value> {
        self.error["details"].as_array().into_iter().flatten()
    }
}
