//! The client's side of a simulated provider: a call, its error, and a task that makes it.

use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use super::SimProvider;
use super::server::{Item, Visit};
use crate::gate::Quota;
use crate::work::{Attempted, Call, InFlight, Signal, Work};
use crate::{Clock, Failure, Usage, Verdict};

/// Why a simulated call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SimError {
    /// An HTTP 429, perhaps with a `Retry-After`.
    Throttled(Option<Duration>),
    /// An HTTP 500.
    Server,
    /// The connection broke after the request was sent.
    Reset,
    /// No connection was made.
    Unreachable,
    /// An HTTP 403.
    Forbidden,
}

impl SimError {
    /// What a runner should do about it: pass this to [`Task::classify`](crate::Task::classify).
    pub fn verdict(&self) -> Verdict {
        match *self {
            Self::Throttled(wait) => Verdict::Throttled(wait),
            Self::Server | Self::Reset => Verdict::Unavailable,
            Self::Unreachable => Verdict::Unreachable,
            Self::Forbidden => Verdict::MaybeFatal,
        }
    }
}

impl fmt::Display for SimError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Throttled(None) => f.write_str("too many requests"),
            Self::Throttled(Some(wait)) => write!(f, "too many requests, retry after {wait:?}"),
            Self::Server => f.write_str("internal server error"),
            Self::Reset => f.write_str("connection reset"),
            Self::Unreachable => f.write_str("connection refused"),
            Self::Forbidden => f.write_str("forbidden"),
        }
    }
}

impl core::error::Error for SimError {}

pin_project_lite::pin_project! {
    /// The future of [`SimProvider::call`]. `Z` is the clock's sleep.
    ///
    /// # Errors
    /// If the profile throttles the call or fails it.
    ///
    /// # Cancel safety
    /// Once it has been polled, dropping it counts the call as [dropped](super::SimCounts::dropped).
    #[must_use = "futures do nothing unless awaited"]
    pub struct SimCall<C, Z> {
        provider: SimProvider<C>,
        item: Item,
        visit: Option<Visit>,
        // A call that stalls has none.
        #[pin]
        sleep: Option<Z>,
    }
}

impl<C, Z> SimCall<C, Z> {
    pub(super) fn new(provider: SimProvider<C>, item: Item) -> Self {
        Self { provider, item, visit: None, sleep: None }
    }
}

/// A call's result, and what its headers say.
type Reply = (Result<Usage, SimError>, Option<Quota>);

impl<C: Clock<Sleep = Z>, Z: Future<Output = ()>> SimCall<C, Z> {
    fn poll_reply(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Reply> {
        let mut this = self.project();
        if this.visit.is_none() {
            let (visit, due) = this.provider.receive(*this.item);
            *this.visit = Some(visit);
            this.sleep.set(due.map(|at| this.provider.clock.sleep_until(at)));
        }
        ready!(this.sleep.as_pin_mut().map_or(Poll::Pending, |sleep| sleep.poll(cx)));
        let Some(visit) = this.visit.take() else { return Poll::Pending };
        let quota = visit.quota;
        Poll::Ready((visit.deliver(), quota))
    }
}

impl<C: Clock<Sleep = Z>, Z: Future<Output = ()>> Future for SimCall<C, Z> {
    type Output = Result<Usage, SimError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_reply(cx).map(|(result, _)| result)
    }
}

pin_project_lite::pin_project! {
    /// A call whose headers are read too.
    struct WithHeaders<C, Z> {
        #[pin]
        call: SimCall<C, Z>,
    }
}

impl<C: Clock<Sleep = Z>, Z: Future<Output = ()>> Future for WithHeaders<C, Z> {
    type Output = Reply;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Reply> {
        self.project().call.poll_reply(cx)
    }
}

pin_project_lite::pin_project! {
    /// The work of [`SimProvider::task`].
    pub struct SimWork<C, Z> {
        provider: SimProvider<C>,
        item: Item,
        #[pin]
        running: InFlight<WithHeaders<C, Z>>,
    }
}

impl<C, Z> SimWork<C, Z> {
    pub(super) fn new(provider: SimProvider<C>, item: Item) -> Self {
        Self { provider, item, running: InFlight::default() }
    }
}

impl<C: Clock<Sleep = Z>, Z: Future<Output = ()>> Work for SimWork<C, Z> {
    type Output = Usage;
    type Error = SimError;

    fn poll(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<Usage, SimError>> {
        let this = self.project();
        let start = || WithHeaders { call: SimCall::new(this.provider.clone(), *this.item) };
        let (reply, quota) = ready!(this.running.poll(call, cx, start));
        call.report(reply.unwrap_or(Usage::model_call(0, 0)));
        match reply {
            Err(SimError::Server) => call.report_server_error(),
            Err(SimError::Reset) => call.report_lost_connection(),
            _ => {}
        }
        if let Some(quota) = quota {
            call.report_quota(quota);
        }
        Poll::Ready(reply.map_err(|error| Failure::from_error(error).with_verdict(error.verdict())))
    }

    fn signal(self: Pin<&mut Self>, signal: &mut Signal<'_>) {
        self.project().running.signal(signal);
    }
}

opaque_debug!(SimCall<C, Z>, SimWork<C, Z>);
