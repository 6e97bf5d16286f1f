//! Tasks, the runner, pipelines and stopping, in virtual time.

mod backoff;
mod events;
mod fallback;
mod gates;
mod nesting;
mod outcomes;
mod pipeline;
mod plain;
#[cfg(feature = "serde")]
mod serialization;
mod stopping;
mod support;
mod timeouts;
mod verdicts;
