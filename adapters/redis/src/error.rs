use std::fmt;

use redis::RedisError;

/// Why the server did not do what was asked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// The address given to [`Redis::connect`](crate::Redis::connect) is not valid.
    Address(RedisError),
    /// The server cannot be reached, or gave an error of its own.
    Redis(RedisError),
    /// The plain connection given to [`Redis::with_connection`](crate::Redis::with_connection) is
    /// closed, and nothing can open it again.
    Closed,
    /// A journal's entries have not all reached the server.
    Journal(fanlane::journal::Error),
    /// A gate's record is missing, or does not match the request. Asking again will not help.
    Record {
        /// The gate's name.
        name: String,
        /// What is wrong, in words.
        reason: String,
    },
    /// The caller is not inside a tokio runtime, and the `smol` feature is off.
    NoRuntime,
}

impl Error {
    /// Tells a script's complaint about the record of `name` from the server's own errors.
    pub(crate) fn about(self, name: &str) -> Self {
        match &self {
            Self::Redis(error) if error.code() == Some("FANLANE") => {
                Self::record(name, error.detail().unwrap_or_default())
            }
            _ => self,
        }
    }

    /// Whether it may pass by itself. A server that is full, or denies a right, needs a person.
    pub(crate) fn is_outage(&self) -> bool {
        let Self::Redis(error) = self else { return false };
        error.kind() != redis::ErrorKind::AuthenticationFailed
            && !matches!(error.code(), Some("OOM" | "MISCONF" | "NOAUTH" | "NOPERM" | "WRONGTYPE"))
    }

    pub(crate) fn record(name: &str, reason: &str) -> Self {
        Self::Record { name: name.into(), reason: reason.into() }
    }
}

impl From<RedisError> for Error {
    fn from(error: RedisError) -> Self {
        Self::Redis(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(error) => write!(f, "not a usable Redis address: {error}"),
            Self::Redis(error) => write!(f, "Redis is unavailable: {error}"),
            Self::Closed => f.write_str(
                "the connection to Redis is closed; `Redis::connect_with` makes one that reconnects",
            ),
            Self::Journal(error) => error.fmt(f),
            Self::Record { name, reason } => {
                write!(f, "`{name}` in Redis cannot be used: {reason}")
            }
            Self::NoRuntime => {
                f.write_str("fanlane-redis needs a running tokio runtime, or its `smol` feature")
            }
        }
    }
}

impl std::error::Error for Error {}
