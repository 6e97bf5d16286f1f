use alloc::{boxed::Box, string::String};
use core::{convert::Infallible, fmt, time::Duration};

use super::Name;

/// What an error means for the task and for the others. See [`Task::classify`](crate::Task::classify).
///
/// # Whose fault a failure is
///
/// A task that fails while later calls succeed fails alone: after its retries, or after 5 refusals
/// and 30 s. It gets more attempts while healthy tasks often need several, or while others fail with
/// it and the rest have yet to call. Where no later call has succeeded, as after a job's last call or
/// on a single lane, the failure may be an outage, and a long job waits for its patience.
///
/// A task may also be refused only because it is large. If its estimate, bound or weight is over twice
/// the usual, the others are first held back, for at most a minute at a time, so that the service can
/// save up for it. A task of unknown size is tried once a minute until the service has been idle for
/// a minute, and gets such a turn after 5 minutes, or at once where turns have helped. A turn that
/// shows a bad item spares the later ones this wait.
///
/// When failures cluster, the runner learns the pace or the number of calls in flight that the
/// service takes, and tries a higher one now and then. Each process learns for itself.
///
/// When three different tasks fail in a row, the service is paused and only probes go out, one at a
/// time, at gaps that grow from 250 ms to at most 30 s. An answer ends the pause, and
/// [`Runner::patience`](crate::Runner::patience) bounds it. A plain `Retry` never counts towards
/// that, so a block of bad input is not taken for an outage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// This call failed. The task backs off and tries again; no other task is affected.
    #[default]
    Retry,
    /// As [`Retry`](Self::Retry), but no sooner than this. No other task is affected.
    RetryAfter(Duration),
    /// The service failed, perhaps because of this item, as with an HTTP 5xx or a reset. If
    /// different tasks get it together, the service is paused and they use up no retries.
    Unavailable,
    /// No connection was made, so nothing was sent. The service is down, or the address is wrong.
    /// A run waits for one that has worked, and for under a minute for one that never has.
    Unreachable,
    /// Perhaps no call can succeed, and perhaps only this one, as with an HTTP 403 or 404. The run
    /// stops if different tasks keep getting it.
    MaybeFatal,
    /// The service takes no more just now, and perhaps says for how long. This task waits that long.
    /// If different tasks get it, all who share the service slow down. It uses up no retry.
    Throttled(Option<Duration>),
    /// This input is bad. The task is not retried.
    Fail,
    /// No call can succeed, as with a bad key. The run starts nothing new, unless the task has a
    /// fallback for [`FailureKind::Fatal`].
    Stop,
}

/// Why a task has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum FailureKind {
    /// The task returned an error.
    Error,
    /// The task returned an error with [`Verdict::Stop`].
    Fatal,
    /// The service went on throttling for longer than the runner's patience, it refuses this task
    /// and takes others, or the task may not be repeated.
    Throttled,
    /// The output did not pass validation.
    Invalid,
    /// The attempt took longer than its timeout.
    Timeout,
    /// The task panicked.
    Panic,
    /// A budget could not cover the next attempt.
    Budget,
    /// Another gate can never admit the task, or cannot be reached.
    Refused,
    /// The task needs time, and the runner is [untimed](crate::Runner::untimed).
    NoClock,
    /// The run's deadline passed, or would pass before the next attempt.
    Deadline,
    /// The run was cancelled, drained or dropped.
    Cancelled,
    /// Another task's outcome stopped the run.
    Stopped,
    /// A task that this one depends on failed.
    Skipped,
    /// The result was no longer needed, as when a race was won.
    Discarded,
    /// Too many tasks [wait](crate::Resource::max_waiting) for a resource, and this one was turned
    /// away. A server would answer with HTTP 503.
    Overloaded,
    /// The [journal](crate::Journal) cannot be read or written, or cannot keep this task.
    Journal,
    /// The run is a [replay](crate::Journal::replay_only), and the journal has no result for the task.
    NotKept,
}

impl fmt::Display for FailureKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Error => "failed",
            Self::Fatal => "fatal error",
            Self::Throttled => "throttled",
            Self::Invalid => "invalid output",
            Self::Timeout => "timed out",
            Self::Panic => "panicked",
            Self::Budget => "over budget",
            Self::Refused => "refused",
            Self::NoClock => "needs a clock",
            Self::Deadline => "past the deadline",
            Self::Cancelled => "cancelled",
            Self::Stopped => "stopped",
            Self::Skipped => "skipped",
            Self::Discarded => "discarded",
            Self::Journal => "journal error",
            Self::NotKept => "not in the journal",
            Self::Overloaded => "overloaded",
        })
    }
}

/// Why a task has no value: a [`FailureKind`], the caller's own error if there was one, and a
/// reason in words.
///
/// It is an [`Error`](core::error::Error) whenever `E` can be printed, so `?` works with
/// `String` and boxed errors too. So it has no `source`, and prints your error with `{:#}` instead.
/// **To keep your error's causes**, write `.map_err(Failure::into_chain)?`; see
/// [`into_chain`](Self::into_chain).
///
/// ```
/// use fanlane::{FailureKind, Runner, task};
/// # futures_lite::future::block_on(async {
/// let settled = Runner::untimed().run(task("ping", |_| async { Err::<(), _>("no route") })).await;
/// let failure = settled.into_result().unwrap_err();
/// assert_eq!((failure.kind(), failure.error()), (FailureKind::Error, Some(&"no route")));
/// assert_eq!(failure.to_string(), "ping: failed: no route");
/// # });
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Failure<E>(Box<Parts<E>>);

#[derive(Clone, PartialEq, Eq)]
struct Parts<E> {
    kind: FailureKind,
    verdict: Verdict,
    error: Option<E>,
    reason: Option<Name>,
    /// The kind and reason of the attempt before the task was ended from outside.
    earlier: Option<(FailureKind, Option<Name>)>,
    output: Option<String>,
    task: Name,
    may_have_happened: bool,
}

impl<E> Failure<E> {
    /// A failure with no error value, for an implementation of [`Work`](crate::work::Work).
    /// Errors, invalid output and timeouts are retried; other kinds are not.
    pub fn new(kind: FailureKind) -> Self {
        let retried =
            matches!(kind, FailureKind::Error | FailureKind::Invalid | FailureKind::Timeout);
        Self(Box::new(Parts {
            kind,
            verdict: if retried { Verdict::Retry } else { Verdict::Fail },
            error: None,
            reason: None,
            earlier: None,
            output: None,
            task: Name::default(),
            may_have_happened: false,
        }))
    }

    /// The failure of an attempt that returned `error`.
    #[cold]
    pub fn from_error(error: E) -> Self {
        let mut failure = Self::new(FailureKind::Error);
        failure.0.error = Some(error);
        failure
    }

    /// Sets what the runner does next. For an error, the kind follows the verdict.
    #[must_use]
    pub fn with_verdict(mut self, verdict: Verdict) -> Self {
        self.0.verdict = verdict;
        self.0.kind = match verdict {
            Verdict::Throttled(_) => FailureKind::Throttled,
            Verdict::Stop => FailureKind::Fatal,
            _ if matches!(self.0.kind, FailureKind::Throttled | FailureKind::Fatal) => {
                FailureKind::Error
            }
            _ => self.0.kind,
        };
        self
    }

    /// Sets the reason. If the failure leads to the run being stopped, the other tasks give it too.
    #[must_use]
    pub fn with_reason(mut self, reason: impl Into<Name>) -> Self {
        self.0.reason = Some(reason.into());
        self
    }

    /// Keeps the raw output that was rejected.
    #[must_use]
    pub fn with_output(mut self, output: String) -> Self {
        self.0.output = Some(output);
        self
    }

    /// What ended the task.
    pub fn kind(&self) -> FailureKind {
        self.0.kind
    }

    /// The last attempt's error. A task that was ended while it waited to retry still has it.
    pub fn error(&self) -> Option<&E> {
        self.0.error.as_ref()
    }

    /// Gives [`error`](Self::error) away.
    pub fn into_error(self) -> Option<E> {
        self.0.error
    }

    /// The cause in words: a validator's complaint, a panic's message, a gate's refusal or the
    /// reason for a cancellation.
    pub fn reason(&self) -> Option<&str> {
        self.0.reason.as_deref()
    }

    /// The last raw output that was rejected, such as a model's reply. `Debug` and `Display`
    /// leave it out.
    pub fn output(&self) -> Option<&str> {
        self.0.output.as_deref()
    }

    /// The name of the task that failed.
    pub fn task(&self) -> &str {
        &self.0.task
    }

    /// Whether this failure of an attempt shows that its side effect did not happen. Only an error
    /// does, and not one such as a reset, which can follow the work.
    pub(crate) fn rules_out_effect(&self) -> bool {
        use FailureKind::{Error, Fatal, Throttled};
        matches!(self.kind(), Error | Fatal | Throttled) && self.verdict() != Verdict::Unavailable
    }

    /// Whether a side effect may have happened all the same: it was cut short, its reply was
    /// invalid, or its error was [`Verdict::Unavailable`].
    /// Side effects are tasks made by [`once`](crate::once) or given an
    /// [idempotency key](crate::Task::idempotency_key). A nested run answers for those inside it.
    pub fn may_have_happened(&self) -> bool {
        self.0.may_have_happened
    }

    /// Converts the error and keeps the rest.
    pub fn map_err<E2>(self, convert: impl FnOnce(E) -> E2) -> Failure<E2> {
        self.replace_error(|error, _| error.map(convert))
    }

    /// Like [`map_err`](Self::map_err), and can also give an error to a failure that has none.
    /// `replace` is told the reason in whose place an error is displayed.
    pub fn replace_error<E2>(
        self,
        replace: impl FnOnce(Option<E>, Option<&str>) -> Option<E2>,
    ) -> Failure<E2> {
        let Parts { kind, verdict, error, reason, earlier, output, task, may_have_happened } =
            *self.0;
        let last_reason = earlier.as_ref().map_or(&reason, |(_, reason)| reason);
        let error = replace(error, last_reason.as_deref());
        Failure(Box::new(Parts {
            kind,
            verdict,
            error,
            reason,
            earlier,
            output,
            task,
            may_have_happened,
        }))
    }

    /// Moves the error to `place`, and leaves `()` where there was one.
    #[cold]
    pub(crate) fn put_error_aside(self, place: &mut Option<E>) -> Failure<()> {
        self.map_err(|error| *place = Some(error))
    }

    /// Undoes [`put_error_aside`](Self::put_error_aside).
    #[cold]
    pub(crate) fn with_error_from(erased: Failure<()>, place: &mut Option<E>) -> Self {
        erased.map_err(|()| place.take().expect("the error has been put aside"))
    }

    pub(super) fn split_error(mut self) -> (Failure<Infallible>, Option<E>) {
        let error = self.0.error.take();
        (self.map_err(|_| unreachable!("its error has been taken")), error)
    }

    /// The same failure, of whatever kind, as one that another attempt would not mend.
    pub(crate) fn without_retry(mut self) -> Self {
        self.0.verdict = Verdict::Fail;
        self
    }

    pub(crate) fn verdict(&self) -> Verdict {
        self.0.verdict
    }

    /// Takes over what is known of the attempt before. With `keep_error`, this failure is not an
    /// attempt's own, so that one's error stays the last.
    pub(crate) fn after(mut self, last: Option<Self>, keep_error: bool) -> Self {
        let Some(Self(last)) = last else { return self };
        if keep_error {
            self.0.earlier = Some((last.kind, last.reason));
            self.0.error = last.error;
        }
        self.0.output = self.0.output.or(last.output);
        self
    }

    /// Names the task. A failure that comes out of a nested run keeps the inner name.
    pub(crate) fn of_task(mut self, name: &Name, may_have_happened: bool) -> Self {
        if self.0.task.is_empty() {
            self.0.task = name.clone();
        }
        self.0.may_have_happened |= may_have_happened;
        self
    }
}

impl<E: fmt::Display> fmt::Display for Failure<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Parts { kind, error, reason, earlier, task, may_have_happened, .. } = &*self.0;
        if !task.is_empty() {
            write!(f, "{task}: ")?;
        }
        write!(f, "{kind}")?;
        let mut reason = reason;
        if let Some((earlier_kind, earlier_reason)) = earlier {
            if let Some(reason) = reason {
                write!(f, ": {reason}")?;
            }
            write!(f, "; last attempt: {earlier_kind}")?;
            reason = earlier_reason;
        }
        match (error, reason) {
            (Some(error), _) => write!(f, ": {error:#}")?,
            (None, Some(reason)) => write!(f, ": {reason}")?,
            (None, None) => {}
        }
        if *may_have_happened {
            f.write_str(" (it may have happened)")?;
        }
        Ok(())
    }
}

impl<E: fmt::Debug> fmt::Debug for Failure<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Failure")
            .field("task", &self.0.task)
            .field("kind", &self.0.kind)
            .field("reason", &self.0.reason)
            .field("error", &self.0.error)
            .field("may_have_happened", &self.0.may_have_happened)
            .finish_non_exhaustive()
    }
}

impl<E: fmt::Debug + fmt::Display> core::error::Error for Failure<E> {}
