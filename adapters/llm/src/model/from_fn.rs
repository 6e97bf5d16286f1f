//! A model made from a function.

use alloc::{boxed::Box, string::String};
use core::task::{Context, Poll};
use core::{any::TypeId, error::Error, fmt, pin::Pin};

use crate::{Complete, Completion, ErrorKind, ModelError, ModelInfo, Request};

/// A model that calls `complete`, for any SDK.
///
/// The function takes the prompt as a `String`, or the whole [`Request`]. It returns the reply's
/// text, or a whole [`Completion`] with usage and a stop reason. A [`ModelError`] keeps its
/// verdict; any other error is retried, and [`ModelError::downcast_ref`] gives it back.
///
/// A function that takes a `String` is not told the output cap. Budgets hold only if its own cap
/// is no higher than the request's. A request with tools, images or documents is refused for it.
///
/// ```
/// use fanlane::Usage;
/// use fanlane_llm::{Completion, ErrorKind, ModelError, Request, from_fn};
///
/// let plain = from_fn(|prompt: String| async move { Ok::<_, std::io::Error>(prompt.to_uppercase()) });
/// let full = from_fn(|request: Request| async move {
///     match request.output_cap() {
///         ..=8_192 => Ok(Completion::new("Hello").used(Usage::model_call(9, 1))),
///         _ => Err(ModelError::new(ErrorKind::BadRequest, "the cap is too high")),
///     }
/// });
/// ```
pub fn from_fn<F, P, Fut, R, E>(complete: F) -> FromFn<F, Fut>
where
    F: Fn(P) -> Fut,
    P: From<Request> + 'static, // `String` for the prompt alone, or `Request`.
    Fut: Future<Output = Result<R, E>>,
    R: Into<Completion>,
    E: Into<Box<dyn Error + Send + Sync>>,
{
    FromFn {
        complete,
        info: ModelInfo::new(""),
        start: |complete, request| {
            let would_lose_parts =
                TypeId::of::<P>() == TypeId::of::<String>() && !request.is_text_only();
            (!would_lose_parts).then(|| complete(request.into()))
        },
        poll: |future, cx| future.poll(cx).map_ok(Into::into).map_err(ModelError::other),
    }
}

type PollFn<Fut> = fn(Pin<&mut Fut>, &mut Context<'_>) -> Poll<Result<Completion, ModelError>>;

/// The model of [`from_fn`].
// The function pointers stand in for bounds on `F` and `Fut`, which the compiler fails to prove
// when it checks that a caller's future is `Send`.
pub struct FromFn<F, Fut> {
    complete: F,
    info: ModelInfo,
    start: fn(&F, Request) -> Option<Fut>,
    poll: PollFn<Fut>,
}

impl<F, Fut> Complete for FromFn<F, Fut> {
    type Future = FnCall<Fut>;

    fn complete(&self, request: Request) -> FnCall<Fut> {
        FnCall { future: (self.start)(&self.complete, request), poll: self.poll }
    }

    fn info(&self) -> &ModelInfo {
        &self.info
    }
}

impl<F: Clone, Fut> Clone for FromFn<F, Fut> {
    fn clone(&self) -> Self {
        Self { complete: self.complete.clone(), info: self.info.clone(), ..*self }
    }
}

impl<F, Fut> fmt::Debug for FromFn<F, Fut> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FromFn").finish_non_exhaustive()
    }
}

pin_project_lite::pin_project! {
    /// The future of one call to a [`FromFn`].
    #[must_use = "futures do nothing unless awaited"]
    pub struct FnCall<Fut> {
        #[pin]
        future: Option<Fut>,
        poll: PollFn<Fut>,
    }
}

impl<Fut> Future for FnCall<Fut> {
    type Output = Result<Completion, ModelError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let Some(future) = this.future.as_pin_mut() else {
            let reason =
                "this model takes only text, and the request has tools, images or documents";
            return Poll::Ready(Err(ModelError::new(ErrorKind::BadRequest, reason)));
        };
        (this.poll)(future, cx)
    }
}

impl<Fut> fmt::Debug for FnCall<Fut> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FnCall").finish_non_exhaustive()
    }
}
