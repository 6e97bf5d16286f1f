//! A failure whose source is the task's own error.

use alloc::boxed::Box;
use core::convert::Infallible;
use core::error::Error;
use core::fmt;

use super::{Failure, FailureKind};

/// A [`Failure`] whose [`source`](Error::source) is the task's own error, so that anyhow, eyre or a
/// logger finds every cause. It comes from [`Failure::into_chain`], which has an example.
#[derive(Debug)]
pub struct FailureChain {
    /// It has no error of its own, so that a report does not print that twice.
    failure: Failure<Infallible>,
    source: Option<Box<dyn Error + Send + Sync>>,
}

impl<E> Failure<E> {
    /// Makes the task's error this failure's source. Write `.map_err(Failure::into_chain)?` to keep
    /// that error's own causes, and the means to downcast to it.
    ///
    /// ```
    /// use std::{error::Error, num::ParseIntError};
    /// use fanlane::{Failure, Runner, once};
    /// # futures_lite::future::block_on(async {
    /// let settled = Runner::untimed().run(once("port", async { "http".parse::<u16>() })).await;
    /// let chain = settled.into_result().map_err(Failure::into_chain).unwrap_err();
    /// assert_eq!(chain.to_string(), "port: failed");
    /// assert!(chain.source().unwrap().is::<ParseIntError>());
    /// # });
    /// ```
    pub fn into_chain(self) -> FailureChain
    where
        E: Into<Box<dyn Error + Send + Sync>>,
    {
        let (failure, error) = self.split_error();
        FailureChain { failure, source: error.map(Into::into) }
    }
}

impl FailureChain {
    /// What ended the task.
    ///
    /// ```
    /// use fanlane::{Failure, FailureKind};
    /// assert_eq!(Failure::from_error("no route").into_chain().kind(), FailureKind::Error);
    /// ```
    pub fn kind(&self) -> FailureKind {
        self.failure.kind()
    }
}

impl fmt::Display for FailureChain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.failure.fmt(f)
    }
}

impl Error for FailureChain {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}
