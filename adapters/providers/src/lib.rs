//! [`Anthropic`], [`OpenAi`]-compatible and [`OpenAiResponses`] models for [`fanlane_llm`].
//!
//! ```no_run
//! use fanlane_llm::text_task;
//! use fanlane_providers::Anthropic;
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let model = Anthropic::from_env("claude-opus-4-8")?;
//! let poem = fanlane_tokio::runner().run(text_task("poem", &model, "Write a haiku.")).await;
//! println!("{}", poem.into_result()?);
//! # Ok(())
//! # }
//! ```
//!
//! A call is sent once, and each error has the [`Verdict`](fanlane::Verdict) that tells
//! the runner what to do about it.
//!
//! The clients run on any executor, and on `fetch` in a browser. Outside tokio, reqwest's
//! connections run on one background thread, which starts at the first call. Inside tokio they
//! use the current runtime, which needs its I/O and time drivers.

mod client;
mod exchange;
#[cfg(fuzzing)]
pub mod fuzzing;
mod json;
mod ollama;
mod platform;
mod protocol;
mod redact;
pub mod response;
mod vendor;

pub use client::Client;
pub use platform::{Call, http_client_builder};
pub use protocol::{
    Anthropic, ChatCompletions, Messages, OpenAi, OpenAiResponses, Protocol, Responses,
};
pub use reqwest;
