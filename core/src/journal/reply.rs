//! The way back from a store to whoever waits for it.

use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use super::{Answer, Error};
use crate::sync::{Arc, Mutex};

#[derive(Default)]
struct Mailbox {
    answer: Option<Result<Answer, Error>>,
    waker: Option<Waker>,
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
        let waker = {
            let mut mailbox = mailbox.lock();
            mailbox.answer = Some(answer());
            mailbox.waker.take()
        };
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        self.deliver(|| Err(Error::new("the journal's store has stopped")));
    }
}

impl Future for Pending {
    type Output = Result<Answer, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(answer) = self.0.lock().answer.take() {
            return Poll::Ready(answer);
        }
        // Wakers are foreign code, so they are cloned and dropped outside the lock.
        let mut waker = Some(cx.waker().clone());
        let mut mailbox = self.0.lock();
        core::mem::swap(&mut mailbox.waker, &mut waker);
        let answer = mailbox.answer.take();
        drop(mailbox);
        answer.map_or(Poll::Pending, Poll::Ready)
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").field("patience", &self.patience).finish_non_exhaustive()
    }
}

opaque_debug!(Pending);
