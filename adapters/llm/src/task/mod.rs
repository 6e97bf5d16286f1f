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
pub(crate) use work::model_task;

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
