//! Model calls as tasks.

mod dialogue;
mod exchange;
mod journal;
pub(crate) mod reader;
mod span;
mod usage;
mod work;

use alloc::{borrow::Cow, string::String};

use fanlane::{Name, Task, Work};
use serde::de::DeserializeOwned;

use crate::{Complete, ModelError, Request};
use reader::Reader;
pub(crate) use usage::bound_of;
pub(crate) use work::{InConversation, model_task};

/// A task that asks `model` for a `T`, written as JSON. Say in the prompt what the JSON should
/// look like, or give the request a [schema](Request::schema).
///
/// The value is found by [`extract`](crate::extract()). A reply that has none, or whose value a
/// [validator](Task::validate) rejects, is retried with the reason shown to the model. The last
/// such reply is the failure's [`output`](fanlane::Failure::output). A reply that was cut off or
/// declined is never a success.
///
/// The task's kind is `"llm"`. It reports each attempt's usage and who answered, and has an upper
/// [bound](Task::bound) for budgets.
///
/// The task counts as borrowing whatever its arguments borrow. To return one from a closure that
/// owns the name or prompt, pass them as `String`s.
///
/// ```
/// use fanlane::Runner;
/// use fanlane_llm::{ModelError, from_fn, llm_task};
///
/// let model = from_fn(|_: String| async { Ok::<_, ModelError>("Sure! ```json\n[2, 3, 5]\n```") });
/// let primes = llm_task::<Vec<u32>>("primes", &model, "List three primes as a JSON array.");
/// # futures_lite::future::block_on(async {
/// assert_eq!(Runner::untimed().run(primes).await.into_result().unwrap(), [2, 3, 5]);
/// # });
/// ```
///
/// # Corrections
///
/// | Reply | Next request | Final failure |
/// |---|---|---|
/// | rejected by a validator, or with one bad field | adds the reply (its first 8 KiB) and the reason | `Invalid` |
/// | blank, without JSON, malformed, or not the wanted type at all | adds the reason alone, since a model tends to repeat what it is shown | `Invalid` |
/// | cut off at the default cap of 4,096 tokens | doubles the cap, up to 16,384 | `Invalid` |
/// | the same, with most of the tokens spent on reasoning | raises it to 32,000, then 128,000 | `Invalid` |
/// | stopped for an unknown reason, or to call a tool | adds the reason | `Invalid` |
/// | cut off at your own cap, or at the highest | asks once for a shorter reply; a second cut ends the task | `Invalid` |
/// | declined or filtered | none | `Error`, with `ErrorKind::Declined` |
///
/// Each correction replaces the one before, so the conversation does not grow. Once a reply has
/// needed more than the default cap, a [named](Complete::named) model's later tasks start with
/// twice what it used.
///
/// # The bound
///
/// It is worked out for each attempt, unless the task has an [estimate](Task::estimate), as the sum
/// of:
///
/// - one token for each byte of text, 8 for each message or part, and 128 for the chat template;
/// - two for each byte of schemas, tools, arguments and extra fields, and 640 more with a schema or
///   tools;
/// - 50,000 for an image, which covers `gpt-4o-mini`, or 4,784 on Claude;
/// - for a PDF, an image and 6,000 for each of its `pages`, or 1,048,576 if they are not given;
/// - the whole output cap. Set `max_tokens` to let more calls run within a budget.
pub fn llm_task<T: DeserializeOwned>(
    name: impl Into<Name>,
    model: impl Complete,
    request: impl Into<Request>,
) -> Task<impl Work<Output = T, Error = ModelError>> {
    let reader = Reader::json();
    model_task(name.into(), model, Cow::Owned(request.into()), None, reader)
}

/// Like [`llm_task`], and sends the schema of `T` to the provider's structured output.
///
/// ```
/// use fanlane::Runner;
/// use fanlane_llm::{ModelError, from_fn, structured_task};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Review {
///     #[schemars(range(min = 1, max = 5))]
///     stars: u8,
/// }
///
/// let model = from_fn(|_: String| async { Ok::<_, ModelError>(r#"{"stars": 6}"#) });
/// # futures_lite::future::block_on(async {
/// let settled = Runner::untimed().run(structured_task::<Review>("rate", &model, "Rate it.")).await;
/// assert!(settled.result().is_err_and(|failure| failure.to_string().contains("at most 5")));
/// # });
/// ```
#[cfg(feature = "schemars")]
pub fn structured_task<T: DeserializeOwned + schemars::JsonSchema>(
    name: impl Into<Name>,
    model: impl Complete,
    request: impl Into<Request>,
) -> Task<impl Work<Output = T, Error = ModelError>> {
    llm_task(name.into(), model, request.into().schema(crate::Schema::of::<T>()))
}

/// Like [`llm_task`], for a reply in plain text. Reasoning that opens the reply is dropped, and a
/// blank reply is invalid.
pub fn text_task(
    name: impl Into<Name>,
    model: impl Complete,
    request: impl Into<Request>,
) -> Task<impl Work<Output = String, Error = ModelError>> {
    let reader = Reader::text();
    model_task(name.into(), model, Cow::Owned(request.into()), None, reader)
}
