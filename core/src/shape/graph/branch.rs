//! An optional node's result, or its absence.

use alloc::{string::String, vec::Vec};
use core::fmt;

use crate::{FailureKind, Name};

/// What the dependants of an optional node receive. There is no way to the value that does not
/// face its absence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "the branch may be missing"]
pub enum Branch<T> {
    /// The node has a value.
    Complete {
        /// The node's value.
        value: T,
        /// What it [covers](super::Node::covers).
        coverage: Vec<Name>,
        /// What it [leaves in doubt](super::Node::uncertainty).
        uncertainty: Vec<String>,
    },
    /// The node failed, was skipped or was cancelled.
    Failed(Gap),
    /// The node ran into its timeout or a deadline.
    TimedOut(Gap),
}

impl<T> Branch<T> {
    /// The value, or what is missing.
    ///
    /// # Errors
    /// If the node failed or timed out.
    pub fn result(&self) -> Result<&T, &Gap> {
        match self {
            Self::Complete { value, .. } => Ok(value),
            Self::Failed(gap) | Self::TimedOut(gap) => Err(gap),
        }
    }

    /// Gives [`result`](Self::result) away.
    ///
    /// # Errors
    /// If the node failed or timed out.
    pub fn into_result(self) -> Result<T, Gap> {
        match self {
            Self::Complete { value, .. } => Ok(value),
            Self::Failed(gap) | Self::TimedOut(gap) => Err(gap),
        }
    }
}

/// A node without a value, and what is missing as a result. Its text suits a prompt or a report.
///
/// The node's own error stays in the [outcome](super::Outcome::nodes).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// The node's name.
    pub node: Name,
    /// What ended it.
    pub kind: FailureKind,
    /// The failure's [reason](crate::Failure::reason).
    pub reason: Option<Name>,
    /// What it would have [covered](super::Node::covers).
    pub coverage: Vec<Name>,
    /// Whether its side effect [may have happened](crate::Failure::may_have_happened).
    pub may_have_happened: bool,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.node, self.kind)?;
        if let Some(reason) = &self.reason {
            write!(f, ": {reason}")?;
        }
        if self.may_have_happened {
            f.write_str(" (it may have happened)")?;
        }
        for (n, topic) in self.coverage.iter().enumerate() {
            write!(f, "{}{topic}", if n == 0 { "; not covered: " } else { ", " })?;
        }
        Ok(())
    }
}

impl core::error::Error for Gap {}
