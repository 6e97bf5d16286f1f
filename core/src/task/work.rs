//! For writing a new kind of task, as the LLM bridge does; start at [`Work`].
//!
//! Most code needs only [`task`](crate::task()) and the methods of [`Task`](crate::Task).

use alloc::{boxed::Box, string::String};
use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

pub use super::lookup::{Commit, Committed, Lookup};
pub use crate::shape::Rejection;

pub(crate) use super::lookup::Sharing;

use super::Spec;
use crate::cancel::Halt;
use crate::clock::{NEVER, Nanos};
use crate::gate::Quota;
use crate::runner::Policy;
use crate::seldom::cold_path;
use crate::{Failure, FailureKind, Name, Usage};

/// The code of a task. It holds its own running attempt, usually in an [`InFlight`].
///
/// Work that [wraps](crate::Task::wrap) other work passes all four methods on to it. [`Lookup`] has
/// an example.
///
/// As a bound it also names a task's types: `Task<impl Work<Output = Page, Error = io::Error>>`.
///
/// ```
/// use core::{pin::Pin, task::{Context, Poll}};
/// use fanlane::work::{Call, Work};
/// use fanlane::{Failure, Runner, Task, Usage};
///
/// struct Dice;
///
/// impl Work for Dice {
///     type Output = u32;
///     type Error = &'static str;
///
///     fn poll(self: Pin<&mut Self>, call: &mut Call<'_>, _: &mut Context<'_>) -> Poll<Result<u32, Failure<&'static str>>> {
///         call.report(Usage::tool_call());
///         Poll::Ready(match call.attempt().number() {
///             1 => Err(Failure::from_error("it fell off the table")),
///             _ => Ok(4),
///         })
///     }
/// }
///
/// # futures_lite::future::block_on(async {
/// let settled = Runner::untimed().run(Task::new("roll", Dice)).await;
/// assert_eq!((settled.result(), settled.usage().tool_calls), (Ok(&4), 2));
/// # });
/// ```
pub trait Work {
    /// The value of a successful attempt.
    type Output;
    /// The caller's error.
    type Error;

    /// Polls the attempt that `call` describes, and starts it if it is not running. After
    /// `Ready`, or [`Signal::Abort`], the next poll is a new attempt. Only a hedge runs beside
    /// another attempt.
    fn poll(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<Self::Output, Self::Error>>;

    /// Hears what becomes of the task and its attempts.
    #[inline]
    fn signal(self: Pin<&mut Self>, _signal: &mut Signal<'_>) {}

    /// Looks for a result that takes no attempt, if the task has a
    /// [lookup](crate::Task::with_lookup). It is asked before any gate, and may wait.
    ///
    /// It is asked again after each fallback, and after [`Signal::Deferred`].
    #[inline]
    fn poll_lookup(
        self: Pin<&mut Self>,
        _call: &mut Call<'_>,
        _cx: &mut Context<'_>,
    ) -> Poll<Lookup<Self::Output, Self::Error>> {
        Poll::Ready(Lookup::Skipped)
    }

    /// Keeps what it wants of the latest attempt, or of a value that was found, if the task has a
    /// [lookup](crate::Task::with_lookup). The attempt has left its gates by then.
    ///
    /// The task goes on, to its outcome or its next attempt, only when this is `Ready`. A failure
    /// takes the place of the attempt's result. A run that is cancelled does not wait for it.
    #[inline]
    fn poll_commit(
        self: Pin<&mut Self>,
        _commit: &Commit<'_>,
        _cx: &mut Context<'_>,
    ) -> Poll<Committed> {
        Poll::Ready(Ok(()))
    }
}

/// The result of one attempt.
pub type Attempted<T, E> = Result<T, Failure<E>>;

/// What a task's closure is told about the attempt that it is to make.
#[derive(Clone, Debug)]
pub struct Attempt {
    number: u32,
    index: usize,
    time_left: Nanos,
    is_hedge: bool,
    idempotency_key: Option<Name>,
}

impl Attempt {
    /// 1 for the first attempt.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The item's position in the input.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The time until the timeout or the run's deadline, whichever comes first.
    pub fn time_left(&self) -> Option<Duration> {
        (self.time_left != NEVER).then(|| Duration::from_nanos(self.time_left))
    }

    /// Whether an earlier attempt is still running beside this one.
    pub fn is_hedge(&self) -> bool {
        self.is_hedge
    }

    /// The task's [idempotency key](crate::Task::idempotency_key).
    pub fn idempotency_key(&self) -> Option<&str> {
        self.idempotency_key.as_deref()
    }
}

/// What an attempt has reported. It is allocated only when there is something to say.
#[derive(Clone, Debug, Default)]
pub(crate) struct Notes {
    pub(crate) usage: Option<Usage>,
    pub(crate) quota: Option<Box<Quota>>,
    pub(crate) served_by: Option<Name>,
    pub(crate) server_error: bool,
    pub(crate) lost_connection: bool,
    pub(crate) cache_hit: bool,
    pub(crate) rejected: bool,
    /// Whether a side effect inside a nested run may have happened.
    pub(crate) has_inner_effects: bool,
}

impl Notes {
    /// Takes in what an `earlier` attempt or stage of the same task has reported.
    #[allow(clippy::boxed_local, reason = "it is dropped here, and not in the inlined caller")]
    pub(crate) fn follow(&mut self, earlier: Box<Self>) {
        self.usage = Some(earlier.usage.unwrap_or_default() + self.usage.unwrap_or_default());
        self.served_by = self.served_by.take().or(earlier.served_by);
        self.cache_hit |= earlier.cache_hit;
    }
}

/// One attempt, as its [`Work`] sees it: what it is, and where to report what it used.
pub struct Call<'a> {
    pub(crate) spec: &'a Spec,
    pub(crate) notes: &'a mut Option<Box<Notes>>,
    pub(crate) number: u32,
    pub(crate) index: usize,
    pub(crate) is_hedge: bool,
    pub(crate) timeout: Nanos,
    /// When the attempt or the lookup began, if there is a clock.
    pub(crate) now: Option<Nanos>,
    pub(crate) deadline: Nanos,
    pub(crate) halt: Option<&'a Halt>,
    /// The runner's policy, which a run that is nested in this task inherits.
    pub(crate) policy: &'a Policy,
    /// Present during a lookup.
    pub(crate) sharing: Option<&'a mut Sharing>,
}

impl Call<'_> {
    /// The plain facts of this attempt.
    #[inline]
    pub fn attempt(&self) -> Attempt {
        let until_deadline = if self.deadline == NEVER {
            NEVER
        } else {
            self.deadline.saturating_sub(self.now.unwrap_or(0))
        };
        Attempt {
            number: self.number,
            index: self.index,
            time_left: self.timeout.min(until_deadline),
            is_hedge: self.is_hedge,
            idempotency_key: self.spec.idempotency_key().cloned(),
        }
    }

    pub(super) fn has_side_effect(&self) -> bool {
        self.spec.has_side_effect()
    }

    #[inline]
    fn notes(&mut self) -> &mut Notes {
        self.notes.get_or_insert_default()
    }

    /// Adds to the attempt's usage. If the sum has [`unknown_calls`](Usage::unknown_calls), or
    /// nothing is reported, gates charge the estimate.
    #[inline]
    pub fn report(&mut self, usage: Usage) {
        match &mut self.notes().usage {
            Some(sum) => *sum += usage,
            none => *none = Some(usage),
        }
    }

    /// Passes on what the service said about its rate limits.
    pub fn report_quota(&mut self, quota: Quota) {
        self.notes().quota = Some(Box::new(quota));
    }

    /// Counts this attempt as a fault of the server, such as an HTTP 5xx.
    pub fn report_server_error(&mut self) {
        self.notes().server_error = true;
    }

    /// Says that the connection broke after the request was sent, so that the call may be billed
    /// for an amount that nobody reported.
    pub fn report_lost_connection(&mut self) {
        self.report(Usage { unknown_calls: 1, ..Usage::ZERO });
        self.notes().lost_connection = true;
    }

    /// Says who answered, for [`Settled::served_by`](crate::Settled::served_by).
    pub fn served_by(&mut self, name: impl Into<Name>) {
        self.notes().served_by = Some(name.into());
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("attempt", &self.attempt()).finish_non_exhaustive()
    }
}

/// News for a task's [`Work`].
#[derive(Debug)]
#[non_exhaustive]
pub enum Signal<'a> {
    /// An attempt of a task with a [bound](crate::Task::bound) is about to ask its gates.
    Preparing(Preparation<'a>),
    /// The task leads a shared read, and has to wait for a lane or behind other tasks. So it gives
    /// up that lead, and is looked up again when its turn comes.
    Deferred,
    /// Drop a running attempt.
    Abort {
        /// Whether it is the hedge.
        is_hedge: bool,
    },
    /// An attempt failed, here or in a validator further out.
    Failed(Feedback<'a>),
    /// The last value passed every validator, has been committed, and is the task's result.
    #[non_exhaustive]
    Accepted {
        /// The runner's time.
        now: Duration,
    },
    /// The task turns to its fallback with this number, counted from 1. Work that is left
    /// behind hears it too.
    FallBack(usize),
}

/// The means to change the [bound](crate::Task::bound) of the attempt that is about to be made.
#[derive(Debug)]
pub struct Preparation<'a> {
    /// Absent if the caller has given an estimate.
    pub(crate) bound: Option<&'a mut Usage>,
}

impl Preparation<'_> {
    /// Sets the bound. The caller's own [estimate](crate::Task::estimate) stays as it is.
    pub fn set_bound(&mut self, bound: Usage) {
        if let Some(old) = &mut self.bound {
            **old = bound;
        }
    }
}

/// Why an attempt failed, and the means to prepare the next one.
pub struct Feedback<'a> {
    pub(crate) kind: FailureKind,
    pub(crate) reason: Option<&'a str>,
    pub(crate) may_have_happened: bool,
    pub(crate) spec: &'a mut Spec,
    pub(crate) output: &'a mut Option<String>,
}

impl Feedback<'_> {
    /// The failure's kind.
    pub fn kind(&self) -> FailureKind {
        self.kind
    }

    /// The failure's reason, such as a validator's complaint.
    pub fn reason(&self) -> Option<&str> {
        self.reason
    }

    /// Whether the task's side effect [may have happened](Failure::may_have_happened) by now.
    pub fn may_have_happened(&self) -> bool {
        self.may_have_happened
    }

    /// Puts the raw output on the failure, for [`Failure::output`].
    pub fn keep_output(&mut self, output: String) {
        *self.output = Some(output);
    }

    /// Changes the estimate for the attempts to come.
    pub fn set_estimate(&mut self, estimate: Usage) {
        self.spec.estimate = Some(estimate);
    }
}

// The output is a model's reply, and the reason may quote it.
impl fmt::Debug for Feedback<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feedback").field("kind", &self.kind).finish_non_exhaustive()
    }
}

pin_project_lite::pin_project! {
    /// Room for the future of a running attempt, and for its hedge.
    pub struct InFlight<Fut> {
        #[pin]
        first: Option<Fut>,
        hedge: Option<Pin<Box<Fut>>>,
    }
}

impl<Fut> Default for InFlight<Fut> {
    #[inline]
    fn default() -> Self {
        Self { first: None, hedge: None }
    }
}

impl<Fut: Future> InFlight<Fut> {
    /// Polls the future of `call`, after making it with `start` if there is none.
    #[inline(always)]
    pub fn poll(
        mut self: Pin<&mut Self>,
        call: &Call<'_>,
        cx: &mut Context<'_>,
        start: impl FnOnce() -> Fut,
    ) -> Poll<Fut::Output> {
        let mut this = self.as_mut().project();
        let polled = if call.is_hedge {
            cold_path();
            if this.hedge.is_none() {
                *this.hedge = Some(Box::pin(start()));
            }
            let Some(future) = this.hedge else { return Poll::Pending };
            future.as_mut().poll(cx)
        } else {
            if this.first.is_none() {
                this.first.set(Some(start()));
            }
            let Some(future) = this.first.as_pin_mut() else { return Poll::Pending };
            future.poll(cx)
        };
        if polled.is_ready() {
            self.clear(call.is_hedge);
        }
        polled
    }

    /// Drops a future on [`Signal::Abort`].
    #[inline]
    pub fn signal(self: Pin<&mut Self>, signal: &Signal<'_>) {
        if let Signal::Abort { is_hedge } = signal {
            self.clear(*is_hedge);
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn clear(self: Pin<&mut Self>, is_hedge: bool) {
        let mut this = self.project();
        if is_hedge {
            *this.hedge = None;
        } else {
            this.first.set(None);
        }
    }
}

impl<Fut> fmt::Debug for InFlight<Fut> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InFlight")
            .field("first", &self.first.is_some())
            .field("hedge", &self.hedge.is_some())
            .finish()
    }
}
