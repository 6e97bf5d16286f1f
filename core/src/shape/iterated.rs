//! What a loop comes to.

use alloc::{string::ToString, vec::Vec};
use core::fmt;

use crate::pool::Fallible;
use crate::{Failure, FailureKind, Name, Usage};

/// How a loop ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "the state may not have been accepted"]
pub struct Iterated<S, E> {
    /// Why it stopped.
    pub reason: ExitReason<E>,
    /// The last state that a step gave, or the first state if none did.
    pub state: S,
    /// How many steps gave a state.
    pub steps: u32,
    /// The [required](super::Iterate::require) dependencies that `state` leaves unresolved.
    pub unresolved: Vec<Name>,
    /// What all its attempts used.
    pub usage: Usage,
}

impl<S, E> Iterated<S, E> {
    /// The state, if it was accepted.
    ///
    /// # Errors
    /// The failure that stopped the loop, or else one of the kind
    /// [`Invalid`](FailureKind::Invalid) that gives the reason.
    pub fn into_result(self) -> Result<S, Failure<E>> {
        use ExitReason::{Accepted, Budget, Deadline, Failed};
        match self.reason {
            Accepted => Ok(self.state),
            Budget(failure) | Deadline(failure) | Failed(failure) => Err(failure),
            other => {
                let mut reason = other.summary().to_string();
                let question = if let ExitReason::Escalated(text) = &other { text } else { "" };
                reason.extend([": ", question].into_iter().filter(|_| !question.is_empty()));
                reason.extend(self.unresolved.iter().flat_map(|name| ["; unresolved: ", name]));
                Err(Failure::new(FailureKind::Invalid).with_reason(reason))
            }
        }
    }
}

impl<S, E> Fallible for Iterated<S, E> {
    type Ok = S;
    type Err = Failure<E>;

    fn into_result(self) -> Result<S, Failure<E>> {
        self.into_result()
    }
}

/// Why a loop stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExitReason<E> {
    /// The state passed every check, and no dependency was unresolved.
    Accepted,
    /// The loop took all the steps that it was allowed.
    StepLimit,
    /// Steps stopped giving new evidence.
    Stalled,
    /// A rule raised this question.
    Escalated(Name),
    /// A budget could not cover the next attempt.
    Budget(Failure<E>),
    /// The run's deadline came.
    Deadline(Failure<E>),
    /// A step failed after its retries, a rule panicked, or the run was cancelled.
    Failed(Failure<E>),
}

impl<E> ExitReason<E> {
    pub(super) fn of(failure: Failure<E>) -> Self {
        match failure.kind() {
            FailureKind::Budget => Self::Budget(failure),
            FailureKind::Deadline => Self::Deadline(failure),
            _ => Self::Failed(failure),
        }
    }

    fn summary(&self) -> &'static str {
        match self {
            Self::Accepted => "accepted",
            Self::StepLimit => "reached the step limit",
            Self::Stalled => "found no new evidence",
            Self::Escalated(_) => "escalated",
            Self::Budget(_) | Self::Deadline(_) | Self::Failed(_) => "failed",
        }
    }
}

impl<E: fmt::Display> fmt::Display for ExitReason<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Budget(failure) | Self::Deadline(failure) | Self::Failed(failure) => {
                failure.fmt(f)
            }
            Self::Escalated(question) => write!(f, "{}: {question}", self.summary()),
            _ => f.write_str(self.summary()),
        }
    }
}
