//! A session as a `Gate`.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use fanlane::gate::{Entry, Gate, GateHandle, Identity, Outcome, Pass, Request, Waiter};

use crate::desk::{Books, Ticket};
use crate::driver::Session;

/// A timed pass that has lain unused for longer is given back and asked for again, or starts
/// that were admitted apart could happen together. It doubles each time, so a slow executor
/// still gets through.
const SHELF_LIFE: Duration = Duration::from_millis(100);

pub(crate) struct SharedGate<B: Books> {
    pub(crate) session: Arc<Session<B>>,
    pub(crate) parent: Option<GateHandle>,
}

fn ask<B: Books>(session: &Arc<Session<B>>, request: &Request<'_>, shelf_life: Duration) -> Entry {
    match session.update(|desk| desk.arrive(request)) {
        Ok((ticket, claim, is_waiting)) => {
            let session = session.clone();
            Asker { session, ticket: Some(ticket), claim, is_waiting, shelf_life }.into()
        }
        Err(refusal) => Entry::Refuse(refusal),
    }
}

impl<B: Books> Gate for SharedGate<B> {
    fn name(&self) -> &str {
        &self.session.name
    }

    fn enter(&self, request: &mut Request<'_>) -> Entry {
        ask(&self.session, request, SHELF_LIFE)
    }

    fn leave(&self, pass: Pass, outcome: &Outcome<'_>) {
        self.session.update(|desk| desk.give_back(|books| books.settle(pass, outcome)));
    }

    fn waits_for(&self, holder: usize) -> bool {
        self.session.with(|desk| desk.books.waits_for(holder))
    }

    fn reserves(&self) -> bool {
        B::RESERVES
    }

    fn enclose(&self, holder: usize) {
        self.session.update(|desk| desk.enclose(holder));
    }

    fn parent(&self) -> Option<&GateHandle> {
        self.parent.as_ref()
    }

    fn identity(&self) -> Identity<'_> {
        Identity::Remote(&self.session.place)
    }

    fn is_idle(&self, _now: Duration) -> bool {
        self.session.with(|desk| desk.is_idle())
    }
}

struct Asker<B: Books> {
    session: Arc<Session<B>>,
    /// Taken once the desk has nothing more under it for this waiter.
    ticket: Option<Ticket>,
    claim: B::Claim,
    /// Whether the task has been told to give back its other passes.
    is_waiting: bool,
    shelf_life: Duration,
}

impl<B: Books> From<Asker<B>> for Entry {
    fn from(asker: Asker<B>) -> Self {
        if asker.is_waiting { Self::Wait(Box::new(asker)) } else { Self::Ask(Box::new(asker)) }
    }
}

enum News {
    None,
    MustWait,
    Stale,
    Answer(Entry),
}

impl<B: Books> Waiter for Asker<B> {
    fn poll(&mut self, request: &mut Request<'_>, cx: &mut Context<'_>) -> Poll<Entry> {
        let Some(ticket) = self.ticket else { return Poll::Pending };
        // Cloned before the lock, and the old one dropped after it.
        let mut waker = Some(cx.waker().clone());
        let news = self.session.with(|desk| {
            if let Some(queued) = desk.queue.get_mut(&ticket) {
                std::mem::swap(&mut queued.waker, &mut waker);
                return if queued.must_wait && !self.is_waiting {
                    News::MustWait
                } else {
                    News::None
                };
            }
            let is_old = |(answer, at): &(Result<_, _>, std::time::Instant)| {
                answer.is_ok() && at.elapsed() > self.shelf_life
            };
            if desk.books.is_timed() && desk.answers.get(&ticket).is_some_and(is_old) {
                return News::Stale;
            }
            desk.answers.remove(&ticket).map_or(News::None, |(answer, _)| {
                News::Answer(answer.map_or_else(Entry::Refuse, Entry::Admit))
            })
        });
        Poll::Ready(match news {
            News::None => return Poll::Pending,
            News::MustWait => {
                let (session, ticket) = (self.session.clone(), self.ticket.take());
                Asker { session, ticket, is_waiting: true, ..*self }.into()
            }
            // The runner then drops this waiter, which gives the old pass back.
            News::Stale => ask(&self.session, request, self.shelf_life.saturating_mul(2)),
            News::Answer(entry) => {
                self.ticket = None;
                entry
            }
        })
    }
}

impl<B: Books> Drop for Asker<B> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.session.update(|desk| desk.withdraw(ticket, &self.claim));
        }
    }
}
