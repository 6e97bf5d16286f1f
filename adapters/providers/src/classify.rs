//! What an error response means. Both protocols share this, since gateways mix their forms.

use fanlane_llm::ErrorKind;
use reqwest::StatusCode;
use serde_json::Value;

/// Codes for an empty account, which come with the status of a rate limit or a bad request.
const OUT_OF_MONEY_CODES: [&str; 7] = [
    "billing_error",
    "credit_balance_exhausted",
    "enforced_spend_limit_reached",
    "insufficient_quota",
    "organization_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "project_spend_limit_exceeded",
];

/// The statuses that named errors stand for, when they come under HTTP 200.
const NAMED_STATUSES: [(&str, u16); 10] = [
    ("authentication_error", 401),
    ("invalid_api_key", 401),
    ("permission_error", 403),
    ("not_found_error", 404),
    ("rate_limit_error", 429),
    ("rate_limit_exceeded", 429),
    ("overloaded_error", 503),
    ("server_is_overloaded", 503),
    ("context_length_exceeded", 400),
    ("invalid_request_error", 400),
];

/// An error that a server reported, by its status or in its body.
pub(crate) struct ServerError<'a> {
    status: StatusCode,
    error: &'a Value,
}

impl<'a> ServerError<'a> {
    pub(crate) fn find(status: StatusCode, body: &'a Value) -> Option<Self> {
        let choice = &body["choices"][0];
        let stated = [&body["error"], &choice["error"]].into_iter().find(|error| match error {
            Value::Object(fields) => !fields.is_empty(),
            Value::String(message) => !message.is_empty(),
            _ => false,
        });
        // Some servers put the error's fields at the top level.
        let is_error =
            !status.is_success() || body["object"] == "error" || choice["finish_reason"] == "error";
        stated.or(is_error.then_some(body)).map(|error| Self { status, error })
    }

    pub(crate) fn message(&self) -> Option<&'a str> {
        let error = self.error;
        let stated =
            [error, &error["message"], &error["detail"]].into_iter().find_map(Value::as_str);
        stated.or(self.status.is_success().then_some("the model failed while it answered"))
    }

    pub(crate) fn kind(&self, has_retry_after: bool) -> ErrorKind {
        let message = self.message().unwrap_or_default().to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        match self.effective_status() {
            _ if self.is_any(&OUT_OF_MONEY_CODES) => ErrorKind::Billing,
            _ if self.is_any(&["model_not_found"]) => ErrorKind::Config,
            400 | 403 if self.is_moderated() => ErrorKind::Declined,
            // These have no code of their own, and would fail every task alike.
            400 if says(&["credit balance is too low", "api usage limits"]) => ErrorKind::Billing,
            400 if says(&["not a valid model", "invalid model"]) => ErrorKind::Config,
            401 | 403 | 407 => ErrorKind::Auth,
            402 if has_retry_after => ErrorKind::RateLimited,
            402 => ErrorKind::Billing,
            300..=399 | 404 | 405 | 410 | 501 | 505 => ErrorKind::Config,
            408 | 409 | 425 => ErrorKind::Server,
            // One request that is larger than a whole minute's tokens never gets through.
            429 if says(&["request too large"]) => ErrorKind::BadRequest,
            429 => ErrorKind::RateLimited,
            400..=499 => ErrorKind::BadRequest,
            503 | 529 => ErrorKind::Unavailable,
            _ => ErrorKind::Server,
        }
    }

    fn effective_status(&self) -> u16 {
        if !self.status.is_success() {
            return self.status.as_u16();
        }
        let numbered = self.error["code"].as_u64().and_then(|code| code.try_into().ok());
        let named = NAMED_STATUSES.iter().find(|(name, _)| self.is_any(&[name]));
        numbered.or(named.map(|(_, status)| *status)).unwrap_or(500)
    }

    fn is_moderated(&self) -> bool {
        self.is_any(&["content_filter", "content_policy_violation", "invalid_prompt"])
            || ["reasons", "flagged_input"].iter().any(|key| !self.error["metadata"][key].is_null())
    }

    fn is_any(&self, codes: &[&str]) -> bool {
        [&self.error["type"], &self.error["code"], &self.error["details"]["error_code"]]
            .into_iter()
            .filter_map(Value::as_str)
            .any(|code| codes.contains(&code))
    }
}
