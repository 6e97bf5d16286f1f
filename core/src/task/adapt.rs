//! Checking and converting each attempt's result.

use alloc::string::ToString;
use core::fmt::Display;
use core::pin::Pin;
use core::task::{Context, Poll};

use super::Task;
use super::work::{Attempted, Call, Commit, Committed, Lookup, Signal, Work};
use crate::{Failure, FailureKind, Usage, Verdict};

impl<W: Work<Output = T, Error = E>, T, E> Task<W> {
    #[inline]
    fn adapt<U, E2, F>(self, adapt: F) -> Task<Adapt<W, F>>
    where
        F: FnMut(Attempted<T, E>, &mut Call<'_>) -> Attempted<U, E2>,
    {
        self.wrap(|work| Adapt { work, adapt })
    }

    /// Checks each value. A rejected one is retried at once, and in the end fails as
    /// [`FailureKind::Invalid`] with the check's complaint as the reason.
    #[inline]
    pub fn validate<R: Display>(
        self,
        mut check: impl FnMut(&T) -> Result<(), R>,
    ) -> Task<impl Work<Output = T, Error = E>> {
        self.try_map(move |value| check(&value).map(|()| value))
    }

    /// Like [`validate`](Self::validate), but also converts the value.
    ///
    /// ```
    /// use fanlane::{Runner, task};
    /// # futures_lite::future::block_on(async {
    /// let number = task("read", |_| async { Ok::<_, ()>("42") }).try_map(str::parse::<u8>);
    /// assert_eq!(Runner::untimed().run(number).await.result(), Ok(&42));
    /// # });
    /// ```
    #[inline]
    pub fn try_map<U, R: Display>(
        self,
        mut convert: impl FnMut(T) -> Result<U, R>,
    ) -> Task<impl Work<Output = U, Error = E>> {
        self.adapt(move |result, _| {
            convert(result?).map_err(|reason| {
                Failure::new(FailureKind::Invalid).with_reason(reason.to_string())
            })
        })
    }

    /// Converts the value.
    #[inline]
    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Task<impl Work<Output = U, Error = E>> {
        self.adapt(move |result, _| result.map(&mut convert))
    }

    /// Converts the error and keeps its verdict. This joins unlike tasks in a pipeline or graph.
    #[inline]
    pub fn map_err<E2>(
        self,
        mut convert: impl FnMut(E) -> E2,
    ) -> Task<impl Work<Output = T, Error = E2>> {
        self.adapt(move |result, _| result.map_err(|failure| failure.map_err(&mut convert)))
    }

    /// Says what each error means. Without it, every error is [`Verdict::Retry`].
    #[inline]
    pub fn classify(
        self,
        mut classify: impl FnMut(&E) -> Verdict,
    ) -> Task<impl Work<Output = T, Error = E>> {
        self.adapt(move |result, _| {
            result.map_err(|failure| match failure.error().map(&mut classify) {
                Some(verdict) => failure.with_verdict(verdict),
                None => failure,
            })
        })
    }

    /// Reports what each attempt used, from its value or its error. Put it before the
    /// validators, so that it sees the values that they reject.
    ///
    /// ```
    /// use fanlane::{Runner, Usage, task};
    /// # futures_lite::future::block_on(async {
    /// let search = task("search", |_| async { Err::<(), _>("down") }).usage(|_| Usage::tool_call());
    /// assert_eq!(Runner::untimed().run(search).await.usage().tool_calls, 3);
    /// # });
    /// ```
    #[inline]
    pub fn usage(
        mut self,
        mut measure: impl FnMut(Result<&T, &E>) -> Usage,
    ) -> Task<impl Work<Output = T, Error = E>> {
        self.spec.is_metered = true;
        self.adapt(move |result, call| {
            match result.as_ref().map_err(Failure::error) {
                Ok(value) => call.report(measure(Ok(value))),
                Err(Some(error)) => call.report(measure(Err(error))),
                Err(None) => {}
            }
            result
        })
    }
}

pin_project_lite::pin_project! {
    struct Adapt<W, F> {
        #[pin]
        work: W,
        adapt: F,
    }
}

impl<W: Work, F, U, E> Work for Adapt<W, F>
where
    F: FnMut(Attempted<W::Output, W::Error>, &mut Call<'_>) -> Attempted<U, E>,
{
    type Output = U;
    type Error = E;

    #[inline]
    fn poll(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<U, E>> {
        let this = self.project();
        this.work.poll(call, cx).map(|result| (this.adapt)(result, call))
    }

    #[inline]
    fn signal(self: Pin<&mut Self>, signal: &mut Signal<'_>) {
        self.project().work.signal(signal);
    }

    fn poll_lookup(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Lookup<U, E>> {
        let this = self.project();
        this.work.poll_lookup(call, cx).map(|found| found.map(|result| (this.adapt)(result, call)))
    }

    fn poll_commit(
        self: Pin<&mut Self>,
        commit: &Commit<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Committed> {
        self.project().work.poll_commit(commit, cx)
    }
}
