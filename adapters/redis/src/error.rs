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
    pub(crate) fn of_gate(name: &str, error: RedisError) -> Self {
        match (error.code(), error.detail()) {
            (Some("FANLANE"), Some(reason)) => Self::record(name, reason),
            _ => Self::Redis(error),
        }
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
