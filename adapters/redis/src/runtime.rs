//! The two things needed of an executor.

use std::time::Instant;

use crate::Error;

#[derive(Clone, Debug)]
pub(crate) enum Runtime {
    #[cfg(feature = "tokio")]
    Tokio(tokio::runtime::Handle),
    #[cfg(feature = "smol")]
    Smol,
}

impl Runtime {
    /// Chooses as the redis crate does.
    pub(crate) fn current() -> Result<Self, Error> {
        #[cfg(feature = "tokio")]
        if let Ok(handle) = tokio::runtime::Handle::try_current() {
            return Ok(Self::Tokio(handle));
        }
        #[cfg(feature = "smol")]
        return Ok(Self::Smol);
        #[cfg(not(feature = "smol"))]
        Err(Error::NoRuntime)
    }

    pub(crate) fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) {
        match self {
            #[cfg(feature = "tokio")]
            Self::Tokio(handle) => drop(handle.spawn(future)),
            #[cfg(feature = "smol")]
            Self::Smol => smol::spawn(future).detach(),
        }
    }

    pub(crate) async fn sleep_until(&self, at: Instant) {
        match self {
            // A link that was made on tokio is also called from smol, which has no tokio timer.
            #[cfg(all(feature = "tokio", feature = "smol"))]
            Self::Tokio(_) if tokio::runtime::Handle::try_current().is_err() => {
                smol::Timer::at(at).await;
            }
            #[cfg(feature = "tokio")]
            Self::Tokio(_) => {
                tokio::time::sleep(at.saturating_duration_since(Instant::now())).await;
            }
            #[cfg(feature = "smol")]
            Self::Smol => drop(smol::Timer::at(at).await),
        }
    }
}
