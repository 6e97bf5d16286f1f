//! The client's side of a simulated provider: a call, its error, and a task that makes it.

use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use super::SimProvider;
use super::provider::Visit;
use crate::work::{Attempted, Call, InFlight, Signal, Work};
use crate::{Clock, Failure, Usage, Verdict};

/// Why a simulated call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SimError {
    /// An HTTP 429, perhaps with a `Retry-After`.
    Throttled(Option<Duration>),
    /// An HTTP 500.
    Server,
}

impl SimError {
    /// What a runner should do about it: pass this to [`Task::classify`](crate::Task::classify).
    pub fn verdict(&self) -> Verdict {
        match *self {
            Self::Throttled(wait) => Verdict::Throttled(wait),
            Self::Server => Verdict::Retry,
        }
    }
}

impl fmt::Display for SimError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Throttled(None) => f.write_str("too many requests"),
            Self::Throttled(Some(wait)) => write!(f, "too many requests, retry after {wait:?}"),
            Self::Server => f.write_str("internal server error"),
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
        usage: Option<Usage>,
        visit: Option<Visit>,
        // A call that stalls has none.
        #[pin]
        sleep: Option<Z>,
    }
}

impl<C, Z> SimCall<C, Z> {
    pub(super) fn new(provider: SimProvider<C>, usage: Option<Usage>) -> Self {
        Self { provider, usage, visit: None, sleep: None }
    }
}

impl<C: Clock<Sleep = Z>, Z: Future<Output = ()>> Future for SimCall<C, Z> {
    type Output = Result<Usage, SimError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if this.visit.is_none() {
            let (visit, due) = this.provider.receive(*this.usage);
            *this.visit = Some(visit);
            this.sleep.set(due.map(|at| this.provider.clock.sleep_until(at)));
        }
        ready!(this.sleep.as_pin_mut().map_or(Poll::Pending, |sleep| sleep.poll(cx)));
        this.visit.take().map_or(Poll::Pending, |visit| Poll::Ready(visit.deliver()))
    }
}

pin_project_lite::pin_project! {
    /// The work of [`SimProvider::task`].
    pub struct SimWork<C, Z> {
        provider: SimProvider<C>,
        #[pin]
        running: InFlight<SimCall<C, Z>>,
    }
}

impl<C, Z> SimWork<C, Z> {
    pub(super) fn new(provider: SimProvider<C>) -> Self {
        Self { provider, running: InFlight::default() }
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
        let reply = ready!(this.running.poll(call, cx, || this.provider.call()));
        call.report(reply.unwrap_or(Usage::model_call(0, 0)));
        if reply == Err(SimError::Server) {
            call.report_server_error();
        }
        Poll::Ready(reply.map_err(|error| Failure::from_error(error).with_verdict(error.verdict())))
    }

    fn signal(self: Pin<&mut Self>, signal: &mut Signal<'_>) {
        self.project().running.signal(signal);
    }
}

opaque_debug!(SimCall<C, Z>, SimWork<C, Z>);
