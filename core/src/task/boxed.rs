//! Tasks of unlike code behind one type.

use alloc::boxed::Box;
use core::pin::Pin;
use core::task::{Context, Poll};

use super::Task;
use super::work::{Attempted, Call, Commit, Committed, Lookup, Signal, Work};

/// A task whose code is boxed and `Send`. See [`Task::boxed`].
pub type BoxTask<'a, T, E> = Task<Pin<Box<dyn Work<Output = T, Error = E> + Send + 'a>>>;

/// A task whose code is boxed, and may hold an `Rc`. See [`Task::boxed_local`].
pub type LocalBoxTask<'a, T, E> = Task<Pin<Box<dyn Work<Output = T, Error = E> + 'a>>>;

impl<W: Work<Output = T, Error = E>, T, E> Task<W> {
    /// Erases the task's code, so that unlike tasks fit in one batch.
    ///
    /// ```
    /// use fanlane::{Runner, once, task};
    /// # futures_lite::future::block_on(async {
    /// let tasks = [task("one", |_| async { Ok::<_, ()>(1) }).boxed(), once("two", async { Ok(2) }).boxed()];
    /// assert_eq!(Runner::untimed().parallel(tasks).fail_fast().await, Ok(vec![1, 2]));
    /// # });
    /// ```
    pub fn boxed<'a>(self) -> BoxTask<'a, T, E>
    where
        W: Send + 'a,
    {
        self.wrap(|work| Box::pin(work) as _)
    }

    /// Like [`boxed`](Self::boxed), for code that is not `Send`.
    pub fn boxed_local<'a>(self) -> LocalBoxTask<'a, T, E>
    where
        W: 'a,
    {
        self.wrap(|work| Box::pin(work) as _)
    }
}

impl<W: Work + ?Sized> Work for Pin<Box<W>> {
    type Output = W::Output;
    type Error = W::Error;

    #[inline]
    fn poll(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<W::Output, W::Error>> {
        self.get_mut().as_mut().poll(call, cx)
    }

    #[inline]
    fn signal(self: Pin<&mut Self>, signal: &mut Signal<'_>) {
        self.get_mut().as_mut().signal(signal);
    }

    fn poll_lookup(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Lookup<W::Output, W::Error>> {
        self.get_mut().as_mut().poll_lookup(call, cx)
    }

    fn poll_commit(
        self: Pin<&mut Self>,
        commit: &Commit<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Committed> {
        self.get_mut().as_mut().poll_commit(commit, cx)
    }
}
