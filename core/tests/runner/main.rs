//! Tasks, the runner, pipelines and stopping, in virtual time.

mod backoff;
mod boxed;
mod endings;
mod events;
mod extension;
mod fallback;
mod fast_case;
mod gates;
mod nesting;
mod outcomes;
mod pipeline;
#[cfg(feature = "serde")]
mod serialization;
mod stopping;
mod support;
mod timeouts;
mod verdicts;
