//! What the compiler says when a batch is used as a stream.

use core::future::{Pending, pending};
use core::pin::Pin;
use core::task::{Context, Poll};

use futures_lite::Stream;

use super::Batch;

/// Nothing implements this. It gives the compiler its words for a batch that is used as a stream.
#[diagnostic::on_unimplemented(
    message = "a batch is not a `Stream` until you call `.into_stream()` on it",
    label = "add `.into_stream()`"
)]
pub trait IntoStreamFirst {}

// None of this can be used. It only stands where the compiler looks, so that it finds the words above.
#[doc(hidden)]
impl<S, J, T, O> Batch<S, J, T, O> {
    #[allow(clippy::should_implement_trait, reason = "it has the name that callers try")]
    pub fn next(&mut self) -> Pending<Option<(usize, T)>>
    where
        S: IntoStreamFirst,
    {
        pending()
    }

    pub fn collect<V>(self) -> Pending<V>
    where
        S: IntoStreamFirst, // For every result in a `Vec`, just `.await` the batch.
    {
        pending()
    }
}

#[doc(hidden)]
impl<S: IntoStreamFirst, J, T, O> Stream for Batch<S, J, T, O> {
    type Item = (usize, T);

    fn poll_next(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<(usize, T)>> {
        Poll::Pending
    }
}
