//! A session as a `Gate`.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use fanlane::gate::{Description, Entry, Gate, Outcome, Pass, Refusal, Request, Waiter};

use crate::client_state::WaiterId;
use crate::driver::Session;
use crate::limit::RemoteLimit;
use crate::link::REDIAL;

/// A timed pass that has lain unused for longer is given back and asked for again, or starts
/// that were admitted apart could happen together. It doubles each time, so a slow executor
/// still gets through.
const SHELF_LIFE: Duration = Duration::from_millis(100);

/// In an outage a waiter looks again after this time at most, since its run may have no limit to its
/// patience that a clock can hold.
const LONGEST_SLEEP: Duration = Duration::from_secs(3_600);

pub(crate) struct SharedGate<B: RemoteLimit> {
    pub(crate) session: Arc<Session<B>>,
    pub(crate) description: Description,
}

fn ask<B: RemoteLimit>(
    session: &Arc<Session<B>>,
    request: &mut Request<'_>,
    shelf_life: Duration,
) -> Entry {
    match session.update(|client| client.arrive(request)) {
        Ok((id, need, is_waiting)) => {
            let session = session.clone();
            Asker { session, id: Some(id), need, is_waiting, is_in_outage: false, shelf_life }
                .into()
        }
        Err(refusal) => refuse(session, request, refusal),
    }
}

/// Where every task would get the same refusal, the run gives up and leaves its input unread.
fn refuse<B: RemoteLimit>(
    session: &Session<B>,
    request: &mut Request<'_>,
    refusal: Refusal,
) -> Entry {
    let is_barred = session.with(|client| client.is_barred());
    Entry::Refuse(if is_barred { request.give_up(&refusal, Duration::ZERO) } else { refusal })
}

impl<B: RemoteLimit> Gate for SharedGate<B> {
    fn name(&self) -> &str {
        &self.session.name
    }

    fn enter(&self, request: &mut Request<'_>) -> Entry {
        ask(&self.session, request, SHELF_LIFE)
    }

    fn leave(&self, pass: Pass, outcome: &Outcome<'_>) {
        self.session.update(|client| client.give_back(|limit| limit.settle(pass, outcome)));
    }

    fn describe(&self) -> Description {
        self.description.clone().remote(&self.session.place)
    }

    fn is_idle(&self, _now: Duration) -> bool {
        self.session.with(|client| client.is_idle())
    }
}

struct Asker<B: RemoteLimit> {
    session: Arc<Session<B>>,
    /// Taken once the client has nothing more under it for this waiter.
    id: Option<WaiterId>,
    need: u64,
    /// Whether the task has been told to give back its other passes.
    is_waiting: bool,
    is_in_outage: bool,
    shelf_life: Duration,
}

impl<B: RemoteLimit> From<Asker<B>> for Entry {
    fn from(asker: Asker<B>) -> Self {
        if asker.is_waiting { Self::Wait(Box::new(asker)) } else { Self::Ask(Box::new(asker)) }
    }
}

enum News {
    None,
    /// It has to queue, or has a new need to queue with.
    MustWait {
        need: u64,
    },
    Stale,
    Answer(Result<Pass, Refusal>),
}

impl<B: RemoteLimit> Waiter for Asker<B> {
    fn poll(&mut self, request: &mut Request<'_>, cx: &mut Context<'_>) -> Poll<Entry> {
        let Some(id) = self.id else { return Poll::Pending };
        let outage = self.session.with(|client| client.outage());
        self.is_in_outage = outage.is_some();
        let mut gives_up_at = None;
        if let Some((length, refusal)) = outage {
            let left = request.report_outage(length);
            if left.is_zero() {
                // Calls that were admitted just before the outage may have started in its first moment.
                let refusal = request.give_up(&refusal, length.saturating_sub(REDIAL));
                return Poll::Ready(Entry::Refuse(refusal));
            }
            // The first failed call after this time wakes the waiter.
            gives_up_at = Some(Instant::now() + left.min(LONGEST_SLEEP));
        }
        // Cloned before the lock, and the old one dropped after it.
        let mut waker = Some(cx.waker().clone());
        let news = self.session.with(|client| {
            if request.is_awaited() {
                client.note_awaited(id);
            }
            if let Some(queued) = client.waiters.get_mut(&id) {
                queued.gives_up_at = gives_up_at;
                std::mem::swap(&mut queued.waker, &mut waker);
                return if queued.must_wait && (!self.is_waiting || queued.need != self.need) {
                    News::MustWait { need: queued.need }
                } else {
                    News::None
                };
            }
            let is_old = |(answer, at): &(Result<_, _>, Instant)| {
                answer.is_ok() && at.elapsed() > self.shelf_life
            };
            if client.limit.is_timed() && client.answers.get(&id).is_some_and(is_old) {
                return News::Stale;
            }
            client.answers.remove(&id).map_or(News::None, |(answer, _)| News::Answer(answer))
        });
        Poll::Ready(match news {
            News::None => return Poll::Pending,
            News::MustWait { need } => {
                let (session, id) = (self.session.clone(), self.id.take());
                Asker { session, id, need, is_waiting: true, ..*self }.into()
            }
            // The runner then drops this waiter, which gives the old pass back.
            News::Stale => ask(&self.session, request, self.shelf_life.saturating_mul(2)),
            News::Answer(answer) => {
                self.id = None;
                answer.map_or_else(|refusal| refuse(&self.session, request, refusal), Entry::Admit)
            }
        })
    }

    fn frees_lane(&self) -> bool {
        self.is_in_outage
    }

    fn need(&self) -> u64 {
        self.need
    }
}

impl<B: RemoteLimit> Drop for Asker<B> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.session.update(|client| client.withdraw(id));
        }
    }
}
