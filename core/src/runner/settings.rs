//! A runner's settings as data, for configuration files.

use core::num::NonZeroUsize;
use core::time::Duration;

use serde::de::{Deserialize, Deserializer, Error};

use crate::{Backoff, Clock, Runner};

/// A runner's settings as they stand in a configuration file. Times are in seconds.
///
/// Every key is optional: `concurrency` or else `auto_concurrency`, `retries`, `timeout_secs`,
/// `deadline_secs`, `patience_secs`, and `backoff` with `first_secs` and `max_secs`. An unknown
/// key, no lanes, a negative time or a timeout of zero is refused.
///
/// ```
/// use fanlane::{Runner, Settings};
///
/// let settings: Settings = serde_json::from_str(r#"{"concurrency": 16, "retries": 5}"#)?;
/// let runner = Runner::untimed().settings(&settings);
/// assert!(serde_json::from_str::<Settings>(r#"{"concurrency": 0}"#).is_err());
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    concurrency: Option<NonZeroUsize>,
    auto_concurrency: Option<NonZeroUsize>,
    retries: Option<u32>,
    timeout_secs: Option<Seconds<false>>,
    deadline_secs: Option<Seconds<false>>,
    patience_secs: Option<Seconds<true>>,
    backoff: Option<Waits>,
}

#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Waits {
    first_secs: Seconds<true>,
    max_secs: Seconds<true>,
}

#[derive(Clone, Copy, Debug)]
struct Seconds<const MAY_BE_ZERO: bool>(Duration);

impl<'de, const MAY_BE_ZERO: bool> Deserialize<'de> for Seconds<MAY_BE_ZERO> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let secs = f64::deserialize(deserializer)?;
        let expected = if MAY_BE_ZERO { "0 or more seconds" } else { "more than 0 seconds" };
        let span =
            Duration::try_from_secs_f64(secs).ok().filter(|span| MAY_BE_ZERO || !span.is_zero());
        span.map(Self)
            .ok_or_else(|| D::Error::invalid_value(serde::de::Unexpected::Float(secs), &expected))
    }
}

impl<C: Clock> Runner<C> {
    /// Applies the keys that `settings` has, and leaves the rest as they are.
    pub fn settings(mut self, settings: &Settings) -> Self {
        let &Settings {
            concurrency,
            auto_concurrency,
            retries,
            timeout_secs,
            deadline_secs,
            patience_secs,
            backoff,
        } = settings;
        if let Some(lanes) = concurrency {
            self = self.concurrency(lanes.get());
        } else if let Some(max) = auto_concurrency {
            self = self.auto_concurrency(max.get());
        }
        if let Some(retries) = retries {
            self = self.retries(retries);
        }
        if let Some(Seconds(timeout)) = timeout_secs {
            self = self.timeout(timeout);
        }
        if let Some(Seconds(deadline)) = deadline_secs {
            self = self.deadline(deadline);
        }
        if let Some(Seconds(patience)) = patience_secs {
            self = self.patience(patience);
        }
        if let Some(Waits { first_secs, max_secs }) = backoff {
            self = self.backoff(Backoff::exponential(first_secs.0, max_secs.0));
        }
        self
    }
}
