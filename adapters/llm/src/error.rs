//! Why a model gave no reply, and what that means for the run.

use alloc::{boxed::Box, string::String, string::ToString};
use core::{error::Error, fmt, time::Duration};

use fanlane::{Usage, Verdict, gate::Quota};

type BoxError = Box<dyn Error + Send + Sync>;

/// Words with which services say that a request is more than the model has room for.
const TOO_LONG: [&str; 16] = [
    "context length",
    "context_length",
    "context window",
    "context size",
    "context limit",
    "model's context",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "maximum prompt length",
    "maximum model length",
    "input token count",
    "prompt token count",
    "input tokens exceed",
    "model token limit",
    "reduce the length of the messages",
];

/// The kinds of [`ModelError`], each with its [`Verdict`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The key is missing, wrong or not allowed to do this. Stops the run.
    Auth,
    /// The account is out of money. Stops the run.
    Billing,
    /// The model, the address or another setting of the client is wrong. Stops the run.
    Config,
    /// Over a rate limit. Throttles.
    RateLimited,
    /// The service is overloaded or down. Throttles.
    Unavailable,
    /// This request is not accepted, as when it is too long. Fails its task.
    BadRequest,
    /// The model or a filter declined this prompt. Fails its task.
    Declined,
    /// No connection was made, so nothing was sent. Retried, and stops the run if it lasts.
    Connect,
    /// The connection broke or fell silent. Retried, and waited out if other tasks fail too.
    Network,
    /// The server failed, or sent something that is no reply. Treated as `Network` is.
    Server,
    /// Any other error, such as one from a [`from_fn`](crate::from_fn) function. Retried.
    Other,
}

/// A classified error from a model.
///
/// ```
/// use core::time::Duration;
/// use fanlane::Verdict;
/// use fanlane_llm::{ErrorKind, ModelError};
///
/// let wait = Duration::from_secs(3);
/// let error = ModelError::new(ErrorKind::RateLimited, "slow down").with_retry_after(wait);
/// assert_eq!(error.verdict(), Verdict::Throttled(Some(wait)));
/// ```
#[derive(Debug)]
pub struct ModelError(Box<Parts>);

#[derive(Debug)]
struct Parts {
    kind: ErrorKind,
    message: String,
    status: Option<u16>,
    retry_after: Option<Duration>,
    verdict: Option<Verdict>,
    quota: Option<Quota>,
    usage: Option<Usage>,
    refused_cap: Option<RefusedCap>,
    is_too_long: bool,
    inner: Option<BoxError>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RefusedCap {
    pub(crate) most: Option<u32>,
}

impl ModelError {
    /// An error of this kind. Keep keys and prompts out of the message.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Parts {
            kind,
            message: message.into(),
            status: None,
            retry_after: None,
            verdict: None,
            quota: None,
            usage: None,
            refused_cap: None,
            is_too_long: false,
            inner: None,
        }))
    }

    /// Wraps another error as [`ErrorKind::Other`]. A `ModelError` comes back as it is.
    pub fn other(error: impl Into<BoxError>) -> Self {
        error.into().downcast().map_or_else(
            |inner| {
                let mut error = Self::new(ErrorKind::Other, inner.to_string());
                error.0.inner = Some(inner);
                error
            },
            |classified| *classified,
        )
    }

    /// Sets the HTTP status.
    #[must_use]
    pub fn with_status(mut self, status: u16) -> Self {
        self.0.status = Some(status);
        self
    }

    /// Sets the wait that the service asked for. An error that would be retried then throttles,
    /// so that the wait is honoured.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.0.retry_after = Some(wait);
        self
    }

    /// Overrides the verdict that the kind implies.
    #[must_use]
    pub fn with_verdict(mut self, verdict: Verdict) -> Self {
        self.0.verdict = Some(verdict);
        self
    }

    /// Sets what the service said about its rate limits.
    #[must_use]
    pub fn with_quota(mut self, quota: Quota) -> Self {
        self.0.quota = Some(quota);
        self
    }

    /// Sets what the call used before it failed. With [`unknown_calls`](Usage::unknown_calls),
    /// budgets charge the task's bound.
    #[must_use]
    pub fn with_usage(mut self, usage: Usage) -> Self {
        self.0.usage = Some(usage);
        self
    }

    /// Says that the request's output cap is more than the model has room for. Unless the caller
    /// set that cap, the task tries again with `most`, or else
    /// [with none](crate::Request::omits_cap).
    #[must_use]
    pub fn with_refused_cap(mut self, most: Option<u32>) -> Self {
        self.0.refused_cap = Some(RefusedCap { most });
        self
    }

    /// Says that the request [is too long](Self::is_too_long), whatever the message says.
    #[must_use]
    pub fn too_long(mut self) -> Self {
        self.0.is_too_long = true;
        self
    }

    /// Whether the request is more than the model has room for, so that a shorter one may do. An
    /// [agent](crate::Agent) then asks for its answer with less of the conversation.
    ///
    /// The words of the common services count too, so this holds for another SDK's error.
    pub fn is_too_long(&self) -> bool {
        let says_so = || {
            let message = self.0.message.to_lowercase();
            TOO_LONG.iter().any(|words| message.contains(words))
        };
        self.0.is_too_long
            || (matches!(self.0.kind, ErrorKind::BadRequest | ErrorKind::Other) && says_so())
    }

    pub(crate) fn refused_cap(&self) -> Option<RefusedCap> {
        self.0.refused_cap
    }

    /// What the call used before it failed, if the service said.
    pub fn usage(&self) -> Option<Usage> {
        self.0.usage
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The HTTP status, if there was one.
    pub fn status(&self) -> Option<u16> {
        self.0.status
    }

    /// What the service said about its rate limits.
    pub fn quota(&self) -> Option<Quota> {
        self.0.quota
    }

    /// The error that [`other`](Self::other) wrapped, if it is an `E`.
    pub fn downcast_ref<E: Error + 'static>(&self) -> Option<&E> {
        self.0.inner.as_ref()?.downcast_ref()
    }

    /// What the runner does about it.
    pub fn verdict(&self) -> Verdict {
        use ErrorKind::*;
        self.0.verdict.unwrap_or(match (self.0.kind, self.0.retry_after) {
            (Auth | Billing | Config, _) => Verdict::Stop,
            (BadRequest | Declined, _) => Verdict::Fail,
            (RateLimited | Unavailable, wait) | (_, wait @ Some(_)) => Verdict::Throttled(wait),
            (Connect, None) => Verdict::Unreachable,
            (Network | Server, None) => Verdict::Unavailable,
            (Other, None) => Verdict::Retry,
        })
    }
}

/// `{:#}` adds the causes.
impl fmt::Display for ModelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        core::iter::successors(self.source().filter(|_| f.alternate()), |&cause| cause.source())
            .try_for_each(|cause| write!(f, ": {cause}"))
    }
}

impl Error for ModelError {
    // The message already has the wrapped error's own text.
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.inner.as_ref()?.source()
    }
}
