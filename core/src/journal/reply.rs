//! The way back from a store to whoever waits for it.

use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use smallvec::SmallVec;

use super::{Answer, Error};
use crate::sync::{Arc, Mutex};

#[derive(Default)]
struct Mailbox {
    answer: Option<Result<Answer, Error>>,
    wakers: SmallVec<[Waker; 1]>,
}

/// Takes the answer to one [`Command`](super::Command). Dropping it answers with an error.
pub struct Reply {
    /// Absent if nobody waits, or once the answer is sent.
    mailbox: Option<Arc<Mutex<Mailbox>>>,
    patience: Duration,
}

/// The answer that a [`Reply`] will be given. Dropping it does not take the command back.
#[must_use = "only the answer says whether the command took effect"]
pub struct Pending(Arc<Mutex<Mailbox>>);

impl Reply {
    /// A reply, and the future of its answer.
    pub fn new(patience: Duration) -> (Self, Pending) {
        let mailbox = Arc::new(Mutex::new(Mailbox::default()));
        (Self { mailbox: Some(mailbox.clone()), patience }, Pending(mailbox))
    }

    /// A reply that nobody waits for.
    pub(super) fn unheard(patience: Duration) -> Self {
        Self { mailbox: None, patience }
    }

    /// How long to bear with storage that is busy or away, before answering with an error.
    pub fn patience(&self) -> Duration {
        self.patience
    }

    /// Gives the answer, and wakes whoever waits for it.
    pub fn send(mut self, answer: Result<Answer, Error>) {
        self.deliver(|| answer);
    }

    fn deliver(&mut self, answer: impl FnOnce() -> Result<Answer, Error>) {
        let Some(mailbox) = self.mailbox.take() else { return };
        let wakers = {
            let mut mailbox = mailbox.lock();
            mailbox.answer = Some(answer());
            core::mem::take(&mut mailbox.wakers)
        };
        wakers.into_iter().for_each(Waker::wake);
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        self.deliver(|| Err(Error::new("the journal's store has stopped")));
    }
}

impl Pending {
    /// Wakes all that have polled it. The first to poll it then gets the answer.
    pub(super) fn poll_shared(&self, cx: &Context<'_>) -> Poll<Result<Answer, Error>> {
        {
            let mut mailbox = self.0.lock();
            if let Some(answer) = mailbox.answer.take() {
                return Poll::Ready(answer);
            }
            if mailbox.wakers.last().is_some_and(|last| last.will_wake(cx.waker())) {
                return Poll::Pending;
            }
        }
        // Wakers are foreign code, so they are cloned outside the lock.
        let waker = cx.waker().clone();
        let mut mailbox = self.0.lock();
        mailbox.wakers.push(waker);
        mailbox.answer.take().map_or(Poll::Pending, Poll::Ready)
    }
}

impl Future for Pending {
    type Output = Result<Answer, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_shared(cx)
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").field("patience", &self.patience).finish_non_exhaustive()
    }
}

opaque_debug!(Pending);
