//! A job finds its own speed: automatic concurrency, and rates that count the tokens calls use.

mod concurrency;
mod family;
mod tokens;

use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
